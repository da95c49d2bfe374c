"""The files of an exported MONAI bundle."""
