"""Finding, reading and writing PNG, JPEG and TIFF pictures."""
