"""What a translation is held against in training."""
