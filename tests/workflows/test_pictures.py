"""The pictures bundle, from files to files."""

import json
import shutil
from unittest.mock import Mock

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from mlflow import MlflowClient
from PIL import ExifTags, Image
from scipy.special import gamma

from tests.monai_command import monai_bundle
from tests.runs import CONFIGS, flags, same_weights, ugac_med
from tests.scenes import errors, read_all, scene, write_scenes
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.engines.cycle import CycleStep
from ugac_med.engines.settings import OF_TARGETS
from ugac_med.inferers.tiles import TileInferer
from ugac_med.networks.generator import Generator
from ugac_med.store.model_file import Model
from ugac_med.workflows.bundle import Bundle

PICTURES, PAPER = CONFIGS.with_name("pictures"), CONFIGS.with_name("paper.json")
SMALL = {
    "generator::widths": "[16,32]",
    "discriminator::widths": "[24,48]",
    "patches::size": 32,
    "reviews": 1,
    "precision": "float32",
}
BRIEF = {"max_steps": 4, "recipes::ugac::colour_start": 2}


@pytest.fixture(scope="module")
def train(tracking_uri):
    def run(data, folder, *words, **options):
        options = {"medium": "pictures", "tracking_uri": tracking_uri, **SMALL, **options}
        return ugac_med("train", *words, dataset_dir=data, output_dir=folder, **options)

    return run


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"), train=24, test=2)


