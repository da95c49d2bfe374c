"""Simulated heads and lesions, as targets for a training."""
