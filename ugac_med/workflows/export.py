"""`ugac-med export`: one standard MONAI bundle for each direction of a model."""

import logging
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from ugac_med.errors import UserError, writing_to
from ugac_med.export import onnx_file
from ugac_med.export.card import write_card
from ugac_med.export.configs import write_configs
from ugac_med.export.tensors import Tensors
from ugac_med.inference.verdict import SIMULATED, UNFINISHED
from ugac_med.io.atomic import PARTIAL_SUFFIX
from ugac_med.store import exported
from ugac_med.store.calibration import Calibration
from ugac_med.store.model_file import SHIPPED, Model, digest_of
from ugac_med.store.trained import Trained
from ugac_med.text import printable

logger = logging.getLogger(__name__)


def export(
    model: str | Path | None, output_dir: Path, *, onnx: bool = False, trust_classes: bool = False
) -> None:
    """The bundles get their names only once all are whole."""
    if onnx:
        onnx_file.check_installed()
    trained, output_dir = Trained(model, trust_classes=trust_classes), output_dir.expanduser()
    loaded, calibration = trained.model, trained.calibration
    is_shipped = digest_of(*loaded.weights.values()) == digest_of(
        *Model.load(SHIPPED).weights.values()
    )
    with writing_to(output_dir):
        _check_free(output_dir, loaded.directions)
        output_dir.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(PARTIAL_SUFFIX, ".", output_dir) as staging:
            for one_way in map(loaded.with_default, loaded.directions):
                bundle = Path(staging, one_way.directions[0])
                _write_bundle(bundle, one_way, calibration, is_shipped=is_shipped, onnx=onnx)
            for direction in loaded.directions:
                Path(staging, direction).rename(output_dir / direction)
                print(printable(f"Wrote {output_dir / direction}"))
    if loaded.simulated:
        logger.warning(SIMULATED())
    elif loaded.training.get("finished") is False:
        logger.warning(UNFINISHED())
    if not is_shipped:
        logger.info("Before you share a bundle, complete its LICENSE and docs/README.md.")


def _check_free(output_dir: Path, directions: list[str]) -> None:
    if output_dir.exists() and not output_dir.is_dir():
        raise UserError(f"{output_dir} is a file. Give a folder for the bundles.")
    for direction in directions:
        if not re.fullmatch(r"[\w+]+", direction):
            raise UserError(f"The model's direction {direction} cannot be the name of a folder.")
        if (output_dir / direction).exists():
            raise UserError(
                f"{output_dir / direction} exists already. Remove it, or choose another folder."
            )


def _write_bundle(
    bundle: Path, model: Model, calibration: Calibration, *, is_shipped: bool, onnx: bool
) -> None:
    """For the model's first direction."""
    tensors, model_file = Tensors.of(model), bundle / exported.MODEL_FILE
    model.save(model_file)
    with (bundle / exported.WEIGHTS).open("wb") as file:  # given a path, torch raises no OSError
        torch.save(model.weights_of(model.directions[0]), file)
    if calibration.directions:
        sha256 = exported.sha256_of(model_file)
        Calibration(model_sha256=sha256, directions=calibration.directions).save(model_file)
    write_configs(bundle, model, tensors, calibration.model_sha256, is_shipped=is_shipped)
    correction = calibration.directions.get(model.directions[0])
    write_card(bundle, model, tensors, correction, is_shipped=is_shipped)
    if onnx:
        path = (bundle / exported.WEIGHTS).with_suffix(".onnx")
        onnx_file.write_onnx(model.network(model.directions[0]), tensors, path)
