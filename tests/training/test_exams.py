"""The recipe of one generator for whole exams: from scratch, from an older model, and adapting."""

import json
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from mlflow import MlflowClient

from tests.runs import same_weights, ugac_med, write_heads
from ugac_med import Translator
from ugac_med.data.simulation import simulate_head
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.exam_probes import SLICES, RealLesion, share_kept
from ugac_med.engines.exam_step import ExamStep
from ugac_med.engines.selection import Selection
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.io.nifti import to_image
from ugac_med.store.exported import sha256_of
from ugac_med.store.model_file import EXAM, Model, digest_of, locate
from ugac_med.synthesis.brain import Brain
from ugac_med.synthesis.heads import Head
from ugac_med.synthesis.phantoms import head_with_tumour, thick

BRIEF = {"exams::size": 32, "exams::count": 3, "exams::simulated": 0, "reviews": 1}
NEW = {"exams::widths": "[16,16]", "recipes::exams::learning_rate": 0.01}
WHOLE_HEADS = {"exams::lesions": 0, "exams::stripped": 0, "exams::thick": 0}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_heads(tmp_path_factory.mktemp("pairs"), t1=range(3), t2=range(3))


@pytest.fixture(scope="module")
def train(tracking_uri):
    return lambda run, **options: ugac_med(
        "train", **BRIEF | options, output_dir=run, tracking_uri=tracking_uri
    )


@pytest.fixture(scope="module")
def start(train, pairs, tmp_path_factory):
    run = tmp_path_factory.mktemp("start")
    assert train(run, pairs_dir=pairs, max_steps=150, **NEW | WHOLE_HEADS) == 0
    return run


def test_pairs_teach_one_generator_by_default(start):
    model = Model.load(start / "model.pt")
    assert (model.training["recipe"], list(model.weights)) == ("exams", [EXAM])
    t1, t2 = (simulate_head(50, name) for name in ("t1", "t2"))
    made = Translator.load(start).translate_volume(t1).volumes["translation"]
    both = torch.tensor([each.voxels[t1.voxels > 100].tolist() for each in (made, t2, t1)])
    _, with_real, with_input = both.corrcoef()[0]
    assert with_real > max(0.5, with_input)


def test_the_scores_of_a_review_agree_with_those_of_a_translation(start, tracking_uri):
    run = MlflowClient(tracking_uri).get_run(Checkpoint.load(start).run_id)
    pair = Pair.of(simulate_head(1, "t1"), simulate_head(1, "t2"))  # the one held out
    whole = scores(pair, Translator.load(start).translate_volume(pair.source).volumes)
    assert run.data.metrics["validation/t1_to_t2/psnr"] == pytest.approx(whole["psnr"], abs=1)


def test_a_run_that_stops_in_its_round_trips_resumes_exactly(train, heads, tmp_path, monkeypatch):
    begin, options = ExamStep.start, NEW | {"dataset_dir": heads, "recipe": "exams", "max_steps": 8}

    def stopping(step, seed, number, progress):
        if number == 6:
            raise KeyboardInterrupt
        begin(step, seed, number, progress)

    assert train(tmp_path / "whole", **options) == 0
    with monkeypatch.context() as patch:
        patch.setattr(ExamStep, "start", stopping)
        assert train(tmp_path / "broken", checkpoint_seconds=0, **options) == 130
    stopped = Checkpoint.load(tmp_path / "broken")
    assert (stopped.step, stopped.next_round) == (6, 1)
    assert train(tmp_path / "broken", **options) == 0
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


def test_adapting_that_shows_no_gain_keeps_the_start(train, start, heads, tmp_path, caplog):
    assert train(tmp_path, model=start, dataset_dir=heads, max_steps=2) == 0
    assert "so the starting weights are kept" in caplog.text
    assert "These are round trips" in caplog.text
    assert same_weights(tmp_path, start)
    assert Model.load(locate(tmp_path)).seen == Model.load(locate(start)).seen


def test_a_contrast_is_added_and_a_loss_of_ones_own_counts(train, start, pairs, tmp_path):
    data = shutil.copytree(pairs, tmp_path / "data")
    (data / "t2").rename(data / "t1c")
    huber = {"name": "huber", "loss": {"_target_": "torch.nn.HuberLoss"}, "weight": 0.5}
    (overlay := tmp_path / "mine.json").write_text(json.dumps({"+losses": [huber]}))
    options = {"model": start, "pairs_dir": data, "domains": "t1,t1c", "max_steps": 3}
    assert train(tmp_path / "plain", **options) == 0
    assert train(tmp_path / "mine", config_file=overlay, **options) == 0
    model = Model.load(tmp_path / "plain" / "model.pt")
    assert model.domains == ["t1", "t2", "t1c"]
    assert model.training["comparison"]["t1_to_t1c"]["step"] == 3  # a copy of t1 is no t1c
    assert not same_weights(tmp_path / "plain", tmp_path / "mine")


