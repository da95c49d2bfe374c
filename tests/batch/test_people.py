"""Several inputs, --only_missing and the real scan: each needs to know whose a scan is."""

import json
from pathlib import Path
from unittest import mock

import nibabel as nib
import numpy as np
import pytest

from tests.batch.stand_in import StandIn, bids_tree, contents, translate, translation
from tests.dicom_builders import pixels, save, save_nifti, series
from ugac_med.batch.reporting import Reporter
from ugac_med.batch.sidecar import hash_files
from ugac_med.workflows.inspect import describe

T2 = {"EchoTime": 90, "RepetitionTime": 4000, "SeriesNumber": 5}
ANNA = {"PatientID": "anna", "StudyInstanceUID": "2.25.1"}


def two_inputs():
    return StandIn(further=("t2",), target="flair")


def verdicts(items):
    return {item["input"]: f"{item['status']}: {item['reason']}" for item in items}


def done(items):
    return [item["input"] for item in items if item["status"] == "done"]


@pytest.mark.parametrize(
    ("t1", "t2"),
    [
        ("t1/{}.nii.gz", "t2/{}.nii"),
        ("site/T1w/x/{}_T1w.nii", "site/T2w/x/{}_T2w.nii"),
        ("{}/t1.nii", "{}/t2.nii"),
        ("{}_t1.nii", "{}_t2.nii"),
        ("sub-{0}/anat/sub-{0}_acq-a_T1w.nii", "sub-{0}/anat/sub-{0}_run-1_T2w.nii"),
        ("sub-1/ses-{0}/anat/sub-1_ses-{0}_T1w.nii", "sub-1/ses-{0}/anat/sub-1_ses-{0}_T2w.nii"),
        ("{}/sub-1/anat/sub-1_T1w.nii", "{}/sub-1/anat/sub-1_T2w.nii"),
    ],
)
def test_each_person_gets_their_own_scans(t1, t2, source, out):
    expected = {}
    for seed, name in enumerate(("anna", "bert")):
        first = save_nifti(source / t1.format(name), seed)
        second = save_nifti(source / t2.format(name), seed + 5, shape=(3, 3, 3))
        expected[t1.format(name)] = first * 2 + second.max()
    save_nifti(source / t1.format("carl"))
    save_nifti(source / t2.format("dora"))
    status, items = translate(source, out, two_inputs(), report=False)
    assert (status, done(items)) == (0, list(expected))
    for item in items:
        if item["status"] == "done":
            np.testing.assert_array_equal(translation(out, item), expected[item["input"]])
    said = verdicts(items)
    assert said[t1.format("carl")].startswith("skipped: No t2 of this person was found.")
    assert said[t2.format("dora")].startswith("skipped: No t1 of this person was found.")
    assert said[t2.format("anna")].endswith(f"this person's t1. See {t1.format('anna')}.")

    status, items = translate(source, out.with_name("missing"), only_missing=True, report=False)
    assert (status, done(items)) == (0, [t1.format("carl")])
    assert verdicts(items)[t1.format("bert")].endswith(f"a real t2. See {t2.format('bert')}.")


@pytest.mark.parametrize("pseudonymise", [False, True])
def test_every_input_is_recorded_and_decides(pseudonymise, source, out):
    first = save_nifti(source / "t1/anna.nii")
    model = two_inputs()
    for seed in (1, 1, 2):
        second = save_nifti(source / "t2/anna.nii", seed, shape=(3, 3, 3))
        _, [item, other] = translate(source, out, model, pseudonymise=pseudonymise)
    assert len(model.seen) == 2
    assert item["sidecar"] == ("scan-0001.json" if pseudonymise else "t1/anna.json")
    np.testing.assert_array_equal(translation(out, item), first * 2 + second.max())
    sidecar = json.loads((out / item["sidecar"]).read_text())
    digest = hash_files([source / "t2/anna.nii"])
    assert sidecar["other_inputs"] == [{"input": other["input"], "sha256": digest}]
    assert sidecar["direction"] == "t1+t2_to_flair"
    naming = [name for name, data in contents(out).items() if b"anna.nii" in data]
    assert not pseudonymise or naming == ["pseudonym_key.json"]


