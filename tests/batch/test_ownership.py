"""A name belongs to one scan for good, and no call loses or mixes up a result."""

import errno
import itertools
import json
import os
import shutil
import zipfile
from pathlib import Path
from unittest import mock

import nibabel as nib
import numpy as np
import pytest

from tests.batch.stand_in import StandIn, contents, translate, translation
from tests.dicom_builders import pixels, save, save_nifti, series
from ugac_med.batch import run
from ugac_med.batch.single import save_result
from ugac_med.errors import UserError
from ugac_med.io.nifti import from_image
from ugac_med.io.nifti_scan import NiftiScan


def patient(seed, **tags):
    ids = {"PatientID": f"P{seed}", "StudyInstanceUID": f"2.25.{seed}"}
    return series(pixels(seed=seed), **ids | {"SeriesInstanceUID": f"2.25.{seed}.1"} | tags)


def volumes(out):
    return {name: data for name, data in contents(out).items() if name.endswith(".nii.gz")}


def assert_is_of(seed, out, item):
    np.testing.assert_array_equal(translation(out, item), pixels(seed=seed).T * 2)


@pytest.mark.parametrize("pseudonymise", [False, True])
def test_a_namesake_that_sorts_first_takes_nobodys_name(pseudonymise, source, out):
    save(patient(1), source, "m{}")
    _, [first] = translate(source, out, pseudonymise=pseudonymise)
    newcomer = save(patient(2), source, "a{}")
    _, [second, again] = translate(source, out, pseudonymise=pseudonymise)
    assert again == first
    assert_is_of(2, out, second)
    before = volumes(out)
    for path in newcomer:
        path.unlink()
    assert translate(source, out, pseudonymise=pseudonymise)[1] == [first]
    assert volumes(out) == before
    assert_is_of(1, out, first)


@pytest.mark.parametrize("pseudonymise", [False, True])
@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"StudyInstanceUID": "2.25.9", "SeriesInstanceUID": "2.25.9.1"},
        {"StudyInstanceUID": None, "SeriesInstanceUID": None, "PatientID": None},
    ],
    ids=["own UIDs", "reused UIDs", "no UIDs"],
)
def test_each_patient_of_an_inbox_keeps_a_name(tags, pseudonymise, source, out):
    model, items = StandIn(), {}
    for seed in (1, 2, 3, 2, 1):
        files = source.with_name(f"patient{seed}")
        if not files.exists():
            save(patient(seed, **tags), files)
        shutil.copytree(files, source, dirs_exist_ok=True)
        _, [item] = translate(source, out, model, pseudonymise=pseudonymise, report=False)
        assert items.setdefault(seed, item) == item
    assert len(model.seen) == 3
    for seed, item in items.items():
        assert_is_of(seed, out, item)


def test_a_scan_keeps_its_number_when_a_lower_one_is_free(source, out):
    save(patient(1) + patient(2), source / "both")
    translate(source, out)
    for path in [*out.glob("both/3_head_[a-z]*"), out / "both/3_head.json"]:
        path.unlink()
    for path in sorted(source.glob("both/*"))[:5]:
        path.unlink()
    assert translate(source, out)[1][0]["sidecar"] == "both/3_head_2.json"


@pytest.mark.parametrize("pseudonymise", [False, True])
def test_a_series_that_gains_slices_keeps_its_name(pseudonymise, source, out):
    slices = patient(1)
    save(slices[1:], source, "b{}")
    _, [early] = translate(source, out, pseudonymise=pseudonymise)
    save(slices[:1], source, "a{}")
    _, [whole] = translate(source, out, pseudonymise=pseudonymise)
    assert whole["outputs"] == early["outputs"]
    assert_is_of(1, out, whole)


def test_two_patients_of_one_archive(tmp_path, source, out):
    source.mkdir()
    with zipfile.ZipFile(source / "both.zip", "w") as archive:
        for path in save(patient(1) + patient(2), tmp_path / "files"):
            archive.write(path, path.name)
    status, items = translate(source, out, dicom=True)
    assert (status, items) == translate(source, out, dicom=True)
    for seed, item in zip((1, 2), items, strict=True):
        assert_is_of(seed, out, item)


def test_a_file_of_another_extension_is_another_scan(source, out):
    save_nifti(source / "a.nii.gz")
    _, [first] = translate(source, out)
    before = volumes(out)
    save_nifti(source / "a.nii", seed=1)
    _, [second, again] = translate(source, out)
    assert (again, second["sidecar"]) == (first, "a_2.json")
    assert before.items() <= volumes(out).items()


def test_a_new_person_at_a_files_path(source, out):
    save_nifti(source / "a.nii")
    translate(source, out)
    before = volumes(out)
    moved = nib.load(source / "a.nii").affine + np.eye(4, k=3)
    nib.save(nib.Nifti1Image(pixels(6, size=(7, 5)), moved), source / "a.nii")
    _, [item] = translate(source, out)
    assert (item["sidecar"], "another grid" in item["warnings"][-1]) == ("a_2.json", True)
    assert before.items() <= volumes(out).items()
    assert translate(source, out)[1] == [item]


def test_other_bytes_on_the_same_grid_push_no_result_out(source, out):
    save_nifti(source / "b" / "a.nii")
    translate(source, out, report=False)
    before = contents(out / "b")
    voxels = save_nifti(source / "b" / "a.nii", seed=1)
    _, [item] = translate(source, out, report=False)
    assert item["warnings"][-1].endswith("now in replaced_outputs/b/a/1.")
    assert contents(out / "replaced_outputs/b/a/1") == before
    np.testing.assert_array_equal(translation(out, item), voxels * 2)


