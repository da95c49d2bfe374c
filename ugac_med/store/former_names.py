"""The classes that files of format 1 name, and where they are today."""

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
    "model.discriminator": dict.fromkeys(
        ("PatchDiscriminator", "PictureDiscriminator"), "networks.discriminator"
    ),
    "model.generator": {"Generator": "networks.generator"},
    "model.losses": dict.fromkeys(("StructureLoss", "SharpnessLoss"), "losses.terms"),
}
PREFIX = "ugac_med."


def current_name(target: str) -> str:
    """A class's dotted name as it is today.

    >>> current_name("ugac_med.model.generator.Generator")
    'ugac_med.networks.generator.Generator'
    """
    module, _, name = target.removeprefix(PREFIX).rpartition(".")
    new = MOVED.get(module, {}).get(name) if target.startswith(PREFIX) else None
    return f"{PREFIX}{new}.{name}" if new else target
