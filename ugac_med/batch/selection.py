"""Which of the scans under an input a model gets, and why not the rest."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from ugac_med.batch.request import Options
from ugac_med.errors import UserError
from ugac_med.exams import Entry, Exam, Index, find_exams
from ugac_med.findings import Kind
from ugac_med.io.scan import Found, Scan, Unusable

WHOSE = "A person's scans must share a name, a BIDS session, a DICOM study or a row in --table."
REAL_IS_BROKEN = Kind(
    "real_is_broken", "warning", "This person has a real {target}, but it cannot be read."
)


@dataclass(frozen=True)
class Candidate:
    """What was found, and either a scan to translate or the verdict on it.

    Attributes:
        others: the same person's scans of the model's further sources.
        real: the same person's best scan of the target that the model does not read.
        has_real: whether it is refused as there is nothing to do.
    """

    found: Found
    verdict: Found
    warnings: tuple[str, ...] = ()
    others: tuple[Scan, ...] = ()
    real: Scan | None = None
    person: str = ""
    has_real: bool = False

    @property
    def scans(self) -> tuple[Scan, ...]:
        """What the model gets: nothing, if it is not to be translated."""
        return (self.verdict, *self.others) if isinstance(self.verdict, Scan) else ()

    def refused(
        self, status: Literal["skipped", "failed"], reason: str, related: Found | None = None
    ) -> Self:
        path = related.path if related else None
        verdict = Unusable(self.found.path, status, reason, self.found.name, related=path)
        return type(self)(self.found, verdict, person=self.person)


def check_input(input_path: Path, options: Options) -> None:
    if not os.path.lexists(input_path):
        raise UserError(f"There is no file or folder {input_path}. Check the path.")


def select_scans(
    input_path: Path, sources: Sequence[str], target: str, options: Options
) -> list[Candidate]:
    return select_among(
        index_for(input_path, [*sources, target], options), sources, target, options
    )


def index_for(input_path: Path, contrasts: Sequence[str], options: Options) -> Index:
    return find_exams(
        input_path,
        contrasts=contrasts,
        people=options.participant_label,
        table=options.table,
        allow_output=True,
        trust_folders=options.select == "all",
    )


def select_among(
    index: Index, sources: Sequence[str], target: str, options: Options
) -> list[Candidate]:
    """A candidate for each entry.

    From one source, every scan of it is translated. From several, each exam's best are, once.
    """
    candidates = []
    for entry in index.entries:
        exam = index.exam_of(entry) or Exam("", "", (entry,))
        if len(sources) > 1 and isinstance(entry.found, Scan):
            candidate = _with_others(entry, exam, sources)
        else:
            candidate = _by_contrast(entry, sources, options.select == "all")
        if candidate.scans and options.only_missing:
            candidate = _if_missing(candidate, entry, exam, target, options.spacing)
        elif candidate.scans:
            unread = (e.scan for e in exam.scans(target) if e.scan not in candidate.scans)
            candidate = replace(candidate, real=next(unread, None))
        candidates.append(replace(candidate, person=entry.person))
    return candidates


def _by_contrast(entry: Entry, sources: Sequence[str], anyway: bool) -> Candidate:
    found = entry.found
    choices = [entry.choice_as(source, anyway=anyway) for source in sources]
    refusal, findings = next((choice for choice in choices if not choice.refusal), choices[0])
    if isinstance(found, Unusable):
        # A study's fMRI is no 3D scan, but nobody asked for it, so it is no failure either.
        if refusal and found.status == "failed":
            reason = f"{refusal} {found.reason}"
            return Candidate(found, replace(found, status="skipped", reason=reason))
        return Candidate(found, found)
    candidate = Candidate(found, found, findings)
    if not refusal:
        return candidate
    if entry.flaw == "unclear" and sources[0] in entry.rivals:
        return candidate.refused("failed", refusal)
    way_out = "" if entry.flaw == "overruled" else " To use it anyway, pass --select all."
    return candidate.refused("skipped", refusal + way_out)


def _with_others(entry: Entry, exam: Exam, sources: Sequence[str]) -> Candidate:
    candidate, picks = Candidate(entry.found, entry.found), exam.pick(sources)
    chosen = [pick for pick in picks if pick]
    first, lacking = picks[0], [s for s, pick in zip(sources, picks, strict=True) if not pick]
    if entry.flaw or not (entry.contrast in sources or any(map(entry.stands_in_for, sources))):
        is_asked = entry.flaw == "unclear" and set(sources) & set(entry.rivals)
        return candidate.refused("failed" if is_asked else "skipped", entry.reason)
    if first and first.found is not entry.found:
        if not any(pick.found is entry.found for pick in chosen):
            return candidate.refused("skipped", entry.reason)
        reason = f"It is a {entry.contrast}, and goes with this person's {sources[0]}."
        return candidate.refused("skipped", reason, first.found)
    if not lacking:
        findings = tuple(finding for pick in chosen for finding in pick.findings)
        return replace(candidate, warnings=findings, others=tuple(e.scan for e in chosen[1:]))
    if first and (broken := _broken(exam, lacking[0])):
        reason = f"This person's {lacking[0]} cannot be used. {broken.reason}"
        return candidate.refused("failed", reason, broken.found)
    further = "further " if exam.scans(lacking[0]) else ""
    return candidate.refused(
        "skipped", f"No {further}{lacking[0]} of this person was found. {WHOSE}"
    )


def _if_missing(
    candidate: Candidate, entry: Entry, exam: Exam, target: str, spacing: float | None
) -> Candidate:
    exam = exam.checked(target)
    if not exam.missing([target], spacing):
        real = exam.scans(target)[0].scan
        if real is entry.found:
            return replace(candidate.refused("skipped", f"It is a real {target}."), has_real=True)
        refused = candidate.refused("skipped", f"This person has a real {target}.", real)
        return replace(refused, has_real=True)
    if _broken(exam, target):
        return replace(candidate, warnings=(*candidate.warnings, REAL_IS_BROKEN(target=target)))
    return candidate


def _broken(exam: Exam, contrast: str) -> Entry | None:
    return next((e for e in exam.entries if (e.flaw, e.contrast) == ("broken", contrast)), None)
