"""From exams to orders: what each lacks, and what to make that from."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tqdm import tqdm

from ugac_med.batch.brats import Case
from ugac_med.batch.orders import Order, Plan, Row
from ugac_med.direction import Direction
from ugac_med.exams import Entry, Exam, Index
from ugac_med.exams.terms import usual_spelling
from ugac_med.findings import Finding, Kind
from ugac_med.io.scan import Scan, Unusable

ENHANCED = "t1c"
NOT_FROM_PLAIN_SCANS = "enhancement cannot be told from plain scans"
NO_ENHANCEMENT = f"It has no t1c, and the model makes none: {NOT_FROM_PLAIN_SCANS}."
DOUBTFUL = ("broken", "unclear", "unknown")  # flaws of a scan that may be the real one
LEFT_OUT = Kind("scan_left_out", "warning", "A scan of this exam was left out. {reason}")
VOXEL_BYTES = (1, 2, 4, 8)
MOST_HEADER_BYTES = 1 << 16
BLANK_RATIO = 50  # a blank volume shrinks more than 100 times, and a stripped brain about 10


@dataclass(frozen=True)
class Completion:
    """What every exam should end up with, and what the model can do.

    Attributes:
        known: the model's contrasts.
        direction_for: from the contrasts at hand, best first, and a target, what it would read.
    """

    wanted: Sequence[str]
    spacing: float | None
    known: Sequence[str]
    direction_for: Callable[[Sequence[str], str], Direction | None]

    def plan(self, index: Index) -> Plan:
        plan = Plan([Order(entry.found, _stray(entry)) for entry in index.strays])
        some_enhanced = any(exam.scans(ENHANCED) for exam in index.exams)
        for exam in tqdm(index.exams, desc="Planning", unit="exam", delay=2):
            if not all(_looks_whole(entry.scan) for entry in exam.scans()):
                exam = exam.checked()
            missing = exam.missing(self.wanted, self.spacing)
            orders = [self._order(exam, target) for target in missing] or [_whole(exam)]
            paths = (entry.found.path for entry in exam.entries)
            case = Case.of(paths, index.root, missing) if exam.layout == "brats" else None
            for order in orders:
                own = replace(order, person=exam.person, visit=exam.visit, named=True, case=case)
                plan.orders.append(own)

            shown = list(self.wanted)
            if ENHANCED not in map(usual_spelling, self.known) and (case or some_enhanced):
                shown.append(ENHANCED)
                missing |= {} if exam.scans(ENHANCED) else {ENHANCED: NO_ENHANCEMENT}
            plan.rows.append(_row(exam, shown, missing, orders))
        return plan

    def _order(self, exam: Exam, target: str) -> Order:
        at_hand = [self._read_as(exam, entry) for entry in exam.scans()]
        if not (direction := self.direction_for([name for name, _ in at_hand], target)):
            return _impossible(exam, target)
        stacks = {name: iter([e for n, e in at_hand if n == name]) for name in direction.sources}
        first, *further = read = [next(stacks[name]) for name in direction.sources]
        findings = list(first.findings)
        for name, entry in zip(direction.sources[1:], further, strict=True):
            findings += [Finding.of(text).about(name) for text in entry.findings]
        findings += [LEFT_OUT(reason=e.reason) for e in exam.entries if e.flaw in DOUBTFUL]
        scans = tuple(entry.scan for entry in read)
        best = {str(entry.contrast): entry.scan for entry in reversed(exam.scans())}
        unread = {name: scan for name, scan in best.items() if scan not in scans}
        # A scan that has the voxels asked for lends its grid, so that the exam stays on one.
        is_on_grid = all(
            math.isclose(mm, self.spacing or 0, rel_tol=1e-3) for mm in first.scan.spacing
        )
        return Order(
            first.found,
            scans=scans,
            sources=direction.sources,
            target=target,
            spacing=None if is_on_grid else self.spacing,
            findings=tuple(findings),
            real=unread.pop(target, None),
            beside=tuple(unread.items()),
        )

    def _read_as(self, exam: Exam, entry: Entry) -> tuple[str, Entry]:
        """A model that knows no t1c reads one as the t1, where the exam has no plain one."""
        if entry.contrast not in self.known:
            for name in self.known:
                for stand_in in () if exam.scans(name) else exam.stand_ins(name):
                    if stand_in.found is entry.found:
                        return name, stand_in
        return str(entry.contrast), entry


def _stray(entry: Entry) -> Unusable:
    found = entry.found
    return found if isinstance(found, Unusable) else Unusable(found.path, "skipped", entry.reason)


def _whole(exam: Exam) -> Order:
    found = exam.scans()[0].found
    return Order(found, Unusable(found.path, "skipped", "Its exam lacks nothing."), has_real=True)


def _impossible(exam: Exam, target: str) -> Order:
    entry = min(exam.entries, key=lambda entry: (entry.flaw not in DOUBTFUL, bool(entry.flaw)))
    reason = f"Its exam has no scan from which the model makes a {target}."
    refusal = Unusable(
        entry.found.path, "failed", f"{reason} {entry.reason}" if entry.flaw else reason
    )
    return Order(entry.found, refusal, target=target)


def _row(exam: Exam, contrasts: list[str], missing: dict[str, str], orders: list[Order]) -> Row:
    cells: dict[str, tuple[str, Scan | None]] = {}
    for name in contrasts:
        if name in missing:
            cells[name] = missing[name], None
        else:
            best = exam.scans(name)[0]
            cells[name] = best.reason, best.scan
    used = {real for _, real in cells.values()} | {s for order in orders for s in order.scans}
    scans = [(e.found, e.contrast, e.found in used, e.reason) for e in exam.entries]
    return Row(exam.person, exam.visit, cells, scans)


def _looks_whole(scan: Scan) -> bool:
    """Spares reading a cohort to plan it: gzip ends on the true length, and shrinks a blank."""
    if scan.path.suffix != ".gz":
        return False
    with suppress(OSError), scan.path.open("rb") as file:
        stored = file.seek(-4, os.SEEK_END)
        length, voxels = int.from_bytes(file.read(), "little"), math.prod(scan.shape)
        fits = any(0 < length - voxels * size < MOST_HEADER_BYTES for size in VOXEL_BYTES)
        return fits and length < BLANK_RATIO * stored
    return False
