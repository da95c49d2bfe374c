"""Photographs and labels that no map of colours relates."""

import json

import pytest

from tests.runs import same_weights, ugac_med
from tests.scenes import LABEL_COLOURS, errors, house, read_all, write_scenes
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.cycle import CycleStep

SMALL = {
    "medium": "pictures",
    "generator::widths": "[16,32]",
    "discriminator::widths": "[16,16]",
    "patches::size": 32,
    "reviews": 1,
    "precision": "float32",
}


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("houses"), train=12, test=4, draw=house)


def test_windows_are_found_by_their_shape(houses, tracking_uri, tmp_path):
    places = {"dataset_dir": houses, "output_dir": tmp_path / "run", "tracking_uri": tracking_uri}
    quick = {"max_steps": 200, "recipes::ugac::learning_rate": 0.008}
    alone = {"recipes::ugac::cycle": 0, "recipes::ugac::adversarial": 0}
    assert ugac_med("train", **quick, **alone, **places, **SMALL) == 0
    assert ugac_med("translate", houses, tmp_path, model=tmp_path / "run") == 0
    found = errors(*map(read_all, (houses / "testA", tmp_path / "testA", houses / "testB")))
    assert found["model"] < 0.85 * found["flat"]  # a collapse to the wall's colour gives 1


def test_labels_in_either_domain_are_painted_after_a_resume(
    houses, tracking_uri, tmp_path, monkeypatch
):
    for ours, theirs in ("AB", "BA"):
        (tmp_path / f"train{ours}").symlink_to(houses / f"train{theirs}")
    flip = {"_target_": "monai.transforms.RandFlip", "prob": 0.5}
    (overlay := tmp_path / "flip.json").write_text(json.dumps({"augmentation::transforms": [flip]}))
    options = {"dataset_dir": tmp_path, "config_file": overlay, "tracking_uri": tracking_uri}
    options |= {"max_steps": 4, "checkpoint_seconds": 0, **SMALL}
    whole, broken, schedule = tmp_path / "whole", tmp_path / "broken", CycleStep.start

    def stopping(learner, seed, number, progress):
        if number == 2:
            raise KeyboardInterrupt
        return schedule(learner, seed, number, progress)

    with monkeypatch.context() as patch:
        patch.setattr(CycleStep, "start", stopping)
        assert ugac_med("train", output_dir=broken, **options) == 130
    colours = Checkpoint.load(broken).label_colours
    assert {domain: own.shape for domain, own in colours.items()} == {"a": LABEL_COLOURS.shape}
    for run in (whole, broken):
        assert ugac_med("train", output_dir=run, **options) == 0
    assert same_weights(whole, broken)
