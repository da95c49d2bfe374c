import hashlib
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from tests.data.builders import blob, preprocessing_blueprints
from tests.inference.models import random_model, translator
from ugac_med import Translator, UserError
from ugac_med.store.blueprint import record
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
        ({"weights": [{}, {}]}, "weights do not fit"),
        ({"generator": {"_target_": "absent.Generator"}}, "absent.Generator .* install"),
        ({"generator": {"_target_": "builtins.dict"}}, "not a class of the kind Module"),
        ({"generator": {"_target_": "torch.nn.Linear", "depth": 1}}, "settings .* are wrong"),
        ({"preprocessing": [preprocessing_blueprints()[:1]] * 2}, "one ScaleIntensity"),
    ],
)
def test_other_content_gets_one_line(file, changes, message):
    rewrite(file, **changes)
    with pytest.raises(UserError, match=message) as caught:
        Translator.load(file)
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
