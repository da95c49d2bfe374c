"""The verdict's fitted numbers. `python -m benchmarks.verdict_fit` sets them."""

from functools import cache

from pydantic import BaseModel, TypeAdapter

from ugac_med import shipped
from ugac_med.inference.signals import Signals
from ugac_med.store.model_file import Model

FILE = shipped.WEIGHTS / "verdict.json"
FIRST, NEWEST = "shipped-1", "shipped"
ANY_DIRECTION = "any"


class Fit(BaseModel):
    """How the signals of one direction predict its error.

    Attributes:
        weights: the decibels that each signal's excess costs.
        limit: of their sum, which is the loss to expect.
        error: a and b, where the error in dB is that of whole_sigma + a + b × the loss.
    """

    weights: dict[str, float]
    limit: float
    error: tuple[float, float]


class Rules(BaseModel):
    """As fitted for one of the shipped models.

    Attributes:
        fingerprint: of its training data.
        widths: the least logarithm of a usual range's top over its bottom, as few scans hide it.
        fits: by direction, and for ANY_DIRECTION.
        seen: by direction, the ranges that its own file lacks.
        whole_heads: by direction, the ranges among heads far taller than its pairs.
    """

    fingerprint: str
    widths: dict[str, float]
    fits: dict[str, Fit]
    seen: dict[str, Signals]
    whole_heads: dict[str, Signals] = {}

    def fit_for(self, direction: str) -> Fit:
        return self.fits.get(direction) or self.fits[ANY_DIRECTION]


@cache
def shipped_rules() -> dict[str, Rules]:
    return TypeAdapter(dict[str, Rules]).validate_json(FILE.read_bytes())


def rules_for(model: Model) -> Rules:
    """The first model's for its descendants. Any other is trained as the newest was."""
    known = shipped_rules()
    trainings = [model.training, *(each["training"] for each in model.lineage)]
    if any(each.get("data_fingerprint") == known[FIRST].fingerprint for each in trainings):
        return known[FIRST]
    return known[NEWEST]
