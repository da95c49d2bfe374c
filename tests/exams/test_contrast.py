import json

import pytest

from tests.dicom_builders import dual_echo, pixels, save, save_nifti, series
from ugac_med.data.sources import find_sources
from ugac_med.data.spec import DataSpec
from ugac_med.exams import find_exams


def entries(folder):
    return find_exams(folder).entries


def taken_as(entry):
    return [domain for domain in ("t1", "t2") if not entry.choice_as(domain).refusal]


def said_of(entry, domain):
    refusal, findings = entry.choice_as(domain)
    return refusal or " ".join(findings)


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
    assert taken_as(*entries(tmp_path)) == domains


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
    assert taken_as(*entries(tmp_path)) == domains


@pytest.mark.parametrize("repetition", [4000, None])
def test_of_two_echoes_the_long_one_is_t2(repetition, tmp_path):
    slices = dual_echo()
    for one in slices:
        one.RepetitionTime, one.SeriesDescription = repetition, "t2_tse"
    save(slices, tmp_path)
    assert ["t2" in taken_as(scan) for scan in entries(tmp_path)] == [False, True]


def test_what_cannot_be_checked_is_used_with_a_warning(tmp_path):
    save_nifti(tmp_path / "visit_T2.nii")
    [scan] = entries(tmp_path)
    assert taken_as(scan) == ["t1", "t2"]
    assert said_of(scan, "t1").startswith("Its file name suggests T2")
    assert said_of(scan, "t2").startswith("Not checked")
    assert "no rule describes 'site_a'" in said_of(scan, "site_a")


MPRAGE = {"ScanningSequence": ["GR", "IR"], "EchoTime": 3, "RepetitionTime": 2300, "FlipAngle": 9}
MP2RAGE = MPRAGE | {"RepetitionTime": 5000, "FlipAngle": 4}
SPOILED = {"ScanningSequence": "GR", "EchoTime": 2.5, "RepetitionTime": 7, "FlipAngle": 12}
SLOW = SPOILED | {"EchoTime": 5, "RepetitionTime": 25}
LONG = {"ScanningSequence": "SE", "EchoTime": 100, "RepetitionTime": 7000}
DERIVED = ["DERIVED", "PRIMARY"]


def in_both_forms(folder, description, tags):
    """As DICOM, and as a converter leaves it."""
    save(series(pixels(3), SeriesDescription=description, **tags), folder)
    save_nifti(folder / "scan.nii")
    fields = {key: value / 1000 if "Time" in key else value for key, value in tags.items()}
    (folder / "scan.json").write_text(json.dumps(fields | {"SeriesDescription": description}))
    return entries(folder)


@pytest.mark.parametrize(
    ("description", "tags", "domains"),
    [
        ("t1_mp2rage_INV1", MP2RAGE, []),
        ("", MP2RAGE | {"InversionTime": 700}, []),
        ("", MP2RAGE | {"InversionTime": 2500}, []),
        ("t1_mp2rage", MP2RAGE | {"ImageType": [*DERIVED, "T1 MAP"]}, []),
        ("t1_mp2rage_T1_Images", MP2RAGE, []),
        (
            "t1_mp2rage",
            MP2RAGE | {"ImageType": [*DERIVED, "M", "UNI"], "InversionTime": 700},
            ["t1"],
        ),
        ("MPRAGE_fMRI", MPRAGE, ["t1"]),
        ("anat for DTI", MPRAGE | {"InversionTime": 900}, ["t1"]),
        ("Ax T2 FLAIR", LONG, []),
        ("T2 STIR", LONG, []),
        ("t2_tirm", LONG | {"ScanningSequence": ["SE", "IR"]}, []),
        ("Image", LONG | {"ProtocolName": "t2_flair_tra"}, []),
        ("Ax 2D", LONG | {"ProtocolName": "BRAIN MRA"}, ["t2"]),
        ("AP", LONG | {"ScanningSequence": "EP"}, []),
        ("AP", LONG | {"ScanningSequence": ["EP", "SE"]}, []),
        ("AP", LONG | {"SequenceName": "*epse2d1_104"}, []),
        ("Ax T2 FRFSE", LONG | {"ScanningSequence": ["EP", "SE"]}, ["t2"]),
        ("SpinEchoFieldMap_AP", LONG, []),
        ("gre", SLOW | {"RepetitionTime": 520, "SequenceName": "*fm2d2r"}, []),
        ("B0map", SPOILED, []),
        ("sB1000", LONG, []),
        ("T2 reformat", LONG | {"ImageType": [*DERIVED, "PROJECTION IMAGE"]}, ["t2"]),
        ("CEMRA carotids", SPOILED, []),
        ("3D_COW", SLOW | {"ImageType": [*DERIVED, "ANGIO"]}, []),
        ("T1 SPGR", SLOW, ["t1"]),
        ("t1_vibe_dixon_F", SPOILED, []),
        ("t1_vibe", SPOILED | {"ImageType": [*DERIVED, "DIXON", "FAT"]}, []),
        ("t1_vibe", SPOILED | {"ImageType": [*DERIVED, "DIXON", "IN_PHASE"]}, ["t1"]),
        ("T1 fat sat", SPOILED, ["t1"]),
        ("t1_mprage_SUB", MPRAGE, []),
        ("t1_mprage", MPRAGE | {"ImageType": [*DERIVED, "SUB"]}, []),
    ],
)
def test_look_alikes(description, tags, domains, tmp_path):
    for scan in in_both_forms(tmp_path, description, tags):
        assert taken_as(scan) == domains
        assert [said_of(scan, domain) for domain in domains] == [""] * len(domains)


