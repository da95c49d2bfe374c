"""The model file: both generators, and all that is needed to use them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ugac_med.errors import UserError
from ugac_med.inference import storage
from ugac_med.inference.blueprint import Blueprint, build

FORMAT = 1
FILE_NAME = "model.pt"
SHIPPED = Path(__file__).parents[1] / "weights" / FILE_NAME


@dataclass(frozen=True)
class Model:
    """Lists are in the order of `domains`: generator 0 reads domain 0.

    Attributes:
        uncertainty: whether α and β were trained.
        simulated: whether it has seen simulated heads alone.
        training: the recipe, steps, seed, data fingerprint and versions.
        seen: the greatest value of each trust signal among the training scans. Empty until the
            training is finished.
    """

    domains: list[str]
    generator: Blueprint
    preprocessing: list[list[Blueprint]]
    weights: list[dict[str, Tensor]]
    uncertainty: bool
    simulated: bool
    training: dict[str, Any]
    seen: list[dict[str, float]] = field(default_factory=list)

    @property
    def directions(self) -> list[str]:
        first, second = self.domains
        return [f"{first}_to_{second}", f"{second}_to_{first}"]

    def network(self, index: int) -> nn.Module:
        generator = build(self.generator, nn.Module)
        try:
            generator.load_state_dict(self.weights[index])
        except RuntimeError as error:
            raise UserError(
                f"The model's weights do not fit {self.generator['_target_']} as it is here. "
                "Use the version of ugac-med that trained it."
            ) from error
        return generator.eval()

    def save(self, path: Path) -> None:
        storage.save(vars(self), path, "model", FORMAT)

    @classmethod
    def load(cls, path: Path) -> "Model":
        content = storage.load(path, "model", FORMAT)
        try:
            return cls(**content)
        except TypeError as error:
            raise UserError(f"{path} does not hold the parts of a ugac-med model.") from error


def locate(model: str | Path | None) -> Path:
    """The file of a training run, a file as it is, or by default the shipped model."""
    if model is None:
        return SHIPPED
    path = Path(model).expanduser()
    file = path / FILE_NAME if path.is_dir() else path
    if not file.is_file():
        raise UserError(f"There is no model at {file}. Give --model a training run's folder.")
    return file
