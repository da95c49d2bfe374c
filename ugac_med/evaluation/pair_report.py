"""Has moved to page.py."""

from types import SimpleNamespace

from ugac_med.evaluation.page import scan_views, write_report

__all__ = ["Views", "write_report"]
Views = SimpleNamespace(of=scan_views)
