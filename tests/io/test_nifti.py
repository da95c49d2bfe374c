import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.dicom_builders import OBLIQUE, expected_affine
from ugac_med.errors import ScanError
from ugac_med.io.discovery import find_scans
from ugac_med.io.nifti import from_image, write_nifti
from ugac_med.io.scan import Unusable

VOXELS = np.random.default_rng(0).integers(1, 1000, (6, 7, 5)).astype(np.int16)
AFFINE = expected_affine(OBLIQUE)
RGB = np.dtype([("R", "u1"), ("G", "u1"), ("B", "u1")])


def read(folder):
    [found] = find_scans(folder)
    if isinstance(found, Unusable):
        raise ScanError(found.reason)
    return found.read()


def content(voxels=VOXELS, **fields):
    """A file's bytes, with header fields that nibabel would not write."""
    whole = nib.Nifti1Image(voxels, AFFINE).to_bytes()
    header = nib.Nifti1Header(whole[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + whole[348:]


def flip_bit(data, index):
    return data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(
    ("image_type", "name"),
    [
        (nib.Nifti1Image, "a.nii"),
        (nib.Nifti1Image, "a.b.NII.GZ"),
        (nib.Nifti2Image, "a.nii.gz"),
        (nib.Nifti1Pair, "a.hdr"),
        (nib.Nifti1Pair, "a.IMG"),
        (nib.Nifti2Pair, "a.img.gz"),
    ],
)
def test_every_form_gives_the_same_volume(image_type, name, byte_order, tmp_path):
    header = image_type.header_class(endianness=byte_order)
    image_type(VOXELS[..., None], AFFINE, header).to_filename(tmp_path / name)
    for root in (tmp_path, *tmp_path.iterdir()):
        volume = read(root)
        np.testing.assert_array_equal(volume.voxels, VOXELS)
        np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-5)
        assert volume.warnings == ()


@pytest.mark.parametrize(("name", "pack"), [("a.nii", gzip.compress), ("a.nii.gz", bytes)])
def test_the_content_decides_whether_it_is_gzipped(name, pack, tmp_path):
    (tmp_path / name).write_bytes(pack(content()))
    np.testing.assert_array_equal(read(tmp_path).voxels, VOXELS)


def test_scaled_integers_and_metres(tmp_path):
    rows = dict(zip(("srow_x", "srow_y", "srow_z"), AFFINE / 1000, strict=False))
    (tmp_path / "a.nii").write_bytes(content(scl_slope=0.5, scl_inter=7, xyzt_units=1, **rows))
    volume = read(tmp_path)
    np.testing.assert_array_equal(volume.voxels, VOXELS * 0.5 + 7)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (content(np.where(VOXELS > 990, np.nan, VOXELS)), f"{(VOXELS > 990).sum()} voxels are NaN"),
        (content(qform_code=1, qoffset_x=AFFINE[0, 3] + 5), "disagree by up to 5.0 mm"),
        (content(qform_code=1, quatern_b=5), "qform is damaged"),
        (content(sform_code=0), "neither a qform nor an sform"),
    ],
    ids=["nan", "forms differ", "damaged qform", "no form"],
)
def test_oddities_are_warnings_and_can_be_written(data, warning, tmp_path):
    (tmp_path / "a.nii").write_bytes(data)
    volume = read(tmp_path)
    [sentence] = volume.warnings
    assert warning in sentence
    write_nifti(volume, tmp_path / "a.nii")
    assert np.isfinite(volume.voxels).all()
    np.testing.assert_array_equal(read(tmp_path).affine, volume.affine)


def test_analyze_has_no_orientation(tmp_path):
    nib.AnalyzeImage(VOXELS, np.diag([-2, 3, 4, 1])).to_filename(tmp_path / "a.hdr")
    volume = read(tmp_path)
    np.testing.assert_array_equal(volume.voxels, VOXELS)
    np.testing.assert_array_equal(volume.spacing, (2, 3, 4))
    assert "neither a qform nor an sform" in volume.warnings[0]


@pytest.mark.parametrize("has_matrix", [False, True])
def test_analyze_lies_where_spm_put_it(has_matrix, tmp_path):
    image = nib.Spm2AnalyzeImage(VOXELS, AFFINE if has_matrix else None)
    if not has_matrix:
        image.header.set_zooms((2, 3, 4))
        image.header["origin"][:3] = (2, 6, 1)
    image.to_filename(tmp_path / "a.hdr")
    placed = [[-2, 0, 0, 2], [0, 3, 0, -15], [0, 0, 4, 0], [0, 0, 0, 1]]
    volume = read(tmp_path)
    write_nifti(volume, tmp_path / "out.nii")
    for affine in (volume.affine, nib.load(tmp_path / "out.nii").affine):
        np.testing.assert_allclose(affine, AFFINE if has_matrix else placed, atol=1e-4)
    assert [each.code for each in volume.warnings] == ["no_orientation"] * (not has_matrix)


