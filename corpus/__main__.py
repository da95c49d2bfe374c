"""Prepare the shipped model's training data from clones of its sources."""

import argparse
from pathlib import Path

from corpus.build import build
from ugac_med.errors import one_line_errors

parser = argparse.ArgumentParser(prog="python -m corpus", description=__doc__)
parser.add_argument("clones", type=Path, help="holds a clone of each source, under its own name")
parser.add_argument("out", type=Path, help="a new folder for the corpus")
arguments = parser.parse_args()
with one_line_errors():
    build(arguments.clones, arguments.out)
