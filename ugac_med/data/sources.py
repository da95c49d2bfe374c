"""Which scans a training uses: those that a data spec matches, or simulated ones."""

import glob
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from ugac_med.data.simulation import REPETITION_AND_ECHO_MS, simulate_head
from ugac_med.data.spec import WHOLE_ROOT, DataSpec
from ugac_med.errors import UserError
from ugac_med.exams import Entry, Exam, Index
from ugac_med.exams.index import label, search
from ugac_med.io import packed
from ugac_med.io.discovery import SCAN_EXTENSION
from ugac_med.io.scan import Scan
from ugac_med.io.walk import absolute
from ugac_med.volume import Volume

logger = logging.getLogger(__name__)

SIMULATED_HEADS = 8
SIMULATED_PAIRS = 2
PEOPLE_PER_PAIR = 4  # max_pairs holds out no more than one in so many

MOST_HELD_OUT = 4

Item = TypeVar("Item")


@dataclass(frozen=True)
class Source:
    """A scan that has not been read yet. `stamp` changes whenever one of its files does."""

    name: str
    read: Callable[[], Volume]
    stamp: str = ""
    person: str = ""

    @classmethod
    def of(cls, name: str, scan: Scan, person: str = "") -> "Source":
        # A tool can put the time of modification back, but not that of the last change.
        statuses = (packed.on_disk(file).stat() for file in scan.files)
        states = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses]
        return cls(name, scan.read, repr((scan.name, scan.files, states)), person)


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
        for name, scans in self.paired.items():
            people[next(iter(scans.values())).person or name].append(name)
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
    finder, sources = SpecSearch(spec), Sources()
    held_out = finder.held_out()
    paired = {name: finder.scans(name, "pairs", held_out) for name in spec.domains}
    alone: dict[str, list[Entry]] = defaultdict(list)
    for exam in finder.exams(paired):
        best = {name: scans[0] for name in spec.domains if (scans := exam.scans(name))}
        (name, first), *others = best.items()
        if others:
            sources.paired[first.name] = {name: source_of(entry) for name, entry in best.items()}
        else:
            logger.info("%s has no partner, so it serves unpaired.", first.name)
            alone[name] += exam.scans(name)
    if any(paired.values()) and not sources.paired:
        finder.problems.append(
            f"There is no pair in {spec.root}. One person's scans must share a name, a BIDS "
            "session or a DICOM study."
        )
    for name, domain in spec.domains.items():
        scans = list(
            {e.found: e for e in finder.scans(name, "include", held_out) + alone[name]}.values()
        )
        sources.training[name] = list(
            map(source_of, _spread(scans, domain.max_scans or len(scans)))
        )
        sources.validation[name] = [source_of(e) for exam in held_out for e in exam.scans(name)[:1]]
        sources.intensity[name] = domain.intensity
    sources.problems = list(dict.fromkeys(finder.problems))  # two patterns may meet one fault
    return sources


def source_of(entry: Entry) -> Source:
    return Source.of(entry.name, entry.scan, entry.person)


