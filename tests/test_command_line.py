"""What holds for every command: wrong calls, and what reaches the terminal."""

import io
import logging
import os
import subprocess
import sys

import pytest
from tqdm import tqdm

from tests.dicom_builders import save_nifti
from tests.monai_command import monai_bundle, own_logging
from tests.runs import CONFIGS, ugac_med
from ugac_med.command_line import command_line

# Each X is a path.
CALLS = [
    "translate X out",
    "translate in X",
    "translate in out --model X",
    "translate in out --config_file X",
    "inspect X",
    "train --dataset_dir X",
    "train --data_spec X",
    "train --output_dir X",
    "evaluate X out",
    "evaluate in X",
    "evaluate in out --model X",
    "calibrate X",
    "calibrate in --output_dir X",
    "report X",
    "regions X in",
    "regions in X",
    "export X out",
    "export shipped X",
    "demo X",
]
NO_PATHS = {"": "is empty", "~nobody_here/x": "user who", "loop": "links", "loop/x": "links"}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "loop").symlink_to("loop")
    return tmp_path


@pytest.mark.parametrize(("path", "cause"), NO_PATHS.items())
def test_what_can_be_no_path_is_a_wrong_call(path, cause, here, capsys):
    for call in CALLS:
        assert ugac_med(*(path if word == "X" else word for word in call.split())) == 2, call
        [line] = capsys.readouterr().err.splitlines()
        assert cause in line, call
    assert sorted(path.name for path in here.iterdir()) == ["in", "loop"]


@pytest.mark.filterwarnings("ignore:parsing config_file")
@pytest.mark.parametrize("config", ["inference.json", "train.json"])
@pytest.mark.parametrize(("path", "cause"), NO_PATHS.items())
def test_also_in_the_bundle(config, path, cause, here, capsys):
    words = ("--config_file", CONFIGS / config, "--dataset_dir", "in", "--output_dir", path)
    assert monai_bundle("run", *words) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("inspect in --selct all", "--selct (did you mean --select?). See ugac-med inspect"),
        ("export shipped out --onxx", "--onxx (did you mean --onnx?). See ugac-med export"),
        ("translate in out --no_report", "(did you mean --no-report?). See ugac-med translate"),
        ("translate in out --inferrer 1", "(did you mean --inferer?). See ugac-med translate"),
        ("train --max_stpes=5", "--max_stpes (did you mean --max_steps?). See ugac-med train"),
        ("report out more", "Unexpected argument more. See ugac-med report"),
    ],
)
def test_an_unknown_option_points_to_its_commands_help(call, message, here, capsys):
    assert ugac_med(*call.split()) == 2
    assert capsys.readouterr().err.endswith(f"{message} --help.\n")


def test_nothing_printed_or_logged_steers_the_terminal(capsys):
    name, shown = "a\x1b[2J\rb\x9b\u202e", r"a\x1b[2J\rb\x9b\u202e"
    with own_logging():
        logging.root.addHandler(handler := logging.StreamHandler())
        with command_line():
            print(name, "Müller")
            logging.getLogger("ugac_med.any").warning(name)
            assert capsys.readouterr() == (f"{shown} Müller\n", f"{shown}\n")
            list(tqdm([1], name))
            assert capsys.readouterr().err.startswith(f"\r{shown}")
        assert handler.stream is sys.stderr


def test_letters_that_the_encoding_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with command_line():
        print("σ é", flush=True)
    assert stream.buffer.getvalue() == b"\\u03c3 \xe9\n"

    save_nifti(tmp_path / "Łukasz_T1.nii.gz")
    command = [sys.executable, "-m", "ugac_med", "inspect", tmp_path]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u0141ukasz_T1.nii.gz" in printed
