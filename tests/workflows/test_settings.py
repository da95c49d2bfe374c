"""Settings go one way, whichever door they come through."""

import json
import re
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import yaml

import ugac_med as package
from tests.data.builders import REPOSITORY, simulated
from tests.monai_command import monai_bundle
from tests.runs import CONFIGS, flags, ugac_med
from ugac_med.command_line import command_line
from ugac_med.io.nifti import to_image
from ugac_med.workflows.bundle import Bundle
from ugac_med.workflows.settings import CompleteSettings, TranslateSettings

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


@pytest.fixture
def exam(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in" / "anna").mkdir(parents=True)
    nib.save(to_image(simulated(0, "t1")).slicer[:, :, 8:16], "in/anna/t1.nii")


def made(folder):
    (item,) = json.loads((folder / "manifest.json").read_bytes())["items"]
    return nib.load(folder / item["outputs"]["translation"])


def test_complete_gives_the_same_voxels_through_every_door(exam, tmp_path):
    options = {"contrasts": "t1,t2", "spacing": 3, "report": "false"}
    assert ugac_med("complete", "in", "command", "participant", **options) == 0
    places = {"config_file": CONFIGS / "complete.json", "dataset_dir": "in", "output_dir": "1.10"}
    assert monai_bundle("run", "complete", *flags(places | options)) == 0
    summary = package.complete("in", "python", contrasts=["t1", "t2"], spacing=3, report=False)
    assert [item.status for item in summary.items] == ["done"]
    first, *others = (made(tmp_path / name) for name in ("command", "1.10", "python"))
    np.testing.assert_allclose(first.header.get_zooms(), 3)
    for other in others:
        np.testing.assert_array_equal(other.dataobj, first.dataobj)


def test_translating_and_completing_do_without_monai(exam, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps({"int16": True, "inferer::batch_size": 2}))
    script = """if True:
        import contextlib, sys, ugac_med, ugac_med.cli
        for model in ("shipped", "shipped-2"):
            with contextlib.suppress(SystemExit):
                words = ["translate", "in", model + "_out", "--model", model]
                ugac_med.cli.main(words + sys.argv[1:])
        ugac_med.complete("in", "complete_out", contrasts="t2", report=False)
        print(sorted({"monai", "ignite", "mlflow", "pandas", "sklearn"} & sys.modules.keys()))
    """
    words = [sys.executable, "-c", script, "--config_file", "mine.json"]
    assert subprocess.check_output(words, text=True).splitlines()[-1] == "[]"
    assert made(tmp_path / "shipped-2_out").get_data_dtype() == np.int16
    assert made(tmp_path / "shipped_out").shape == made(tmp_path / "complete_out").shape


@pytest.mark.parametrize(
    ("name", "kind"), [("inference", TranslateSettings), ("complete", CompleteSettings)]
)
def test_a_configs_defaults_are_those_of_its_settings(name, kind):
    places, parts = {"dataset_dir": "in", "output_dir": "out"}, {"inferer", "medium"}
    through_config = Bundle.shipped(name, places)["settings"]
    assert through_config.model_dump(exclude=parts) == kind(**places).model_dump(exclude=parts)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("complete in out group", "the only level of analysis is participant"),
        ("complete in out --contrast t2", "did you mean --contrasts?"),
        ("complete in out --direction t1_to_t2", "Unknown option --direction"),
        ("complete in out --spacing 0", "spacing"),
        ("translate in out --inferer::batch_sise 2", "batch_sise"),
        ("translate in out --dataset::dat 2", "dat"),
        ("translate in out --epistemic few", "epistemic"),
        ("translate in out --medium photos", "--medium"),
    ],
)
def test_a_wrong_call_is_one_line(call, message, exam, tmp_path, capsys):
    assert ugac_med(*call.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "text",
    [
        '{"int16": true,}',
        "[1]",
        '{"int61": true}',
        '{"+handler": []}',
        '{"inferer": {"_target_": "no.One"}}',
    ],
)
def test_a_broken_overlay_is_named(text, exam, tmp_path, capsys):
    (tmp_path / "mine.json").write_text(text)
    assert ugac_med("translate", "in", "out", config_file="mine.json") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "mine.json" in line


def test_a_lack_of_memory_is_one_line(capsys):
    import torch

    for allocate in (np.empty, torch.empty):
        with pytest.raises(SystemExit) as stop, command_line():
            allocate(2**55)
        assert stop.value.code == 1
        assert re.fullmatch(r"ugac-med: The memory ran out.*\n", capsys.readouterr().err)


def test_every_file_that_states_the_version_has_the_packages():
    stated = [yaml.safe_load((REPOSITORY / "CITATION.cff").read_bytes())["version"]]
    for file in CONFIGS.parent.glob("*/metadata.json"):
        metadata = json.loads(file.read_bytes())
        stated += [metadata["version"], metadata["required_packages_version"]["ugac-med"]]
    assert stated == [package.__version__] * 5
