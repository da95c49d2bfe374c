"""Translate one MRI contrast into another, with an uncertainty for every voxel."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from ugac_med.errors import ScanError, UserError

if TYPE_CHECKING:
    from ugac_med.inference.transform import Translate, Translated
    from ugac_med.inference.translation import Translation
    from ugac_med.inference.translator import Translator

__version__ = "0.1.0"
__all__ = ["ScanError", "Translate", "Translated", "Translation", "Translator", "UserError"]

# Both report to their makers unless told not to. That is done here, since MONAI imports them too.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # On demand, so that commands which need no network start without importing torch.
    if name in __all__:
        module = "transform" if name in ("Translate", "Translated") else name.lower()
        return getattr(importlib.import_module(f"ugac_med.inference.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