def _spread(items: list[Item], count: int) -> list[Item]:
    """At most `count`, at even steps: the first ones alone would often be of one site or year."""
    count = min(count, len(items))
    return [items[(2 * step + 1) * len(items) // (2 * count)] for step in range(count)]


class SpecSearch:
    """The index of all that a spec's patterns match under these keys."""

    def __init__(
        self, spec: DataSpec, keys: Sequence[str] = ("include", "pairs", "validation")
    ) -> None:
        self.spec, self.root = spec, absolute(spec.root)
        self.problems: list[str] = []
        self._paths = {
            (name, key): self._matches(name, key)
            for key in ("exclude", *keys)
            for name in spec.domains
        }
        paths = [path for (_, key), own in self._paths.items() if key in keys for path in own]
        found = search(list(dict.fromkeys(paths)), list(spec.domains))
        self._index = Index(self.root, label(self.root, found, list(spec.domains)))
        self._has_subject = "subject" in spec.model_fields_set

    def scans(self, domain: str, key: str, held_out: Sequence[Exam] = ()) -> list[Entry]:
        """Those that the key matches, each now of this domain. Nobody who is held out is there."""
        paths, excluded = (set(self._paths[domain, each]) for each in (key, "exclude"))
        taken = [entry for exam in held_out for entry in exam.entries]
        files, people = {entry.found for entry in taken}, set(map(self._person, taken)) - {""}
        known_problems, scans, set_aside = len(self.problems), [], False
        matched = [entry for entry in self._index.entries if _lies_in(entry, paths)]
        if getattr(self.spec.domains[domain], key) == [WHOLE_ROOT]:
            matched = [e for e in matched if e.contrast == domain or e.stands_in_for(domain)]
        if self.spec.domains[domain].select == "contrast":  # a t1c is a t1 for want of a plain one
            plain = {e.exam_name for e in matched if e.contrast == domain and not e.flaw}
            matched = [
                e
                for e in matched
                if not (
                    e.stands_in_for(domain)
                    and (e.exam_name in plain or e.contrast in self.spec.domains)
                )
            ]
        for entry in matched:
            if _lies_in(entry, excluded) or entry.found in files:
                set_aside = True
            elif self._person(entry) in people:
                logger.info("Leaving out %s: its subject is held out.", entry.name)
                set_aside = True
            elif self._is_used(entry, domain):
                scans.append(replace(entry, contrast=domain, flaw=None))
        if paths and not scans and len(self.problems) == known_problems:
            patterns = ", ".join(getattr(self.spec.domains[domain], key))
            self.problems.append(
                f"The domain {domain} has no usable scan in {patterns} under {self.spec.root}"
                f"{' that is not excluded or held out' if set_aside else ''}. "
                "Add NIfTI or DICOM scans, or see why with ugac-med inspect."
            )
        return scans

    def exams(self, scans: dict[str, list[Entry]], by_file_name: bool = False) -> list[Exam]:
        """As the index has them. A scan that it leaves without a partner goes by `subject`."""
        entries, lone = list[Entry](), defaultdict(list)
        for exam in Index(self.root, [entry for own in scans.values() for entry in own]).exams:
            is_alone = len({entry.contrast for entry in exam.labelled}) == 1
            # In BIDS, another session is no partner.
            if is_alone and exam.layout != "bids" and (self._has_subject or by_file_name):
                lone[self.subject(exam.labelled[0])].append(exam)
            else:
                entries += exam.labelled
        for subject, own in lone.items():
            domains = [exam.labelled[0].contrast for exam in own]
            is_clear = subject and len(set(domains)) == len(domains) > 1
            if subject and 1 < len(set(domains)) < len(domains):
                self.problems.append(
                    f"{own[0].labelled[0].name} and {own[-1].labelled[0].name} make no clear pair: "
                    f"the subject {subject} has several visits. Give a visit's scans one name."
                )
            whose = {"person": SCAN_EXTENSION.sub("", subject), "visit": ""} if is_clear else {}
            entries += [replace(entry, **whose) for exam in own for entry in exam.labelled]  # type: ignore[arg-type]
        return Index(self.root, entries).exams

    def held_out(self) -> list[Exam]:
        """The validation pairs, one for each subject or, by default, for each exam."""
        domains = [name for name, domain in self.spec.domains.items() if domain.validation]
        scans = {name: self.scans(name, "validation") for name in domains}
        exams = self.by_subject(scans) if self._has_subject else self.exams(scans, True)
        pairs = []
        for exam in sorted(exams, key=lambda exam: exam.name):
            counts = {name: len(exam.scans(name)) for name in domains}
            # A subject may have several visits, which make no pair.
            if set(counts.values()) == {1} or (all(counts.values()) and not self._has_subject):
                pairs.append(exam)
            elif not self.spec.max_pairs:
                shown = " and ".join(f"{count} {name}" for name, count in counts.items())
                self.problems.append(
                    f"The validation subject {exam.name} has {shown} scans, not one of each. "
                    "Check the keys validation and subject."
                )
        if not self.spec.max_pairs:
            return pairs
        chosen = _spread(pairs, min(self.spec.max_pairs, len(exams) // PEOPLE_PER_PAIR))
        if exams and not chosen:
            logger.warning(
                "Nobody is held out for validation: that takes %d people or more, and one of them "
                "with exactly one scan in each domain.",
                PEOPLE_PER_PAIR,
            )
        return chosen

    def by_subject(self, scans: dict[str, list[Entry]]) -> list[Exam]:
        entries = [
            replace(e, person=self.subject(e), visit="") for own in scans.values() for e in own
        ]
        unmatched = (entry.name for entry in entries if not entry.person)
        self.problems += [
            f"{name}: the pattern in subject does not match it." for name in unmatched
        ]
        return Index(self.root, entries).exams

    def subject(self, entry: Entry) -> str:
        match = self.spec.subject.search(entry.name)
        return match[0] if match else ""

    def _person(self, entry: Entry) -> str:
        return self.subject(entry) if self._has_subject else entry.person

    def _is_used(self, entry: Entry, domain: str) -> bool:
        # Where a scan's names disagree, a pattern that agrees with the last of them decides.
        anyway = self.spec.domains[domain].select == "all" or (
            entry.flaw == "unclear" and entry.rivals[-1] == domain
        )
        refusal, findings = entry.choice_as(domain, anyway=anyway)
        if refusal or entry.flaw == "synthetic":
            logger.info("Leaving out %s: %s", entry.name, refusal or entry.reason)
        elif isinstance(entry.found, Scan):
            for finding in (finding for finding in findings if finding.severity != "unchecked"):
                logger.warning("Using %s as %s. %s", entry.name, domain, finding)
            return True
        elif entry.found.status == "failed":
            self.problems.append(f"{entry.name}: {entry.found.reason}")
        else:
            logger.info("Leaving out %s: %s", entry.name, entry.found.reason)
        return False

    def _matches(self, domain: str, key: str) -> list[Path]:
        paths, patterns = [], getattr(self.spec.domains[domain], key)
        if patterns == [WHOLE_ROOT]:
            return [self.root]  # from the top, a search knows which folders to leave out
        for pattern in patterns:
            # Path.glob takes neither absolute patterns nor linked folders under **.
            found = glob.glob(pattern, root_dir=self.root, recursive=True)  # noqa: PTH207
            if not found:
                self.problems.append(
                    f"Nothing in {self.spec.root} matches {pattern} "
                    f"(domains.{domain}.{key}){self._other_case(pattern)}."
                )
            paths += [Path(os.path.normpath(self.root / match)) for match in sorted(found)]
        return paths

    def _other_case(self, pattern: str) -> str:
        """Windows and macOS take T1 for t1, so folders made there often differ by case alone."""
        first = pattern.partition("/")[0]
        names = [entry.name for entry in self.root.glob("*") if entry.name.lower() == first.lower()]
        return f", but there is {names[0]}: case matters" if names and first not in names else ""


def _lies_in(entry: Entry, paths: set[Path]) -> bool:
    files = entry.found.files if isinstance(entry.found, Scan) else (entry.found.path,)
    return not paths.isdisjoint([*files, *entry.found.path.parents])
