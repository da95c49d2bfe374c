"""Learning both generators from unpaired scans."""
