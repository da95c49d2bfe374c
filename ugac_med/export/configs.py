"""An exported bundle's configs. They start from the shipped ones, so the two cannot drift apart."""

import shutil
from pathlib import Path
from typing import Any

from ugac_med import __version__, shipped
from ugac_med.direction import Direction
from ugac_med.export.tensors import Tensors
from ugac_med.io.json_file import read_json, write_json
from ugac_med.store import exported
from ugac_med.store.model_file import Model
from ugac_med.store.versions import versions

OWN_MODEL = {
    "authors": "Not recorded",
    "copyright": "Whoever trained the model: see LICENSE",
    "data_source": "Not recorded",
}


def write_configs(
    bundle: Path, model: Model, tensors: Tensors, source_sha256: str, *, is_shipped: bool
) -> None:
    """The weights must be in the bundle already."""
    record = {
        "format": exported.FORMAT,
        "direction": model.directions[0],
        "weights_sha256": exported.sha256_of(bundle / exported.WEIGHTS),
        "exported_from_sha256": source_sha256,
    }
    metadata = _metadata(model, tensors) | ({} if is_shipped else OWN_MODEL)
    write_json(metadata | {exported.METADATA_KEY: record}, bundle / exported.METADATA)
    write_json(_inference(model), bundle / "configs" / "inference.json")
    write_json(_training(model), bundle / "configs" / "train.json")
    shutil.copyfile(_template(model) / "logging.conf", bundle / "configs" / "logging.conf")


def _template(model: Model) -> Path:
    return shipped.bundle(for_pictures=model.for_pictures)


def _metadata(model: Model, tensors: Tensors) -> dict[str, Any]:
    sources, target = Direction.parse(model.directions[0])
    source = " and ".join(sources)
    installed = {name: version.partition("+")[0] for name, version in versions().items()}
    gives = f"the {target} image"
    if model.uncertainty:
        gives += ", and the scale and shape of its error"
    return read_json(_template(model) / "metadata.json") | {
        "version": __version__,
        "changelog": {__version__: "Exported by ugac-med"},
        "name": f"ugac-med {source} to {target}",
        "task": f"Translation from {source} to {target}",
        "description": f"A 2D generator that takes a {source} image and gives {gives}.",
        "monai_version": installed["monai"],
        "pytorch_version": installed["torch"],
        "numpy_version": installed["numpy"],
        "required_packages_version": {"ugac-med": __version__},
        "image_classes": tensors.input_scale,
        "pred_classes": tensors.output_scale,
        "network_data_format": tensors.data_format(),
    }


def _inference(model: Model) -> dict[str, Any]:
    config = read_json(_template(model) / "inference.json")
    return config | {
        "model": f"$str(@bundle_root) + '/{exported.MODEL_FILE.as_posix()}'",
        "direction": model.directions[0],
        "network_def": model.blueprint(model.directions[0]),
        "initialize": ["$@trained.fill_if_possible(@network_def)"],
    }


def _training(model: Model) -> dict[str, Any]:
    """It adapts the bundle's model. `monai.bundle.load` looks for `network_def` in it."""
    own = {key: _inference(model)[key] for key in ("bundle_root", "model", "network_def")}
    return read_json(_template(model) / "train.json") | own
