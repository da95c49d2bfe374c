"""A folder of scans in, a folder of outputs out, for any model. Nothing here imports torch."""
