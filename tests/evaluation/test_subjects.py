import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from tests import dicom_builders
from tests.evaluation.heads import save, slab
from ugac_med.errors import UserError
from ugac_med.evaluation.subjects import find_subjects


def scans(root, *paths):
    for path in paths:
        save(slab(0, "t1"), root / path)


def paired(pairs):
    subjects, left_out = find_subjects(pairs, "t1", "t2")
    return {each.name: (each.source.name, each.target.name) for each in subjects}, left_out


def test_a_folder_pairs_by_name_less_the_contrast(tmp_path):
    expected = {
        "a": ("t1/a.nii", "t2/a.nii.gz"),
        "site/a": ("t1/site/a-T1.nii", "t2/site/a-T2.nii"),
        "sub-01": ("t1/sub-01_run-2_T1w.nii", "t2/sub-01_run-2_T2w.nii"),
        "t12": ("t1/t12.nii", "t2/t12.nii"),
    }
    scans(tmp_path, *(path for pair in expected.values() for path in pair), "t1/alone.nii")
    assert paired(tmp_path) == (expected, ["alone has 1 t1 and 0 t2 scans, too few for t1_to_t2."])


def test_other_formats_pair_by_name_too(tmp_path):
    scans(tmp_path, "t2/a.nii", "t2/b.nii")
    (tmp_path / "t1").mkdir()
    for name in ("a.nrrd", "b.mha"):
        sitk.WriteImage(sitk.ReadImage(tmp_path / "t2/a.nii"), tmp_path / "t1" / name)
    assert paired(tmp_path) == ({"a": ("t1/a.nrrd", "t2/a.nii"), "b": ("t1/b.mha", "t2/b.nii")}, [])


def test_a_dicom_series_goes_by_its_folder(tmp_path):
    dicom_builders.save(dicom_builders.series(), tmp_path / "t1" / "a" / "T1")
    scans(tmp_path, "t2/a.nii")
    subjects, left_out = paired(tmp_path)
    assert list(subjects) == ["a"] and not left_out


def test_a_dicom_study_and_a_brats_case_are_pairs(tmp_path):
    scans(tmp_path, "C/C-t1n.nii", "C/C-t1c.nii", "C/C-t2w.nii", "C/C-seg.nii", "C/mask.nii")
    t2 = dicom_builders.series(EchoTime=90, RepetitionTime=4000, SeriesNumber=5)
    dicom_builders.save(dicom_builders.series() + t2, tmp_path / "d")
    pairs = {"C": ("C/C-t1n.nii", "C/C-t2w.nii"), "d": ("d/001.dcm", "d/006.dcm")}
    assert paired(tmp_path) == (pairs, [])
    case, _ = find_subjects(tmp_path, "t1", "t2")[0]
    assert case.annotations["mask"].name == "C/C-seg.nii"


def test_the_finest_scan_is_the_truth_and_no_input(tmp_path):
    for name, step in (("t1_ax", 5), ("t1_sag", 1), ("t2", 5)):
        voxels = np.arange(3.0 * 3 * 60 // step).reshape(3, 3, -1)
        nib.save(nib.Nifti1Image(voxels, np.diag([1, 1, step, 1])), tmp_path / f"{name}.nii")
    [subject], _ = find_subjects(tmp_path, "t1+t2", "t1")
    assert (subject.source.name, subject.target.name) == ("t1_ax.nii", "t1_sag.nii")
    with pytest.raises(UserError, match="too few for t2_to_t2"):
        find_subjects(tmp_path, "t2", "t2")


def test_a_spec_gives_its_held_out_pairs_and_needs_no_training_scans(tmp_path):
    scans(tmp_path, "val/t1/a.nii", "val/t2/a.nii")
    (tmp_path / "spec.yaml").write_text(
        "format: 1\ndomains:\n"
        "  t1: {include: train/t1, validation: val/t1}\n"
        "  t2: {include: train/t2, validation: val/t2}\n"
    )
    assert paired(tmp_path / "spec.yaml") == ({"a": ("val/t1/a.nii", "val/t2/a.nii")}, [])


def test_a_spec_without_validation_pairs_all_its_scans(tmp_path):
    scans(tmp_path, "p7/first.nii", "p7/second.nii", "other/first.nii")
    (tmp_path / "spec.yaml").write_text(
        "format: 1\nsubject: p\\d+\ndomains:\n"
        "  t1: {include: '*/first.nii'}\n  t2: {include: '*/second.nii'}\n"
    )
    subjects, left_out = paired(tmp_path / "spec.yaml")
    assert subjects == {"p7": ("p7/first.nii", "p7/second.nii")}
    assert left_out == ["other/first has 1 t1 and 0 t2 scans, too few for t1_to_t2."]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing", "no file or folder"),
        (".", "no pair .* a has 1 t1 and 0 t2"),
        ("t1/a.nii", "single scan"),
        ("spec.yaml", "domains ct and mr"),
    ],
)
def test_wrong_paths_are_explained(tmp_path, path, cause):
    scans(tmp_path, "t1/a.nii")
    (tmp_path / "spec.yaml").write_text("format: 1\ndomains: {ct: {include: a}, mr: {include: b}}")
    with pytest.raises(UserError, match=cause):
        paired(tmp_path / path)


def bids_tree(root, *stems):
    scans(root, *(f"{'/'.join(re.findall('(?:sub|ses)-[^_]+', s))}/anat/{s}.nii" for s in stems))


def test_a_bids_tree_is_taken_as_it_is(tmp_path):
    whole = ["sub-1", "sub-2_ses-a", "sub-2_ses-b", "sub-3_run-1"]
    bids_tree(tmp_path, *(f"{name}_{suffix}" for name in whole for suffix in ("T1w", "T2w")))
    bids_tree(tmp_path, "sub-3_run-2_T1w", "sub-4_acq-x_T1w", "sub-4_T2w", "sub-5_FLAIR")
    bids_tree(tmp_path / "derivatives", "sub-1_T1w")
    subjects, left_out = find_subjects(tmp_path, "t1", "t2")
    assert [each.name for each in subjects] == [*whole[:3], "sub-3", "sub-4"]
    assert [each.person for each in subjects] == ["sub-1", "sub-2", "sub-2", "sub-3", "sub-4"]
    assert [sentence.split()[0] for sentence in left_out] == ["sub-5"]


def test_the_shipped_bids_spec_says_whom_it_keeps_for_training(tmp_path):
    bids_tree(tmp_path, *(f"sub-{n}_{suffix}" for n in range(4) for suffix in ("T1w", "T2w")))
    [subject], [reason] = find_subjects(Path("data_specs/bids.yaml"), "t1", "t2", tmp_path)
    assert subject.name == "sub-2"
    assert reason.startswith("sub-0, sub-1, sub-3: ")


def test_several_inputs_are_all_needed(tmp_path):
    scans(tmp_path, "t1/a.nii", "t2/a.nii", "flair/a.nii", "t1/b.nii", "flair/b.nii")
    [subject], left_out = find_subjects(tmp_path, "t1+t2", "flair")
    names = [scan.name for scan in (subject.source, *subject.others, subject.target)]
    assert names == ["t1/a.nii", "t2/a.nii", "flair/a.nii"]
    assert left_out == ["b has 1 t1 and 0 t2 and 1 flair scans, too few for t1+t2_to_flair."]
