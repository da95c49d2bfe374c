"""The model file: both generators, and all that is needed to use them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ugac_med import shipped
from ugac_med.errors import UserError
from ugac_med.networks.grey import keep_grey
from ugac_med.store import exported, tensor_file
from ugac_med.store.blueprint import Blueprint, build, build_preprocessing
from ugac_med.transforms.intensity import ScaleIntensity

FORMAT = 1
FILE_NAME = "model.pt"
SHIPPED = shipped.WEIGHTS / FILE_NAME
SHIPPED_NAME = "shipped"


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

    @property
    def for_pictures(self) -> bool:
        return any(step["_target_"].endswith(".ScalePicture") for step in self.preprocessing[0])

    def gives_grey(self, index: int) -> bool:
        """Whether that generator's target is a domain of grey pictures."""
        return any(step.get("grey") for step in self.preprocessing[1 - index])

    def reversed(self) -> "Model":
        """The same model, with its second direction first."""
        lists = ("domains", "preprocessing", "weights", "seen")
        return replace(self, **{name: getattr(self, name)[::-1] for name in lists})

    def intensity(self, index: int) -> ScaleIntensity:
        """How that domain's values are scaled."""
        return build_preprocessing(self.preprocessing[index]).intensity

    def network(self, index: int) -> nn.Module:
        generator = build(self.generator, nn.Module)
        try:
            generator.load_state_dict(self.weights[index])
        except RuntimeError as error:
            raise UserError(
                f"The model's weights do not fit {self.generator['_target_']} as it is here. "
                "Use the version of ugac-med that trained it."
            ) from error
        if self.gives_grey(index):
            keep_grey(generator)
        return generator.eval()

    def save(self, path: Path) -> None:
        tensor_file.save(vars(self), path, "model", FORMAT)

    @classmethod
    def load(cls, path: Path) -> "Model":
        content = tensor_file.load(path, "model", FORMAT)
        try:
            return cls(**content)
        except TypeError as error:
            raise UserError(f"{path} does not hold the parts of a ugac-med model.") from error


def locate(model: str | Path | None) -> Path:
    """The file of a run or of an exported bundle, a file as it is, or the shipped model."""
    if model is None or (str(model) == SHIPPED_NAME and not Path(model).exists()):
        return SHIPPED
    path = Path(model).expanduser()
    try:
        if bundle := exported.bundle_of(path):
            return exported.model_file_of(bundle)
        file = path / FILE_NAME if path.is_dir() else path
        if not file.is_file():
            raise UserError(f"There is no model at {file}. {_way_out(path)}")
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    return file


def _way_out(path: Path) -> str:
    if path.name == exported.MODEL_FILE.name:  # an exported config, run from another folder
        return "Give the exported bundle's folder as --bundle_root."
    if inside := sorted(file.parents[1] for file in path.glob(f"*/{exported.MODEL_FILE}")):
        return f"Give one direction's bundle: {' or '.join(map(str, inside))}."
    return f"Give the folder of a training run or of an exported bundle, or {SHIPPED_NAME}."
