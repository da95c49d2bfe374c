"""What a generator takes and gives, for those who call it without ugac-med."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ugac_med.direction import Direction
from ugac_med.networks.generator import CENTRE, context_mm
from ugac_med.store.model_file import Model
from ugac_med.synthesis.network import CONTEXT_MM

INPUT_NAME, OUTPUT_NAME = "image", "pred"  # MONAI's checks look for these two
EXAM_PLANES = (
    *(f"slice {place:+g} mm, less {CENTRE:g}" for place in CONTEXT_MM),
    "1 where the scan reaches",
    "cosine of its thick slices",
    "sine of its thick slices",
)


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
        sources, target = Direction.parse(model.directions[0])
        network = model.untrained(model.directions[0])
        colours, unit = (
            getattr(network, "channels", 1),
            " mm" * bool(getattr(network, "context_mm", 0)),
        )
        places = context_mm(network)
        slices = [f"{source}, slice {place:+g}{unit}" for source in sources for place in places]
        if model.reads_exams:
            slices = [f"{source}, {plane}" for source in sources for plane in EXAM_PLANES]
        errors = ["scale (alpha) of the error", "shape (beta) of the error"]
        return cls(
            inputs=slices
            if len(slices) > len(sources)
            else [c for name in sources for c in _colours(name, colours)],
            outputs=_colours(target, colours) + (errors if model.uncertainty else ["unused"] * 2),
            input_scale="; ".join(dict.fromkeys(_scale(model, name) for name in sources)),
            output_scale=_scale(model, target),
        )

    def data_format(self) -> dict[str, Any]:
        """As the model zoo's schema has it."""
        return {
            "inputs": {INPUT_NAME: _tensor(self.inputs)},
            "outputs": {OUTPUT_NAME: _tensor(self.outputs)},
        }


def _colours(domain: str, count: int) -> list[str]:
    return [domain] if count == 1 else [f"{domain}, colour {index}" for index in range(count)]


def _scale(model: Model, domain: str) -> str:
    intensity = model.intensity(domain)
    if not intensity.window:
        return f"values are {intensity.units}"
    # Worked out from the centre, which no window clips. A picture has a zero for each colour.
    zeros = intensity.in_own_units(np.array([CENTRE])) - intensity.unit * CENTRE
    shown = ", ".join(f"{round(zero, 3):g}" for zero in zeros)
    zero = shown if len(zeros) == 1 else f"({shown})"
    return f"v stands for {zero} + {intensity.unit:g} v, whose units are {intensity.units}"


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
