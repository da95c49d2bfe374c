"""Who is who, and what each scan is, in the layouts that people have."""

import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from tests.batch.stand_in import bids_tree, translate
from tests.dicom_builders import pixels, save, save_nifti, series
from ugac_med.errors import UserError
from ugac_med.exams import find_exams

REAL = Path(__file__).parents[3] / "shared" / "lesions"
T2 = {"EchoTime": 90, "RepetitionTime": 4000, "SeriesNumber": 5}


def tree(root, paths):
    for seed, path in enumerate(paths.split()):
        save_nifti(root / f"{path}.nii.gz", seed)
    return root


def held(root, **options):
    """Each exam's contrasts, with the flaw in place of a scan that has one."""
    exams = find_exams(root, **options).exams
    return {e.name: " ".join(sorted(s.flaw or s.contrast for s in e.entries)) for e in exams}


@pytest.mark.parametrize(
    ("paths", "exams"),
    [
        (
            "G-0/G-0-t1n G-0/G-0-t1c G-0/G-0-t2f G-0/G-0-seg G-1/G-1-t2w",
            {"G-0": "flair mask t1 t1c", "G-1": "t2"},
        ),
        (
            "HGG/B_SE_1/B_SE_1_t1ce HGG/B_SE_1/B_SE_1_t2 HGG/B_SE_1/mask",
            {"HGG/B_SE_1": "mask t1c t2"},
        ),
        (
            "IXI-T1/IXI2-HH-T1 IXI-T2/IXI2-HH-T2 IXI-PD/IXI2-HH-PD IXI-T2/IXI3-HH-T2",
            {"IXI2-HH": "pd t1 t2", "IXI3-HH": "t2"},
        ),
        (
            "anna/t1_mprage anna/t2_tse anna/t2_tirm_tra_dark-fluid anna/dwi "
            "bert/t1_mprage_sag_p2_iso",
            {"anna": "flair other t1 t2", "bert": "t1"},
        ),
        ("anna/Ax_T2_FSE_4mm anna/Sag_3D_T1+C anna/anna_FLAIR", {"anna": "flair t1c t2"}),
        (
            "t1/anna t2/anna flair/bert mask/anna t1ce/bert dwi/bert",
            {"anna": "mask t1 t2", "bert": "flair other t1c"},
        ),
        ("lacks_t2/t1 only_t1/t1 only_t2/t2", {"lacks_t2": "t1", "only_t1": "t1", "only_t2": "t2"}),
        ("flair_study/a_t1 flair_study/a_flair", {"flair_study/a": "flair t1"}),
        ("a/t1_pre a/t1_post b_pre_t1 b_post_t2", {"a": "t1 t1c", "b_pre": "t1", "b_post": "t2"}),
        ("a/flair_pre a/t2_post", {"a/pre": "flair", "a/post": "t2"}),
        ("a/T1 a/CT1 a/T2 a/FLAIR", {"a": "flair t1 t1c t2"}),
        ("t1 t2 brain_mask", {"in": "mask t1 t2"}),
        (
            "t1_anna t2_bert t1_P2 t2_P3 001_t1 002_t2",
            {"anna": "t1", "bert": "t2", "P2": "t1", "P3": "t2", "001": "t1", "002": "t2"},
        ),
        ("PD/1/t1 HC/1/t2 seg_study/x_t1", {"PD/1": "t1", "HC/1": "t2", "seg_study/x": "t1"}),
        (
            "P18/T1/P18_T1_FLAIR P18/T1/P18_T1_T1 P18/T1/P18_T1_MASK "
            "P18/T2/P18_T2_FLAIR P19/T1/P19_T1_FLAIR",
            {"P18_T1": "flair mask t1", "P18_T2": "flair", "P19_T1": "flair"},
        ),
        ("T1/anna_t1 T1/anna_flair T2/anna_t2", {"T1/anna": "flair t1", "T2/anna": "t2"}),
        ("anna/visit_T1/t2 anna/visit_T2/t1", {"anna_visit_T1": "t2", "anna_visit_T2": "t1"}),
        ("anna/t1_flair anna/t1_mprage t2/bert_t1", {"anna": "t1 unclear", "bert": "unclear"}),
        (
            "sub-1/anat/sub-1_T1w sub-1/anat/sub-1_space-MNI_T2w",
            {"sub-1": "t1", "sub-1_space-MNI": "t2"},
        ),
        (
            "anna/t1 anna/t2_synthetic anna/.old/t2 bert",
            {"anna": "t1", "bert": "unknown"},
        ),
    ],
)
def test_layouts(paths, exams, tmp_path):
    assert held(tree(tmp_path / "in", paths)) == exams


def test_a_folder_that_is_given_by_itself_still_speaks(tmp_path):
    tree(tmp_path, "t2/anna C/C-t1n C/mask")
    assert held(tmp_path / "t2") == {"anna": "t2"}
    [case] = find_exams(tmp_path / "C").exams
    assert (case.person, case.layout, len(case.entries)) == ("C", "brats", 2)


@pytest.mark.parametrize("key", ["channel_names", "modality"])
def test_nnunet(key, tmp_path):
    tree(tmp_path, "imagesTr/c_1_0000 imagesTr/c_1_0001 labelsTr/c_1 imagesTs/c_1_0002")
    (tmp_path / "dataset.json").write_text(json.dumps({key: {0: "FLAIR", 1: "t1gd", 2: "T2w"}}))
    assert held(tmp_path) == {"c_1": "flair mask t1c", "imagesTs/c_1": "t2"}
    assert held(tmp_path / "imagesTr") == {"c_1": "flair t1c"}


