"""A generator as an ONNX file, checked against PyTorch."""

import importlib.util
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ugac_med.errors import UserError
from ugac_med.export.tensors import INPUT_NAME, OUTPUT_NAME, Tensors

PACKAGES = ("onnx", "onnxruntime")
OPSET = 17
FREE_AXES = {0: "batch", 2: "height", 3: "width"}
# Batch, height and width. The checked sides are odd and even at each level of the U-Net.
TRACED_SIZE = (2, 67, 74)
CHECKED_SIZES = ((1, 64, 96), (3, 97, 65), (2, 90, 127))
TOLERANCE = 1e-3  # inputs and outputs lie between 0 and about 2


def check_installed() -> None:
    if missing := [name for name in PACKAGES if not importlib.util.find_spec(name)]:
        raise UserError(f"--onnx needs the extra [onnx]. Run: pip install {' '.join(missing)}")


def write_onnx(network: nn.Module, tensors: Tensors, path: Path) -> None:
    """Raises UserError unless onnxruntime gives what `network` gives."""
    try:
        _convert(network, tensors, path)
        difference = _greatest_difference(network, tensors, path)
    except OSError:
        raise
    except Exception as error:  # the exporter and the runtime each have many of their own
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"ONNX fails on this generator ({cause}). Export without --onnx."
        ) from error
    if not difference <= TOLERANCE:
        raise UserError(
            f"In ONNX this generator differs from PyTorch's by {difference:.2g}. "
            "Export without --onnx."
        )


def _convert(network: nn.Module, tensors: Tensors, path: Path) -> None:
    import onnx

    with warnings.catch_warnings(action="ignore"):  # the comparison judges the result
        torch.onnx.export(
            network,
            (_slices(TRACED_SIZE, tensors),),
            str(path),
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_axes={INPUT_NAME: FREE_AXES, OUTPUT_NAME: FREE_AXES},
            opset_version=OPSET,
            # The newer exporter takes ten times as long, and writes local paths into the file.
            dynamo=False,
        )
    model = onnx.load(path)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(tensors.outputs)
    onnx.save(model, path)


@torch.no_grad()
def _greatest_difference(network: nn.Module, tensors: Tensors, path: Path) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    differences = []
    for size in CHECKED_SIZES:
        slices = _slices(size, tensors)
        (output,) = session.run(None, {INPUT_NAME: slices.numpy()})
        differences.append(np.abs(output - network(slices).numpy()).max())
    return float(np.max(differences))


def _slices(size: tuple[int, int, int], tensors: Tensors) -> torch.Tensor:
    batch, height, width = size
    random = torch.Generator().manual_seed(0)
    return 2 * torch.rand(batch, len(tensors.inputs), height, width, generator=random)
