"""Pure functions that many tests call with the same heads. Each process works a result out once.

A test of whether results repeat must ask for the fixture `afresh`, or it would pass regardless.
"""

import hashlib
from copy import deepcopy
from dataclasses import fields, is_dataclass
from functools import wraps
from importlib import import_module

import numpy as np

# Each comes before the modules that import it by name.
FUNCTIONS = (
    "ugac_med.data.simulation.simulate_head",
    "ugac_med.data.registration.register_affine",
    "ugac_med.data.registration.rigid_motion",
    "ugac_med.simulation.texture.textured",
    "ugac_med.simulation.anatomy.generate_head",
)
LABELS = ("name", "warnings", "geometry")  # of a Sample or a Volume, which none of them reads

is_on = True


def install():
    for path in FUNCTIONS:
        module, name = path.rsplit(".", 1)
        module = import_module(module)
        setattr(module, name, _remembering(getattr(module, name)))


def _remembering(function):
    results = {}

    @wraps(function)
    def remembered(*arguments, **keywords):
        if not is_on:
            return function(*arguments, **keywords)
        key = _content((*arguments, *sorted(keywords.items())))
        if key not in results:
            results[key] = function(*arguments, **keywords)
        return deepcopy(results[key])

    return remembered


def _content(value):
    if is_dataclass(value):
        value = tuple(getattr(value, f.name) for f in fields(value) if f.name not in LABELS)
    if isinstance(value, tuple):
        return tuple(map(_content, value))
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).digest()
    return value
