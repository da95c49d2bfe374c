"""Which scans a training uses: those that a data spec matches, or simulated ones."""

import glob
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from ugac_med.data.simulation import REPETITION_AND_ECHO_MS, simulate_head
from ugac_med.data.spec import DataSpec
from ugac_med.errors import UserError
from ugac_med.io import packed
from ugac_med.io.contrast import choose, concern, modality_of
from ugac_med.io.discovery import find_scans_among
from ugac_med.io.scan import Scan, Unusable
from ugac_med.io.walk import absolute
from ugac_med.volume import Volume

logger = logging.getLogger(__name__)

SIMULATED_HEADS = 8
SIMULATED_PAIRS = 2
PEOPLE_PER_PAIR = 4  # max_pairs holds out no more than one in so many

Item = TypeVar("Item")


@dataclass(frozen=True)
class Source:
    """A scan that has not been read yet. `stamp` changes whenever one of its files does."""

    name: str
    read: Callable[[], Volume]
    stamp: str = ""

    @classmethod
    def of(cls, name: str, scan: Scan) -> "Source":
        # A tool can put the time of modification back, but not that of the last change.
        statuses = (packed.on_disk(file).stat() for file in scan.files)
        states = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses]
        return cls(name, scan.read, repr((scan.name, scan.files, states)))