def test_it_starts_from_the_generators_of_shipped_2(train, heads, tmp_path):
    assert train(tmp_path, model="shipped-2", recipe="exams", dataset_dir=heads, max_steps=1) == 0
    model, older = (Model.load(locate(each)) for each in (tmp_path, "shipped-2"))
    assert model.lineage[-1]["sha256"] == sha256_of(locate("shipped-2"))
    assert model.licences == older.licences
    theirs = older.weights["t1_to_t2"]["backbone.0.bottom.1.0.weight"]
    torch.testing.assert_close(
        model.weights[EXAM]["backbone.bottom.1.0.weight"], theirs, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--hold_out 0"),
        ({"recipe": "adapt"}, "start from --model shipped-2"),
        ({"recipes::exams::adversarial": 1}, "has no adversarial"),
    ],
)
def test_adapting_that_cannot_work_is_refused(train, start, options, message, tmp_path, capsys):
    few = write_heads(tmp_path / "few", t1=(0,), t2=(1,))
    assert train(tmp_path / "run", model=start, dataset_dir=few, **options) == 2
    assert message in capsys.readouterr().err


def test_faded_oedema_counts_as_harm_and_a_dimmer_cyst_does_not():
    healthy, oedema, cyst = torch.zeros(900), torch.full((80,), 0.6), torch.full((20,), 3.0)
    planted = torch.cat([healthy, oedema, cyst])
    assert share_kept(torch.cat([healthy, oedema, cyst * 0.7]), planted) == pytest.approx(1)
    assert share_kept(torch.cat([healthy, oedema * 0.7, cyst]), planted) < 0.85


def test_round_trips_are_judged_on_the_sites_own_tumours_too(train, tmp_path):
    for seed, name in enumerate(("t2", "t2", "flair", "flair"), 7):
        (folder := tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
        scans, _ = head_with_tumour(seed, (name,))
        nib.save(to_image(thick(scans[name], 2)), folder / f"person{seed}.nii")
    assert train(tmp_path / "run", model="shipped", dataset_dir=tmp_path / "data", max_steps=1) == 0
    compared = Model.load(tmp_path / "run" / "model.pt").training["comparison"]
    assert 0.4 < compared["t2_to_flair"]["before"]["real_lesion"] < 1.5
    assert "real_lesion" not in compared["flair_to_t2"]["before"]


def test_a_brighter_scalp_hides_no_faded_tumour():
    flair = np.ones((SLICES, 96, 96), np.float16)
    flair[:, 10:40, 10:40] = flair[:, :, 70:76] = 2  # a tumour, and a strip of scalp
    leaky = Brain(*np.full((2, *flair.shape), 255, np.uint8))
    scans = {"t1": np.ones_like(flair), "flair": flair}
    head = Head(scans, (1, 1, 1), np.argwhere(flair), leaky, returning=("flair",))
    later = torch.from_numpy(flair).float()
    later[:, 10:40, 10:40], later[:, :, 70:76] = 1.8, 3
    assert RealLesion.of(head).contrast_in(later) == pytest.approx(0.8)


def test_each_direction_takes_new_weights_only_for_a_clear_and_harmless_gain(caplog):
    start, selection = Model.load(locate("shipped")), Selection({})
    later = replace(start, weights={EXAM: {k: v + 1 for k, v in start.weights[EXAM].items()}})
    before = {"psnr": 20, "psnr/0": 19, "psnr/1": 21, "lesion": 0.8, "real_lesion": 1}
    after = {
        "t1_to_t2": before | {"psnr": 21, "psnr/0": 19.9, "psnr/1": 22.1},
        "t2_to_t1": before | {"psnr": 20.05},
        "t1_to_flair": before | {"psnr": 23, "lesion": 0.7},
        "t2_to_flair": before | {"psnr": 23, "real_lesion": 0.9},
        "t1_to_t1": before | {"psnr": 21},
    }
    selection.offer(start, dict.fromkeys(after, before), 0)
    selection.offer(later, after, 1)
    with caplog.at_level("INFO"):
        selection.verdict(after, people=2)
    assert "+1.00 dB on 2 people (95 % interval: -0.27 to +2.27)" in caplog.text
    model = start.with_weights(selection.weights)

    def changed(direction, name):
        return not torch.equal(*(each.weights_of(direction)[name] for each in (model, start)))

    assert [way for way in model.directions if changed(way, "head.0.bias")] == ["t1_to_t2"]
    assert changed("t1+t2_to_t1", "sharpener.head.0.bias")
    assert not changed("t1+t2_to_t1", "head.0.bias")


def test_one_direction_is_adapted_alone(train, start, pairs, tmp_path):
    options = {"pairs_dir": pairs, "direction": "t2_to_t1", "hold_out": 0, "max_steps": 2}
    assert train(tmp_path, model=start, **options) == 0
    models = [Model.load(locate(run)) for run in (start, tmp_path)]
    digests = {way: {digest_of(m.weights_of(way)) for m in models} for way in models[0].directions}
    assert {way: len(own) for way, own in digests.items()} == {"t1_to_t2": 1, "t2_to_t1": 2}


def test_thin_scans_of_one_contrast_teach_its_thick_ones(train, start, tmp_path):
    scans = write_heads(tmp_path / "scans", t1=range(3, 6))
    assert train(tmp_path / "run", model=start, dataset_dir=scans, max_steps=2) == 0
    compared = Model.load(locate(tmp_path / "run")).training["comparison"]
    assert "t2_to_t1" in compared and "t1_to_t2" not in compared
