"""One network for any of the scans of an exam, thin or thick: what it reads, and how it learns."""
