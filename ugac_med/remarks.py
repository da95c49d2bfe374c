"""Sorting the warnings of many scans, so that what is rare stands out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

UNCHECKED = "Not checked: "

# A digit after a letter belongs to a name, such as T1.
_NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")


class Group(NamedTuple):
    """Warnings of one kind as one sentence, and the scans that have them."""

    text: str
    names: list[str]


def is_unchecked(warning: str) -> bool:
    """Such a warning says nothing against the scan, so it is shown once for a batch."""
    return warning.startswith((UNCHECKED, "Its contrast went unchecked"))  # of the first release


def kind_of(warning: str) -> str:
    """The same for warnings that differ in their numbers alone."""
    return _NUMBER.sub("#", warning)


def grouped(warnings: Mapping[str, Iterable[str]]) -> list[Group]:
    """The kinds among each scan's warnings, the rarest first. Numbers that differ become a range.

    >>> grouped({"a": ["It covers 90 mm."], "b": ["It covers 120 mm."]})
    [Group(text='It covers 90 to 120 mm.', names=['a', 'b'])]
    """
    kinds: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, sentences in warnings.items():
        for sentence in sentences:
            kinds[kind_of(sentence)].append((name, sentence))
    groups = [
        Group(_merged([text for _, text in found]), list(dict.fromkeys(name for name, _ in found)))
        for found in kinds.values()
    ]
    return sorted(groups, key=lambda group: len(group.names))


def _merged(sentences: list[str]) -> str:
    merged = []
    for pieces in zip(*map(_NUMBER.split, sentences), strict=False):
        if len(set(pieces)) > 1 and all(map(_NUMBER.fullmatch, pieces)):
            ordered = sorted(pieces, key=lambda number: float(number.replace(",", "")))
            merged.append(f"{ordered[0]} to {ordered[-1]}")
        else:
            merged.append(pieces[0])
    return "".join(merged)
