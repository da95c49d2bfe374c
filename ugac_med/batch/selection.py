"""Which of the scans under an input a model gets, and why not the rest."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ugac_med.errors import UserError
from ugac_med.io.contrast import choose, modality_of
from ugac_med.io.discovery import find_scans
from ugac_med.io.scan import Scan, Unusable
from ugac_med.io.walk import absolute

SELECTIONS = ("contrast", "all")


@dataclass(frozen=True)
class Candidate:
    """What was found, and either a scan to translate or the verdict on it."""

    found: Scan | Unusable
    verdict: Scan | Unusable
    warnings: tuple[str, ...] = ()


def check_call(input_path: Path, select: str) -> None:
    if select not in SELECTIONS:
        raise UserError(f"--select cannot be '{select}'. Use {' or '.join(SELECTIONS)}.")
    if not os.path.lexists(input_path):
        raise UserError(f"There is no file or folder {input_path}. Check the path.")


def input_root(input_path: Path) -> Path:
    """The folder that inputs are named relative to."""
    path = absolute(input_path)
    return path if path.is_dir() else path.parent


def select_scans(input_path: Path, domain: str, select: str) -> list[Candidate]:
    found = find_scans(input_path, modality=modality_of(domain))
    return [_judge(item, domain, by_contrast=select == "contrast") for item in found]


def _judge(found: Scan | Unusable, domain: str, *, by_contrast: bool) -> Candidate:
    choice = choose(found, domain)
    if isinstance(found, Unusable):
        # A study's fMRI is no 3D scan, but nobody asked for it, so it is no failure either.
        if by_contrast and not choice.use and found.status == "failed":
            reason = f"{choice.reason} {found.reason}"
            return Candidate(found, replace(found, status="skipped", reason=reason))
        return Candidate(found, found)
    if by_contrast and not choice.use:
        reason = f"{choice.reason} To use it anyway, pass --select all."
        return Candidate(found, Unusable(found.path, "skipped", reason, found.name))
    warning = choice.reason or (choice.warning if by_contrast else None)
    return Candidate(found, found, (warning,) if warning else ())
