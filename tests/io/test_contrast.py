import json

import pytest

from tests.dicom_builders import dual_echo, pixels, save, save_nifti, series
from ugac_med.io.contrast import choose
from ugac_med.io.discovery import find_scans


def taken_as(scan):
    return [domain for domain in ("t1", "t2") if choose(scan, domain).use]


@pytest.mark.parametrize(
    ("sequence", "echo", "repetition", "inversion", "description", "domains"),
    [
        ("SE", 10, 500, None, "", ["t1"]),
        ("GR\\IR", 2.98, 2300, 900, "", ["t1"]),  # MPRAGE
        ("GR", 3.2, 8.2, 450, "", ["t1"]),  # BRAVO
        ("SE\\IR", 24, 2000, 860, "T1 FLAIR", ["t1"]),
        ("GR", 3.7, 8.1, 0, "sT1W_3D_TFE", ["t1"]),
        ("SE", 100, 4000, 0, "", ["t2"]),
        ("SE", 408, 3200, None, "after T1", ["t2"]),  # the timing outweighs the words
        ("SE\\IR", 120, 9000, 2500, "t2_tirm_tra", []),  # FLAIR
        ("SE\\IR", 60, 4000, 160, "", []),  # STIR
        ("SE", 15, 3000, None, "", []),  # PD
        ("GR", 20, 600, None, "t2_fl2d_tra", []),  # T2*
        ("EP\\SE", 90, 5000, None, "ep2d_diff", []),
        ("EP\\GR", 30, 2000, None, "", []),
        ("GR", 3.5, 21, None, "TOF_3D", []),
        (None, None, None, None, "Ax T2 FSE", ["t2"]),
        (None, None, None, None, "Sag T2 FLAIR", []),
        (None, None, None, None, "MP-RAGE", ["t1"]),
        (None, None, None, None, "T12 spine", ["t1", "t2"]),
    ],
)
def test_protocols(sequence, echo, repetition, inversion, description, domains, tmp_path):
    times = {"EchoTime": echo, "RepetitionTime": repetition, "InversionTime": inversion}
    slices = series(pixels(3), ScanningSequence=sequence, SeriesDescription=description, **times)
    save(slices, tmp_path)
    assert taken_as(*find_scans(tmp_path)) == domains


@pytest.mark.parametrize(
    ("name", "fields", "domains"),
    [
        ("sub-01_T1w", {}, ["t1"]),
        ("sub-T1_ses-2_T2w", {}, ["t2"]),
        ("sub-01_FLAIR", {}, []),
        ("sub-01_part-phase_T1w", {}, []),
        ("sub-01_desc-brain_mask", {}, []),
        ("scan", {"EchoTime": 0.1, "RepetitionTime": 4}, ["t2"]),
        ("scan", {"EchoTime": "long", "ImageType": 3}, ["t1", "t2"]),
    ],
)
def test_nifti_names_and_json(name, fields, domains, tmp_path):
    save_nifti(tmp_path / f"{name}.nii")
    (tmp_path / f"{name}.json").write_text(json.dumps(fields))
    assert taken_as(*find_scans(tmp_path)) == domains


@pytest.mark.parametrize("repetition", [4000, None])
def test_of_two_echoes_the_long_one_is_t2(repetition, tmp_path):
    slices = dual_echo()
    for one in slices:
        one.RepetitionTime, one.SeriesDescription = repetition, "t2_tse"
    save(slices, tmp_path)
    assert [choose(scan, "t2").use for scan in find_scans(tmp_path)] == [False, True]


def test_what_cannot_be_checked_is_used_with_a_warning(tmp_path):
    save_nifti(tmp_path / "visit_T2.nii")
    [scan] = find_scans(tmp_path)
    choice = choose(scan, "t1")
    assert choice.use
    assert not choice.warning.startswith("Not checked")  # the name speaks against it
    assert choose(scan, "t2").warning.startswith("Not checked")
    assert "file name suggests T2" in choice.warning
    assert "no rule describes 'site_a'" in choose(scan, "site_a").warning
