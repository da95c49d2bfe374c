"""How good a model is: scores against real scans, and stability under noise."""
