"""A trained model as a user names it, read when it is first needed."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from weakref import WeakSet

from torch import nn

from ugac_med.errors import UserError
from ugac_med.networks.grey import keep_grey
from ugac_med.store.calibration import FILE_NAME, Calibration, Correction
from ugac_med.store.exported import sha256_of
from ugac_med.store.model_file import Model, locate, shipped_name


class Trained:
    """`model` is a run, an exported bundle, a file, or by default the shipped model."""

    def __init__(
        self,
        model: str | Path | None = None,
        direction: str | None = None,
        trust_classes: bool = False,
    ) -> None:
        if not isinstance(trust_classes, bool):
            raise ValueError("trust_classes is true or false")
        self._name, self._direction, self._trust_classes = model, direction, trust_classes
        self._filled: WeakSet[nn.Module] = WeakSet()

    @cached_property
    def path(self) -> Path:
        return locate(None if self._name is None else str(self._name))

    @cached_property
    def model(self) -> Model:
        model = Model.load(self.path)
        if not self._trust_classes:
            model.check_classes()
        return model

    @cached_property
    def identity(self) -> dict[str, str]:
        name = shipped_name(self.path) or "/".join(self.path.resolve().parts[-2:])
        return {"name": name, "sha256": sha256_of(self.path)}

    @property
    def direction(self) -> str:
        return str(self._direction or self.model.directions[0])

    @cached_property
    def calibration(self) -> Calibration:
        calibration = Calibration.load(self.path, self.identity["sha256"])
        if unknown := sorted(calibration.directions.keys() - self.model.directions):
            file = self.path.with_name(FILE_NAME)
            raise UserError(f"{file} names {unknown[0]}, which is no direction of the model.")
        return calibration

    @property
    def correction(self) -> Correction | None:
        return self.calibration.directions.get(self.model.stored_as(self.direction))

    def network(self) -> nn.Module:
        """A new generator for the direction, with its weights."""
        network = self.model.network(self.model.stored_as(self.direction))
        self._filled.add(network)
        return network

    def fill(self, network: nn.Module) -> nn.Module:
        """Give a config's `network_def` its weights, once: an application may then change them."""
        if network not in self._filled:
            direction = self.model.stored_as(self.direction)
            self._filled.add(self.model.fill(network, direction))
            if self.model.gives_grey(direction):
                keep_grey(network)
        return network

    def fill_if_possible(self, network: nn.Module) -> None:
        """MONAI's own tools start a bundle without its root, and load the weights themselves."""
        with suppress(UserError):
            self.fill(network)
