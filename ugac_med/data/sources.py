"""Which scans a training uses: those that a data spec matches, or simulated ones."""

import glob
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from ugac_med.data.simulation import REPETITION_AND_ECHO_MS, simulate_head
from ugac_med.data.spec import DataSpec
from ugac_med.errors import UserError
from ugac_med.io import bids, packed
from ugac_med.io.contrast import choose, concern, modality_of
from ugac_med.io.discovery import find_scans_among
from ugac_med.io.people import People
from ugac_med.io.scan import Scan, Unusable
from ugac_med.io.walk import absolute
from ugac_med.volume import Volume

logger = logging.getLogger(__name__)

SIMULATED_HEADS = 8
SIMULATED_PAIRS = 2
PEOPLE_PER_PAIR = 4  # max_pairs holds out no more than one in so many

MOST_HELD_OUT = 4
BIDS_SUBJECT = re.compile(r"\bsub-[A-Za-z0-9+]+")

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
    """By domain: the unpaired scans, and the validation scans in the order of their subjects.

    Attributes:
        paired: by person, and then by domain.
        held_out: likewise, those who are kept out of the training to judge it.
    """

    training: dict[str, list[Source]] = field(default_factory=dict)
    validation: dict[str, list[Source]] = field(default_factory=dict)
    paired: dict[str, dict[str, Source]] = field(default_factory=dict)
    held_out: dict[str, dict[str, Source]] = field(default_factory=dict)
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

    def hold_out(self, share: float) -> None:
        """Of three people or more, at least one, with all their visits."""
        people = defaultdict(list)
        for name in self.paired:
            people[match[0] if (match := BIDS_SUBJECT.search(name)) else name].append(name)
        if share and len(people) >= 3 and not any(self.validation.values()):
            count = min(max(1, round(share * len(people))), MOST_HELD_OUT)
            names = [name for visits in _spread(list(people.values()), count) for name in visits]
            self.held_out = {name: self.paired.pop(name) for name in names}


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
    validated = [name for name, domain in spec.domains.items() if domain.validation]
    pairs = search.pairs({d: search.scans(d, "validation", excluded[d]) for d in validated})
    held_out = {file for pair in pairs.values() for scan in pair.values() for file in scan.files}
    # File names alone, the default, may well repeat for different people in different folders.
    people = pairs.keys() if "subject" in spec.model_fields_set else ()
    sources = Sources()
    paired = {d: search.scans(d, "pairs", excluded[d] | held_out, people) for d in spec.domains}
    alone = defaultdict(list)
    for person in search.people(paired):
        (domain_name, first), *others = person.items()
        if others:
            sources.paired[search.source(first).name] = {
                d: search.source(s) for d, s in person.items()
            }
        else:
            logger.info("%s has no partner, so it serves unpaired.", search.source(first).name)
            alone[domain_name].append(first)
    if any(paired.values()) and not sources.paired:
        search.problems.append(
            f"There is no pair in {spec.root}. One person's scans must share a name, a BIDS "
            "session or a DICOM study."
        )
    for name, domain in spec.domains.items():
        scans = search.scans(name, "include", excluded[name] | held_out, people)
        scans += [scan for scan in alone[name] if scan.path not in {s.path for s in scans}]
        scans = _spread(scans, domain.max_scans or len(scans))
        sources.training[name] = list(map(search.source, scans))
        sources.validation[name] = [
            search.source(pair[name]) for pair in pairs.values() if name in pair
        ]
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

    def pairs(self, scans: dict[str, list[Scan]]) -> dict[str, dict[str, Scan]]:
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
            if all(len(own) == 1 for own in found[subject].values()):
                pairs[subject] = {name: own[0] for name, own in found[subject].items()}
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

    def people(self, scans: dict[str, list[Scan]]) -> Iterator[dict[str, Scan]]:
        """Each person's scans. Where nothing else ties them, the spec's own `subject` may."""
        ties, taken = People(self.root, scans, trust_folders=True), set()

        def partners(scan: Scan, domain: str, wanted: str) -> list[Any]:
            subject = self._subject(scan) if "subject" in self.spec.model_fields_set else ""
            by_subject = (
                other for other in scans[wanted] if subject and self._subject(other) == subject
            )
            is_bids = bool(bids.split_name(scan.name))  # there, other sessions are no partners
            return ties.partners(scan, domain, wanted) or ([] if is_bids else list(by_subject))

        for domain, own in scans.items():
            for scan in (scan for scan in own if id(scan) not in taken):
                person = {domain: scan}
                for other in (name for name in scans if name != domain):
                    found = partners(scan, domain, other)
                    if len(found) > 1 or any(id(each) in taken for each in found):
                        self.problems.append(
                            f"{self._name(scan)} and {self._name(found[-1])} make no clear pair: "
                            "that person has several scans of one contrast. Keep one of each."
                        )
                    elif found:
                        person[other] = found[0]
                taken |= set(map(id, person.values()))
                yield person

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
