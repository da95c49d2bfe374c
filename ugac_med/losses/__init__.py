"""The distribution of the errors, and the terms that a training weighs."""
