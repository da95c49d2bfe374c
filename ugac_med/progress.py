"""How often progress bars are drawn, and by whom."""

import os
import sys
from typing import Any


def pace() -> dict[str, Any]:
    """Arguments for tqdm. In a log file every drawing stays, so there they are rare."""
    seconds = 0.5 if sys.stderr.isatty() else 30
    silent = os.environ.get("RANK", "0") != "0"
    return {"mininterval": seconds, "maxinterval": seconds, "miniters": 0, "disable": silent}
