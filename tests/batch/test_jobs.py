"""Jobs of an array: some subjects each, at once, into one folder."""

import json
import multiprocessing
import os
import shutil
import signal

import pytest

from tests.batch.stand_in import StandIn, bids_tree, contents, manifest, translate
from tests.data.builders import save_scans
from tests.monai_command import monai_bundle
from tests.runs import CONFIGS, ugac_med
from ugac_med.batch.run import rebuild_report, run_batch
from ugac_med.errors import UserError

LABELS = ("01", "02", "03", "10")
PROCESSES = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def source(tmp_path):
    names = ("run-1_T1w", "run-2_T1w", "FLAIR")
    return bids_tree(tmp_path / "in", *(f"sub-{s}/anat/sub-{s}_{n}" for s in LABELS for n in names))


def visible(out):
    return {name: data for name, data in contents(out).items() if not name.startswith(".ugac")}


def run_at_once(source, out, killed=None, **options):
    """One process for each subject. None goes on until all are translating."""
    together = PROCESSES.Barrier(len(LABELS))

    def job(label):
        def meet(volume):
            if not model.seen:
                together.wait(60)
            elif label == killed:
                os.kill(os.getpid(), signal.SIGKILL)

        model = StandIn(before=meet)
        os._exit(run_batch(source, out, model, participant_label=label, **options).exit_status)

    jobs = [PROCESSES.Process(target=job, args=(label,)) for label in LABELS]
    for process in jobs:
        process.start()
    return [process.join() or process.exitcode for process in jobs]


def test_concurrent_jobs_give_what_one_call_gives(source, out):
    assert run_at_once(source, out) == [0] * len(LABELS)
    by_the_last = visible(out)
    assert ugac_med("report", out) == 0
    translate(source, out.with_name("one"))
    assert by_the_last == visible(out) == visible(out.with_name("one"))


def test_concurrent_jobs_share_no_pseudonym(source, out):
    assert run_at_once(source, out, pseudonymise=True) == [0] * len(LABELS)
    items = manifest(out)["items"]
    assert [item["input"] for item in items] == [f"scan-{n:04d}" for n in range(1, 13)]
    assert [name for name, data in contents(out).items() if b"sub-0" in data] == [
        "pseudonym_key.json"
    ]
    model = StandIn()
    _, again = translate(source, out, model, pseudonymise=True)
    assert (sorted(again, key=lambda item: item["input"]), model.seen) == (items, [])


def test_a_killed_job_loses_nothing_of_the_others(source, out):
    assert run_at_once(source, out, killed="02") == [0, -signal.SIGKILL, 0, 0]
    rebuild_report(out)
    found = manifest(out)
    statuses = "".join(item["status"][0] for item in found["items"])
    assert (statuses, found["complete"]) == ("sddsffsddsdd", False)
    assert "Run that job again" in found["items"][4]["reason"]
    translate(source, out, participant_label=["sub-02"])
    translate(source, out.with_name("one"))
    assert visible(out) == visible(out.with_name("one"))


def test_jobs_list_what_the_folder_holds(source, out):
    def inputs(**options):
        _, items = translate(source, out, report=False, **options)
        return [item["input"][4:6] for item in items if item["status"] == "done"]

    assert inputs(participant_label="10, sub-02") == ["02", "02", "10", "10"]
    (source / "sub-02/anat/sub-02_run-2_T1w.nii.gz").unlink()
    assert inputs(participant_label=["02", "01"]) == ["01", "01", "02", "02", "10", "10"]
    shutil.rmtree(out / "sub-02")
    assert inputs(participant_label="03") == ["01", "01", "03", "03", "10", "10"]


@pytest.mark.parametrize(("first", "allowed"), [(["01", "02"], ["03"]), (None, [])])
def test_no_two_calls_write_one_subject(first, allowed, source, out, capsys):
    started = []

    def start_others(volume):
        for label in () if model.seen else ("02", "01,02", "03", None, "report"):
            try:
                if label == "report":
                    rebuild_report(out)
                else:
                    run_batch(source, out, StandIn(), participant_label=label)
                started.append(label)
            except UserError as error:
                assert "Another process" in str(error)

    model = StandIn(before=start_others)
    assert translate(source, out, model, participant_label=first)[0] == 0
    assert started == allowed
    assert ("Other jobs are running" in capsys.readouterr().out) == bool(allowed)
    assert len(manifest(out)["items"]) == (9 if first else 12)


def test_wrong_labels(source, out):
    for given, label, cause in [
        (source, "01 4", "has no 4"),
        (source, [], "at least one"),
    ]:
        with pytest.raises(UserError, match=cause):
            translate(given, out, participant_label=label)
    assert not out.exists()


@pytest.mark.filterwarnings("ignore:parsing config_file")
@pytest.mark.parametrize(
    ("in_bundle", "labels"),
    [
        (False, ["00", "sub-1e3"]),
        (True, ["00", "1e3"]),
        (True, ["00,1e3"]),
        (True, ["['00','1e3']"]),
    ],
)
def test_the_options_arrive_as_typed(in_bundle, labels, tmp_path, out):
    source = tmp_path / "in"
    save_scans(source, *(f"sub-{s}/anat/sub-{s}_T1w.nii" for s in ("0", "00", "1e3")))
    bids_tree(source)
    words = [
        "--participant_label",
        *labels,
        "--maps",
        "translation,shape",
        "--int16",
        "--only_missing",
    ]
    if in_bundle:
        paths = ("--dataset_dir", source, "--output_dir", out)
        config = ("--config_file", CONFIGS / "inference.json")
        assert monai_bundle("run", "inference", *config, *paths, *words) == 0
    else:
        assert ugac_med("translate", source, out, *words) == 0
    items = manifest(out)["items"]
    assert [item["input"].split("/")[0] for item in items] == ["sub-00", "sub-1e3"]
    sidecar = json.loads((out / items[0]["sidecar"]).read_text())
    assert (list(sidecar["outputs"]), sidecar["int16"]) == (["translation", "shape"], True)
