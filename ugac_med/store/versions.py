"""The versions that models and sidecars record."""

from functools import cache
from importlib.metadata import version

from ugac_med import __version__


@cache
def versions() -> dict[str, str]:
    libraries = ("torch", "monai", "numpy", "nibabel", "pydicom", "SimpleITK")
    return {"ugac-med": __version__} | {name: version(name) for name in libraries}
