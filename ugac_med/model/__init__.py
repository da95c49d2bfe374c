"""The networks and the distribution of their errors."""
