"""From which domains to which, such as t1+t2_to_flair."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from ugac_med.errors import UserError


class Direction(NamedTuple):
    sources: tuple[str, ...]
    target: str

    @classmethod
    def parse(cls, text: str) -> "Direction":
        sources, _, target = text.partition("_to_")
        if not (sources and target):
            raise UserError(f"{text} is no direction. Give it as t1_to_t2, or t1+t2_to_flair.")
        return cls(tuple(sources.split("+")), target)

    @classmethod
    def among(cls, domains: Sequence[str], most_inputs: int) -> list["Direction"]:
        """Every one, those with the fewest inputs first."""
        return [
            cls(sources, target)
            for count in range(1, most_inputs + 1)
            for sources in combinations(domains, count)
            for target in domains
            if target not in sources
        ]

    @property
    def back(self) -> "Direction":
        """The second leg of a round trip, which ends at the first input."""
        return Direction((self.target,), self.sources[0])

    def __str__(self) -> str:
        return f"{'+'.join(self.sources)}_to_{self.target}"
