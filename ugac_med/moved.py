"""Classes that a release named, and that have moved. Their old names work wherever they stand."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# Within this package: the old module, and the new one of each of its classes.
MOVED = {
    "data.augmentation": dict.fromkeys(
        ("RandomContrast", "RandomRicianNoise", "RandomImpulses"), "transforms.augmentation"
    ),
    "data.picture_transforms": {
        "ScalePicture": "transforms.pictures",
        "RandomCrops": "data.patches",
    },
    "data.transforms": {
        "LoadVolume": "transforms.grid",
        "InPlaneSpacing": "transforms.grid",
        "ScaleIntensity": "transforms.intensity",
    },
    "inference.slices": {"SliceInferer": "inferers.slices"},
    "inference.tiles": {"TileInferer": "inferers.tiles"},
    "model": {},
    "model.discriminator": dict.fromkeys(
        ("PatchDiscriminator", "PictureDiscriminator"), "networks.discriminator"
    ),
    "model.distribution": {"GeneralizedGaussian": "losses.distribution"},
    "model.generator": {"Generator": "networks.generator"},
    "model.losses": dict.fromkeys(("StructureLoss", "SharpnessLoss"), "losses.terms"),
}
PREFIX = f"{__package__}."


def current_name(target: str) -> str:
    """A class's dotted name as it is today."""
    module, _, name = target.removeprefix(PREFIX).rpartition(".")
    new = MOVED.get(module, {}).get(name) if target.startswith(PREFIX) else None
    return f"{PREFIX}{new}.{name}" if new else target


class _OldModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        ours = name.startswith(PREFIX) and name.removeprefix(PREFIX) in MOVED
        return ModuleSpec(name, self, is_package=True) if ours else None

    def exec_module(self, module: ModuleType) -> None:
        for name, new in MOVED[module.__name__.removeprefix(PREFIX)].items():
            setattr(module, name, getattr(importlib.import_module(PREFIX + new), name))


sys.meta_path.append(_OldModules())
