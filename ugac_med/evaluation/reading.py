"""Which pairs may count, in an evaluation and in a calibration alike."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from ugac_med.data.fingerprint import fingerprint, is_among
from ugac_med.data.sources import Source
from ugac_med.errors import ScanError
from ugac_med.evaluation.pairs import Pair, motion_between
from ugac_med.evaluation.subjects import Subject
from ugac_med.inference.translator import Translator
from ugac_med.store.model_file import Model
from ugac_med.volume import Volume

ABOUT_AS_FINE = 1.5  # times the spacing
TRAINED_ON = "The model was trained on this person, so it would seem better than it is."
UNCHECKED = "It does not record its training scans, so people whom it saw may be among these."


def knows_its_scans(model: Model) -> bool:
    return bool(model.fingerprints) or model.simulated or model.for_pictures


def trained_on(subjects: Iterable[Subject], fingerprints: Sequence[str]) -> set[str]:
    """The people of whom any scan, from any visit, has one of these."""
    if not fingerprints:
        return set()
    people = set()
    scans = {s.name: (s, each.person) for each in subjects for s in scans_of(each)}
    for scan, person in scans.values():
        with suppress(ScanError):  # it is named when its turn comes
            if person not in people and is_among(fingerprint(scan.read()), fingerprints):
                people.add(person)
    return people


def scans_of(subject: Subject) -> tuple[Source, ...]:
    return subject.source, subject.target, *subject.others


class Visit:
    """One person's scans. Each is read once and any two are aligned once, for all directions."""

    def __init__(self) -> None:
        self._volumes: dict[str, Volume] = {}
        self._motions: dict[tuple[str, str], np.ndarray | ScanError] = {}
        self._pairs: dict[tuple[str, str], Pair] = {}

    def read(self, scan: Source) -> Volume:
        if scan.name not in self._volumes:
            try:
                self._volumes[scan.name] = scan.read()
            except ScanError as error:
                raise ScanError(f"{scan.name}: {error}") from error
        return self._volumes[scan.name]

    def pair(self, subject: Subject, translator: Translator) -> Pair:
        """Raises ScanError unless the scans show one head, wherever their headers put it."""
        names = subject.source.name, subject.target.name
        if names not in self._pairs:
            given, real, spacing = (
                self.read(subject.source),
                self.read(subject.target),
                translator.spacing,
            )
            if spacing and real.spacing.max() > ABOUT_AS_FINE * spacing:
                raise ScanError(
                    f"Its real {translator.target} has voxels of {real.spacing.max():.2g} mm, too "
                    f"coarse to check outputs of {spacing:g} mm. Leave out --spacing."
                )
            self._pairs[names] = Pair.of(
                given,
                real,
                translator.target,
                translator.target_window,
                motion=self._motion(subject.source, subject.target),
                on_target=bool(spacing),
            )
        return self._pairs[names]

    def _motion(self, first: Source, second: Source) -> np.ndarray:
        there, back = (first.name, second.name), (second.name, first.name)
        if there not in self._motions:
            try:
                motion = motion_between(self.read(first), self.read(second))
                self._motions |= {there: motion, back: np.linalg.inv(motion)}
            except ScanError as error:
                self._motions |= {there: error, back: error}
        if isinstance(found := self._motions[there], ScanError):
            raise found
        return found