@dataclass
class Sources:
    """By domain: the training scans, and the validation scans in the order of their subjects."""

    training: dict[str, list[Source]] = field(default_factory=dict)
    validation: dict[str, list[Source]] = field(default_factory=dict)
    intensity: dict[str, BaseModel | None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    simulated: bool = False
    pictures: bool = False

    @property
    def name(self) -> str:
        """For a run's folder."""
        if self.pictures:
            return "pictures"
        return "simulated" if self.simulated else "".join(self.training)


def simulated_sources() -> Sources:
    """Different heads in the two domains, and further ones in both for validation."""

    def heads(first: int, count: int, contrast: str) -> list[Source]:
        numbers = range(first, first + count)
        return [Source(f"head {n}", partial(simulate_head, n, contrast)) for n in numbers]

    sources = Sources(simulated=True)
    for index, contrast in enumerate(REPETITION_AND_ECHO_MS):
        sources.training[contrast] = heads(index * SIMULATED_HEADS, SIMULATED_HEADS, contrast)
        sources.validation[contrast] = heads(2 * SIMULATED_HEADS, SIMULATED_PAIRS, contrast)
        sources.intensity[contrast] = None
    return sources


def find_sources(spec: DataSpec) -> Sources:
    """Problems are collected, not raised, so that they can be listed with those of reading."""
    if not spec.root.is_dir():
        raise UserError(f"There is no folder {spec.root}. Give the scans' folder as --dataset_dir.")
    search = _Search(spec)
    excluded = {name: set(search.matches(name, "exclude")) for name in spec.domains}
    pairs = search.pairs(
        {name: search.scans(name, "validation", excluded[name]) for name in excluded}
    )
    held_out = {file for pair in pairs.values() for scan in pair for file in scan.files}
    # File names alone, the default, may well repeat for different people in different folders.
    people = pairs.keys() if "subject" in spec.model_fields_set else ()
    sources = Sources()
    for index, (name, domain) in enumerate(spec.domains.items()):
        scans = search.scans(name, "include", excluded[name] | held_out, people)
        scans = _spread(scans, domain.max_scans or len(scans))
        sources.training[name] = list(map(search.source, scans))
        sources.validation[name] = [search.source(pair[index]) for pair in pairs.values()]
        sources.intensity[name] = domain.intensity
    sources.problems = list(dict.fromkeys(search.problems))  # two patterns may meet one fault
    return sources


def _spread(items: list[Item], count: int) -> list[Item]:
    """At most `count`, at even steps: the first ones alone would often be of one site or year."""
    count = min(count, len(items))
    return [items[(2 * step + 1) * len(items) // (2 * count)] for step in range(count)]


class _Search:
    def __init__(self, spec: DataSpec) -> None:
        self.spec = spec
        self.root = absolute(spec.root)
        self.problems: list[str] = []

    def matches(self, domain: str, key: str) -> list[Path]:
        paths = []
        for pattern in getattr(self.spec.domains[domain], key):
            # Path.glob takes neither absolute patterns nor linked folders under **.
            found = glob.glob(pattern, root_dir=self.root, recursive=True)  # noqa: PTH207
            if not found:
                self.problems.append(
                    f"Nothing in {self.spec.root} matches {pattern} "
                    f"(domains.{domain}.{key}){self._other_case(pattern)}."
                )
            paths += [Path(os.path.normpath(self.root / match)) for match in sorted(found)]
        return paths

    def scans(
        self, domain: str, key: str, excluded: set[Path], held_out_people: Container[str] = ()
    ) -> list[Scan]:
        paths = self.matches(domain, key)
        known_problems = len(self.problems)
        scans = []
        set_aside = False
        for item in find_scans_among(paths, modality=modality_of(domain)):
            files = item.files if isinstance(item, Scan) else (item.path,)
            if not excluded.isdisjoint([*files, *item.path.parents]):
                set_aside = True
                continue
            if self._subject(item) in held_out_people:
                logger.info("Leaving out %s: its subject is held out.", self._name(item))
                set_aside = True
                continue
            choice = choose(item, domain)
            if self.spec.domains[domain].select == "contrast" and not choice.use:
                logger.info("Leaving out %s: %s", self._name(item), choice.reason)
            elif isinstance(item, Scan):
                if doubt := concern(choice):
                    logger.warning("Using %s as %s. %s", self._name(item), domain, doubt)
                scans.append(item)
            elif item.status == "failed":
                self.problems.append(f"{self._name(item)}: {item.reason}")
            else:
                logger.info("Leaving out %s: %s", self._name(item), item.reason)
        if paths and not scans and len(self.problems) == known_problems:
            patterns = ", ".join(getattr(self.spec.domains[domain], key))
            self.problems.append(
                f"The domain {domain} has no usable scan in {patterns} under {self.spec.root}"
                f"{' that is not excluded or held out' if set_aside else ''}. "
                "Add NIfTI or DICOM scans, or see why with ugac-med inspect."
            )
        return scans

    def pairs(self, scans: dict[str, list[Scan]]) -> dict[str, tuple[Scan, Scan]]:
        """The pairs to hold out, by subject."""
        found: dict[str, dict[str, list[Scan]]] = defaultdict(lambda: {name: [] for name in scans})
        for domain, candidates in scans.items():
            for scan in candidates:
                if subject := self._subject(scan):
                    found[subject][domain].append(scan)
                else:
                    self.problems.append(
                        f"{self._name(scan)}: the pattern in subject does not match it."
                    )
        pairs = {}
        for subject in sorted(found):
            first, second = found[subject].values()
            if len(first) == len(second) == 1:
                pairs[subject] = first[0], second[0]
            elif not self.spec.max_pairs:
                counts = " and ".join(f"{len(own)} {name}" for name, own in found[subject].items())
                self.problems.append(
                    f"The validation subject {subject} has {counts} scans, not one of each. "
                    "Check the keys validation and subject."
                )
        if not self.spec.max_pairs:
            return pairs
        chosen = _spread(list(pairs), min(self.spec.max_pairs, len(found) // PEOPLE_PER_PAIR))
        if found and not chosen:
            logger.warning(
                "Nobody is held out for validation: that takes %d people or more, and one of them "
                "with exactly one scan in each domain.",
                PEOPLE_PER_PAIR,
            )
        return {subject: pairs[subject] for subject in chosen}

    def source(self, scan: Scan) -> Source:
        return Source.of(self._name(scan), scan)

    def _subject(self, item: Scan | Unusable) -> str:
        match = self.spec.subject.search(self._name(item))
        return match[0] if match else ""

    def _other_case(self, pattern: str) -> str:
        """Windows and macOS take T1 for t1, so folders made there often differ by case alone."""
        first = pattern.partition("/")[0]
        names = [entry.name for entry in self.root.glob("*") if entry.name.lower() == first.lower()]
        return f", but there is {names[0]}: case matters" if names and first not in names else ""

    def _name(self, item: Scan | Unusable) -> str:
        return Path(os.path.relpath(item.path, self.root)).as_posix()