REFUSALS = {
    "empty": b"",
    "no NIfTI header": b"<html>Not found</html>",
    "truncated": content()[:-1],
    "truncated or damaged": gzip.compress(content())[:-30],
    "or damaged": flip_bit(gzip.compress(content(), 0), 500),  # the checksum alone shows it
    "blank": content(VOXELS * 0),
    "every voxel is NaN": content(VOXELS * np.nan),
    "4D": content(np.stack([VOXELS, VOXELS], -1)),
    "fewer than 3 slices": content(VOXELS[..., :2]),
    "too large": content(dim=[3, 1024, 1024, 1025, 1, 1, 1, 1]),
    "cannot hold": gzip.compress(content(dim=[3, 400, 400, 400, 1, 1, 1, 1])),
    "header is damaged": content(dim=[3, 6, -7, 5, 1, 1, 1, 1]),
    "colour": content(np.zeros(VOXELS.shape, RGB)),
    "complex": content(VOXELS.astype(np.complex64)),
    "singular": content(srow_x=[0, 0, 0, 0]),
    "not finite": content(srow_x=[np.nan, 0, 0, 0]),
    "mm across": content(xyzt_units=1),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_their_cause(cause, tmp_path):
    (tmp_path / "a.nii.gz").write_bytes(REFUSALS[cause])
    with pytest.raises(ScanError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize(("kept", "lost"), [("hdr", "img"), ("img", "hdr")])
def test_half_a_pair_fails(kept, lost, tmp_path):
    nib.Nifti1Pair(VOXELS, AFFINE).to_filename(tmp_path / f"a.{kept}")
    (tmp_path / f"a.{lost}").unlink()
    with pytest.raises(ScanError, match=f"{lost} file is missing"):
        read(tmp_path)


def test_no_damage_to_a_header_escapes_as_another_error(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(100):
        damaged = np.frombuffer(content(qform_code=1), np.uint8).copy()
        damaged[rng.integers(0, 348, 6)] = rng.integers(0, 256, 6)
        (tmp_path / "a.nii").write_bytes(damaged.tobytes())
        try:
            volume = read(tmp_path / "a.nii")
        except ScanError:
            refused += 1
        else:
            write_nifti(volume, tmp_path / "b.nii")
            np.testing.assert_array_equal(read(tmp_path / "b.nii").voxels, volume.voxels)
    assert 10 < refused < 90


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    image_type=st.sampled_from([nib.Nifti1Image, nib.Nifti2Image]),
    codes=st.tuples(st.integers(0, 4), st.integers(0, 4)),
    unit=st.sampled_from(["unknown", "mm"]),
    trailing=st.sampled_from([(), (1,)]),
)
def test_outputs_keep_the_geometry_and_nothing_else(
    tmp_path_factory, image_type, codes, unit, trailing
):
    folder = tmp_path_factory.mktemp("nifti")
    image = image_type(VOXELS.reshape(VOXELS.shape + trailing), AFFINE)
    image.set_qform(np.diag([2, -3, 4, 1]), codes[0])
    image.set_sform(AFFINE, codes[1])
    image.header.set_xyzt_units(unit)
    for name in ("descrip", "aux_file", "intent_name"):
        image.header[name] = "Secret"
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Secret"))
    image.to_filename(folder / "in.nii")
    write_nifti(read(folder).with_voxels(VOXELS / 7), folder / "out.nii.gz")
    before, after = nib.load(folder / "in.nii"), nib.load(folder / "out.nii.gz")
    assert (after.shape, after.get_data_dtype()) == (before.shape, np.float32)
    np.testing.assert_allclose(after.get_fdata().squeeze(), VOXELS / 7, rtol=1e-6)
    np.testing.assert_array_equal(after.affine, before.affine)
    np.testing.assert_array_equal(after.get_qform(), before.get_qform())
    np.testing.assert_array_equal(after.get_sform(), before.get_sform())
    for name in ("qform_code", "sform_code", "xyzt_units"):
        assert after.header[name] == before.header[name]
    assert b"Secret" not in gzip.decompress((folder / "out.nii.gz").read_bytes())


@pytest.mark.parametrize("image_type", [nib.Nifti1Image, nib.MGHImage])
def test_images_in_memory(image_type):
    volume = from_image(image_type(VOXELS, AFFINE))
    np.testing.assert_array_equal(volume.voxels, VOXELS)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-5)
    with pytest.raises(ValueError, match="on a grid of"):
        volume.with_voxels(VOXELS.T)
    with pytest.raises(ScanError, match="Expected a nibabel image, but got ndarray"):
        from_image(VOXELS)