@pytest.mark.parametrize("folders", [("", ""), ("a", "b"), ("t1", "t2"), ("t1/x", "t2/y")])
def test_a_dicom_study_is_one_person(folders, source, out):
    bert = {"PatientID": "bert", "StudyInstanceUID": "2.25.2"}
    save(series(pixels(seed=1), **ANNA) + series(pixels(seed=2), **bert), source / folders[0])
    t2 = series(pixels(seed=4) // 2, **bert, **T2) + series(pixels(seed=3), **ANNA, **T2)
    save(t2, source / folders[1], "x{:02d}")
    _, items = translate(source, out, two_inputs())
    anna, bert = (translation(out, item) for item in items if item["status"] == "done")
    np.testing.assert_array_equal(anna, pixels(seed=1).T * 2 + pixels(seed=3).max())
    np.testing.assert_array_equal(bert, pixels(seed=2).T * 2 + pixels(seed=4).max() // 2)


@pytest.mark.parametrize(
    ("folders", "first", "second"),
    [
        (("a", "a"), {}, {"StudyInstanceUID": "2.25.2"}),
        (("a", "a"), {}, {"PatientID": "bert"}),
        (("a", "a"), {}, {"PatientName": "Other"}),
        (("a", "a"), {}, {"StudyDate": "20200101"}),
        (("t1", "t2"), {"StudyInstanceUID": None}, {"StudyInstanceUID": None}),
        (("t1/anna", "t2/anna"), {}, {"PatientID": "bert"}),
    ],
)
def test_two_people_are_never_combined(folders, first, second, source, out):
    save(series(**ANNA | first), source / folders[0])
    save(series(pixels(seed=1), **ANNA | second | T2), source / folders[1], "x{}")
    status, items = translate(source, out, two_inputs())
    assert (status, [item["reason"][:5] for item in items]) == (1, ["No t2", "No t1"])


def test_of_several_stacks_one_is_read_and_a_broken_one_fails(source, out):
    names = ["1_run-1_T1w", "1_run-2_T1w", "1_T2w", "2_T1w", "2_acq-b_T2w", "2_T2w", "3_T1w"]
    bids_tree(source, *(f"sub-{name[0]}/anat/sub-{name}" for name in [*names, "4_T1w", "4_T2w"]))
    (source / "sub-3/anat/sub-3_T2w.nii.gz").write_bytes(b"")
    cut = source / "sub-4/anat/sub-4_T2w.nii.gz"
    cut.write_bytes(cut.read_bytes()[:-20])
    status, items = translate(source, out, two_inputs())
    assert (status, [Path(name).name for name in done(items)]) == (
        1,
        ["sub-1_run-1_T1w.nii.gz", "sub-2_T1w.nii.gz"],
    )
    assert "number 2 of 2" in items[2]["reason"]
    failed = [i["reason"] for i in items if "T1w" in i["input"] and i["status"] == "failed"]
    assert [reason.split(".")[0] for reason in failed] == ["This person's t2 cannot be used"] * 2


def test_a_header_outweighs_a_folder_unless_all_are_selected(source, out):
    save(series(**ANNA), source / "t1/anna")
    save(series(pixels(seed=1), **ANNA), source / "t2/anna")
    assert done(translate(source, out, two_inputs())[1]) == []
    assert done(translate(source, out, two_inputs(), select="all")[1]) == ["t1/anna/001.dcm"]


def test_domains_of_any_name(source, out):
    for name in ("low/a.nii", "mid/a.nii", "high/a.nii", "other.nii"):
        save_nifti(source / name)
    model = StandIn("mid", "new", further=("low", "high"))
    _, items = translate(source, out, model)
    assert done(items) == ["mid/a.nii"]
    assert "No folder, name or header says" in items[-1]["reason"]
    assert "With low/a.nii. With high/a.nii." in describe(source, "mid+low+high_to_new").text


def test_only_a_sound_and_real_scan_counts(source, out):
    bids_tree(source, "sub-1/anat/sub-1_T1w", "sub-2/anat/sub-2_T1w")
    translate(source, out)
    synthetic = out / "sub-1/anat/sub-1_desc-translation_T2w.nii.gz"
    synthetic.rename(source / "sub-1/anat/sub-1_T2w.nii.gz")
    (source / "sub-2/anat/sub-2_T2w.nii.gz").write_bytes(b"")
    _, items = translate(source, out, only_missing=True)
    assert len(done(items)) == 2
    assert items[2]["warnings"] == ["This person has a real t2, but it cannot be read."]


def test_a_subject_who_lacks_nothing_fails_no_job(source, out):
    bids_tree(source, "sub-1/anat/sub-1_T1w", "sub-1/anat/sub-1_T2w")
    status, items = translate(source, out, only_missing=True, participant_label="1")
    assert (status, done(items)) == (0, [])


def test_a_target_of_another_modality(source, out):
    save(series(**ANNA), source / "a")
    save(series(pixels(seed=1), **ANNA, Modality="CT"), source / "b")
    save(series(pixels(seed=2)), source / "c")
    assert done(translate(source, out, StandIn(target="ct"), only_missing=True)[1]) == ["c/001.dcm"]
    _, [item, *_] = translate(source, out, StandIn(further=("ct",)))
    np.testing.assert_array_equal(translation(out, item), pixels().T * 2 + pixels(seed=1).max())


def test_the_report_gets_every_input_and_the_real_scan(source, out):
    voxels = {c: save_nifti(source / c / "a.nii", len(c), (3, 4, 5)) for c in ("t2", "flair")}
    save_nifti(source / "t1/a.nii")
    with mock.patch.object(Reporter, "add_new") as add_new:
        translate(source, out, two_inputs())
    shown, real = add_new.call_args_list[0].args[2], add_new.call_args_list[0].kwargs["real"]
    np.testing.assert_array_equal(shown["source2"].voxels, voxels["t2"])
    np.testing.assert_array_equal(real.read().voxels, voxels["flair"])


def test_other_contrasts_folders_are_not_translated_and_unclear_names_ask(source, out):
    for name in ("t1/a", "t2/b", "flair/b", "mask/a", "P18/T1/P18_T1_FLAIR"):
        save_nifti(source / f"{name}.nii")
    status, items = translate(source, out, report=False)
    assert (status, done(items), items[0]["status"]) == (1, ["t1/a.nii"], "failed")
    assert items[0]["reason"].startswith("Its names say t1 and flair.")


def test_a_truncated_or_blank_real_scan_is_missing(source, out):
    for name in ("cut", "blank", "whole"):
        save_nifti(source / name / "t1_mprage.nii")
        save_nifti(source / name / "t2_tse.nii.gz")
    cut = source / "cut/t2_tse.nii.gz"
    cut.write_bytes(cut.read_bytes()[:-20])
    nib.save(nib.Nifti1Image(np.zeros((5, 5, 5)), np.eye(4)), source / "blank/t2_tse.nii.gz")
    _, items = translate(source, out, only_missing=True, report=False)
    assert done(items) == ["blank/t1_mprage.nii", "cut/t1_mprage.nii"]
