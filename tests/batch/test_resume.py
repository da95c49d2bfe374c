"""The same command again does what is left, and no more."""

import errno
import fcntl
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from tests.batch.stand_in import (
    StandIn,
    bids_tree,
    contents,
    files_under,
    manifest,
    translate,
    translation,
)
from tests.dicom_builders import dual_echo, enhanced, pixels, save, save_nifti, series
from ugac_med.batch.run import run_batch
from ugac_med.errors import UserError

KILLED_AT_SECOND_SCAN = """
import itertools, os, signal, sys
from pathlib import Path
from tests.batch.stand_in import translate

flushes = itertools.count()  # the manifest, five files of the first scan, and two of the second
os.fsync = lambda file: next(flushes) == 8 and os.kill(os.getpid(), signal.SIGKILL)
translate(Path(sys.argv[1]), Path(sys.argv[2]))
"""


@pytest.fixture
def source(tmp_path):
    for seed, name in enumerate(("a.nii", "b/b.nii", "c.nii")):
        save_nifti(tmp_path / "in" / name, seed)
    return tmp_path / "in"


def translated_again(source, out, model=None, **options):
    model = model or StandIn()
    status, _ = translate(source, out, model, **options)
    assert status == 0
    return len(model.seen)


def assert_as_if_never_stopped(source, out):
    translate(source, out.with_name("clean"))
    assert contents(out) == contents(out.with_name("clean"))


def assert_as_if_never_changed(source, out):
    """But for the earlier outputs, which are kept, and the warning that says so."""
    shutil.rmtree(out / "replaced_outputs")
    assert translated_again(source, out) == 0
    assert_as_if_never_stopped(source, out)


def test_a_finished_batch_is_left_alone(source, out, capsys):
    first = translate(source, out, StandIn(trust="review"))
    (source / "a.nii").touch()
    model = StandIn()
    assert (translate(source, out, model), model.seen) == (first, [])
    assert "3 done (3 by an earlier call)" in capsys.readouterr().out


