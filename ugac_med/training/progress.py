"""How often progress bars are drawn."""

import sys
from typing import Any


def pace() -> dict[str, Any]:
    """Arguments for tqdm. In a log file every drawing stays, so there they are rare."""
    seconds = 0.5 if sys.stderr.isatty() else 30
    return {"mininterval": seconds, "maxinterval": seconds, "miniters": 0}
