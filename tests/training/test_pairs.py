"""Learning from true pairs, with several contrasts, and from a model."""

import json
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from mlflow import MlflowClient
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tests.runs import SMALL, same_weights, ugac_med, write_heads
from ugac_med import Translator
from ugac_med.data.alignment import find_motion, onto
from ugac_med.data.fingerprint import fingerprint, is_among
from ugac_med.data.simulation import simulate_head
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.selection import Selection
from ugac_med.io.nifti import to_image
from ugac_med.store.exported import sha256_of
from ugac_med.store.model_file import Model, digest_of, locate
from ugac_med.transforms.head import head_mask

ADAPTING = {key: value for key, value in SMALL.items() if not key.startswith("generator")}
MOTION = from_matvec(Rotation.from_euler("z", 6, degrees=True).as_matrix(), (4, -3, 1))


def scaled(volume):
    return volume.with_voxels(volume.voxels / volume.voxels[volume.voxels > 100].mean())


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Four people, whose T2 lies elsewhere. Two have a third contrast, which adds the others."""
    folder = write_heads(tmp_path_factory.mktemp("pairs"), t1=range(4), t2=(), pd=())
    for number in range(4):
        t1, t2 = (simulate_head(number, contrast) for contrast in ("t1", "t2"))
        moved = replace(t2, voxels=t2.voxels[2:], affine=MOTION @ t2.affine)
        nib.save(to_image(moved), folder / "t2" / f"person{number}.nii")
        if number < 2:
            both = t1.with_voxels(t1.voxels + t2.voxels)
            nib.save(to_image(both), folder / "pd" / f"person{number}.nii")
    return folder


@pytest.fixture
def train(tracking_uri, tmp_path):
    def run(name="run", **options):
        small = ADAPTING if "model" in options else SMALL
        places = {"tracking_uri": tracking_uri, "output_dir": tmp_path / name}
        return ugac_med("train", **small | places | options)

    return run


def test_a_persons_scans_are_brought_together_even_from_afar():
    t1, t2 = (scaled(simulate_head(0, contrast)) for contrast in ("t1", "t2"))
    for motion in (MOTION, from_matvec(np.eye(3), (150, 0, 90)) @ MOTION):
        moved = replace(t2, affine=motion @ t2.affine)
        aligned = onto(moved, t1, find_motion(moved, t1))
        assert np.nanmean(np.abs(aligned - t2.voxels)) < 0.03


def test_pairs_alone_teach_the_contrast(train, pairs, tmp_path):
    wider = {"generator::widths": "[16,24]", "patches::count": 4}
    assert train(pairs_dir=pairs, max_steps=300, **wider) == 0
    real = simulate_head(50, "t2").voxels
    made = Translator.load(tmp_path / "run").translate_volume(simulate_head(50, "t1")).volumes
    head = simulate_head(50, "t1").voxels > 100
    assert np.corrcoef(made["translation"].voxels[head], real[head])[0, 1] > 0.7


def test_two_people_under_one_name_are_refused_by_name(train, pairs, tmp_path, capsys):
    mixed = shutil.copytree(pairs, tmp_path / "mixed")
    other = simulate_head(9, "t2")  # simulated people are too alike, so it gets other folds
    folds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=other.voxels.shape), 3)
    other = other.with_voxels(head_mask(other.voxels) * np.where(folds > 0, 600, 250))
    nib.save(to_image(other), mixed / "t2" / "person2.nii")
    assert train(pairs_dir=mixed, hold_out=0, max_steps=1) == 2
    (line,) = capsys.readouterr().err.strip().splitlines()[-1:]
    assert "t2/person2.nii does not register" in line
    assert "person1" not in line


def test_three_contrasts_give_every_direction_and_all_are_tracked(
    train, pairs, tracking_uri, tmp_path, caplog
):
    emphasis = {"patches::emphasis": '{"t1+t2_to_pd": 4}'}
    assert train(pairs_dir=pairs, domains='["t1","t2","pd"]', max_steps=25, **emphasis) == 0
    assert len(Model.load(tmp_path / "run" / "model.pt").directions) == 9
    assert "MLflow refused" not in caplog.text
    run = MlflowClient(tracking_uri).get_run(Checkpoint.load(tmp_path / "run").run_id)
    assert "t1_and_t2_to_pd/anchor" in run.data.metrics

    out = tmp_path / "out"
    assert ugac_med("translate", pairs, out, model=tmp_path / "run", direction="t1+t2_to_pd") == 0
    items = json.loads((out / "manifest.json").read_text())["items"]
    assert sum(item["status"] == "done" for item in items) == 4
    grid, made = (
        nib.load(p) for p in (pairs / "t1/person0.nii", out / "t1/person0_translation.nii.gz")
    )
    assert made.shape == grid.shape


def test_adapting_says_whether_it_helped_and_records_its_descent(train, pairs, tmp_path, caplog):
    assert train(model="shipped-1", pairs_dir=pairs, max_steps=60) == 0
    model = Model.load(tmp_path / "run" / "model.pt")
    comparison = model.training["comparison"]["t1_to_t2"]
    assert comparison["after"]["psnr"] > comparison["before"]["psnr"] + 1
    assert "on the 1 held out of the training" in caplog.text
    assert "planted lesion kept" in caplog.text
    assert model.licences == ["CC-BY-SA-3.0"]
    known = [is_among(fingerprint(simulate_head(n, "t1")), model.fingerprints) for n in range(4)]
    assert known == [True, True, False, True]  # the third is held out
    assert [each["sha256"] for each in model.lineage] == [sha256_of(locate("shipped-1"))]


def test_weights_that_are_worse_than_the_start_are_not_kept(train, pairs, tmp_path, caplog):
    copying = {"name": "copy", "loss": {"_target_": "torch.nn.L1Loss"}, "weight": 100}
    away = {"losses::8": json.dumps(copying | {"inputs": ["translation", "source"]})}
    away |= {"recipes::paired::learning_rate": 0.005}
    assert train(model="shipped-1", pairs_dir=pairs, max_steps=30, **away) == 0
    assert "t1_to_t2: adapting made it worse" in caplog.text
    kept, start = (Model.load(locate(each)) for each in (tmp_path / "run", "shipped-1"))
    assert digest_of(kept.weights["t1_to_t2"]) == digest_of(start.weights["t1_to_t2"])


@pytest.mark.parametrize("at_first", [0.9, 1.3])
def test_more_accurate_weights_that_erase_a_lesion_are_not_chosen(at_first):
    selection, model = Selection({}), Model.load(locate("shipped-1"))
    for step, (psnr, lesion) in enumerate([(16, at_first), (17, 0.96), (19, 0.8)]):
        selection.offer(model, {"t1_to_t2": {"psnr": psnr, "lesion": lesion}}, step)
    assert selection.verdict({}, people=1)["t1_to_t2"]["step"] == 1


def test_a_new_contrast_is_added_and_other_directions_stay(train, pairs, tmp_path):
    assert train(model="shipped-1", pairs_dir=pairs, domains='["t1","pd"]', max_steps=2) == 0
    model, start = (Model.load(locate(each)) for each in (tmp_path / "run", "shipped-1"))
    assert model.directions == ["t1_to_t2", "t2_to_t1", "t1_to_pd", "pd_to_t1"]
    for name, weights in start.weights.items():
        assert all(torch.equal(model.weights[name][key], weights[key]) for key in weights)


def test_adapting_on_everything_at_once_repeats_exactly(train, pairs, tmp_path):
    pairs = shutil.copytree(pairs, tmp_path / "two", ignore=shutil.ignore_patterns("person[23]*"))
    unpaired = write_heads(tmp_path / "unpaired", t1=(10,), t2=(11,))
    simulated = {"targets::simulation::share": 0.5, "simulation::generated_heads": 1}
    options = {"model": "shipped-1", "pairs_dir": pairs, "dataset_dir": unpaired, "hold_out": 0}
    assert train("first", max_steps=4, **options, **simulated) == 0
    assert train("second", max_steps=4, **options, **simulated) == 0
    assert same_weights(tmp_path / "first", tmp_path / "second")
    assert not same_weights(tmp_path / "first", "shipped-1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "shipped"}, "Give the scans as --dataset_dir, --pairs_dir or --data_spec"),
        ({"model": "shipped-9", "dataset_dir": "."}, "There is no model at shipped-9"),
        ({"pairs_dir": "nowhere"}, "There is no folder nowhere"),
        ({"pairs_dir": None, "domains": '["t1","flair"]'}, "has no scans of flair"),
        ({"pairs_dir": None, "recipe": "ugac"}, "uses no targets"),
        ({"pairs_dir": None, "model": "shipped-2", "generator::dropout": 0.5}, "the model's own"),
    ],
)
def test_a_wrong_call_gets_one_line(train, pairs, options, message, capsys):
    assert train(**{key: value or pairs for key, value in options.items()}) == 2
    assert message in capsys.readouterr().err
