"""Awkward exports of real scanners. They are not in the repository, so these tests may skip."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine

from tests.batch.stand_in import KINDS, StandIn, translate
from ugac_med import Translator
from ugac_med.batch.run import run_batch

CASES = Path(__file__).parents[3] / "shared" / "reading"
pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="needs the scans in ../shared/reading")


def run(case, out, model=None, select="all"):
    return translate(CASES / case / "input", out, model, select=select)


def assert_same_volume(path, expected_path, factor=1.0):
    ours, expected = (nib.as_closest_canonical(nib.load(p)) for p in (path, expected_path))
    assert ours.shape == expected.shape
    corners = np.array(list(np.ndindex(2, 2, 2))) * (np.array(ours.shape) - 1)
    offsets = apply_affine(ours.affine, corners) - apply_affine(expected.affine, corners)
    assert np.linalg.norm(offsets, axis=1).max() < 0.1
    wanted = expected.get_fdata() * factor
    assert np.abs(ours.get_fdata() - wanted).max() <= 1e-4 * wanted.max()


def assert_same_grid(path, input_path):
    ours, given = nib.load(path), nib.load(input_path)
    assert ours.shape == given.shape
    assert ours.get_data_dtype() == np.float32
    assert np.isfinite(ours.get_fdata()).all()
    np.testing.assert_array_equal(ours.header.get_qform(), given.header.get_qform())
    np.testing.assert_array_equal(ours.header.get_sform(), given.header.get_sform())
    for name in ("qform_code", "sform_code", "xyzt_units"):
        assert ours.header[name] == given.header[name]


@pytest.mark.parametrize(
    "case",
    [
        "01_ge_implicit_sagittal",
        "02_siemens_no_extension",
        "04_per_slice_slope",
        "05_jpeg_lossless",
        "07_jpeg2000",
        "09_siemens_enhanced",
        "10_enhanced_frames_interleaved",
    ],
)
def test_a_series_is_read_as_the_reference(case, tmp_path):
    status, [item] = run(case, tmp_path)
    assert status == 0
    assert_same_volume(tmp_path / item["outputs"]["source"], CASES / case / "expected.nii.gz")


def test_philips_raw_data_is_skipped_and_the_standard_rescale_used(tmp_path):
    case = "11_philips_enhanced_plus_raw"
    status, [image, raw] = run(case, tmp_path)
    assert (status, raw["input"], raw["status"]) == (0, "0001_Raw.dcm", "skipped")
    expected = CASES / case / "expected.nii.gz"
    assert_same_volume(tmp_path / image["outputs"]["source"], expected, factor=0.04638)


def test_a_dual_echo_series_splits_and_only_the_long_echo_is_t2(tmp_path):
    case = "12_dual_echo_pd_t2"
    _, [short, long] = run(case, tmp_path)
    assert_same_volume(tmp_path / short["outputs"]["source"], CASES / case / "expected_pd.nii.gz")
    assert_same_volume(tmp_path / long["outputs"]["source"], CASES / case / "expected.nii.gz")
    _, chosen = run(case, tmp_path / "t1", StandIn("t2", "t1"), select="contrast")
    assert [item["status"] for item in chosen] == ["skipped", "done"]
    assert chosen[1]["outputs"]["source"].endswith("_e2_source.nii.gz")


def test_a_missing_slice_is_refused(tmp_path):
    status, [item] = run("14_missing_slice", tmp_path)
    assert (status, item["status"]) == (1, "failed")
    assert "missing (1), so its slice spacing is uneven" in item["reason"]


@pytest.mark.parametrize(
    ("case", "causes"),
    [
        ("15_three_plane_localizer", ["localizer"]),
        ("16_dicomdir_nothing_usable", ["DICOMDIR", "is CT", "is CR", "mixed orientations"]),
    ],
)
def test_nothing_usable_is_no_success(case, causes, tmp_path):
    status, items = run(case, tmp_path)
    assert status == 1
    assert {item["status"] for item in items} == {"skipped"}
    for cause in causes:
        assert any(cause in item["reason"] for item in items)


@pytest.mark.parametrize(
    ("case", "warning"),
    [
        ("17_nifti_big_endian", ""),
        ("18_nifti_nan", "153 voxels are NaN"),
        ("19_nifti_sform_differs", "qform and sform disagree"),
    ],
)
def test_nifti_keeps_its_grid(case, warning, tmp_path):
    status, [item] = run(case, tmp_path)
    assert status == 0
    assert [warning in sentence for sentence in item["warnings"]] == [True] * bool(warning)
    for kind in KINDS:
        assert_same_grid(tmp_path / item["outputs"][kind], CASES / case / "expected.nii.gz")


def test_two_inputs_of_one_name_keep_their_own_grids(tmp_path):
    case = "20_nifti_same_basename"
    _, items = run(case, tmp_path)
    assert [item["input"] for item in items] == ["a/T1.nii.gz", "b/T1.nii.gz"]
    for item in items:
        given = CASES / case / "input" / item["input"]
        assert_same_grid(tmp_path / item["outputs"]["translation"], given)


def test_the_shipped_model_translates_every_case_that_is_to_be_accepted(tmp_path):
    model = Translator.load()
    for expected in sorted(CASES.glob("*/expected.txt")):
        if expected.read_text().startswith(("ACCEPT", "SPLIT")):
            case = expected.parent
            summary = run_batch(case / "input", tmp_path / case.name, model, select="all")
            assert summary.exit_status == 0, case.name