def test_a_changed_input_is_done_again_even_at_the_same_size_and_time(source, out):
    translate(source, out)
    status = (source / "a.nii").stat()
    save_nifti(source / "a.nii", seed=9)
    os.utime(source / "a.nii", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert translated_again(source, out) == 1
    assert_as_if_never_changed(source, out)


def test_another_model_sets_the_earlier_result_and_its_figures_aside(source, out):
    translate(source / "a.nii", out, report=False)
    (out / "regions.csv").write_text("figures")
    before = contents(out)
    del before["manifest.json"]
    assert translated_again(source / "a.nii", out, StandIn(kinds=()), report=False) == 1
    assert contents(out / "replaced_outputs/a/1") == before
    outputs = [name for name in files_under(out) if not name.startswith("replaced")]
    assert outputs == ["a.json", "a_translation.nii.gz", "manifest.json"]


@pytest.mark.parametrize("pseudonymise", [False, True])
def test_each_target_keeps_its_own_files(pseudonymise, source, out):
    def gain(target, expected_calls):
        model = StandIn(target=target, gain=len(target))
        _, [item] = translate(source / "a.nii", out, model, pseudonymise=pseudonymise)
        assert len(model.seen) == expected_calls
        return item

    t2, flair = gain("t2", 1), gain("flair", 1)
    assert flair["sidecar"] == t2["sidecar"].replace(".json", "_to_flair.json")
    assert (gain("t2", 0), gain("flair", 0)) == (t2, flair)
    assert manifest(out)["items"] == [t2, flair]
    np.testing.assert_allclose(translation(out, flair), translation(out, t2) * 5 / 2)


def test_the_manifest_lists_all_that_the_folder_holds(source, out):
    for name in ("a.nii", "c.nii", "a.nii"):
        translate(source / name, out)
    assert [item["input"] for item in manifest(out)["items"]] == ["c.nii", "a.nii"]
    (out / "c.json").unlink()
    translate(source / "a.nii", out)
    assert [item["input"] for item in manifest(out)["items"]] == ["a.nii"]


def test_only_a_precision_that_was_asked_for_is_a_setting(source, out):
    def done_again(hardware, precision=None):
        model = StandIn(settings={"hardware": hardware, "precision": precision})
        return translated_again(source / "a.nii", out, model, report=False)

    assert [done_again("cpu, bfloat16"), done_again("cpu, float32")] == [1, 0]
    assert [done_again("cpu, float32", "float32"), done_again("cpu, bfloat16")] == [1, 0]


def test_dicom_is_added_when_asked_for_and_never_taken_away(tmp_path, out):
    source = save(series(), tmp_path / "dicom")[0].parent
    assert [translated_again(source, out, dicom=on) for on in (False, True, False)] == [1, 1, 0]
    (out / "3_head_translation_dicom" / "0002.dcm").unlink()
    assert translated_again(source, out) == 1
    assert [len(files_under(path)) for path in out.glob("*_dicom")] == [5, 5]
    (out / "3_head_translation_dicom" / "notes.txt").write_text("mine")
    assert translate(source, out, StandIn(gain=3))[0] == 1


@pytest.mark.parametrize("name", ["a_scale.nii.gz", "a.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 20)])
def test_a_lost_or_damaged_output_is_made_again(name, damage, source, out):
    translate(source, out)
    damage(out / name)
    assert translated_again(source, out) == 1
    assert_as_if_never_stopped(source, out)


def test_a_moved_input_folder_is_the_same_input(source, out):
    translate(source, out)
    moved = source.rename(source.with_name("moved"))
    assert translated_again(moved, out) == 0
    save_nifti(moved / "a.nii", seed=9)
    assert translated_again(moved, out) == 1
    assert_as_if_never_changed(moved, out)


def test_another_input_of_the_same_name_keeps_the_first_ones_outputs(source, out, tmp_path):
    translate(source / "a.nii", out)
    before = contents(out)["a_translation.nii.gz"]
    save_nifti(tmp_path / "other" / "a.nii", seed=9)
    _, [item] = translate(tmp_path / "other", out)
    assert item["outputs"]["translation"] == "a_2_translation.nii.gz"
    assert contents(out)["a_translation.nii.gz"] == before


def test_parts_of_one_file_are_not_taken_for_each_other(tmp_path, out):
    slices = dual_echo()
    for index, one in enumerate(slices):
        one.EchoTime, one.RepetitionTime = 10, 500
        one.ImageType = ["ORIGINAL", "PRIMARY", "ADC" if index < 5 else "WATER"]
    [path] = save([enhanced(slices)], tmp_path / "dicom")
    translate(path, out, select="all")
    _, [_, water] = translate(path, out)
    read = nib.load(out / water["outputs"]["source"]).get_fdata()
    np.testing.assert_array_equal(read, pixels(seed=2).T)


def test_after_a_kill(source, out):
    command = [sys.executable, "-c", KILLED_AT_SECOND_SCAN, source, out]
    killed = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    assert not json.loads((out / "manifest.json").read_text())["complete"]
    assert [path.name for path in (out / "b").iterdir()] == [".b.json.ugac-partial"]
    assert translated_again(source, out) == 2
    assert_as_if_never_stopped(source, out)


def test_after_an_interrupt_the_manifest_lists_what_is_done(source, out):
    def interrupt(volume):
        if model.seen:
            raise KeyboardInterrupt

    model = StandIn(before=interrupt)
    with pytest.raises(KeyboardInterrupt):
        translate(source, out, model)
    found = manifest(out)
    assert ([item["input"] for item in found["items"]], found["complete"]) == (
        ["a.nii"],
        False,
    )
    assert translated_again(source, out) == 2


@pytest.mark.parametrize("files_that_fit", range(6, 11))
def test_after_a_full_disk(files_that_fit, source, out, monkeypatch, capsys):
    flushes = itertools.count()

    def flush(file):
        if next(flushes) >= files_that_fit:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for name in "def":
        save_nifti(source / f"{name}.nii")
    model = StandIn()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", flush)
        summary = run_batch(source, out, model, report=False)
    assert [item.status for item in summary.items] == ["done"] + ["failed"] * 5
    assert (summary.exit_status, files_under(out / "b")) == (1, [])
    assert len(model.seen) <= 4  # two more were on their way
    printed = capsys.readouterr().out
    assert "The disk is full" in printed
    assert "The manifest cannot be written: No space left" in printed
    assert translated_again(source, out) == 5
    assert_as_if_never_stopped(source, out)


@pytest.mark.parametrize("labels", [None, "01"])
@pytest.mark.parametrize("has_locks", [True, False])
def test_a_second_batch_on_the_same_folder_is_refused(
    has_locks, labels, tmp_path, out, monkeypatch
):
    def no_locks(*arguments):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    if not has_locks:
        monkeypatch.setattr(fcntl, "flock", no_locks)
    source = bids_tree(tmp_path / "bids", "sub-01/anat/sub-01_T1w")
    refusals = []

    def start_another(volume):
        with pytest.raises(UserError, match="Another process") as refusal:
            run_batch(source, out, StandIn(), participant_label=labels)
        refusals.append(refusal)

    assert translate(source, out, StandIn(before=start_another), participant_label=labels)[0] == 0
    assert ("If it was killed, delete" in str(refusals[0].value)) != has_locks
    assert translated_again(source, out) == 0
