"""MONAI transforms: to the model's grid and scale and back, and augmentation."""
