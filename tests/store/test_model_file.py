import hashlib
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from tests.data.builders import blob, preprocessing_blueprints
from tests.inference.models import echo_model, random_model, translator
from tests.runs import ugac_med
from ugac_med import Translator, UserError
from ugac_med.store.blueprint import record
from ugac_med.store.calibration import Calibration, Correction
from ugac_med.store.exported import sha256_of
from ugac_med.store.model_file import FORMAT, Model


@pytest.fixture
def file(tmp_path):
    random_model().save(tmp_path / "model.pt")
    return tmp_path / "model.pt"


def rewrite(file, **changes):
    """A key given as None is left out."""
    content = torch.load(file, weights_only=True) | changes
    torch.save({key: value for key, value in content.items() if value is not None}, file)


def test_a_run_folder_translates_like_the_model_that_was_saved(file):
    image = nib.Nifti1Image(blob(), np.eye(4))
    loaded = Translator.load(file.parent, device="cpu", precision="float32")
    np.testing.assert_array_equal(
        loaded.translate(image).translation.dataobj,
        translator(random_model()).translate(image).translation.dataobj,
    )
    assert loaded.provenance["model"]["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()


def test_equal_models_give_equal_files(file):
    random_model().save(file.with_name("again.pt"))
    assert file.with_name("again.pt").read_bytes() == file.read_bytes()


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(UserError, match=r"There is no model at .*model\.pt"):
        Translator.load(tmp_path)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(file, share):
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(UserError, match="damaged"):
        Translator.load(file)


def test_a_changed_byte_is_refused_or_harmless(file):
    original, weights = file.read_bytes(), Model.load(file).weights
    rng = np.random.default_rng(0)
    # The archive's index is at the end, and has no checksum of its own.
    places = [*rng.integers(len(original), size=20), *-rng.integers(1, 4000, size=60)]
    refused = 0
    for place in places:
        changed = bytearray(original)
        changed[place] ^= 0xFF
        file.write_bytes(changed)
        try:
            torch.testing.assert_close(Model.load(file).weights, weights, rtol=0, atol=0)
        except UserError as error:
            refused += "damaged" in str(error)
    assert refused > len(places) / 3


def test_a_tensor_that_is_marked_as_a_folder_is_refused(file):
    changed = bytearray(file.read_bytes())
    # In the index, an entry's attributes start 8 bytes before its name.
    changed[changed.rindex(b"archive/data/0") - 8] |= 0x10
    file.write_bytes(changed)
    with pytest.raises(UserError, match="damaged"):
        Model.load(file)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": FORMAT + 1, "new": 1}, "needs a newer ugac-med"),
        ({"format": None}, "not a ugac-med model"),
        ({"kind": "checkpoint"}, "not a ugac-med model"),
        ({"weights": None}, "does not hold the parts"),
        ({"weights": {"t1_to_t2": {}, "t2_to_t1": {}}}, "weights do not fit"),
        ({"generator": {"_target_": "absent.Generator"}}, "absent.Generator .* install"),
        ({"generator": {"_target_": "builtins.dict"}}, "not a class of the kind Module"),
        ({"generator": {"_target_": "torch.nn.Linear", "depth": 1}}, "settings .* are wrong"),
        (
            {"preprocessing": dict.fromkeys(("t1", "t2"), preprocessing_blueprints()[:1])},
            "one ScaleIntensity",
        ),
    ],
)
def test_other_content_gets_one_line(file, changes, message):
    rewrite(file, **changes)
    with pytest.raises(UserError, match=message) as caught:
        Translator.load(file, trust_classes=True)
    assert "\n" not in str(caught.value)


class TouchesOnLoad:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_pickled_code(file, tmp_path):
    rewrite(file, training=TouchesOnLoad(tmp_path / "ran"))
    with pytest.raises(UserError, match="not a ugac-med model"):
        Translator.load(file)
    assert not (tmp_path / "ran").exists()


def test_a_blueprint_writes_the_defaults_out():
    target = "ugac_med.transforms.intensity.ScaleIntensity"
    assert record(target, {}) == {"_target_": target, "method": "head_mean", "window": None}


def test_a_blueprint_refuses_objects():
    with pytest.raises(UserError, match="cannot record dtype"):
        record("monai.transforms.CastToType", {"dtype": torch.float32})


@pytest.mark.parametrize(
    "target",
    ["stranger.Net", "monai.bundle.__main__.Net", "ugac_med.__main__.Net", "monai_extra.nets.Net"],
)
@pytest.mark.parametrize("place", ["generator", "backbone", "preprocessing"])
def test_a_class_from_elsewhere_is_not_even_imported(file, target, place, monkeypatch):
    (file.parent / "stranger.py").write_text("raise SystemExit('it was imported')")
    monkeypatch.syspath_prepend(file.parent)
    foreign, model = {"_target_": target}, random_model()
    changes = {
        "generator": {"generator": foreign},
        "backbone": {"generator": model.generator | {"backbone": foreign}},
        "preprocessing": {"preprocessing": model.preprocessing | {"t2": [foreign]}},
    }
    rewrite(file, **changes[place])
    with pytest.raises(UserError, match=f"{target}, from outside.*--trust_classes"):
        Translator.load(file)


def test_a_foreign_class_cannot_hide_behind_one_of_our_modules(file):
    rewrite(file, generator={"_target_": "ugac_med.networks.generator.nn.Identity"})
    with pytest.raises(UserError, match="a class of torch"):
        Translator.load(file)


@pytest.mark.parametrize("command", ["translate", "evaluate", "calibrate", "export", "train"])
def test_every_command_asks_before_it_runs_a_foreign_class(command, heads, tmp_path, capsys):
    echo_model().save(model := tmp_path / "model.pt")
    words = {
        "translate": (heads / "t1", tmp_path / "out", "--model", model),
        "evaluate": (heads, tmp_path / "out", "--model", model),
        "calibrate": (heads, "--output_dir", tmp_path / "out", "--model", model),
        "export": (model, tmp_path / "out"),
        "train": ("--dataset_dir", heads, "--output_dir", tmp_path / "out", "--model", model),
    }[command]
    assert ugac_med(command, *words) == 2
    assert "--trust_classes" in capsys.readouterr().err
    ugac_med(command, *words, "--trust_classes")
    assert "--trust_classes" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("directions", "direction"), ("factor", "factr"), ("t1_to_t2", "t1_to_T2"), ("format", "fmt")],
)
def test_a_mistyped_key_in_a_calibration_is_named(file, right, wrong):
    fitted = {"t1_to_t2": Correction(factor=2, subjects=3)}
    Calibration(model_sha256=sha256_of(file), directions=fitted).save(file)
    path = file.with_name("calibration.json")
    path.write_text(path.read_text().replace(f'"{right}"', f'"{wrong}"'))
    with pytest.raises(UserError, match=f"calibration.json.*{wrong}"):
        Translator.load(file)


def test_the_first_shipped_model_carries_its_licence_under_both_names():
    for name in ("shipped", "shipped-1"):
        assert Translator.load(name).provenance["model"]["licences"] == ["CC-BY-SA-3.0"]
