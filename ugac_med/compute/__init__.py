"""Where the work runs: the device, the cores, and the processes of torchrun."""
