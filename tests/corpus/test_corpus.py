"""The command, on tiny made-up clones. Those who must stay out have files that cannot be read."""

import gzip
import io
import runpy
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from corpus import build, sources, unwarping, variants
from corpus.clone import Clone
from tests import dicom_builders
from ugac_med.errors import UserError

KEPT_OUT = ("070", "288", "292", "300", "318", "451", "519", "626")
KEPT_OUT += ("017", "175", "227", "293", "342", "523", "537")
UNREADABLE = b"must not be opened"
RAMP = np.arange(4096, dtype=np.int16).reshape(16, 16, 16)
NIFTI = gzip.compress(nib.Nifti1Image(RAMP, np.eye(4)).to_bytes())
TRUE = np.full((6, 48, 40), 100.0)  # (Z, Y, X)
TRUE[:, 40:] = 60
TRUE[:, :8, :8] = np.array([130, 200, 150, 260, 180, 140])[:, None, None]


def slices(folder, person, kind, depths=range(6)):
    for z in depths:
        file = io.BytesIO()
        Image.fromarray(np.uint8(255 * TRUE[z] / TRUE[z].max())).save(file, "JPEG", quality=98)
        yield f"{folder}/{person}_{z + 8}_{kind}.jpg", file.getvalue()


def series(folder, prefix):
    paths = dicom_builders.save(dicom_builders.series(), folder)
    return {prefix + path.name: path.read_bytes() for path in paths}


def commit(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "data"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    for name in files:  # the next commit starts afresh, and the work tree must not matter
        (folder / name).unlink()
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


@pytest.fixture(scope="module")
def clones(tmp_path_factory):
    root, dicom = tmp_path_factory.mktemp("clones"), tmp_path_factory.mktemp("dicom")
    contents = {
        sources.IXI_SPLITS[0]: {
            **dict(slices("ixi/input", "IXI001-HH-1", "t1")),
            **dict(slices("ixi/target", "IXI002-HH-0070", "t2", (0, 2, 3, 4))),
            **{f"ixi/input/IXI{n}-HH-1_8_t1.jpg": UNREADABLE for n in KEPT_OUT},
        },
        sources.IXI_SPLITS[1]: {
            **dict(slices("IXI/evaluation", "IXI001-HH-1", "target", range(1, 6))),
            **{f"IXI/evaluation/IXI{n}-HH-1_8_target.jpg": UNREADABLE for n in KEPT_OUT},
        },
        sources.SECOND_HOSPITAL: {
            f"demo/MSLesSeg-Dataset/train/{person}/T1/{person}_T1_{name}.nii.gz": (
                UNREADABLE if person == "P14" else NIFTI
            )
            for person in ("P14", "P18", "P39")
            for name in ("T1", "FLAIR")
        },
        sources.SCLEROSIS: {
            f"longitudinal/raw/patient{n:02}/study{study}_{name}.nii.gz": (
                UNREADABLE if n in (4, 12) else NIFTI
            )
            for n in (1, 2, 3, 4, 9, 12, 19, 20)
            for study in (1, 2)
            for name in ("T1W", "T2W", "FLAIR")
        }
        | {
            f"cross_sectional/MNI/patient{n:02}/{name}_N4.nii.gz": NIFTI if n == 7 else UNREADABLE
            for n in (7, 19, 26)
            for name in ("T1", "T2", "FLAIR")
        },
        sources.LABEL_MAPS: {"data/training_label_maps/training_seg_01.nii.gz": NIFTI},
        sources.CHILD: series(dicom, ""),
    }
    for source, files in contents.items():
        folder = root / source.repository.split("/")[1]
        # A made-up commit cannot have the real one's name, so a replacement stands in for it.
        made = commit(folder, files)
        replacement = folder / ".git/refs/replace" / source.commit
        replacement.parent.mkdir(exist_ok=True)
        replacement.write_text(f"{made}\n")
    return root


@pytest.fixture(scope="module")
def built(clones, tmp_path_factory):
    out = tmp_path_factory.mktemp("corpus")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["corpus", str(clones), str(out)])
        patch.setattr(variants, "stripped", lambda scans, margin_mm: scans)  # no heads
        patch.setattr(variants, "with_dim_fat", lambda scan: scan)
        patch.setattr(unwarping, "unwarped", lambda t1, t2: {"t1": t1, "t2": t2})
        runpy.run_module("corpus")
    return out


def names(folder):
    return {path.name.removesuffix(".nii.gz") for path in folder.iterdir()}


def test_who_is_in_it(built):
    visits = ("mslong01_study1", "mslong01_study2", "mslong03_study2")
    all_three = {"mscross07", *(f"{visit}_brain" for visit in visits)}
    no_flair = {"IXI001-HH-1", *(f"{visit}_head" for visit in visits)}
    no_t2 = {"mslong19_study2_brain", "mslong20_study2_brain", "P18", "P39"}
    assert names(built / "pairs/t1") == all_three | no_flair | no_t2
    assert names(built / "pairs/t2") == all_three | no_flair | {"mslong03_study1_brain"}
    assert names(built / "pairs/flair") == all_three | no_t2 | {"mslong03_study1_brain"}
    assert names(built / "unpaired/t1") == {"saganon"}
    assert names(built / "unpaired/t2") == {"IXI002-HH-0070"}
    assert names(built / "label_maps") == {"synthseg01"}
    assert all(nib.load(path).get_fdata().any() for path in built.rglob("*.nii.gz"))


@pytest.mark.parametrize(
    "source", [*sources.IXI_SPLITS, sources.SECOND_HOSPITAL, sources.SCLEROSIS]
)
def test_those_who_stay_out_cannot_be_read_at_all(clones, source):
    clone = Clone(clones, source)
    assert UNREADABLE not in clone.read(*(match[0] for match in clone.matching(".*")))


def test_slices_are_restacked_in_order_and_to_one_scale(built):
    for contrast in ("t1", "t2"):
        image = nib.load(built / "pairs" / contrast / "IXI001-HH-1.nii.gz")
        voxels = image.get_fdata().T
        np.testing.assert_allclose(100 * voxels / np.median(voxels), TRUE[1:], rtol=0.05)
        assert nib.aff2axcodes(image.affine) == ("L", "A", "S")
    assert nib.load(built / "unpaired/t2/IXI002-HH-0070.nii.gz").shape == (40, 48, 3)


def test_a_missing_clone_is_named_before_anything_is_written(tmp_path):
    with pytest.raises(UserError, match=f"git clone https://github.com/{sources.IXI_SLICES}"):
        build.build(tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_it_adds_to_no_earlier_corpus(clones, built):
    with pytest.raises(UserError, match="not empty"):
        build.build(clones, built)


def test_the_manual_lists_every_source_and_everyone_kept_out():
    page = (Path(__file__).parents[2] / "docs/corpus.md").read_text("utf-8")
    for source in sources.SOURCES:
        assert source.repository in page
        assert source.commit[:7] in page
    assert all(number in page for number in KEPT_OUT)
