"""Installed as ugac_med.data_specs, so that the specs travel with the package."""
