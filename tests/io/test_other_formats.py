"""Each format and each library's image, against the same scan as NIfTI."""

import os
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai.data import MetaTensor, list_data_collate
from monai.transforms import LoadImage, Orientation

from tests import dicom_builders as build
from tests.batch.stand_in import translate
from tests.dicom_builders import dual_echo, pixels, save, save_nifti, series
from ugac_med.errors import ScanError, UserError
from ugac_med.io.discovery import find_scans
from ugac_med.io.images import as_volume
from ugac_med.io.nifti import to_image

SUFFIXES = (".mgz", ".mgh", ".nrrd", ".mha")


@pytest.fixture
def nifti(tmp_path):
    """Oblique and left-handed, with three sizes and three spacings."""
    save_nifti(tmp_path / "first.nii")
    nib.save(nib.load(tmp_path / "first.nii").slicer[::-1], tmp_path / "head.nii.gz")
    return tmp_path / "head.nii.gz"


def converted(nifti, suffix, compress=True):
    path = nifti.parent / "in" / f"head{suffix}"
    path.parent.mkdir(exist_ok=True)
    if suffix.startswith(".mg"):
        nib.save(nib.MGHImage.from_image(nib.load(nifti)), path)
    else:
        sitk.WriteImage(sitk.ReadImage(nifti), path, useCompression=compress)
    return path


def assert_is(volume, nifti):
    np.testing.assert_array_equal(volume.voxels, nib.load(nifti).get_fdata())
    np.testing.assert_allclose(volume.affine, nib.load(nifti).affine, atol=1e-4)
    assert (volume.voxels.dtype, volume.warnings) == (np.float32, ())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_outputs_are_nifti_on_the_grid_of_the_same_scan(suffix, nifti, tmp_path):
    path = converted(nifti, suffix)
    path = path.rename(path.with_name(f"Köpfe\N{NO-BREAK SPACE}1{suffix.upper()}"))
    assert_is(as_volume(path), nifti)
    status, [item] = translate(path.parent, tmp_path / "out")
    assert (status, item["outputs"]["translation"]) == (0, f"{path.stem}_translation.nii.gz")
    output, given = nib.load(tmp_path / "out" / item["outputs"]["translation"]), nib.load(nifti)
    np.testing.assert_array_equal(output.get_fdata(), 2 * given.get_fdata())
    for form in (output.get_qform(), output.get_sform()):
        np.testing.assert_allclose(form, given.affine, atol=1e-4)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_that_is_cut_short_is_refused(suffix, compress, nifti):
    path = converted(nifti, suffix, compress)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 30, 37):
        path.write_bytes(whole[:length])
        with pytest.raises(ScanError):
            as_volume(path)


@pytest.mark.parametrize("suffix", [".mgz", ".nrrd", ".mha"])
def test_changed_bytes_in_packed_voxels_are_noticed(suffix, nifti):
    path = converted(nifti, suffix)
    whole = path.read_bytes()
    for place in range(len(whole) - 200, len(whole) - 20, 9):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(ScanError):
            as_volume(path)


def nrrd(path, *lines, sizes="4 5 6"):
    header = ["NRRD0004", "type: uchar", "dimension: 3", f"sizes: {sizes}", "encoding: raw", *lines]
    path.write_bytes("\n".join([*header, "", ""]).encode() + bytes(range(120)))
    return path


def test_a_nrrd_says_which_world_it_is_in(tmp_path):
    placed = ("space directions: (0,2,0) (3,0,0) (0,0,4)", "space origin: (1,2,3)")
    volume = as_volume(nrrd(tmp_path / "a.nrrd", "space: right-anterior-superior", *placed))
    np.testing.assert_allclose(volume.affine[:3], [[0, 3, 0, 1], [2, 0, 0, 2], [0, 0, 4, 3]])
    assert volume.warnings == ()
    assert "no orientation" in as_volume(nrrd(tmp_path / "b.nrrd", "spacings: 1 1 1")).warnings[0]


@pytest.mark.parametrize(("unit", "mm"), [("cm", 10), ("centimetres", 10), ("millimeter", 1)])
def test_lengths_in_other_units(unit, mm, tmp_path):
    placed = ("space: RAS", "space directions: (2,0,0) (0,3,0) (0,0,4)", "space origin: (1,2,3)")
    units = f'"{unit}" ' * 3
    nrrd(tmp_path / "a.nrrd", *placed, f"space units: {units}")
    nrrd(tmp_path / "b.nrrd", "spacings: 2 3 4", f"units: {units}")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nrrd"), mha := tmp_path / "c.mha")
    line = f"DistanceUnits = {'cm' if mm == 10 else 'mm'}\nDimSize".encode()
    mha.write_bytes(mha.read_bytes().replace(b"DimSize", line))
    scans = find_scans(tmp_path)
    np.testing.assert_allclose([scan.spacing for scan in scans], [[2 * mm, 3 * mm, 4 * mm]] * 3)
    for scan in scans[::2]:
        np.testing.assert_allclose(scan.read().affine @ (1, 1, 1, 1), [3 * mm, 5 * mm, 7 * mm, 1])


