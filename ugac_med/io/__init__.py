"""Finding, reading and writing files. Nothing here imports torch."""
