"""Real ranks under torchrun, with gloo on the CPU."""

import json
import signal
import subprocess
import sys
import time

import pytest
from mlflow import MlflowClient

from tests.monai_command import FORKING_TORCHRUN, TORCHRUN, run_forked
from tests.runs import CONFIGS, SMALL, flags, same_weights, saved_step
from ugac_med.engines.checkpoint import Checkpoint

# The bundle's own entry, which also leaves a note of what each rank did.
WATCHED = """
import hashlib, json, os, sys
from pathlib import Path
from monai.bundle import run
from torch import distributed
from ugac_med.targets.anchors import Anchors
from ugac_med.engines.cycle import CycleStep

step, pair = CycleStep.learn, Anchors._pair
digest = lambda tensors: hashlib.md5(b"".join(t.detach().numpy().tobytes() for t in tensors))

def watched_step(self, batch, *arguments):
    figures = step(self, batch, *arguments)
    note["batches"].append(digest([batch[0].source]).hexdigest())
    networks = (self.generators, self.discriminators, self.averaged)
    note["weights"] = digest(w for net in networks for w in net.parameters()).hexdigest()
    return figures

def watched_pair(self, number, slot, *arguments):
    note["pairs"].append([number, slot])
    return pair(self, number, slot, *arguments)

CycleStep.learn, Anchors._pair = watched_step, watched_pair
# Both trainings in one process, since most of the time goes into starting it.
distributed.init_process_group("gloo")
for options in json.loads(sys.argv[1]):
    note = {"pairs": [], "batches": []}
    run("training", **options)
Path(__file__).with_name(f"rank{os.environ['RANK']}.json").write_text(json.dumps(note))
"""


@pytest.fixture(scope="module")
def plan(heads, tracking_uri):
    return SMALL | {
        "config_file": str(CONFIGS / "train.json"),
        "dataset_dir": str(heads),
        "tracking_uri": tracking_uri,
        "device": "cpu",
        "max_steps": 50,
        "recipes::anchored::registrations": "[0,0.4]",
        "recipes::anchored::steps_between_registrations": 10,
    }


def test_two_ranks_share_a_training_and_resume_it(plan, tmp_path):
    unbroken, stopped = tmp_path / "unbroken", tmp_path / "stopped"
    command = [sys.executable, "-m", *TORCHRUN, "-m", "monai.bundle", "run", "training"]
    command += flags(plan | {"output_dir": stopped, "checkpoint_seconds": 0.1})
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while not saved_step(stopped):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    assert process.communicate()[1].count("same command again resumes") == 1
    assert not Checkpoint.load(stopped).finished

    script = tmp_path / "watched.py"
    script.write_text(WATCHED)
    options = {k: json.loads(v) if str(v).startswith("[") else v for k, v in plan.items()}
    runs = [{"output_dir": str(stopped)}, {"output_dir": str(unbroken), "experiment": "two ranks"}]
    ended = run_forked([*FORKING_TORCHRUN, script, json.dumps([options | run for run in runs])])
    assert ended.returncode == 0, ended.stderr
    assert ended.stderr.count("resuming from step") == 1
    assert same_weights(stopped, unbroken)

    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert first["weights"] == second["weights"]
    assert len(set(first["batches"] + second["batches"])) == 2 * 50
    assert (len(first["pairs"]), len(second["pairs"])) == (6, 4)
    assert sorted(first["pairs"] + second["pairs"]) == [[n, s] for n in (0, 1) for s in range(5)]
    assert sorted(path.name for path in unbroken.glob("[!.]*")) == [
        "checkpoint.pt",
        "model.pt",
        "pictures",
    ]
    client = MlflowClient(plan["tracking_uri"])
    (run,) = client.search_runs([client.get_experiment_by_name("two ranks").experiment_id])
    assert (run.info.status, run.data.tags["ranks"]) == ("FINISHED", "2")
