"""Series that are no clean stack of plain files, and are usable all the same."""

import gzip
import shutil
import zipfile

import numpy as np
import pytest
from nibabel.affines import apply_affine
from pydicom import uid

from tests import dicom_builders as build
from tests.batch.stand_in import translate
from tests.dicom_builders import pixels, save, save_nifti, series
from ugac_med.data.sources import find_sources
from ugac_med.data.spec import DataSpec
from ugac_med.io import packed
from ugac_med.io.discovery import find_scans


def assert_is_the_series(scan, orientation=build.AXIAL):
    volume = scan.read()
    np.testing.assert_array_equal(volume.voxels, pixels().T)
    np.testing.assert_allclose(volume.affine, build.expected_affine(orientation), atol=1e-4)


@pytest.mark.parametrize("size", [(6, 8), (9, 9)])
def test_a_reformat_is_used_without_its_planning_image(size, tmp_path):
    planning = series(pixels(1, size=size), build.SAGITTAL, SeriesInstanceUID="2.25.7")
    save(planning + series(SeriesInstanceUID="2.25.7"), tmp_path)
    skipped, scan = find_scans(tmp_path)
    assert (skipped.status, skipped.path.name) == ("skipped", "001.dcm")
    assert_is_the_series(scan)


def rounded(origin):
    normal = np.cross(build.OBLIQUE[:3], build.OBLIQUE[3:])
    true = origin + 0.9 * np.arange(30)[:, None] * normal
    slices = series(pixels(30), build.OBLIQUE)
    for one, position in zip(slices, true, strict=True):
        one.ImagePositionPatient = position.round(1).tolist()
    return slices, true


@pytest.mark.parametrize("seed", range(5))
def test_rounded_positions_give_the_stack_that_they_were_rounded_from(seed, tmp_path):
    slices, true = rounded(np.random.default_rng(seed).uniform(-100, 100, 3))
    save(slices, tmp_path)
    [scan] = find_scans(tmp_path)
    found = apply_affine(scan.read().affine, [(0, 0, depth) for depth in range(30)])
    np.testing.assert_allclose(found * (-1, -1, 1), true, atol=0.03)
    assert "rounded to 0.1 mm" in scan.warnings[0]


def test_rounding_hides_no_missing_slice(tmp_path):
    slices, _ = rounded(build.ORIGIN)
    save(slices[:9] + slices[10:], tmp_path)
    [found] = find_scans(tmp_path)
    assert (found.status, "spacing is uneven" in found.reason) == ("failed", True)


@pytest.mark.parametrize("degrees", [18.5, -25])
def test_a_tilted_ct_is_made_upright_with_everything_in_its_place(degrees, tmp_path):
    stored = np.zeros((5, 6, 8), np.uint16)
    stored[:, 2, 3] = 1000
    slices = build.tilted(series(stored, Modality="CT", RescaleIntercept=-1000), degrees)
    save(slices, tmp_path)
    [scan] = find_scans(tmp_path, modality="CT")
    volume = scan.read()
    assert volume.voxels.shape == scan.shape
    assert f"tilted by {abs(degrees):.1f}°" in volume.warnings[0]
    np.testing.assert_allclose(volume.affine[:3, :3], build.expected_affine()[:3, :3])
    for depth, one in enumerate(slices):
        weights = (volume.voxels[..., depth] + 1000) / 1000
        centre = (np.indices(weights.shape) * weights).sum(axis=(1, 2))
        offset = (3 * build.COLUMN_SPACING, 2 * build.ROW_SPACING, 0)
        found = apply_affine(volume.affine, (*centre, depth)) * (-1, -1, 1)
        np.testing.assert_allclose(found, np.add(one.ImagePositionPatient, offset), atol=1e-3)


def test_a_tilted_ct_of_uneven_spacing_names_the_tilt_and_a_way_out(tmp_path):
    slices = build.tilted(series(pixels(6), Modality="CT"), 15)
    save(slices[:3] + slices[4:], tmp_path)
    [found] = find_scans(tmp_path, modality="CT")
    assert "tilted by 15.0°" in found.reason
    assert "dcm2niix" in found.reason


