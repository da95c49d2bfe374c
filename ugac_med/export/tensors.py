"""What a generator takes and gives, for those who call it without ugac-med."""

from dataclasses import dataclass
from typing import Any

from ugac_med.data.picture_transforms import ScalePicture
from ugac_med.inference.blueprint import build_preprocessing
from ugac_med.inference.model_file import Model
from ugac_med.inference.slices import neighbours_of

INPUT_NAME, OUTPUT_NAME = "image", "pred"  # MONAI's checks look for these two


@dataclass(frozen=True)
class Tensors:
    """The meaning of each channel, and how the values are scaled."""

    inputs: list[str]
    outputs: list[str]
    input_scale: str
    output_scale: str

    @classmethod
    def of(cls, model: Model) -> "Tensors":
        """For the model's first direction."""
        source, target = model.domains
        network = model.network(0)
        reach, colours = neighbours_of(network), getattr(network, "channels", 1)
        slices = [f"{source}, slice {step:+d}" for step in range(-reach, reach + 1)]
        errors = ["scale (alpha) of the error", "shape (beta) of the error"]
        return cls(
            inputs=slices if reach else _colours(source, colours),
            outputs=_colours(target, colours) + (errors if model.uncertainty else ["unused"] * 2),
            input_scale=_scale(model, 0),
            output_scale=_scale(model, 1),
        )

    def data_format(self) -> dict[str, Any]:
        """As the model zoo's schema has it."""
        return {
            "inputs": {INPUT_NAME: _tensor(self.inputs)},
            "outputs": {OUTPUT_NAME: _tensor(self.outputs)},
        }


def takes_pictures(model: Model) -> bool:
    return isinstance(build_preprocessing(model.preprocessing[0]).intensity, ScalePicture)


def _colours(domain: str, count: int) -> list[str]:
    return [domain] if count == 1 else [f"{domain}, colour {index}" for index in range(count)]


def _scale(model: Model, domain: int) -> str:
    intensity = build_preprocessing(model.preprocessing[domain]).intensity
    if not intensity.window:
        return f"values are {intensity.units}"
    return (
        f"a value v stands for {intensity.zero:g} + {intensity.unit:g} v in the images' own units"
    )


def _tensor(channels: list[str]) -> dict[str, Any]:
    return {
        "type": "image",
        "format": "magnitude",
        "num_channels": len(channels),
        "spatial_shape": ["*", "*"],
        "dtype": "float32",
        "value_range": [],
        "is_patch_data": False,
        "channel_def": {str(index): meaning for index, meaning in enumerate(channels)},
    }
