"""Every number in the viewer is true of the files."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage

from tests.batch.stand_in import StandIn, translate
from tests.dicom_builders import save_nifti
from tests.report.page import assert_true_of, assert_true_of_files, outputs_of
from ugac_med.batch.run import rebuild_report
from ugac_med.report import preview
from ugac_med.report.ladder import NO_VALUE, Ladder
from ugac_med.report.measures import most_uncertain_region


@pytest.mark.parametrize(
    ("low", "high", "outliers"),
    [
        (0, 3, ()),
        (0, 4e-9, ()),
        (0, 2500, (-1e9, 3e38)),
        (-1024, 3071, ()),
        (-2.5, 2.5, ()),
        (-900, -100, (5,)),
        (10_000, 10_300, ()),
        (2, 2, ()),
    ],
)
def test_a_label_is_true_whatever_the_range(low, high, outliers):
    values = np.float32([*np.linspace(low, high, 4001), *outliers])
    ladder = Ladder.over(float(values.min()), float(values.max()), (low, high))
    codes = ladder.encode(values)
    for code, value in zip(codes, values.tolist(), strict=True):
        assert_true_of(ladder.labels[code], value)
    assert np.mean([ladder.labels[code].startswith("≈") for code in codes]) > 0.93
    assert len(set(codes)) >= (12 if high > low else 1)  # shades for the picture
    assert ladder.labels[ladder.encode(np.float32([np.nan]))[0]] == NO_VALUE


def test_zeros_are_not_said_to_be_more():
    ladder = Ladder.over(0, 0, (0, 0))
    assert_true_of(ladder.labels[ladder.encode(np.float32([0, -0.0]))[1]], 0)


def test_every_voxel_of_an_oblique_scan_is_there(browser, tmp_path):
    noise = np.random.default_rng(0).uniform(20, 900, (50, 41, 37)).astype(np.float32)
    sagittal = from_matvec([[0, 0.1, -1.2], [-1, 0, 0], [0, 1, 0.1]], [20, 30, -10])
    nib.save(nib.Nifti1Image(noise, sagittal), tmp_path / "a.nii")
    _, [item] = translate(tmp_path / "a.nii", tmp_path / "out")
    files = {"source": tmp_path / "a.nii", **outputs_of(tmp_path / "out", item)}
    page = browser.visit(tmp_path / "out")
    page.open("a.nii")
    assert "50×41×37 voxels of 1×1×1.2 mm." in page["#geometry"].text
    page.press("u")
    before = page.readout()["voxel"]
    page.show_parameters()
    assert page.readout()["voxel"] == before
    assert assert_true_of_files(page, files) > 0.9


def test_several_inputs_the_real_scan_and_16_bits(browser, tmp_path):
    rng = np.random.default_rng(0)
    files = {}
    for kind, folder, shape, affine in [
        ("source", "t1", (20, 24, 16), np.diag([2.0, 2, 2, 1])),
        ("source2", "t2", (9, 30, 30), from_matvec(np.diag([-5.0, 1.7, 1.3]), [39.3, 0.2, -1.1])),
        ("real", "flair", (30, 30, 5), from_matvec(np.diag([1.3, 1.7, 4.1]), [0.3, -0.2, 5.1])),
    ]:
        files[kind] = tmp_path / "in" / folder / "a.nii"
        files[kind].parent.mkdir(parents=True)
        voxels = rng.uniform(20, 900, shape).astype(np.float32)
        voxels[0, 0, 0] = 3e6 if kind == "source" else 20  # which leaves 16 bits few levels
        nib.save(nib.Nifti1Image(voxels, affine), files[kind])
    model = StandIn(target="flair", further=("t2",))
    options = {"maps": "translation,scale", "int16": True}
    _, items = translate(tmp_path / "in", tmp_path / "out", model, **options)
    [item] = (each for each in items if each["status"] == "done")
    page = browser.visit(tmp_path / "out")
    assert page["h1"].text == "Batch report: T1 and T2 to synthetic FLAIR"
    page.open("t1/a.nii")
    page.show_parameters()
    assert assert_true_of_files(page, files | outputs_of(tmp_path / "out", item)) > 0.7
    page.press("s", "g")
    page.wait(lambda: "scale" not in page.readout())
    assert page.texts("#legend figcaption") == ["Input T1", "Input T2", *["Real FLAIR"] * 2]
    assert "Real FLAIR · not aligned" in page.texts(".panel figcaption")  # noise has no anatomy


@pytest.mark.parametrize("kind", preview.OUTPUT_KINDS)
def test_any_one_map_can_be_shown(kind, tmp_path):
    save_nifti(tmp_path / "a.nii")
    translate(tmp_path / "a.nii", tmp_path / "out", maps=kind, report=False)
    page = rebuild_report(tmp_path / "out").read_text()
    assert f'data-column="{kind}"' in page and "cannot be shown" not in page


@pytest.mark.parametrize("thickness", [1.0, 2.5, 6.5])
def test_the_highest_sigma_is_that_of_a_true_cube_on_any_slices(thickness):
    sigma = np.random.default_rng(0).random((12, 20, 20)) ** 4
    quarters = round(4 * thickness)  # of a millimetre, of which the cube has 40
    means = ndimage.uniform_filter(sigma.repeat(quarters, axis=0), (40, 5, 5), mode="constant")
    at_slices = means[quarters // 2 :: quarters]
    best = np.unravel_index(at_slices.argmax(), sigma.shape)
    assert most_uncertain_region(sigma, sigma >= 0, (2, 2, thickness)) == list(best[::-1])
