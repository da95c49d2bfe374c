"""The shipped configs, through MONAI's own command and through ours."""

import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from tests.monai_command import run_forked
from tests.runs import SMALL, bundle_command, ugac_med
from ugac_med import Translator
from ugac_med.workflows.bundle import Bundle


def test_monai_trains_and_translates_like_the_other_two_doors(heads, tracking_uri, tmp_path):
    # Fire reads these folder names as a number and as a tuple.
    options = {"dataset_dir": heads, "output_dir": "2024.10", "tracking_uri": tracking_uri}
    trained = run_forked(bundle_command("training", max_steps=3, **options, **SMALL)[2:], tmp_path)
    assert trained.returncode == 0, trained.stderr
    command = bundle_command(
        "inference", dataset_dir=heads / "t1", output_dir="a,b#c", dicom="false"
    )
    subprocess.run([*command, "--model", "2024.10"], cwd=tmp_path, check=True)

    run = tmp_path / "2024.10"
    assert ugac_med("translate", heads / "t1", tmp_path / "cli", model=run) == 0
    result = Translator.load(run).translate(nib.load(heads / "t1" / "person0.nii"))
    for kind in ("translation", "scale", "shape", "uncertainty"):
        for folder in ("a,b#c", "cli"):
            written = nib.load(tmp_path / folder / f"person0_{kind}.nii.gz")
            np.testing.assert_array_equal(written.get_fdata(), getattr(result, kind).get_fdata())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_stpes": 5}, "--max_stpes (did you mean --max_steps?)"),
        ({"patches::szie": 32}, "szie"),
    ],
)
def test_monai_shows_a_mistyped_option_as_one_line(options, message, tmp_path):
    command = bundle_command("training", **options)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    *before, line = done.stderr.splitlines()
    assert all("UserWarning" in text or "create_workflow" in text for text in before)  # MONAI's
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "entry"), [("train", "training"), ("inference", "inference")])
def test_every_item_resolves(name, entry):
    bundle = Bundle.shipped(name, {})
    written = {
        key: value for key, value in bundle.parser.get().items() if key not in (entry, "run")
    }
    for key, value in written.items():
        if isinstance(value, dict) and "_target_" in value:
            assert bundle[key] is not None, key
        else:
            assert (bundle[key] is None) == (value is None), key


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset_dir": "nowhere"}, "no folder nowhere"),
        ({"dataset_dir": "empty"}, "t2 has no usable scan"),
        ({"data_spec": "missing.yaml"}, "missing.yaml cannot be read"),
        ({"recipe": "anchord"}, "did you mean anchored?"),
        ({"max_steps": 0}, "max_steps"),
        ({"max_minutes": "nan"}, "max_minutes"),
        ({"max-steps": 5}, "did you mean --max_steps?"),
        ({"device": "tpu"}, "Unknown device"),
        ({"generator::widht": 3}, "widht"),
        ({"generatr::widths": 3}, "--generatr::widths"),
        ({"patches::size": 2}, "size at least 16"),
        ({"recipes::anchored::cylce": 2}, "did you mean cycle?"),
        ({"recipes::anchored::registrations": "[0.5]"}, "must start at 0"),
        ({"optimizer::beta": 2}, "optimizer"),
        ({"optimizer::lr": 0.1}, "Set recipes::NAME::learning_rate"),
        ({"train::handler": "[]"}, "did you mean handlers?"),
        ({"train::trainer::max_epoch": 1}, "max_epoch"),
        ({"generator::context_mm": "[-3]"}, "positive distances"),
        ({"losses::0::name": "mine"}, "mine needs a weight"),
        ({"losses::0::inputs": '["sorce"]'}, "sorce"),
        ({"domains": '["t1"]'}, "two or more"),
        ({"model": "shipped"}, "Give the scans"),
        ({"config_file": "missing.json"}, "missing.json"),
    ],
)
def test_a_wrong_call_is_one_line(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for domain in ("t1", "t2"):
        (tmp_path / "empty" / domain).mkdir(parents=True)
    assert ugac_med("train", **options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "runs").exists()


def test_an_overlay_may_add_items_that_it_uses(tmp_path):
    overlay = tmp_path / "wide.json"
    overlay.write_text(json.dumps({"width": 12, "generator::widths": ["@width", "@width"]}))
    settings = Bundle.shipped("train", {}, [overlay])["train::settings"]
    assert settings.generator["widths"] == [12, 12]
    assert settings.changed == {"width", "generator::widths"}


def test_inspect_and_help_do_without_torch(heads):
    script = "import sys, ugac_med.cli as c\ntry: c.main()\nfinally: print('torch' in sys.modules)"
    for words in (["--help"], ["inspect", str(heads)]):
        output = subprocess.check_output([sys.executable, "-c", script, *words], text=True)
        assert output.splitlines()[-1] == "False"
