"""Reports that open from disk in a browser. Nothing here imports torch."""
