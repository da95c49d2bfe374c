"""A trained model on disk: its file, its calibration and its exported form."""
