"""From scans on disk to the patches that training draws."""
