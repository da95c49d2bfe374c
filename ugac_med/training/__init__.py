"""The training step, its anchors, and the loop that runs, saves and tracks it."""
