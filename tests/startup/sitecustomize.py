"""Runs first in each Python that a test starts, since conftest.py puts it on their path.

MONAI's import makes a million objects that stay. Looking for garbage among them, on the way and
again at the exit, takes a third of a short command's time.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
