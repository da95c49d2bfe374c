"""One visit of one person, with its scans in the order in which a radiographer would take them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ugac_med.errors import ScanError
from ugac_med.exams import contrast as header
from ugac_med.exams.entry import Entry, Flaw, Layout
from ugac_med.exams.terms import OTHER_PART_WORDS, T1
from ugac_med.io.scan import Unusable

BRAIN_MM = 130  # a stack so deep is whole, however deep the others are
WHOLE_SHARE, PARTIAL_SHARE = 0.75, 0.5  # of that depth
SMALLEST_WHOLE_MM = 90  # where the deepest stack is a slab itself, none is called partial
ABOUT_AS_FINE = 1.5


class _Rank(NamedTuple):
    """Lower is better, and an earlier field outweighs all later ones."""

    is_reformat: bool
    is_after_agent: bool
    is_fat_saturated: bool
    is_derived: bool
    is_slab: bool
    thickness: float
    voxel_volume: float


DRAWBACKS = (  # for the fields of _Rank
    *("it is a reformat", "it was taken after contrast agent", "its fat is saturated"),
    *(
        "it is a derived series",
        "it covers less",
        "its slices are thicker",
        "its voxels are larger",
    ),
)


@dataclass(frozen=True, eq=False)
class Exam:
    """`labelled` are its entries as each was judged alone, and `entries` as judged together."""

    person: str
    visit: str
    labelled: tuple[Entry, ...]

    @property
    def name(self) -> str:
        return self.labelled[0].exam_name

    @property
    def layout(self) -> Layout:
        return next((e.layout for e in self.labelled if e.layout != "files"), "files")

    @property
    def entries(self) -> list[Entry]:
        """All of them, in the order of their paths."""
        return [self._judged.get(entry, entry) for entry in self.labelled]

    def scans(self, contrast: str | None = None) -> list[Entry]:
        """The usable real scans, best first. Each contrast's best precedes any second stack."""
        usable = [entry for entry in self._judged.values() if not entry.flaw]
        return [entry for entry in usable if contrast in (None, entry.contrast)]

    def stand_ins(self, contrast: str) -> list[Entry]:
        """What can be read as this contrast where the exam lacks it: a t1c as a t1."""
        return [
            replace(entry, findings=entry.choice_as(contrast).findings)
            for entry in self.scans()
            if entry.stands_in_for(contrast)
        ]

    def pick(self, contrasts: Sequence[str]) -> list[Entry | None]:
        """The best of each. A contrast that is named again gets its next best."""
        offers = {c: iter(self.scans(c)) for c in contrasts}
        offers |= {
            c: (e for e in self.stand_ins(c) if e.contrast not in contrasts)
            for c in contrasts
            if not self.scans(c)
        }
        return [next(offers[contrast], None) for contrast in contrasts]

    def missing(self, contrasts: Sequence[str], spacing: float | None = None) -> dict[str, str]:
        """Those that it lacks, or lacks about as fine as `spacing` in mm, each with the reason."""
        reasons = {contrast: self._lack(contrast, spacing) for contrast in contrasts}
        return {contrast: reason for contrast, reason in reasons.items() if reason}

    def checked(self, contrast: str | None = None) -> "Exam":
        """With its voxels read, so that a truncated or blank scan is known to be broken."""
        return replace(self, labelled=tuple(_checked(e, contrast) for e in self.labelled))

    def _lack(self, contrast: str, spacing: float | None) -> str:
        if scans := self.scans(contrast):
            finest = min(max(entry.scan.spacing) for entry in scans)
            if spacing and round(finest, 3) > round(ABOUT_AS_FINE * spacing, 3):
                return f"Its real {contrast} has voxels of {finest:.3g} mm, not about {spacing:g}."
            return ""
        if self.stand_ins(contrast):
            return f"Its only real {contrast} was taken after contrast agent."
        if flawed := [entry for entry in self.entries if entry.contrast == contrast]:
            return f"Its {contrast} cannot be used. {flawed[0].reason}"
        return f"It has no real {contrast}."

    @cached_property
    def _judged(self) -> dict[Entry, Entry]:
        """For each sound scan of a contrast, what the others make of it. The best come first."""
        sound = [entry for entry in self.labelled if not entry.flaw]
        heads = [e for e in sound if not header.is_called(OTHER_PART_WORDS, e.found.acquisition)]
        whole_mm = min(_deepest(heads or sound), BRAIN_MM)
        ranks = {entry: _rank(entry, whole_mm) for entry in sound}
        judged, places = {}, {}
        best: dict[str | None, _Rank] = {}
        taken: Counter[str | None] = Counter()
        for entry in sorted(sound, key=ranks.__getitem__):
            rank, depth = ranks[entry], _deepest([entry])
            flaw: Flaw | None = None
            if heads and entry not in heads:
                flaw, reason = "partial", "It is named for another part of the body."
            elif whole_mm >= SMALLEST_WHOLE_MM and depth < PARTIAL_SHARE * whole_mm:
                flaw, reason = "partial", f"It covers only {depth:.0f} mm."
            elif rank.is_reformat > best.get(entry.contrast, rank).is_reformat:
                flaw, reason = "reformat", f"It is a reformat of the exam's {entry.contrast}."
            if flaw and not entry.is_vouched_for:
                judged[entry] = replace(entry, flaw=flaw, reason=reason)
            else:
                best.setdefault(entry.contrast, rank)
                places[entry] = taken[entry.contrast]
                taken[entry.contrast] += 1
        for entry in sorted(places, key=places.__getitem__):
            why = _place(places[entry], taken[entry.contrast], ranks[entry], best[entry.contrast])
            judged[entry] = replace(entry, reason=f"{entry.reason} {why}".strip())
        return judged


def _deepest(entries: Iterable[Entry]) -> float:
    """A stack's depth is its shortest side, in mm."""
    sides = (zip(e.scan.shape, e.scan.spacing, strict=False) for e in entries)
    return max((min(count * mm for count, mm in own) for own in sides), default=0.0)


def _rank(entry: Entry, whole_mm: float) -> _Rank:
    acquisition, spacing = entry.scan.acquisition, entry.scan.spacing
    return _Rank(
        header.is_reformat(acquisition),
        entry.kind != T1 and header.is_after_agent(acquisition),  # a T1 then is a t1c
        header.is_fat_saturated(acquisition),
        "DERIVED" in acquisition.image_type,
        _deepest([entry]) < WHOLE_SHARE * whole_mm,
        round(max(spacing), 1),
        round(math.prod(spacing), 2),
    )


def _place(place: int, count: int, rank: _Rank, best: _Rank) -> str:
    if not place:
        return f"It is the best of {count}." if count > 1 else ""
    worse = (why for why, own, other in zip(DRAWBACKS, rank, best, strict=True) if own > other)
    return f"It is number {place + 1} of {count}: {next(worse, 'as good, but later by its path')}."


def _checked(entry: Entry, contrast: str | None) -> Entry:
    if not entry.flaw and contrast in (None, entry.contrast):
        scan = entry.scan
        try:
            scan.read()
        except ScanError as error:
            return entry.broken_by(Unusable.because(error, scan.path, scan.name, scan.acquisition))
    return entry
