"""Fill in a missing MRI contrast, with an uncertainty for every voxel."""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ugac_med.errors import ScanError, UserError

if TYPE_CHECKING:
    from ugac_med.batch.summary import Summary
    from ugac_med.inference.transform import Translate, Translated
    from ugac_med.inference.translation import Translation
    from ugac_med.inference.translator import Translator

__version__ = "0.3.0"
__all__ = [
    "ScanError",
    "Translate",
    "Translated",
    "Translation",
    "Translator",
    "UserError",
    "complete",
]

# Both report to their makers unless told not to. That is done here, since MONAI imports them too.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def complete(dataset_dir: str | Path, output_dir: str | Path, **options: Any) -> "Summary":
    """As `ugac-med complete`, whose options these are. Raises UserError for a wrong call."""
    from ugac_med.workflows.complete import CompleteSettings, complete

    return complete(CompleteSettings.of(dataset_dir=dataset_dir, output_dir=output_dir, **options))


def __getattr__(name: str) -> Any:
    # On demand, so that commands which need no network start without importing torch.
    if name in __all__:
        module = "transform" if name in ("Translate", "Translated") else name.lower()
        return getattr(importlib.import_module(f"ugac_med.inference.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
