import errno
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import stats

from tests.runs import SMALL, ugac_med, write_heads
from tests.training.parts import data_for, step_and_examples
from ugac_med import Translator
from ugac_med.data.cohort import load_cohort
from ugac_med.data.simulation import simulate_head
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.cycle_examples import CycleExamples
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair


@pytest.fixture
def train(heads, tracking_uri, tmp_path):
    def run(**options):
        places = {
            "dataset_dir": heads,
            "tracking_uri": tracking_uri,
            "output_dir": tmp_path / "run",
        }
        return ugac_med("train", **SMALL | places | options)

    return run


def test_anchored_beats_a_copy_of_the_input(tracking_uri, tmp_path, caplog):
    smaller = {"generator::widths": "[16,24,24]", "patches::size": 32, "patches::count": 4}
    options = {"recipes::anchored::registrations": "[0,0.2]", "tracking_uri": tracking_uri}
    options |= {"reviews": 1}
    assert ugac_med("train", max_steps=400, output_dir=tmp_path, **smaller, **options) == 0
    assert "simulated heads" in caplog.text
    for source, target in (("t1", "t2"), ("t2", "t1")):
        pair = Pair.of(simulate_head(50, source), simulate_head(50, target))
        result = Translator.load(tmp_path, f"{source}_to_{target}").translate_volume(pair.source)
        ours, copy = scores(pair, result.volumes), scores(pair, {"translation": pair.source})
        assert ours["psnr"] > copy["psnr"] + 3
        assert ours["ssim"] > copy["ssim"] + 0.2
        assert ours["cover90"] > 0.7  # so short a training falls short of 0.9
        assert result.trust == "review"
        assert any("simulated" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({}, 0.5),
        ({"recipe": "ugac"}, 0),
        ({"domains": ["t1", "adc"]}, 0),
        ({"dataset_dir": None}, 0),
    ],
)
def test_generated_heads_help_where_they_show_the_same_contrasts(heads, tmp_path, options, share):
    for name, folder in (("t1", "t1"), ("t2", "t2"), ("adc", "t2")):
        (tmp_path / name).symlink_to(heads / folder)
    settings = data_for(**{"dataset_dir": str(tmp_path)} | options).settings
    assert settings.targets.simulation.share == share


def first_direction(name, folder):
    plain = {"augmentation::transforms": [], "generator::dropout": 0, "precision": "float32"}
    step, examples = step_and_examples(folder, recipe=name, **plain)
    (patches, _), judges = examples.draw(), step.discriminators
    total, (outcome,) = step.generator_loss([patches], opened=True)
    return total, outcome.losses, patches, *step.generators, judges[1]


@pytest.mark.parametrize("name", ["ugac", "cyclegan"])
@torch.no_grad()
def test_the_textbook_recipes_are_the_published_objective(name, tmp_path):
    total, _, patches, there, back, judge = first_direction(name, tmp_path)
    assert there.backbone is not back.backbone
    translation = there(patches.source)[:, :1]
    returned, scale, shape = back(translation).split(1, dim=1)
    if name == "cyclegan":
        scale = shape = 1
    cycle = -stats.gennorm.logpdf(returned - patches.source, shape, scale=scale).mean() - np.log(2)
    adversarial = ((judge(translation) - 1) ** 2).mean().item()
    assert total.item() == pytest.approx(10 * cycle + 2 * adversarial, rel=1e-4)


def test_anchored_learns_scale_and_shape_from_the_anchor_alone(tmp_path):
    _, losses, _, there, back, _ = first_direction("anchored", tmp_path)

    def moves(loss, head):
        weights = list(head.parameters())
        gradients = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
        return any(gradient.any() for gradient in gradients)

    assert all(loss.isfinite() for loss in losses.values())
    assert moves(losses["error"], there.scale_head)
    assert moves(losses["error"], there.shape_head)
    assert not moves(losses["error"], there.image_head)
    assert moves(losses["cycle"], back.image_head)
    assert not moves(losses["cycle"], back.scale_head)
    assert not moves(losses["cycle"], back.shape_head)


def test_cyclegan_writes_no_uncertainty_and_says_so(train, heads, tmp_path):
    assert train(recipe="cyclegan", max_steps=2) == 0
    assert ugac_med("translate", heads / "t1", tmp_path / "out", model=tmp_path / "run") == 0
    item = json.loads((tmp_path / "out" / "manifest.json").read_text())["items"][0]
    assert list(item["outputs"]) == ["translation"]
    assert any("without uncertainty" in warning for warning in item["warnings"])


@pytest.mark.parametrize("budget", [{"max_steps": 1}, {"max_minutes": 0.0001}])
def test_the_smallest_budget_still_gives_a_model(train, budget, tmp_path):
    assert train(**budget) == 0
    assert Checkpoint.load(tmp_path / "run").step == 1
    assert Translator.load(tmp_path / "run").provenance["model"]["finished"]


