"""Which scans a training uses: those that a data spec matches, or simulated ones."""

import glob
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ugac_med.data.simulation import REPETITION_AND_ECHO_MS, simulate_head
from ugac_med.data.spec import DataSpec, Intensity
from ugac_med.errors import UserError
from ugac_med.io.contrast import choose, modality_of
from ugac_med.io.discovery import Scan, Unusable, find_scans_among
from ugac_med.volume import Volume

logger = logging.getLogger(__name__)

SIMULATED_HEADS = 8
SIMULATED_PAIRS = 2


@dataclass(frozen=True)
class Source:
    """A scan that has not been read yet."""

    name: str
    read: Callable[[], Volume]


@dataclass
class Sources:
    """By domain: the training scans, and the validation scans in the order of their subjects."""

    training: dict[str, list[Source]] = field(default_factory=dict)
    validation: dict[str, list[Source]] = field(default_factory=dict)
    intensity: dict[str, Intensity | None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    simulated: bool = False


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
    sources = Sources(problems=search.problems)
    subjects = {}
    for name, domain in spec.domains.items():
        excluded = set(search.matches(name, "exclude"))
        held_out = search.scans(name, "validation", excluded)
        excluded |= {file for scan in held_out for file in scan.files}
        sources.training[name] = list(map(search.source, search.scans(name, "include", excluded)))
        sources.intensity[name] = domain.intensity
        subjects[name] = search.by_subject(held_out)
    first, second = subjects.values()
    for subject in sorted(first.keys() ^ second.keys()):
        sources.problems.append(f"The validation subject {subject} has a scan in one domain only.")
    paired = sorted(first.keys() & second.keys())
    sources.validation = {name: [found[s] for s in paired] for name, found in subjects.items()}
    return sources


class _Search:
    def __init__(self, spec: DataSpec) -> None:
        self.spec = spec
        self.root = Path(os.path.abspath(spec.root))  # noqa: PTH100 - links keep the user's names
        self.problems: list[str] = []

    def matches(self, domain: str, key: str) -> list[Path]:
        paths = []
        for pattern in getattr(self.spec.domains[domain], key):
            # Path.glob takes neither absolute patterns nor linked folders under **.
            found = glob.glob(pattern, root_dir=self.root, recursive=True)  # noqa: PTH207
            if not found:
                self.problems.append(
                    f"Nothing in {self.spec.root} matches {pattern} (domains.{domain}.{key})."
                )
            paths += [Path(os.path.normpath(self.root / match)) for match in sorted(found)]
        return paths

    def scans(self, domain: str, key: str, excluded: set[Path]) -> list[Scan]:
        paths = self.matches(domain, key)
        known_problems = len(self.problems)
        scans = []
        for item in find_scans_among(paths, modality=modality_of(domain)):
            files = item.files if isinstance(item, Scan) else (item.path,)
            if not excluded.isdisjoint([*files, *item.path.parents]):
                continue
            choice = choose(item, domain)
            if self.spec.domains[domain].select == "contrast" and not choice.use:
                logger.info("Leaving out %s: %s", self._name(item), choice.reason)
            elif isinstance(item, Scan):
                scans.append(item)
            elif item.status == "failed":
                self.problems.append(f"{self._name(item)}: {item.reason}")
            else:
                logger.info("Leaving out %s: %s", self._name(item), item.reason)
        if paths and not scans and len(self.problems) == known_problems:
            patterns = ", ".join(getattr(self.spec.domains[domain], key))
            self.problems.append(
                f"The domain {domain} has no usable scan in {patterns} under {self.spec.root}. "
                "Add NIfTI or DICOM scans, or see why with ugac-med inspect."
            )
        return scans

    def by_subject(self, scans: list[Scan]) -> dict[str, Source]:
        found: dict[str, Source] = {}
        for source in map(self.source, scans):
            match = self.spec.subject.search(source.name)
            if match is None:
                self.problems.append(f"{source.name}: the pattern in subject does not match it.")
            elif found.setdefault(match[0], source) is not source:
                self.problems.append(f"{source.name}: a second validation scan of {match[0]}.")
        return found

    def source(self, scan: Scan) -> Source:
        return Source(self._name(scan), scan.read)

    def _name(self, item: Scan | Unusable) -> str:
        return Path(os.path.relpath(item.path, self.root)).as_posix()