@pytest.fixture(scope="module")
def learnt(scenes, train, tmp_path_factory):
    run = tmp_path_factory.mktemp("learnt")
    assert train(scenes, run, max_steps=250) == 0
    return run


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Colour of 16 bits in A, and grey from a 12-bit camera in B, down to one pixel."""
    root = tmp_path_factory.mktemp("mixed")
    for folder in ("trainA", "trainB"):
        (root / folder).mkdir()
    for number, (width, height) in enumerate([(50, 41), (9, 70), (1, 1)]):
        photo, chart = (each[:height, :width].astype(np.uint16) for each in scene(number, 50, 70))
        (root / "trainA" / f"{number}.png").write_bytes(imagecodecs.png_encode(257 * photo))
        tifffile.imwrite(root / "trainB" / f"{number}.tif", 16 * chart[..., 0])
    return root


@pytest.fixture(scope="module")
def mixed_run(mixed, train, tmp_path_factory):
    run = tmp_path_factory.mktemp("mixed_run")
    assert train(mixed, run, **BRIEF) == 0
    return run


def items(folder):
    return {i["input"]: i for i in json.loads((folder / "manifest.json").read_text())["items"]}


def error_line(capsys):
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(("source", "target"), ["AB", "BA"])
def test_it_learns_a_known_mapping_without_pairs(source, target, scenes, learnt, tmp_path):
    direction = f"{source}_to_{target}".lower()
    assert ugac_med("translate", scenes, tmp_path, model=learnt, direction=direction) == 0
    assert items(tmp_path)[f"test{target}"]["status"] == "skipped"
    inputs, truths = (read_all(scenes / f"test{domain}") for domain in (source, target))
    found = errors(inputs, read_all(tmp_path / f"test{source}"), truths)
    assert found["model"] < 0.85 * found["flat"] < found["copy"]


def test_labels_that_colours_tell_are_not_painted(learnt):
    assert Checkpoint.load(learnt).label_colours == {}


def test_a_batch_accounts_for_all_and_resumes(learnt, tmp_path, capsys):
    source, out = tmp_path / "in", tmp_path / "in" / "out"
    source.mkdir()
    image = Image.fromarray(scene(0, 61, 40)[0])
    exif = image.getexif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "Meier"})
    image.save(source / "a.jpg", exif=exif)
    image.crop((0, 0, 1, 2)).save(source / "a.png")
    image.save(source / "b.bmp")
    (source / "broken.png").write_bytes((source / "a.png").read_bytes()[:40])
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(
        source / "noise.tif"
    )

    assert ugac_med("translate", source, out, model=learnt, epistemic=2) == 1
    found = items(out)
    assert [each["status"] for each in found.values()] == [
        "done",
        "done",
        "skipped",
        "failed",
        "done",
    ]
    assert (found["a.jpg"]["trust"], found["noise.tif"]["trust"]) == ("ok", "review")
    for name, shape in (("a.jpg", (61, 40)), ("a.png", (2, 1))):
        paths = {kind: out / path for kind, path in found[name]["outputs"].items()}
        maps = {kind: np.asarray(Image.open(path)) for kind, path in paths.items()}
        assert maps.pop("translation").shape == (*shape, 3)
        assert {(each.shape, each.dtype.name) for each in maps.values()} == {(shape, "float32")}
        ratio = np.sqrt(gamma(3 / maps["shape"]) / gamma(1 / maps["shape"]))
        np.testing.assert_allclose(maps["uncertainty"], maps["scale"] * ratio, rtol=1e-4)
        total = np.hypot(maps["uncertainty"], maps["epistemic"])
        np.testing.assert_allclose(maps["total"], total, rtol=1e-4)
        assert not any(b"Meier" in path.read_bytes() for path in paths.values())

    (source / "broken.png").unlink()
    (out / found["noise.tif"]["outputs"]["scale"]).unlink()
    capsys.readouterr()
    assert ugac_med("translate", source, out, model=learnt, epistemic=2) == 0
    assert "3 done (2 by an earlier call), 1 skipped" in capsys.readouterr().out
    assert ugac_med("report", out) == 2


def test_each_domain_keeps_its_colours_and_levels(mixed, mixed_run, tmp_path):
    def translated(folder, direction):
        out = tmp_path / folder / direction
        assert ugac_med("translate", mixed / folder, out, model=mixed_run, direction=direction) == 0
        return imagecodecs.png_decode((out / "0_translation.png").read_bytes()), items(out)

    (grey, _), (colour, _) = translated("trainA", "a_to_b"), translated("trainB", "b_to_a")
    assert (grey.shape, colour.shape) == ((41, 50), (41, 50, 3))
    assert 2000 < grey.min() <= grey.max() <= 4095 < colour.min()
    assert (colour % 257).any()
    wrong = translated("trainA", "b_to_a")[1]["0.png"]
    assert wrong["trust"] == "review"
    assert all(word in " ".join(wrong["warnings"]) for word in ("made grey", "clipped"))


def test_a_stopped_training_resumes_exactly(mixed, mixed_run, train, tmp_path, monkeypatch, capsys):
    step, is_grey = CycleStep.start, []

    def stopping(learner, seed, number, progress):
        with torch.random.fork_rng():
            outputs = [network(torch.rand(1, 3, 16, 16)) for network in learner.generators]
        is_grey[:] = [torch.equal(each[:, 0], each[:, 1]) for each in outputs]
        if number == 2:
            raise KeyboardInterrupt
        return step(learner, seed, number, progress)

    data, run = shutil.copytree(mixed, tmp_path / "data"), tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(CycleStep, "start", stopping)
        assert train(data, run, checkpoint_seconds=0, **BRIEF) == 130
    assert (Checkpoint.load(run).step, is_grey) == (2, [True, False])
    Image.new("RGB", (9, 9), "red").save(data / "trainA" / "new.png")
    assert train(data, run, **BRIEF) == 2
    assert "trainA/new.png (a training) is new" in capsys.readouterr().err
    (data / "trainA" / "new.png").unlink()
    assert train(data, run, **BRIEF) == 0
    assert same_weights(run, mixed_run)


def test_a_full_gpu_in_the_start_is_one_line(mixed, train, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Generator, "forward", Mock(side_effect=torch.OutOfMemoryError))
    assert train(mixed, tmp_path, **BRIEF) == 2
    assert "Lower --patches::count" in capsys.readouterr().err.splitlines()[-1]


def test_all_broken_training_pictures_are_named_at_once(mixed, train, tmp_path, capsys):
    data = shutil.copytree(mixed, tmp_path / "data")
    (data / "trainA" / "empty.jpg").touch()
    (data / "trainA" / "lost.png").symlink_to("nowhere")
    tifffile.imwrite(data / "trainB" / "float.tif", np.ones((8, 8), np.float32))
    assert train(data, tmp_path / "run") == 2
    line = error_line(capsys)
    assert all(text in line for text in ("3 problems", "empty.jpg", "lost.png", "float.tif"))


def test_evaluate_needs_no_pairs(scenes, learnt, tracking_uri, tmp_path, capsys):
    data = shutil.copytree(scenes, tmp_path / "data")
    (data / "testA" / "broken.png").touch()
    Image.new("RGB", (80, 80), (128, 128, 128)).save(data / "testA" / "grey.png")
    assert ugac_med("evaluate", data, tmp_path, model=learnt, tracking_uri=tracking_uri) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("3 pictures", "testA/broken.png", "assim"))
    result = json.loads((tmp_path / "evaluation.json").read_text())
    (model,), (copy,) = result["models"], result["floors"]
    # Uniform noise up to L has a mean square of L² / 3, and on grey none of it is clipped.
    levels = np.array([0, 0.1, 0.2, 0.3])
    expected = np.trapezoid(levels**2 / 3, levels)
    assert copy["subjects"]["testA/grey.png"]["amse_uniform"] == pytest.approx(expected, rel=0.05)
    moved = [at["summary"]["self_mse"]["mean"] for at in model["robustness"]["gaussian"]]
    assert 0 == moved[0] < moved[1] < moved[3] < 1
    assert 0.05 < model["summary"]["assim_gaussian"]["mean"] < 0.3
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 3 * 5 + 1
    client = MlflowClient(tracking_uri)
    runs = client.search_runs([client.get_experiment_by_name("ugac-med-evaluation").experiment_id])
    assert runs[0].data.metrics["amse_impulse"] == model["summary"]["amse_impulse"]["mean"]


def test_scans_and_pictures_do_not_mix(scenes, heads, mixed_run, tmp_path, capsys):
    out, model = tmp_path / "out", ("--model", mixed_run)
    for words, message in [
        (("translate", heads, out, *model), "holds scans, but the model was trained on pictures"),
        (("evaluate", heads, out, *model), "holds scans, but the model was trained on pictures"),
        (("translate", scenes, out), "holds pictures, but the model was trained on scans"),
        (("evaluate", scenes, out), "holds pictures, but the model was trained on scans"),
        (("evaluate", scenes, out, *model, "--model", "shipped"), "needs one for pictures"),
        (("calibrate", heads, *model, "--output_dir", out), "trained on pictures"),
        (("translate", scenes, out, *model, "--dicom"), "no DICOM"),
        (("train", "--dataset_dir", scenes, "--output_dir", out), "--medium pictures"),
        (("train", "--medium", "pictures", "--dataset_dir", heads), "trainA"),
        (("train", "--recipes::anchored::colour_start", 5), "no colours to match"),
        (("train", "--recipes::anchored::painting", 5), "painting at 0"),
        (("train", "--medium", "films"), "Use pictures"),
    ]:
        assert ugac_med(*words) == 2
        assert message in error_line(capsys)
    assert not out.exists()


def test_tiles_leave_no_seam():
    torch.manual_seed(0)
    network = Generator([8, 8], neighbours=0, cascade=1, dropout=0, channels=3)
    picture = torch.rand(1, 3, 1, 75, 141)
    whole = TileInferer()(picture, network)
    torch.testing.assert_close(TileInferer(64, margin=32)(picture, network), whole)
    assert not torch.allclose(TileInferer(64, margin=0)(picture, network), whole)


@pytest.mark.parametrize("name", ["train", "inference"])
def test_both_bundles_have_the_same_options(name):
    scans, pictures = (json.loads((f / f"{name}.json").read_text()) for f in (CONFIGS, PICTURES))
    of_heads = {"data_spec", "domains", "registration", "exams", "most_inputs"}
    of_targets = {
        "pairs_dir",
        "hold_out",
        "direction",
        "targets",
        "label_maps",
        "simulation",
        "lesions",
    }
    of_targets |= {f"{name}_loss" for name in OF_TARGETS}
    assert scans.keys() - pictures.keys() <= of_heads | of_targets


def test_monai_runs_the_papers_set_up_on_pictures(scenes, tracking_uri, tmp_path, monkeypatch):
    def run(config, **options):
        """With no id: each config names its default."""
        words = flags({"config_file": config, "dataset_dir": scenes, **options})
        assert monai_bundle("run", *words) == 0

    monkeypatch.chdir(tmp_path)
    configs = [str(PICTURES / "train.json"), str(PAPER)]
    run(configs, max_steps=2, tracking_uri=tracking_uri, **SMALL)
    run(PICTURES / "inference.json", output_dir="out")
    assert len(read_all(tmp_path / "out" / "testA")) == 2
    settings = Checkpoint.load(tmp_path / "runs" / "pictures").settings
    assert (settings["recipes.ugac.cycle"], settings["generator.cascade"]) == (10, 2)


def test_the_papers_set_up_trains_on_scans(heads, tracking_uri, tmp_path):
    options = {"dataset_dir": heads, "output_dir": tmp_path, "tracking_uri": tracking_uri}
    assert ugac_med("train", config_file=PAPER, max_steps=3, **options, **SMALL) == 0
    model = Model.load(tmp_path / "model.pt")
    assert (model.training["recipe"], len(model.network("t1_to_t2").backbone)) == ("ugac", 2)
    assert Bundle.shipped("train", {}, [PAPER])["patches"].count == 2


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    """The same pictures in CycleGAN's layout, and in pix2pix's."""
    apart, joined = (tmp_path_factory.mktemp(name) for name in ("apart", "joined"))
    for number, (part, folder) in enumerate([("train", "train")] * 6 + [("test", "val")] * 2):
        left, right = scene(100 + number, 96, 80)
        both = np.hstack([left, right])
        places = (apart / f"{part}A", apart / f"{part}B", joined / folder)
        for place, pixels in zip(places, (left, right, both), strict=True):
            place.mkdir(exist_ok=True)
            Image.fromarray(pixels).save(place / f"{number}.png")
    return apart, joined


def test_pictures_side_by_side_train_like_their_halves(layouts, train, tmp_path):
    scenes, joined = layouts
    assert train(scenes, tmp_path / "apart", **BRIEF) == 0
    assert train(joined, tmp_path / "joined", "--side_by_side", **BRIEF) == 0
    assert same_weights(tmp_path / "apart", tmp_path / "joined")


@pytest.mark.parametrize(("direction", "folder"), [("a_to_b", "testA"), ("b_to_a", "testB")])
def test_a_direction_reads_its_own_half(layouts, learnt, tmp_path, direction, folder):
    scenes, joined = layouts
    options = {"model": learnt, "direction": direction}
    assert ugac_med("translate", scenes, tmp_path / "apart", **options) == 0
    assert ugac_med("translate", joined, tmp_path / "joined", **options) == 0  # as whole pictures
    assert ugac_med("translate", joined, tmp_path / "joined", "--side_by_side", **options) == 0
    apart, halves = (read_all(tmp_path / each) for each in (f"apart/{folder}", "joined/val"))
    np.testing.assert_array_equal(apart, halves)


def test_pairs_side_by_side_are_scored_against_their_other_half(
    layouts, learnt, tmp_path, tracking_uri, capsys
):
    scenes, joined = layouts
    options = {"model": learnt, "tracking_uri": tracking_uri}
    assert ugac_med("evaluate", joined, tmp_path / "scores", "--side_by_side", **options) == 0
    assert "It beats a copy of the input and the best single colour" in capsys.readouterr().out
    assert ugac_med("translate", scenes, tmp_path, model=learnt) == 0
    found = errors(*map(read_all, (scenes / "testA", tmp_path / "testA", scenes / "testB")))
    stored = json.loads((tmp_path / "scores" / "evaluation.json").read_text())
    means = [
        each["summary"]["colour_error"]["mean"] for each in stored["models"] + stored["floors"]
    ]
    assert [255 * mean for mean in means] == pytest.approx(list(found.values()), abs=0.5)


def test_what_cannot_be_halved_is_refused(learnt, layouts, train, tmp_path, capsys):
    Image.new("RGB", (33, 16)).save(tmp_path / "odd.png")
    words = ("translate", tmp_path / "odd.png", tmp_path / "out", "--side_by_side")
    assert ugac_med(*words, model=learnt) == 1
    assert ugac_med(*words) == 2  # a model of scans
    assert "33 pixels wide" in (tmp_path / "out" / "manifest.json").read_text()
    assert train(layouts[1], tmp_path / "run") == 2
    assert "add --side_by_side" in capsys.readouterr().err