@pytest.mark.parametrize(
    ("description", "tags", "warns"),
    [
        *((name, {}, True) for name in ("t1_post_gad", "Ax T1+C", "T1POST", "T1 C+ FS", "t1 KM")),
        ("t1", {"ContrastBolusIngredient": "GADOLINIUM"}, True),
        *((name, {}, False) for name in ("T1 pre gad", "T1 post-op", "T1 wo contrast")),
        ("t1", {"ContrastBolusAgent": "None"}, False),
        ("t1", {"ContrastBolusVolume": 7.5}, True),
        ("t1", {"ContrastBolusTotalDose": 10}, True),
        ("t1", {"ContrastBolusVolume": 0.0}, False),
        ("t1", {"ContrastBolusAgent": "Dotarem", "ContrastBolusAgentAdministered": "NO"}, False),
    ],
)
def test_a_contrast_agent_gets_a_warning(description, tags, warns, tmp_path):
    for scan in in_both_forms(tmp_path, description, MPRAGE | tags):
        assert (taken_as(scan), "contrast agent" in said_of(scan, "t1")) == (["t1"], warns)
        assert scan.contrast == ("t1c" if warns else "t1")


@pytest.mark.parametrize(("description", "domains"), [("gre", []), ("t1w_mfc", ["t1"])])
def test_even_the_first_of_many_gradient_echoes_is_no_t1(description, domains, tmp_path):
    shared = SLOW | {"SeriesInstanceUID": "2.25.7", "SeriesDescription": description}
    save([one for echo in (4, 8) for one in series(**shared | {"EchoTime": echo})], tmp_path)
    converted = in_both_forms(tmp_path / "converted", description, SLOW)[1].found.path.with_suffix(
        ".json"
    )
    converted.write_text(json.dumps(json.loads(converted.read_text()) | {"EchoNumber": 1}))
    first, second, _, nifti = entries(tmp_path)
    assert list(map(taken_as, (first, second, nifti))) == [domains] * 3


@pytest.mark.parametrize(
    ("name", "domains"),
    [
        *((f"anat/sub-01_{s}", []) for s in ("PDT2", "T1rho", "MEGRE", "inv-2_MP2RAGE", "NEW")),
        ("anat/sub-01_T1wRMS", ["t1"]),
        ("anat/sub-01_acq-UNI_MP2RAGE", ["t1"]),
        ("sub-01_head", ["t1", "t2"]),
        ("VT1W_3D_TFE", ["t1"]),
        ("CT1", ["t1"]),
        ("case_t2", ["t2"]),
        ("PD_07_T1", ["t1"]),
        ("dti_study_01", ["t1", "t2"]),
        ("calibration_3", ["t1", "t2"]),
        ("t1_no_mask", ["t1"]),
        *((name, []) for name in ("case_seg", "aparc+aseg", "t1_mp2rage_INV1", "head_tof")),
    ],
)
def test_names_alone(name, domains, tmp_path):
    save_nifti(tmp_path / f"{name}.nii")
    assert taken_as(*entries(tmp_path)) == domains


@pytest.mark.parametrize(
    ("name", "sidecar", "domain", "said"),
    [
        ("a", '{"Modality": "CT"}', "t1", "It is CT, not T1"),
        ("a", '{"Modality": "MR"}', "ct", "It is MR, not CT"),
        ("a", '{"EchoTime": "0.1", "RepetitionTime": "4"}', "t1", "It is T2"),
        ("a", '{"EchoTime": 3, "RepetitionTime": 2300}', "t2", "Not checked"),
        ("a", '{"EchoTime": 0.1,}', "t1", "no valid JSON"),
        ("a", "", "t1", "no valid JSON"),
        ("sub-1_T2w", '{"SeriesDescription": "t2_flair"}', "t2", "named T2, but is FLAIR"),
        ("sub-1_acq-FLAIR_T2w", "{}", "t2", "named T2, but is FLAIR"),
        ("case_t1ce", "{}", "t1", "contrast agent"),
    ],
)
def test_what_is_said_of_a_sidecar(name, sidecar, domain, said, tmp_path):
    save_nifti(tmp_path / f"{name}.nii")
    (tmp_path / f"{name}.json").write_text(sidecar)
    assert said in said_of(*entries(tmp_path), domain)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_sidecar_as_windows_saves_it(encoding, tmp_path):
    save_nifti(tmp_path / "SCAN.NII")
    (tmp_path / "SCAN.JSON").write_text('{"ProtocolName": "T2 Schädel"}', encoding)
    assert taken_as(*entries(tmp_path)) == ["t2"]


def test_a_training_leaves_out_other_contrasts_and_names_doubtful_ones(tmp_path, caplog):
    for name in ("t1/a", "t1/b_t1_post_gad", "t1/c_t2", "t2/d"):
        save_nifti(tmp_path / f"{name}.nii")
    domains = {name: {"include": name} for name in ("t1", "t2")}
    sources = find_sources(DataSpec(format=1, root=tmp_path, domains=domains))
    assert [source.name for source in sources.training["t1"]] == [
        "t1/a.nii",
        "t1/b_t1_post_gad.nii",
    ]
    [warning] = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "b_t1_post_gad" in warning
    assert "contrast agent" in warning
