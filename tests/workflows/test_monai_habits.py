"""What works with any MONAI bundle works with these."""

import json
import re

import monai
import nibabel as nib
import numpy as np
import pytest
import torch
from ignite.engine import Events
from mlflow import MlflowClient
from monai.bundle import create_workflow

from tests.monai_command import monai_bundle, own_logging
from tests.runs import CONFIGS, SMALL, flags, ugac_med
from ugac_med import Translator
from ugac_med.engines.checkpoint import Checkpoint
from ugac_med.store.model_file import Model

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")

EXAMPLES = CONFIGS.with_name("examples")
EXACT = {"precision": "float32", "report": False}


@pytest.fixture(autouse=True)
def logging_left_alone():
    with own_logging():
        yield


@pytest.fixture(scope="module")
def scan(heads, tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "a.nii"
    image = nib.load(heads / "t1" / "person0.nii").slicer[:, :, 10:16]
    nib.save(nib.Nifti1Image(image.get_fdata(dtype="f4"), np.diag([0.9375, 0.9375, 1.4, 1])), path)
    return path


@pytest.fixture(scope="module")
def expected(scan):
    return Translator.load(precision="float32").translate(scan).translation.get_fdata()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert ugac_med("export", "shipped", folder) == 0
    return folder / "t1_to_t2"


@pytest.fixture(params=["shipped", "exported"])
def workflow(request, exported):
    root = {"shipped": {}, "exported": {"bundle_root": str(exported)}}[request.param]
    config = str((exported / "configs" if root else CONFIGS) / "inference.json")
    return lambda **changes: create_workflow(
        config_file=config, workflow_type="infer", **root | EXACT | changes
    )


@pytest.fixture
def train(heads, tracking_uri, tmp_path):
    def run(*words, **options):
        places = {
            "dataset_dir": heads,
            "tracking_uri": tracking_uri,
            "output_dir": tmp_path / "run",
        }
        return ugac_med("train", *words, **{"max_steps": 3, "recipe": "ugac"} | places | options)

    return run


def written(folder):
    return nib.load(folder / "a_translation.nii.gz").get_fdata()


def test_the_properties_are_all_there(exported):
    for config, kind in (
        (CONFIGS / "train.json", "train"),
        (CONFIGS / "inference.json", "infer"),
        (CONFIGS.with_name("pictures") / "train.json", "train"),
        (exported / "configs" / "inference.json", "infer"),
        (exported / "configs" / "train.json", "train"),
    ):
        assert create_workflow(config_file=str(config), workflow_type=kind).check_properties() == []


def test_an_application_runs_the_evaluator(workflow, scan, expected, tmp_path):
    driven, seen = workflow(), []
    driven.dataset_dir = str(scan.parent)
    driven.parser["output_dir"] = str(tmp_path)
    driven.initialize()
    driven.evaluator.add_event_handler(
        Events.ITERATION_COMPLETED, lambda e: seen.extend(e.state.output)
    )
    driven.evaluator.run()
    np.testing.assert_array_equal(written(tmp_path), expected)
    np.testing.assert_array_equal(seen[0]["pred"][0], expected)


def test_an_application_puts_the_parts_together_itself(workflow, scan):
    driven = workflow(dataset_dir=str(scan.parent), **{"inferer::air_level": 0})
    (item,) = driven.dataset
    (outputs,) = driven.inferer(item["image"][None], driven.network_def)
    whole = Translator.load(precision="float32", inferer=driven.inferer).translate(scan)
    made = outputs[0].permute(2, 1, 0).clamp_min(0)
    np.testing.assert_allclose(made, whole.translation.dataobj, atol=1e-4)


def test_an_application_brings_its_own_dataset(workflow, scan, expected):
    driven = workflow()
    loaded = monai.transforms.LoadImaged("image", ensure_channel_first=True)
    driven.dataset = monai.data.Dataset([{"image": str(scan)}], loaded)
    driven.initialize()
    driven.run()
    np.testing.assert_array_equal(driven.evaluator.state.output[0]["pred"][0], expected)


def test_the_network_def_is_the_network_that_runs(workflow, scan, expected, tmp_path):
    places = {"dataset_dir": str(scan), "output_dir": str(tmp_path)}
    workflow(**places).run()
    driven = workflow(**places)
    with torch.no_grad():
        driven.network_def.head[0].bias[:4] += 1  # those of the image
    driven.run()  # nor does the earlier result count as done
    assert np.median(written(tmp_path) - expected) == pytest.approx(1, abs=0.02)
    with pytest.raises(SystemExit) as stop:
        workflow(**places, network_def={"_target_": "torch.nn.Identity"}).run()
    assert stop.value.code == 2


def test_torchscript_needs_no_tracing(exported, tmp_path):
    configs, file = exported / "configs", tmp_path / "model.ts"
    monai.bundle.ckpt_export(
        "network_def",
        str(file),
        str(exported / "models" / "model.pt"),
        str(configs / "metadata.json"),
        str(configs / "inference.json"),
    )
    loaded = monai.bundle.load(exported.name, bundle_dir=exported.parent, device="cpu").eval()
    for size in ((1, 8, 64, 64), (2, 8, 37, 50)):
        slices = torch.rand(size)
        torch.testing.assert_close(torch.jit.load(file)(slices), loaded(slices))


@pytest.mark.parametrize("axis", [0, 2])
def test_monais_slice_inferer_can_be_swapped_in(scan, axis, tmp_path):
    inferer = {
        "_target_": "SliceInferer",
        "roi_size": [-1, -1],
        "sw_batch_size": 2,
        "spatial_dim": axis,
    }
    assert ugac_med("translate", scan, tmp_path / "ours", **EXACT, **{"inferer::air_level": 0}) == 0
    assert (
        ugac_med("translate", scan, tmp_path / "monai", **EXACT, inferer=json.dumps(inferer)) == 0
    )
    np.testing.assert_allclose(written(tmp_path / "monai"), written(tmp_path / "ours"), atol=1e-5)


def test_postprocessing_is_an_item_and_a_change_to_it_is_not_done_yet(scan, expected, tmp_path):
    for factor in (1, 2):
        step = {"_target_": "ScaleIntensityd", "keys": "pred", "minv": None, "maxv": None}
        step["factor"] = factor
        assert ugac_med("translate", scan, tmp_path, **EXACT, postprocessing=json.dumps(step)) == 0
        np.testing.assert_allclose(written(tmp_path), (1 + factor) * expected, rtol=1e-6)
    step = {"_target_": "Flipd", "keys": "pred"}
    assert ugac_med("translate", scan, tmp_path, **EXACT, postprocessing=json.dumps(step)) == 1


def test_any_backbone_gets_the_heads(train, scan, tmp_path):
    small = {"patches::size": 32, "patches::count": 2, "reviews": 1}
    assert train(config_file=EXAMPLES / "basic_unet.json", recipe="anchored", **small) == 0
    network = Model.load(tmp_path / "run" / "model.pt").network("t1_to_t2")
    assert type(network.backbone) is monai.networks.nets.BasicUNet
    assert network(torch.rand(1, 1, 5, 37)).shape == (1, 3, 5, 37)
    assert ugac_med("export", tmp_path / "run", tmp_path) == 0
    config = tmp_path / "t1_to_t2" / "configs" / "inference.json"
    places = {"bundle_root": config.parents[1], "dataset_dir": scan, "output_dir": tmp_path / "out"}
    assert monai_bundle("run", *flags({"config_file": config} | places)) == 0
    result = Translator.load(tmp_path / "run").translate(scan)
    np.testing.assert_array_equal(written(tmp_path / "out"), result.translation.dataobj)


def test_a_handler_a_loss_and_a_discriminator_of_monai_join_in(
    train, tracking_uri, tmp_path, capsys
):
    mine = {
        "+losses": [
            {"name": "mine", "weight": 3, "loss": {"_target_": "SSIMLoss", "spatial_dims": 2}}
        ],
        "discriminator": {
            "_target_": "PatchDiscriminator",
            "spatial_dims": 2,
            "channels": 4,
            "in_channels": 1,
            "num_layers_d": 2,
        },
    }
    (overlay := tmp_path / "mine.json").write_text(json.dumps(mine))
    small = {key: value for key, value in SMALL.items() if key != "discriminator::widths"}
    words = ("--config_file", EXAMPLES / "handlers.json", "--config_file", overlay)
    assert train(*words, **small | {"recipe": "anchored", "max_steps": 4, "reviews": 2}) == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if "Loss" in line]
    assert [re.search(r"Epoch: \S+\d", line)[0] for line in lines] == ["Epoch: 1/2"] * 2 + [
        "Epoch: 2/2"
    ] * 2
    run = MlflowClient(tracking_uri).get_run(Checkpoint.load(tmp_path / "run").run_id)
    assert run.data.metrics.keys() >= {"t1_to_t2/mine", "t2_to_t1/discriminator"}