def zipped(files, archive, name="study/{}"):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as made:
        for file in files:
            made.writestr(name.format(file.name), file.read_bytes())
    return archive


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.JPEGLosslessSV1])
def test_packed_series_are_read_as_plain_ones(syntax, tmp_path):
    files = save(series(orientation=build.OBLIQUE), tmp_path / "dicom", syntax=syntax)
    archive = zipped(files, tmp_path / "a.ZIP")
    for file in files:
        file.with_suffix(".dcm.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    [gzipped], [in_zip] = find_scans(tmp_path / "dicom"), find_scans(archive)
    assert in_zip.path == archive / "study/001.dcm"
    for scan in (gzipped, in_zip):
        assert_is_the_series(scan, build.OBLIQUE)


def test_a_zip_beside_its_unpacked_folder_is_a_copy(tmp_path):
    zipped(save(series(), tmp_path / "study"), tmp_path / "study.zip")
    scan, copy = find_scans(tmp_path)
    assert (len(scan.files), copy.status, copy.related) == (5, "skipped", scan.path)


@pytest.mark.parametrize("name", ["../../{}", "/{}", "..\\..\\{}"])
def test_a_batch_keeps_a_zip_s_outputs_in_its_folder(name, tmp_path):
    (tmp_path / "in").mkdir()
    zipped(save(series(), tmp_path / "dicom"), tmp_path / "in/a.zip", name)
    shutil.rmtree(tmp_path / "dicom")
    status, [item] = translate(tmp_path / "in", tmp_path / "out", dicom=True)
    assert (status, item["input"]) == (0, "a.zip/001.dcm")
    assert item["outputs"]["translation_dicom"] == "a.zip/3_head_translation_dicom"
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out"}


def test_a_training_finds_both_contrasts_in_one_zip(tmp_path):
    files = save(series() + build.dual_echo(), tmp_path / "dicom")
    zipped(files, tmp_path / "a.zip")
    domains = {name: {"include": "*.zip"} for name in ("t1", "t2")}
    found = find_sources(DataSpec(format=1, root=tmp_path, domains=domains)).training
    for [source], seed in zip(found.values(), (0, 2), strict=True):
        np.testing.assert_array_equal(source.read().voxels, pixels(seed=seed).T)


def test_what_is_not_read_in_a_zip_is_one_row(tmp_path):
    for name in ("a.nii", "b.nii"):
        save_nifti(tmp_path / name)
    (tmp_path / "letter.txt").write_text("Dear all")
    [nifti] = find_scans(zipped([tmp_path / "a.nii", tmp_path / "b.nii"], tmp_path / "a.zip"))
    [letter] = find_scans(zipped([tmp_path / "letter.txt"], tmp_path / "b.zip"))
    assert (nifti.status, "unpack it" in nifti.reason) == ("skipped", True)
    assert (letter.status, "holds no DICOM" in letter.reason) == ("skipped", True)


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_ARCHIVE_FILES", 4), ("MAX_ARCHIVE_BYTES", 2000), ("MAX_FILE_BYTES", 500)],
)
def test_a_zip_past_a_limit_fails(limit, value, tmp_path, monkeypatch):
    monkeypatch.setattr(packed, limit, value)
    found = find_scans(zipped(save(series(), tmp_path), tmp_path / "a.zip"))
    assert {(item.status, "limit" in item.reason) for item in found} == {("failed", True)}


def test_no_damage_to_a_zip_gives_other_voxels_or_another_error(tmp_path):
    whole = zipped(save(series(), tmp_path / "dicom"), tmp_path / "a.zip").read_bytes()
    failed = 0
    for place in range(0, len(whole), 29):
        damaged = tmp_path / f"{place}.zip"
        damaged.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        found = find_scans(damaged)
        if any(getattr(item, "status", "") == "failed" for item in found):
            failed += 1
        else:
            assert_is_the_series(*found)
    assert failed > 50
