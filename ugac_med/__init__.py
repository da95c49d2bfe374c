"""Translate one MRI contrast into another, with an uncertainty for every voxel."""

__version__ = "0.1.0"
