"""The manual's commands, as its pages give them."""

import json
import re
import shlex
from pathlib import Path

import nibabel as nib
import pytest

import ugac_med as package
from tests.monai_command import monai_bundle
from tests.runs import SMALL, flags, ugac_med
from ugac_med.store.model_file import Model
from ugac_med.workflows import demo

REPOSITORY = Path(__file__).parents[1]
DOCS = REPOSITORY / "docs"


def page(name):
    return (DOCS / name).read_text("utf-8")


def commands(name):
    """A page's indented lines. Those that install are fenced instead."""
    return re.findall(r"^    (\S.*)", page(name).replace("\\\n", ""), re.MULTILINE)


def run(command, **defaults):
    """The exit status. An option that the command has itself wins over `defaults`."""
    words = shlex.split(command)
    words += flags({key: value for key, value in defaults.items() if f"--{key}" not in words})
    if words[0] == "ugac-med":
        return ugac_med(*words[1:])
    # torchrun's command runs as a single process here. The tests of training start real ranks.
    assert words[0] in ("python", "torchrun")
    return monai_bundle(*words[words.index("monai.bundle") + 1 :])


def test_the_demo_and_the_three_jobs(tmp_path, monkeypatch, capsys):
    """On two thin slabs of the demo's heads, and with a few steps of training."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "BRAIN", demo.SLAB)
    monkeypatch.setattr(demo, "PATIENTS", dict(list(demo.PATIENTS.items())[:2]))
    assert run(*commands("index.md"), max_steps=2) == 0
    assert Path(capsys.readouterr().out.split()[-1]) == Path("demo/translated/report.html")
    for name in ("morphometry.md", "completing.md", "adapting.md"):
        for command in commands(name):
            brief = {"max_steps": 2} if command.startswith("ugac-med train") else {}
            assert run(command, **brief) == 0, command
    thin = nib.load("thin/simulated_101/simulated_101_t1.nii.gz")
    assert thin.header.get_zooms() == (1, 1, 1)
    assert Path("cohort/simulated_102/simulated_102_flair.nii.gz").is_file()
    assert Path("calibrated/calibration.json").is_file()

    Path("t1.nii.gz").symlink_to("demo/check/t1/simulated_101.nii.gz")
    assert run("ugac-med translate t1.nii.gz by_command --no-report") == 0
    exec(re.search(r"```python\n(.*?)```", page("python-api.md"), re.DOTALL)[1], {})
    by_command = nib.load("by_command/t1_translation.nii.gz")
    assert (nib.load("t2.nii.gz").get_fdata() == by_command.get_fdata()).all()


@pytest.mark.filterwarnings("ignore:parsing config_file")
@pytest.mark.parametrize("command", commands("training.md"))
def test_training_on_your_own_scans(command, heads, tracking_uri, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("DIR").symlink_to(heads)
    Path("mine.json").write_text(json.dumps({"seed": 7}))
    if "monai.bundle" in command:  # ugac-med finds the shipped overlays from any folder
        Path("bundles").symlink_to(REPOSITORY / "bundles")
    brief = {"dataset_dir": "DIR", "max_steps": 2, "device": "cpu", "tracking_uri": tracking_uri}
    assert run(command, **brief, **SMALL) == 0
    training = Model.load(Path("runs/t1t2/model.pt")).training
    assert (training["steps"], training["seed"]) == (2, 7 if "mine.json" in command else 0)


def test_every_command_and_option_is_in_the_manual(capsys):
    manual = "".join(page(path.name) for path in DOCS.glob("*.md"))
    ugac_med("--help")
    names = re.findall(r"^    (\w+)", capsys.readouterr().out, re.MULTILINE)
    assert set(names) == set(re.findall(r"^\| `ugac-med (\w+)", page("commands.md"), re.MULTILINE))
    for name in names:
        ugac_med(name, "--help")
        for option in re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE):
            assert re.search(rf"{option}\b", manual), f"{name} {option}"


def test_every_public_name_is_in_the_manual():
    for name in package.__all__:
        assert re.search(rf"`{getattr(package, name).__name__}[`(]", page("python-api.md"))


def test_the_architecture_names_every_package_and_no_missing_file():
    source = REPOSITORY / "ugac_med"
    named = set(re.findall(r"`([\w/*]+(?:\.py|/))`", page("architecture.md")))
    assert {f"{path.parent.name}/" for path in source.glob("*/__init__.py")} <= named
    assert {path.name for path in source.glob("[!_]*.py")} <= named
    for name in named - {"bundles/", "data_specs/"}:
        assert any(source.rglob(name.rstrip("/"))), name
