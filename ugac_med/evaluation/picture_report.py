"""Has moved to page.py."""

from pathlib import Path
from typing import Any

from ugac_med.evaluation import page


def panels_of(measured: Any) -> dict[str, str]:
    return page.picture_views({"": measured}).panels[""]


def write_report(evaluation: Any, views: Any, path: Path) -> None:
    page.write_report(evaluation, {name: page.Views(own) for name, own in views.items()}, path)