def test_an_mgh_file_with_an_intent_in_its_version(nifti):
    path = converted(nifti, ".mgh")
    path.write_bytes(b"\0\xff\xff\1" + path.read_bytes()[4:])
    assert_is(as_volume(path), nifti)


def test_headers_that_are_refused(tmp_path):
    nrrd(tmp_path / "a.nrrd", "data file: b.nrrd")
    nrrd(tmp_path / "b.nrrd", sizes="2000 2000 2000")
    nrrd(tmp_path / "c.nrrd", "space: LPS", 'space units: "cm" "mm" "cm"')
    nrrd(tmp_path / os.fsdecode(b"d\xff.nrrd"))
    sitk.WriteImage(sitk.Image([4, 4, 4], sitk.sitkVectorUInt8, 3), tmp_path / "e.mha")
    nib.save(nib.MGHImage(np.ones((4, 4, 4, 2), np.uint8), np.eye(4)), tmp_path / "f.mgz")
    causes = ("another file", "too large", "in millimetres", "Rename", "3 values", "4D")
    for found, cause in zip(find_scans(tmp_path), causes, strict=True):
        assert (found.status, cause in found.reason) == ("failed", True), found


def in_lps(path):
    image = LoadImage(ensure_channel_first=True)(path)
    return MetaTensor(
        image.as_tensor(), np.diag([-1, -1, 1, 1]) @ image.affine.numpy(), {"space": "LPS"}
    )


FORMS = {
    "path": lambda path: [path],
    "text": lambda path: [str(path)],
    "nibabel": lambda path: [nib.load(path)],
    "SimpleITK": lambda path: [sitk.ReadImage(path)],
    "MetaTensor": lambda path: [LoadImage()(path)],
    "with a channel": lambda path: [LoadImage(ensure_channel_first=True)(path)],
    "in LPS": lambda path: [in_lps(path)],
    "in a batch": lambda path: [list_data_collate([in_lps(path)])],
    "array": lambda path: [nib.load(path).get_fdata(), nib.load(path).affine.tolist()],
    "tensor": lambda path: [
        torch.tensor(nib.load(path).get_fdata(), dtype=torch.float16, requires_grad=True),
        torch.tensor(nib.load(path).affine),
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_volume(form, nifti):
    assert_is(as_volume(*FORMS[form](nifti)), nifti)


def test_a_meta_tensor_that_monai_turned_stays_in_its_place(nifti):
    turned = Orientation("SLA", labels=None)(in_lps(nifti))
    build.assert_same_in_the_world(to_image(as_volume(turned)), nib.load(nifti), 0)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda voxels: [voxels, np.eye(4)],
        lambda voxels: [sitk.GetImageFromArray(voxels)],
        lambda voxels: [MetaTensor(voxels[None], build.expected_affine())],
    ],
    ids=["array", "SimpleITK", "MetaTensor"],
)
def test_what_is_in_memory_is_checked_like_a_file(wrap):
    voxels = pixels().astype(np.float32)
    voxels[0, 0, 0] = np.nan
    assert as_volume(*wrap(voxels)).warnings == (
        "1 voxels are NaN or infinite, and were read as 0.",
    )
    for cause, wrong in {"blank": voxels * 0, "fewer than 3": voxels[:2]}.items():
        with pytest.raises(ScanError, match=cause):
            as_volume(*wrap(wrong))


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("needs its affine", [pixels()]),
        ("4 × 4", [pixels(), np.eye(3)]),
        ("last row", [pixels(), build.expected_affine().T]),
        ("complex", [pixels() * 1j, np.eye(4)]),
        ("4D", [MetaTensor(np.stack([pixels()] * 2).astype(float))]),
        ("has its own", ["a.nii", np.eye(4)]),
        ("but got dict", [{}]),
    ],
)
def test_wrong_calls(cause, arguments):
    with pytest.raises(UserError, match=cause):
        as_volume(*arguments)


def test_a_meta_tensor_with_no_affine_gets_a_warning():
    assert "default" in as_volume(MetaTensor(pixels().astype(float))).warnings[0]


def test_a_folder_gives_its_one_scan_of_the_contrast(tmp_path):
    save(dual_echo(), tmp_path / "a")
    files = save(series(), tmp_path / "b")
    np.testing.assert_array_equal(as_volume(tmp_path, domain="t1").voxels, pixels().T)
    np.testing.assert_array_equal(as_volume(tmp_path, domain="t2").voxels, pixels(seed=2).T)
    assert "It is T1, not T2" in as_volume(tmp_path / "b", domain="t2").warnings[0]
    with pytest.raises(ScanError, match="None of the scans"):
        as_volume(tmp_path, domain="flair")
    files[2].unlink()
    with pytest.raises(ScanError, match="Slices are missing"):
        as_volume(tmp_path, domain="t1")
    save(series(SeriesNumber=4), tmp_path / "c")
    with pytest.raises(ScanError, match="holds 2 scans, not one: 3_head, 4_head"):
        as_volume(tmp_path, domain="t1")


def test_it_needs_no_torch():
    script = "import sys, ugac_med.io.images; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
