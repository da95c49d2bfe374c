"""A quicker start, for a process that is ours and will only translate. Not for the Python API."""

import gc
import importlib
import sys

# MONAI imports each of these if it is installed, for engines, handlers, metrics, plots, and
# transforms of ultrasound and 1D signals.
UNUSED = ("ignite", "jsonschema", "matplotlib", "mlflow", "pandas", "scipy.signal", "sklearn")


def import_monai_lightly() -> None:
    """MONAI takes the unused packages for missing. Anything else can still import them later."""
    if "monai" in sys.modules:
        return
    hidden = [name for name in UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()  # imports make many objects, and next to no garbage
    try:
        importlib.import_module("monai")
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