def test_an_application_runs_the_trainer(heads, tracking_uri, tmp_path):
    small = {key: json.loads(str(value)) for key, value in SMALL.items()}
    options = {"output_dir": str(tmp_path), "tracking_uri": tracking_uri, "recipe": "ugac"}
    driven = create_workflow(
        config_file=str(CONFIGS / "train.json"),
        workflow_type="train",
        max_steps=2,
        **small | options,
    )
    driven.dataset_dir = str(heads)
    driven.initialize()
    assert [item["domain"] for item in driven.train_dataset] == ["t1"] * 2 + ["t2"] * 3
    driven.trainer.run()
    assert Model.load(tmp_path / "model.pt").training["finished"]


def test_a_setting_that_the_recipe_cannot_use_is_named_and_not_logged(
    train, tracking_uri, tmp_path, caplog
):
    assert train(**SMALL, **{"recipes::anchored::cycle": 5}) == 0
    for name in ("registration", "recipes::anchored"):
        assert f"no use for the changes to {name}." in caplog.text
    run = MlflowClient(tracking_uri).get_run(Checkpoint.load(tmp_path / "run").run_id)
    assert not [key for key in run.data.params if key.startswith(("regis", "recipes.anchored"))]


def test_two_workflows_side_by_side_keep_their_own_settings(workflow):
    first, second = workflow(int16=True), workflow(direction="t2_to_t1")
    settings = [each.evaluator.settings for each in (first, second)]
    assert [each.int16 for each in settings] == [True, False]
    assert second.evaluator.model.direction == "t2_to_t1" != first.evaluator.model.direction


def test_the_metadata_describes_the_shipped_network():
    files = (str(CONFIGS / name) for name in ("metadata.json", "inference.json"))
    monai.bundle.verify_net_in_out("network_def", *files, device="cpu")
