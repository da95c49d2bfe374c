"""Translate one MRI contrast into another, with an uncertainty for every voxel."""

import importlib
from typing import TYPE_CHECKING, Any

from ugac_med.errors import ScanError, UserError

if TYPE_CHECKING:
    from ugac_med.inference.translator import Translation, Translator

__version__ = "0.1.0"
__all__ = ["ScanError", "Translation", "Translator", "UserError"]


def __getattr__(name: str) -> Any:
    # On demand, so that commands which need no network start without importing torch.
    if name in ("Translation", "Translator"):
        return getattr(importlib.import_module("ugac_med.inference.translator"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
