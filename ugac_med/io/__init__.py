"""Finding, reading and writing scans. Nothing here imports torch."""
