"""The shipped configs. They are installed as ugac_med.bundles."""
