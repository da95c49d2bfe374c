"""To the model's grid and scale and back, and augmentation."""
