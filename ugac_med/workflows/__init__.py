"""What the bundles and the command line call."""