def test_a_pseudonym_never_passes_to_other_bytes(source, out):
    names = []
    for seed in (0, 1, 0):
        voxels = save_nifti(source / "a.nii", seed)
        _, [item] = translate(source, out, pseudonymise=True)
        np.testing.assert_array_equal(translation(out, item), voxels * 2)
        names.append(item["input"])
    assert names == ["scan-0001", "scan-0002", "scan-0001"]


@pytest.mark.parametrize("put_back_at_once", [False, True])
def test_an_input_that_is_replaced_before_it_is_read(put_back_at_once, source, out):
    voxels, read = save_nifti(source / "a.nii"), NiftiScan.read

    def read_another(scan):
        save_nifti(source / "new.nii", seed=1)
        (source / "new.nii").replace(source / "a.nii")
        volume = read(scan)
        if put_back_at_once:
            save_nifti(source / "a.nii")
        return volume

    with mock.patch.object(NiftiScan, "read", read_another):
        _, [item] = translate(source, out)
    assert item["reason"] == "It changed while the batch was running. Run this again."
    save_nifti(source / "a.nii")
    _, [item] = translate(source, out)
    np.testing.assert_array_equal(translation(out, item), voxels * 2)


def test_a_series_that_is_replaced_between_its_headers_and_its_hash(source, out):
    save(patient(1), source)
    hash_inputs = run.hash_inputs
    with mock.patch.object(
        run, "hash_inputs", lambda *given: save(patient(2), source) and hash_inputs(*given)
    ):
        assert "It changed while" in translate(source, out)[1][0]["reason"]


def failing_at(call, function):
    calls = itertools.count()

    def fail(*arguments):
        if next(calls) == call:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        return function(*arguments)

    return fail


@pytest.mark.parametrize("call", range(1, 6))  # after the manifest: four volumes and the sidecar
def test_a_redo_that_cannot_be_written_leaves_the_earlier_outputs(call, source, out):
    save_nifti(source / "b" / "a.nii")
    translate(source, out, report=False)
    before = contents(out / "b")
    with mock.patch.object(os, "fsync", failing_at(call, os.fsync)):
        _, [item] = translate(source, out, StandIn(gain=3), report=False)
    assert (item["status"], contents(out / "b")) == ("failed", before)


@pytest.mark.parametrize("new_input", [False, True])
def test_a_redo_that_is_stopped_at_any_rename_is_finished_by_the_next_call(new_input, tmp_path):
    for call in itertools.count():
        source, out = tmp_path / f"in{call}", tmp_path / f"out{call}"
        save_nifti(source / "a.nii")
        translate(source, out, report=False)
        earlier = set(volumes(out).values())
        voxels = save_nifti(source / "a.nii", seed=int(new_input))
        model = StandIn(gain=3, kinds=("uncertainty",))
        with mock.patch.object(Path, "rename", failing_at(call, Path.rename)):
            if translate(source, out, model, report=False)[0] == 0:
                break
        _, [item] = translate(source, out, model, report=False)
        assert len(model.seen) == 1
        np.testing.assert_array_equal(translation(out, item), voxels * 3)
        assert [path.name for path in sorted(out.glob("*a*.*[zl]"))] == [
            *("a_translation.nii.gz", "a_uncertainty.nii.gz")
        ]
        assert not new_input or earlier <= set(volumes(out).values())
    assert call >= 4


def edited(path):
    image = nib.load(path)
    nib.save(nib.Nifti1Image(image.get_fdata() > 900, None, image.header), path)


@pytest.mark.parametrize("gain", [2, 3])
@pytest.mark.parametrize("save_over", [edited, save_nifti, lambda path: path.write_text("mine")])
def test_a_users_file_saved_over_an_output_stays(save_over, gain, source, out):
    save_nifti(source / "b" / "a.nii")
    translate(source, out)
    save_over(out / "b/a_translation.nii.gz")
    before, model = contents(out / "b"), StandIn(gain=gain)
    _, [item] = translate(source, out, model)
    assert item["reason"].startswith("Its translation changed since ugac-med wrote it")
    assert (contents(out / "b"), model.seen) == (before, [])
    (out / "b/a_translation.nii.gz").unlink()
    assert translate(source, out, model)[0] == 0


def zero(path, start):
    with path.open("rb+") as file:
        file.seek(start)
        file.write(bytes(64))


@pytest.mark.parametrize("start", [0, 400])
def test_zeroed_blocks_are_noticed(start, source, out):
    save(series(), source)
    translate(source, out, dicom=True)
    before = volumes(out)
    zero(out / "3_head_scale.nii.gz", start)
    assert (translate(source, out, dicom=True)[0], volumes(out)) == (0, before)
    zero(out / "3_head_uncertainty_dicom/0002.dcm", 128 + start)
    assert "uncertainty_dicom changed" in translate(source, out, dicom=True)[1][0]["reason"]


def test_one_result_is_saved_as_the_command_would(source, out, tmp_path):
    save_nifti(source / "a.nii")
    options, model = {"maps": "translation,uncertainty", "int16": True}, StandIn()
    translate(source, out, **options)
    volume = from_image(nib.load(source / "a.nii"))
    settings = {"direction": "t1_to_t2", **model.provenance}

    def saved(name):
        result = model.translate_volume(volume)
        return save_result(result, tmp_path / "own", name, settings=settings, **options)

    ours, theirs = (json.loads(path.read_text()) for path in (saved("a"), out / "a.json"))
    assert volumes(tmp_path / "own") == volumes(out)
    differing = {key for key in theirs if ours[key] != theirs[key]}
    assert differing == {"input", "input_sha256", "input_location_sha256", "warnings", "findings"}
    (tmp_path / "own/mine.json").write_text("{}")
    for name, cause in (("mine", "not from ugac-med"), ("../a", "without a folder")):
        with pytest.raises(UserError, match=cause):
            saved(name)
