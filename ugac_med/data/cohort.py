"""Every training scan, checked and prepared."""

import hashlib
import logging
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ugac_med.compute.ranks import Ranks
from ugac_med.data.cache import Cache, Entry, OnDemand
from ugac_med.data.fingerprint import fingerprint
from ugac_med.data.sample import Sample
from ugac_med.data.sources import Source, Sources
from ugac_med.errors import ScanError, UserError
from ugac_med.progress import pace
from ugac_med.transforms.preprocessing import Preprocessing
from ugac_med.volume import Volume

logger = logging.getLogger(__name__)

ARRAYS = ("voxels", "mask", "affine", "centres")


@dataclass(frozen=True)
class Cohort:
    """A person's scans are a dict by domain. `digests` has each scan's, by name.

    Attributes:
        unpaired: by domain.
        paired: the people whose true pairs are learnt from.
        validation: the people who are held out.
        fingerprints: of the scans of all the others.
    """

    unpaired: dict[str, Sequence[Sample]]
    paired: list[dict[str, Entry]]
    validation: list[dict[str, Volume]]
    digests: dict[str, str]
    fingerprints: set[str]

    def samples(self, domain: str) -> Sequence[Sample]:
        """The unpaired ones or, if there are none, those of the pairs."""
        own = [person[domain] for person in self.paired if domain in person]
        return self.unpaired[domain] or OnDemand(sample_of, own)

    @property
    def fingerprint(self) -> str:
        """A digest of all the voxels that holds no file name."""
        # The counts tell a scan that moved to another domain, or into validation.
        counts = list(map(len, self.unpaired.values()))
        return hashlib.sha256(f"{counts}{''.join(self.digests.values())}".encode()).hexdigest()


def load_cohort(
    sources: Sources, preprocessing: Mapping[str, Preprocessing], cache: Cache, ranks: Ranks
) -> Cohort:
    """Read every scan that the cache lacks, and only then raise one UserError with all problems."""
    work = [
        _Use(role, domain, source)
        for role, group in (("training", sources.training), ("validation", sources.validation))
        for domain, found in group.items()
        for source in found
    ]
    people = [*sources.paired.values(), *sources.held_out.values()]
    work += [_Use("pair", *scan) for person in people for scan in person.items()]
    failures = {}
    noun = "picture" if sources.pictures else "scan"
    for use in tqdm(ranks.share(work), f"Checking {noun}s", unit=noun, delay=5, **pace()):
        try:
            if cache.get(use.key) is None:
                _prepare(use, preprocessing[use.domain], cache, sources.pictures)
        except ScanError as error:
            failures[use.key] = f"{use.source.name}: {error}"
    failures = dict(ChainMap(*ranks.gather(failures)))
    entries = {use: cache.require(use.key) for use in work if use.key not in failures}
    for use, entry in entries.items():
        for warning in entry.about["warnings"]:
            logger.warning("%s: %s", use.source.name, warning)
    entries = _without_copies_of_pairs(entries)
    unreadable = [failures[use.key] for use in work if use.key in failures]
    refuse([*sources.problems, *unreadable, *_used_twice(entries, noun)])

    if ranks.first:
        cache.keep_only({use.key for use in work})
    unpaired = defaultdict(list)
    for use, entry in entries.items():
        unpaired[use.role, use.domain].append(entry)
    rows = zip(*filter(None, sources.validation.values()), strict=True)
    validated = [domain for domain, found in sources.validation.items() if found]
    held_out = [
        *(dict(zip(validated, row, strict=True)) for row in rows),
        *sources.held_out.values(),
    ]
    unseen = {source for own in held_out for source in own.values()}
    return Cohort(
        {domain: OnDemand(sample_of, unpaired["training", domain]) for domain in sources.training},
        [
            {d: entries[_Use("pair", d, s)] for d, s in own.items()}
            for own in sources.paired.values()
        ],
        [{domain: source.read() for domain, source in own.items()} for own in held_out],
        {str(use): entry.about["digest"] for use, entry in entries.items()},
        {e.about["fingerprint"] for use, e in entries.items() if use.source not in unseen} - {""},
    )


def sample_of(entry: Entry) -> Sample:
    return Sample(entry.about["name"], *(entry[name] for name in ARRAYS))


def refuse(problems: list[str]) -> None:
    if len(problems) == 1:
        raise UserError(problems[0])
    if problems:
        raise UserError(f"The data has {len(problems)} problems: " + " | ".join(problems))


class _Use(NamedTuple):
    role: str
    domain: str
    source: Source

    @property
    def key(self) -> str:
        return hashlib.sha256(ascii((str(self), self.source.stamp)).encode()).hexdigest()

    def __str__(self) -> str:
        return f"{self.source.name} ({self.domain} {self.role})"


def _prepare(use: _Use, preprocessing: Preprocessing, cache: Cache, is_picture: bool) -> None:
    volume = use.source.read()
    prepared = preprocessing.prepare(volume)
    sample = (Sample.of_picture if is_picture else Sample.of_head)(use.source.name, prepared)
    digest = hashlib.sha256(volume.voxels.tobytes(order="F"))
    digest.update(volume.affine.tobytes())
    arrays: dict[str, np.ndarray] = {name: getattr(sample, name) for name in ARRAYS}
    identity = {
        "digest": digest.hexdigest(),
        "fingerprint": "" if is_picture else fingerprint(volume),
    }
    cache.put(use.key, arrays, name=sample.name, warnings=prepared.warnings, **identity)


def _without_copies_of_pairs(entries: dict[_Use, Entry]) -> dict[_Use, Entry]:
    """A folder of unpaired scans may well hold everyone. A held-out person must stay out of it."""
    paired = {(u.domain, e.about["digest"]) for u, e in entries.items() if u.role == "pair"}
    return {
        use: entry
        for use, entry in entries.items()
        if use.role != "training" or (use.domain, entry.about["digest"]) not in paired
    }


def _used_twice(entries: Mapping[_Use, Entry], noun: str) -> Iterator[str]:
    first_with_digest: dict[str, _Use] = {}
    for use, entry in entries.items():
        first = first_with_digest.setdefault(entry.about["digest"], use)
        if (first.role, first.domain) != (use.role, use.domain):
            yield f"{use} is the same {noun} as {first}."