def test_neighbours_and_a_cascade_train(train, tmp_path):
    assert train(max_steps=4, **{"generator::neighbours": 1, "generator::cascade": 2}) == 0
    weights = Checkpoint.load(tmp_path / "run").learner["averaged"]
    assert weights["0.stem.0.weight"].shape[1] == 3
    assert any(key.startswith("0.backbone.1.") for key in weights)


def test_a_long_budget_does_not_lengthen_the_opening():
    recipe = data_for().settings.chosen
    assert not recipe.has_round_trip(recipe.opening_steps - 1, progress=0.01)
    assert recipe.has_round_trip(recipe.opening_steps, progress=0.01)
    assert recipe.has_round_trip(5, progress=recipe.cycle_from)


def test_the_steps_alone_spend_the_minutes_and_a_resume_goes_on_spending(
    train, tmp_path, monkeypatch
):
    draw, drawn, now = CycleExamples.draw, [], [0.0]

    def taking_a_minute(self):
        drawn.append(None)
        if len(drawn) == 4:
            raise KeyboardInterrupt
        now[0] += 60
        return draw(self)

    def taking_an_hour(*arguments):
        now[0] += 3600
        return load_cohort(*arguments)

    clock = SimpleNamespace(monotonic=lambda: now[0], perf_counter=lambda: now[0])
    monkeypatch.setattr("ugac_med.engines.loop.time", clock)
    monkeypatch.setattr(CycleExamples, "draw", taking_a_minute)
    monkeypatch.setattr("ugac_med.engines.trainer.load_cohort", taking_an_hour)
    assert train(recipe="ugac", max_minutes=5) == 130
    assert train(recipe="ugac", max_minutes=5) == 0
    assert Checkpoint.load(tmp_path / "run").step == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patches::emphasis::t1_to_t3": 2}, "t1_to_t3, which is not trained"),
        ({"recipes::ugac::cycel": 2}, "cycel"),
        ({"default_steps::rael": 2}, "rael"),
        ({"error_loss::strid": 1}, "strid"),
        ({"losses::0::inputs": '["retruned"]'}, "retruned"),
        (
            {"recipe": "ugac", "recipes::ugac::anchor": 1, "recipes::ugac::error": 1},
            "anchor reads target",
        ),
        ({"recipes::anchored::uncertainty": "false"}, "The loss error reads errors"),
    ],
)
def test_a_mistyped_id_or_a_loss_without_its_input_is_refused(train, options, message, capsys):
    assert train(max_steps=1, **options) == 2
    assert message in capsys.readouterr().err


def test_a_loss_is_addressed_by_its_name(train, tmp_path):
    assert train(max_steps=1, **{"error_loss::other_scanners": "[0.1,0.2]"}) == 0
    recorded = Checkpoint.load(tmp_path / "run").settings
    assert recorded["losses.error.loss.other_scanners"] == [0.1, 0.2]


def test_no_file_of_the_cache_is_mapped_when_it_is_removed(train, tmp_path, monkeypatch):
    """NFS would refuse."""
    if not (maps := Path("/proc/self/maps")).exists():
        pytest.skip("needs Linux")
    rmtree, mapped = shutil.rmtree, []

    def watched(path, **options):
        if Path(path, "anchors").exists():
            mapped.append(str(tmp_path) in maps.read_text())
        rmtree(path, **options)

    monkeypatch.setattr(shutil, "rmtree", watched)
    assert train(max_steps=2, memory_gb=0) == 0
    assert mapped == [False]


def test_a_file_system_without_locks_trains(train, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    assert train(recipe="ugac", max_steps=1) == 0


def spoil(path):
    """A block of noise in place of the head."""
    image = nib.load(path, mmap=False)
    voxels = np.zeros(image.shape, np.float32)
    voxels[30:60, 10:100] = np.random.default_rng(0).uniform(1, 2, (30, 90, image.shape[2]))
    nib.save(nib.Nifti1Image(voxels, image.affine), path)


def test_a_scan_that_fits_no_partner_is_dropped_by_name(train, tmp_path, caplog):
    data = write_heads(tmp_path / "data", t1=(0, 1), t2=(2, 3))
    spoil(data / "t2" / "person3.nii")
    assert train(dataset_dir=data, max_steps=1) == 0
    (warning,) = (line for line in caplog.messages if line.startswith("Dropped"))
    assert "t2/person3.nii" in warning


def test_impossible_anchoring_names_the_other_recipe(train, tmp_path, capsys):
    data = write_heads(tmp_path / "data", t1=(0,), t2=(2,))
    spoil(data / "t2" / "person2.nii")
    assert train(dataset_dir=data, max_steps=1) == 2
    assert "--recipe ugac" in capsys.readouterr().err
    assert train(dataset_dir=data, max_steps=1, recipe="ugac") == 0