def test_files_as_dcm2niix_names_them(tmp_path):
    for number, protocol, day in ((5, "t1_own_way", 1), (7, "t2 other", 1), (7, "t2 other", 2)):
        stem = tmp_path / f"anna_{protocol.replace(' ', '_')}_2019040{day}101112_{number}"
        save_nifti(stem.with_suffix(".nii"))
        fields = {"ProtocolName": protocol, "SeriesNumber": number}
        stem.with_suffix(".json").write_text(json.dumps(fields))
    assert held(tmp_path) == {"anna_20190401101112": "t1 t2", "anna_20190402101112": "t2"}


def test_a_users_own_contrasts_keep_their_spelling(tmp_path):
    tree(tmp_path, "Low/a_T1w a_t1gd a_swi")
    assert held(tmp_path, contrasts=["Low", "T1CE", "swi"]) == {"a": "Low T1CE swi"}


def test_the_voxels_tell_a_mask_from_a_scan(tmp_path):
    tree(tmp_path, "seg/anna_t1")
    labels = nib.Nifti1Image((pixels() > 2000).astype(np.uint8), np.eye(4))
    nib.save(labels, tmp_path / "seg/anna_t2.nii")
    assert held(tmp_path) == {"anna": "mask t1"}


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the scans in ../shared/lesions")
@pytest.mark.parametrize(("contrast", "exam"), [("flair", "P18_T1"), ("t1", "P18")])
def test_the_voxels_tell_a_visit_from_a_contrast(contrast, exam, tmp_path):
    (tmp_path / "P18/T1").mkdir(parents=True)
    (tmp_path / "P18/T1/P18_T1_FLAIR.nii.gz").symlink_to(REAL / contrast / "ms26.nii.gz")
    assert held(tmp_path) == {exam: contrast}


def test_dicom_is_named_for_its_own_folder_and_never_for_a_tag(tmp_path):
    def study(folder, patient, uid, **tags):
        tags |= {"PatientID": patient, "StudyInstanceUID": f"2.25.{uid}"}
        save(series(pixels(seed=uid), **tags), tmp_path / folder, f"{uid}-{len(tags)}-{{}}")

    study("a/3", "SECRET-A", 1)
    study("a/5", "SECRET-A", 1, **T2)
    study("dump", "SECRET-B", 2, StudyDate="20200101", **T2)
    study("dump", "SECRET-B", 3, StudyDate="20190101")
    study("dump", "SECRET-C", 4)
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a")
    shutil.rmtree(tmp_path / "a")
    a, later, earlier, c = exams = find_exams(tmp_path).exams
    assert (a.name, [entry.contrast for entry in a.scans()]) == ("a.zip", ["t1", "t2"])
    assert (earlier.visit, later.visit) == ("visit-1", "visit-2")
    assert earlier.person == later.person != c.person
    assert "secret" not in repr([exam.name for exam in exams]).lower()


def test_people_whom_an_anonymiser_gave_one_study_stay_apart(tmp_path):
    for seed, folder in enumerate(("anna/3", "bert/3")):
        save(series(pixels(seed=seed)), tmp_path / folder)
    save(series(**T2), tmp_path / "bert/5")
    assert list(held(tmp_path).values()) == ["t1", "t1 t2"]


def test_some_people_alone(tmp_path):
    tree(tmp_path, "t1/anna t2/anna t1/bert C/C-t1n sub-1/anat/sub-1_T1w")
    assert held(tmp_path, people=["anna", "1"]) == {"sub-1": "t1", "anna": "t1 t2"}
    assert held(tmp_path, people=["C"]) == {"C": "t1"}
    with pytest.raises(UserError, match="has no ann\\."):
        find_exams(tmp_path, people=["ann"])


def test_bids_fields_are_inherited_and_ignored_files_left_out(tmp_path):
    stems = ("sub-1/anat/sub-1_T1w", "sub-1/anat/sub-1_T2w", "sub-2/anat/sub-2_acq-x_T1w")
    bids_tree(tmp_path, *stems, "sub-3/anat/sub-3_T1w", "extra/t1", "sub-3/anat/sub-3_run-9_T1w")
    (tmp_path / ".bidsignore").write_text("extra/\n*_run-9_*\n")
    (tmp_path / "T1w.json").write_text('{"ContrastBolusIngredient": "GADOLINIUM"}')
    (tmp_path / "sub-2/sub-2_T1w.json").write_text('{"ContrastBolusIngredient": "n/a"}')
    (tmp_path / "acq-y_T1w.json").write_text('{"ContrastBolusIngredient": "n/a"}')
    assert held(tmp_path) == {"sub-1": "t1c t2", "sub-2": "t1", "sub-3": "other t1c"}
    assert held(tmp_path, people=["3"]) == {"sub-3": "other t1c"}


def test_an_output_is_never_real_whatever_it_is_called(tmp_path):
    source = tree(tmp_path / "in", "C/C-t1n")
    _, [item] = translate(source, tmp_path / "out", report=False)
    (tmp_path / "out" / item["outputs"]["translation"]).rename(source / "C/C-t2w.nii.gz")
    (table := tmp_path / "table.csv").write_text("path,contrast\nC/C-t2w.nii.gz,flair")
    [case] = find_exams(source, table=table).exams
    assert list(case.missing(["t1", "t2", "flair"])) == ["t2", "flair"]
    assert not find_exams(source / "C/C-t2w.nii.gz").exams
