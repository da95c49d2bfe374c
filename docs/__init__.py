"""The manual. Its model card is installed as part of ugac_med.docs, for `ugac-med export`."""
