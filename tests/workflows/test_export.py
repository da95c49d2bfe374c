"""Exported bundles, as MONAI, onnxruntime and ugac-med itself use them."""

import hashlib
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import monai.bundle
import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from tests.data.builders import CONFIG, blob, blueprint, preprocessing_blueprints
from tests.inference.models import echo_model, random_model
from tests.monai_command import monai_bundle, own_logging
from tests.runs import CONFIGS, ugac_med, write_heads
from ugac_med import Translated, Translator, UserError
from ugac_med.store.blueprint import build
from ugac_med.store.calibration import Calibration, Correction
from ugac_med.store.model_file import EXAM, SHIPPED, Model

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")

REPOSITORY = Path(__file__).parents[2]
DIRECTIONS = ("mr_to_ct", "ct_to_mr")
# What the model zoo's schema and its own checks require.
METADATA_TEXTS = {"schema", "version", "task", "description", "authors", "copyright"} | {
    f"{library}_version" for library in ("monai", "pytorch", "numpy")
}
TENSOR_KEYS = {"type", "format", "num_channels", "spatial_shape", "dtype", "value_range"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its two directions differ in everything that a bundle must carry."""
    file = tmp_path_factory.mktemp("secret_study") / "model.pt"
    window = preprocessing_blueprints(method="window", window=[-100, 900])
    random_model(
        domains=["mr", "ct"],
        preprocessing=[preprocessing_blueprints(), window],
        seen=[{"height_mm": 1000.0}, {"least_length_mm": 1, "length_mm": 2}],
        training={"recipe": "anchored", "scans": {"mr": 17, "ct": 23}, "steps": 4321},
    ).save(file)
    factors = {"mr_to_ct": 1.5, "ct_to_mr": 0.25}
    Calibration(
        model_sha256=hashlib.sha256(file.read_bytes()).hexdigest(),
        directions={name: Correction(factor=f, subjects=3) for name, f in factors.items()},
    ).save(file)
    return file.parent


@pytest.fixture(scope="module")
def bundles(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    assert ugac_med("export", run, folder, "--onnx") == 0
    return folder


@pytest.fixture
def copy(bundles, tmp_path):
    return shutil.copytree(bundles / "ct_to_mr", tmp_path / "renamed")


def verify(bundle):
    configs = bundle / "configs"
    monai.bundle.verify_net_in_out(
        "network_def", str(configs / "metadata.json"), str(configs / "inference.json")
    )


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("direction", "trust"), [("mr_to_ct", "ok"), ("ct_to_mr", "review")])
def test_a_bundle_translates_like_its_run_in_its_own_direction(run, bundles, direction, trust):
    image = nib.Nifti1Image(blob(), np.eye(4))
    expected = Translator.load(run, direction).translate(image)
    result = Translator.load(bundles / direction).translate(image)
    assert (result.trust, result.warnings) == (trust, expected.warnings)
    for kind in ("translation", "scale", "shape", "uncertainty"):
        np.testing.assert_array_equal(
            getattr(result, kind).dataobj, getattr(expected, kind).dataobj
        )


def test_its_config_runs_with_no_id(run, copy, tmp_path, monkeypatch, capsys):
    image = nib.Nifti1Image(blob(), np.eye(4))
    nib.save(image, tmp_path / "scan.nii")
    words = ["run", "--config_file", copy / "configs" / "inference.json"]
    words += ["--dataset_dir", tmp_path / "scan.nii", "--output_dir", tmp_path / "out"]
    assert monai_bundle(*words) == 2
    assert "--bundle_root" in capsys.readouterr().err.splitlines()[-1]

    monkeypatch.chdir(copy)
    assert monai_bundle(*words) == 0
    np.testing.assert_array_equal(
        nib.load(tmp_path / "out" / "scan_uncertainty.nii.gz").dataobj,
        Translator.load(run, "ct_to_mr").translate(image).uncertainty.dataobj,
    )


@pytest.mark.parametrize("index", [0, 1])
def test_monai_verifies_it_and_loads_the_trained_weights(run, bundles, index):
    verify(bundles / DIRECTIONS[index])
    with own_logging():
        kind = ({}, {"workflow_type": "inference"})[index]
        network = monai.bundle.load(DIRECTIONS[index], bundle_dir=bundles, device="cpu", **kind)
    trained = Model.load(run / "model.pt").weights[DIRECTIONS[index]]
    torch.testing.assert_close(network.state_dict(), trained, rtol=0, atol=0)


def test_the_metadata_has_what_the_zoo_requires(bundles):
    for path in (bundles / "ct_to_mr" / "configs", CONFIGS, CONFIGS.with_name("pictures")):
        metadata = json.loads((path / "metadata.json").read_text())
        assert all(isinstance(metadata[key], str) for key in METADATA_TEXTS)
        assert metadata["version"] in metadata["changelog"]
        assert metadata["required_packages_version"]["ugac-med"]
        assert metadata["network_data_format"]["inputs"]["image"].keys() >= TENSOR_KEYS
        assert metadata["network_data_format"]["outputs"]["pred"].keys() >= TENSOR_KEYS


@pytest.mark.parametrize("size", [(1, 1, 1), (1, 16, 16), (5, 33, 47), (2, 181, 218)])
def test_onnx_agrees_with_pytorch_at_any_size(run, bundles, size):
    import onnxruntime  # after ugac_med, which turns its telemetry off

    session = onnxruntime.InferenceSession(bundles / "ct_to_mr" / "models" / "model.onnx")
    slices = 2 * torch.rand(size[0], 3, *size[1:])
    expected = Model.load(run / "model.pt").network("ct_to_mr")(slices).detach()
    np.testing.assert_allclose(session.run(None, {"image": slices.numpy()})[0], expected, atol=1e-4)


def test_a_model_of_colour_pictures_exports_too(tmp_path):
    generator = blueprint(CONFIG["generator"], widths=[8, 8], channels=3)
    scale = {"_target_": "ugac_med.transforms.pictures.ScalePicture"}
    scales = [blueprint(scale, mean=[52, 62, 72], spread=36), blueprint(scale, grey=True)]
    random_model(
        medium="pictures",
        domains=["a", "b"],
        generator=generator,
        preprocessing=[[preprocessing_blueprints()[0], step] for step in scales],
        weights=[build(generator, nn.Module).state_dict() for _ in range(2)],
        seen=[{}, {}],
    ).save(tmp_path / "model.pt")
    assert ugac_med("export", tmp_path, tmp_path, "--onnx") == 0
    bundle, picture = tmp_path / "b_to_a", tmp_path / "picture.png"
    verify(bundle)
    assert "(10, 20, 30) + 60 v" in (bundle / "docs" / "README.md").read_text()

    Image.fromarray(np.random.default_rng(0).integers(255, size=(37, 50), dtype="u1")).save(picture)
    assert ugac_med("translate", picture, tmp_path / "run", model=tmp_path, direction="b_to_a") == 0
    words = ["run", "--config_file", bundle / "configs" / "inference.json", "--bundle_root", bundle]
    assert monai_bundle(*words, "--dataset_dir", picture, "--output_dir", tmp_path / "out") == 0
    first, second = (tmp_path / name / "picture_translation.png" for name in ("run", "out"))
    assert first.read_bytes() == second.read_bytes()


def test_a_generator_of_whole_exams_is_cut_to_each_direction(tmp_path):
    torch.manual_seed(0)
    target = "ugac_med.synthesis.network.ExamGenerator"
    generator = blueprint({"_target_": target}, sources=["t1", "t2"], widths=[8, 8])
    network = build(generator, nn.Module)
    nn.init.normal_(network.head[0].weight, std=0.05)
    load, *_, scale = preprocessing_blueprints()
    model = echo_model(generator=generator, preprocessing=[[load, scale]] * 2)
    replace(model, weights={EXAM: network.state_dict()}).save(tmp_path / "model.pt")
    assert ugac_med("export", tmp_path, tmp_path, "--onnx") == 0  # which compares the two
    verify(bundle := tmp_path / "t2_to_t1")
    torch.jit.script(Model.load(tmp_path / "model.pt").network("t2_to_t1"))

    nib.save(nib.Nifti1Image(blob(), np.eye(4)), scan := tmp_path / "scan.nii")
    words = ["run", "--config_file", bundle / "configs" / "inference.json", "--bundle_root", bundle]
    assert monai_bundle(*words, "--dataset_dir", scan, "--output_dir", tmp_path / "out") == 0
    np.testing.assert_array_equal(
        nib.load(tmp_path / "out" / "scan_translation.nii.gz").dataobj,
        Translator.load(tmp_path, "t2_to_t1").translate(scan).translation.dataobj,
    )


class FixedWhenTraced(nn.Module):
    def forward(self, slices):
        return torch.cat([slices * int(slices.shape[-1])] * 3, dim=1)


def test_a_network_that_onnx_gets_wrong_leaves_nothing(tmp_path, capsys):
    generator = blueprint({"_target_": f"{__name__}.FixedWhenTraced"})
    echo_model(generator=generator).save(tmp_path / "model.pt")
    assert ugac_med("export", tmp_path, tmp_path / "out", "--onnx", "--trust_classes") == 2
    assert "without --onnx" in capsys.readouterr().err
    assert not list((tmp_path / "out").iterdir())


def test_onnx_names_its_extra(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert ugac_med("export", run, tmp_path / "out", "--onnx") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "onnxruntime" in line and "[onnx]" in line
    assert not (tmp_path / "out").exists()


def test_an_own_model_gets_its_own_card_and_no_path(bundles):
    card = (bundles / "ct_to_mr" / "docs" / "README.md").read_text()
    for fact in ("ct to mr", "4321", "mr 17, ct 23", "0.250", "-100 + 500 v"):
        assert fact in card
    for path, content in files_in(bundles).items():
        for private in ("secret_study", str(REPOSITORY), sys.prefix):
            assert private.encode() not in content, path
        if path.suffix not in (".pt", ".onnx"):
            assert b"IXI" not in content and b"BY-SA" not in content, path


def test_the_shipped_model_keeps_its_card_and_licence_through_copies(tmp_path):
    assert ugac_med("export", "shipped", tmp_path / "first") == 0
    assert ugac_med("export", tmp_path / "first" / "t2_to_t1", tmp_path / "second") == 0
    bundle = tmp_path / "second" / "t1_to_t2"
    assert SHIPPED.with_name("LICENSE.md").read_text() in (bundle / "LICENSE").read_text()
    card = (bundle / "docs" / "README.md").read_text()
    original = (REPOSITORY / "docs" / "model-card.md").read_text().splitlines()
    assert all(line in card for line in original if "](" not in line)
    assert ".md)" not in card
    verify(bundle)


def test_a_bundle_of_two_inputs_translates_like_the_model(tmp_path):
    pairs, direction = write_heads(tmp_path / "pairs", t1=(0,), t2=(0,)), "t1+t2_to_flair"
    assert ugac_med("export", "shipped", tmp_path) == 0
    verify(bundle := tmp_path / direction)
    assert "t2, slice +2.2 mm" in (bundle / "docs" / "README.md").read_text()
    assert ugac_med("translate", pairs, tmp_path / "out", "--no-report", model=bundle) == 0
    item = {name: pairs / name / "person0.nii" for name in ("t1", "t2")}
    made = Translated(("t1", "t2"), direction=direction)(item)["pred"][0]
    written = nib.load(tmp_path / "out" / "t1" / "person0_translation.nii.gz")
    np.testing.assert_array_equal(written.dataobj, made)


def test_nothing_is_overwritten(run, tmp_path, capsys):
    (tmp_path / "ct_to_mr").mkdir()
    (tmp_path / "ct_to_mr" / "LICENSE").write_text("mine")
    before = files_in(tmp_path)
    assert ugac_med("export", run, tmp_path) == 2
    assert "ct_to_mr exists already" in capsys.readouterr().err
    assert ugac_med("export", run, tmp_path / "ct_to_mr" / "LICENSE") == 2
    assert files_in(tmp_path) == before


def test_a_direction_cannot_lead_out_of_the_folder(tmp_path, capsys):
    random_model(domains=["../t1", "t2"]).save(tmp_path / "model.pt")
    assert ugac_med("export", tmp_path, tmp_path / "out") == 2
    assert "name of a folder" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["models", "models/model.pt", "models/ugac-med.pt"])
def test_a_bundle_may_be_named_by_its_weights(copy, name):
    assert Translator.load(copy / name).direction == "ct_to_mr"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("models/ugac-med.pt", None, "lacks .*ugac-med.pt"),
        ("configs/metadata.json", None, "lacks .*metadata.json"),
        ("configs/metadata.json", "{", "damaged"),
        ("configs/metadata.json", '{"ugac_med": {"format": 4}}', "newer ugac-med"),
        ("models/model.pt", "fine-tuned", "changed since the export"),
    ],
)
def test_a_spoiled_bundle_is_refused(copy, name, content, message):
    (copy / name).unlink()
    if content:
        (copy / name).write_text(content)
    with pytest.raises(UserError, match=message):
        Translator.load(copy)


def test_the_folder_above_the_bundles_names_them(bundles):
    with pytest.raises(UserError, match=r"ct_to_mr or .*mr_to_ct"):
        Translator.load(bundles)


def test_a_bundle_is_calibrated_beside_itself_or_in_place(tmp_path):
    pairs = write_heads(tmp_path / "pairs", t1=(0, 1), t2=(0, 1))
    random_model().save(tmp_path / "model.pt")
    assert ugac_med("export", tmp_path, tmp_path) == 0
    bundle = tmp_path / "t2_to_t1"
    assert ugac_med("calibrate", pairs, model=bundle) == 0
    assert ugac_med("calibrate", pairs, "--in_place", model=bundle) == 0
    for model in (bundle, tmp_path / "t2_to_t1_calibrated"):
        settings = Translator.load(model).provenance["settings"]
        assert (settings["direction"], settings["calibration"]["subjects"]) == ("t2_to_t1", 2)
