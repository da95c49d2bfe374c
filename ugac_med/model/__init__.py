"""The networks, the distribution of their errors, and the losses."""
