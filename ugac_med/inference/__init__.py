"""A trained model: its file, and how it translates a volume."""
