"""Which of the scans under an input a model gets, and why not the rest."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from ugac_med.batch.request import Options
from ugac_med.errors import UserError
from ugac_med.io import bids
from ugac_med.io.contrast import choose, modality_of
from ugac_med.io.discovery import find_scans, find_scans_among
from ugac_med.io.people import Found, People
from ugac_med.io.scan import Scan, Unusable
from ugac_med.io.walk import absolute

HAS_REAL = "This person has a real"
WHOSE = "A person's scans must share a name, a BIDS session or a DICOM study."


@dataclass(frozen=True)
class Candidate:
    """What was found, and either a scan to translate or the verdict on it.

    Attributes:
        others: the same person's scans of the model's further sources.
        real: the same person's scan of the target, if there is exactly one.
    """

    found: Found
    verdict: Found
    warnings: tuple[str, ...] = ()
    others: tuple[Scan, ...] = ()
    real: Scan | None = None

    @property
    def scans(self) -> tuple[Scan, ...]:
        """What the model gets: nothing, if it is not to be translated."""
        return (self.verdict, *self.others) if isinstance(self.verdict, Scan) else ()

    def refused(
        self, status: Literal["skipped", "failed"], reason: str, related: Found | None = None
    ) -> Self:
        path = related.path if related else None
        verdict = Unusable(self.found.path, status, reason, self.found.name, related=path)
        return type(self)(self.found, verdict)


def check_input(input_path: Path, options: Options) -> None:
    if not os.path.lexists(input_path):
        raise UserError(f"There is no file or folder {input_path}. Check the path.")
    if options.participant_label and not bids.is_dataset(input_path):
        raise UserError(
            f"--participant_label needs a BIDS dataset, but {input_path} holds no "
            f"{bids.DESCRIPTION_FILE}."
        )
    if absent := [name for name in options.subject_folders if not (input_path / name).is_dir()]:
        raise UserError(f"{input_path} has no {', '.join(absent)}. Check --participant_label.")


def input_root(input_path: Path) -> Path:
    """The folder that inputs are named relative to."""
    path = absolute(input_path)
    return path if path.is_dir() else path.parent


def select_scans(
    input_path: Path, sources: Sequence[str], target: str, options: Options
) -> list[Candidate]:
    """A candidate for all that is found. Of a person's scans, the first source's is translated."""
    # Only --only_missing is worth a second search, for a target of another modality.
    with_target = options.only_missing or modality_of(target) in map(modality_of, sources)
    domains = [*sources, target] if with_target else list(sources)
    searches = {name: _find(input_path, name, options) for name in set(map(modality_of, domains))}
    found = {domain: searches[modality_of(domain)] for domain in domains}
    people = People(input_root(input_path), found, trust_folders=options.select == "all")
    candidates = []
    for item in found[sources[0]]:
        candidate = _by_contrast(item, sources[0], options.select)
        if len(sources) > 1 and isinstance(item, Scan):
            candidate = _with_others(candidate, people, sources)
        if candidate.scans:
            candidate = _with_real(candidate, people, sources[0], target, options.only_missing)
        candidates.append(candidate)
    return candidates


def _find(input_path: Path, modality: str, options: Options) -> list[Found]:
    if folders := options.subject_folders:  # so that a job's cost does not grow with the cohort
        return find_scans_among((input_path / name for name in folders), modality=modality)
    return find_scans(input_path, modality=modality)


def _by_contrast(found: Found, domain: str, select: str) -> Candidate:
    choice, by_contrast = choose(found, domain), select == "contrast"
    if isinstance(found, Unusable):
        # A study's fMRI is no 3D scan, but nobody asked for it, so it is no failure either.
        if by_contrast and not choice.use and found.status == "failed":
            reason = f"{choice.reason} {found.reason}"
            return Candidate(found, replace(found, status="skipped", reason=reason))
        return Candidate(found, found)
    if by_contrast and not choice.use:
        reason = f"{choice.reason} To use it anyway, pass --select all."
        return Candidate(found, found).refused("skipped", reason)
    warning = choice.reason or (choice.warning if by_contrast else None)
    return Candidate(found, found, (warning,) if warning else ())


def _with_others(candidate: Candidate, people: People, sources: Sequence[str]) -> Candidate:
    """Nothing is guessed: the person has exactly one sound scan of each source."""
    scan, (first, *further) = candidate.found, sources
    if not people.is_of(scan, first):
        return _not_the_first(candidate, people, sources)
    others = []
    for domain in further:
        partners = people.partners(scan, first, domain)
        if not partners:
            return candidate.refused("skipped", f"No {domain} of this person was found. {WHOSE}")
        if len(partners) > 1:
            return candidate.refused("failed", _ambiguous(len(partners), domain), partners[-1])
        [partner] = partners
        if rivals := [s for s in people.partners(partner, domain, first) if s is not scan]:
            return candidate.refused("failed", _ambiguous(len(rivals) + 1, first), rivals[0])
        if isinstance(partner, Unusable):
            reason = f"This person's {domain} cannot be used. {partner.reason}"
            return candidate.refused("failed", reason, partner)
        others.append(partner)
    return replace(candidate, others=tuple(others))


def _not_the_first(candidate: Candidate, people: People, sources: Sequence[str]) -> Candidate:
    scan, (first, *further) = candidate.found, sources
    for domain in further:
        if people.is_of(scan, domain):
            if firsts := people.partners(scan, domain, first):
                reason = f"It is a {domain}, and goes with this person's {first}."
                return candidate.refused("skipped", reason, firsts[0])
            return candidate.refused("skipped", f"No {first} of this person was found. {WHOSE}")
    reason = f"No folder, name or header says that it is a {' or a '.join(sources)}."
    return candidate.refused("skipped", choose(scan, first).reason or reason)


def _ambiguous(count: int, domain: str) -> str:
    return f"This person has {count} scans that could be the {domain}. Keep one of them."


def _with_real(
    candidate: Candidate, people: People, source: str, target: str, only_missing: bool
) -> Candidate:
    scan = candidate.found
    partners = people.partners(scan, source, target)
    real = [partner for partner in partners if isinstance(partner, Scan)]
    if not only_missing:
        return replace(candidate, real=real[0] if len(real) == 1 else None)
    if people.is_of(scan, target):
        return candidate.refused("skipped", f"It is a real {target}.")
    if people.is_filed_as_another(scan, source):
        return candidate.refused("skipped", "It lies in the folder of another contrast.")
    if real:
        return candidate.refused("skipped", f"{HAS_REAL} {target}.", real[0])
    if partners:
        warning = f"{HAS_REAL} {target}, but it cannot be read."
        return replace(candidate, warnings=(*candidate.warnings, warning))
    return candidate
