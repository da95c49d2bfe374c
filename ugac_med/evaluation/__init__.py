"""Scores of a translation against the real scan."""
