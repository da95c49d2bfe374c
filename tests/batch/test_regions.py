"""ugac-med regions, against means that are known by arithmetic."""

import csv

import nibabel as nib
import numpy as np
import pytest

from tests.batch.stand_in import bids_tree, translate
from tests.dicom_builders import OBLIQUE, expected_affine, pixels, save, save_nifti, series
from tests.runs import ugac_med

LABELS = np.random.default_rng(0).choice([0, 3, 41, 2035], (6, 7, 5)).astype(np.int16)
GRID = nib.Nifti1Image(LABELS, expected_affine(OBLIQUE))


@pytest.fixture
def labels(tmp_path):
    return tmp_path / "labels"


def put(path, image=GRID):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)


def rows(out):
    with (out / "regions.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def column(out, name):
    return [float(row[name]) for row in rows(out)]


def scaled(voxels, factor):
    """On a grid whose voxels are `factor` times as long, and that starts at the same corner."""
    change = np.diag([*factor, 1.0])
    change[:3, 3] = (np.array(factor) - 1) / 2
    return nib.Nifti1Image(voxels, GRID.affine @ change)


@pytest.mark.parametrize(
    "image",
    [
        GRID,
        GRID.as_reoriented([[2, -1], [0, 1], [1, -1]]),
        scaled(LABELS.repeat(2, 0).repeat(3, 2), (1 / 2, 1, 1 / 3)),
        nib.MGHImage(LABELS, GRID.affine),
    ],
    ids=["same", "turned", "finer", "mgz"],
)
def test_any_grid_gives_the_same_table(image, source, out, labels):
    voxels = save_nifti(source / "a/=x.nii")
    translate(source / "a", out, report=False)
    put(labels / ("=x.mgz" if isinstance(image, nib.MGHImage) else "=x.nii.gz"), image)
    assert ugac_med("regions", out, labels) == 0
    assert (column(out, "label"), rows(out)[0]["input"]) == ([3, 41, 2035], "'=x.nii")
    inside = [voxels[label == LABELS] for label in (3, 41, 2035)]
    assert column(out, "volume_mm3") == pytest.approx([9 * v.size for v in inside], rel=1e-5)
    assert column(out, "mean_translation") == pytest.approx([2 * v.mean() for v in inside])
    assert column(out, "mean_sigma") == pytest.approx([v.mean() / 1000 + 0.01 for v in inside])


def test_a_coarser_map_that_reaches_beyond_the_scan(source, out, labels):
    voxels = save_nifti(source / "a.nii", shape=(6, 6, 6))
    translate(source, out, maps="translation", int16=True)
    coarse = np.zeros((3, 3, 5), np.int16)
    coarse[0, 0, :], coarse[1, 1, 4] = 1, 2
    put(labels / "a_seg.nii", scaled(coarse, (2, 2, 2)))
    assert ugac_med("regions", out, labels) == 0
    assert column(out, "volume_mm3") == pytest.approx([5 * 72, 72], rel=1e-5)
    assert column(out, "share_covered") == [0.6, 0]
    partly, outside = rows(out)
    assert float(partly["mean_translation"]) == pytest.approx(2 * voxels[:2, :2].mean())
    assert partly["mean_sigma"] == outside["mean_translation"] == ""


@pytest.mark.parametrize("pseudonymise", [False, True])
def test_each_scan_gets_its_own_label_map(pseudonymise, source, out, labels, capsys):
    bids_tree(source, *(f"sub-{n}/anat/sub-{n}_T1w" for n in (1, 2, 3)))
    for name in ("a/x.nii", "b/x.nii", "c/y.nii.gz"):
        save_nifti(source / name)
    save(series(pixels(5, size=(7, 6)), OBLIQUE), source / "d")
    translate(source, out, pseudonymise=pseudonymise, report=False)
    names = ["a/x", "b/x", "y", "d", "sub-1/anat/sub-1_desc-aseg_dseg", "sub-2_T1w"]
    for number, name in enumerate([*names, "sub-3_space-MNI_dseg"], 1):
        put(labels / f"{name}.nii", nib.Nifti1Image((LABELS > 0) * np.int16(number), GRID.affine))
    assert ugac_med("regions", out, labels) == 0
    assert column(out, "label") == [1, 2, 3, 4, 5, 6]
    assert "6 measured, 1 without a label map, 0 failed." in capsys.readouterr().out
    assert not pseudonymise or "sub" not in (out / "regions.csv").read_text()


def test_what_cannot_be_measured_says_why(source, out, labels, capsys):
    for name in ("a/x", "b/x", "far", "good", "soft", "touched"):
        save_nifti(source / f"{name}.nii")
    translate(source, out, report=False)
    put(labels / "other.nii")
    assert ugac_med("regions", out, labels) == ugac_med("regions", source, labels) == 2
    for name in ("x", "good", "touched"):
        put(labels / f"{name}.nii")
    put(labels / "far.nii", nib.Nifti1Image(LABELS, GRID.affine + 99 * np.eye(4, k=3)))
    put(labels / "soft.nii", nib.Nifti1Image(LABELS / 2, GRID.affine))
    save_nifti(out / "touched_translation.nii.gz")
    capsys.readouterr()
    assert ugac_med("regions", out, labels) == 1
    causes = ["not clear", "not clear", "lies outside", "whole numbers", "not as it was written"]
    for line, cause in zip(capsys.readouterr().out.splitlines(), causes, strict=False):
        assert cause in line
    assert {row["input"] for row in rows(out)} == {"good.nii"}
    (out / "regions.csv").write_text("mine")
    assert (ugac_med("regions", out, labels), (out / "regions.csv").read_text()) == (2, "mine")


def test_a_brats_folder_holds_its_own_label_maps(source, out):
    for case in "AB":
        for ending in ("t1n", "t2f"):
            save_nifti(source / f"{case}/{case}-{ending}.nii")
        put(source / f"{case}/{case}-seg.nii")
        put(source / f"{case}/mask.nii", nib.Nifti1Image(np.sign(LABELS), GRID.affine))
    translate(source, out, report=False)
    assert ugac_med("regions", out, source) == 0
    assert column(out, "label") == [3, 41, 2035] * 2
    assert {row["target"] for row in rows(out)} == {"t2"}
