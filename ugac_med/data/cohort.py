"""Every training scan, checked and prepared."""

import hashlib
import logging
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ugac_med.compute.ranks import Ranks
from ugac_med.data.cache import Cache, Entry, OnDemand
from ugac_med.data.sources import Source, Sources
from ugac_med.errors import ScanError, UserError
from ugac_med.progress import pace
from ugac_med.transforms.head import head_mask
from ugac_med.transforms.preprocessing import Preprocessing
from ugac_med.volume import Volume

logger = logging.getLogger(__name__)

AIR_MARGIN = 12  # pixels kept around the head
CENTRE_STRIDE = 4


@dataclass(frozen=True, eq=False)
class Head:
    """A scan on the model's grid and scale, cut to the head.

    Attributes:
        slices: (Z, Y, X), float16.
        mask: (Z, Y, X), true inside the head.
        spacing: millimetres along X, Y and Z.
        centres: (N, 3), a lattice of indices in the head, around which patches are drawn.
    """

    name: str
    slices: np.ndarray
    mask: np.ndarray
    spacing: tuple[float, ...]
    centres: np.ndarray

    @classmethod
    def of(cls, name: str, volume: Volume, preprocessing: Preprocessing) -> "Head":
        prepared = preprocessing.prepare(volume)
        slices = prepared.slices.numpy()
        mask = head_mask(slices.T).T
        box = tuple(
            slice(max(indices.min() - margin, 0), indices.max() + 1 + margin)
            for indices, margin in zip(mask.nonzero(), (2, AIR_MARGIN, AIR_MARGIN), strict=True)
        )
        mask = np.ascontiguousarray(mask[box])
        lattice = np.argwhere(mask[:, ::CENTRE_STRIDE, ::CENTRE_STRIDE])
        centres = (lattice * (1, CENTRE_STRIDE, CENTRE_STRIDE)).astype(np.int32)
        return cls(name, slices[box].astype(np.float16), mask, prepared.spacing, centres)

    @classmethod
    def whole(cls, name: str, picture: Volume, preprocessing: Preprocessing) -> "Head":
        """A picture, with its colours as slices. All of it counts, so its mask is one value."""
        prepared = preprocessing.prepare(picture)
        slices = prepared.slices.numpy().astype(np.float16)
        centre = np.array([slices.shape], np.int32) // 2
        return cls(name, slices, np.ones((1, 1, 1), bool), prepared.spacing, centre)


@dataclass(frozen=True)
class Cohort:
    """Index 0 is the first domain, and 1 the second. `digests` has each scan's, by name."""

    domains: tuple[str, ...]
    heads: tuple[Sequence[Head], ...]
    pairs: list[tuple[Volume, Volume]]
    digests: dict[str, str]
    simulated: bool

    @property
    def fingerprint(self) -> str:
        """A digest of all the voxels that holds no file name."""
        # The counts tell a scan that moved to the other domain, or into validation.
        counts = [len(heads) for heads in self.heads]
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
    failures = {}
    noun = "picture" if sources.pictures else "scan"
    for use in tqdm(ranks.share(work), f"Checking {noun}s", unit=noun, delay=5, **pace()):
        try:
            if cache.get(use.key) is None:
                _prepare(use, preprocessing[use.domain], cache, whole=sources.pictures)
        except ScanError as error:
            failures[use.key] = f"{use.source.name}: {error}"
    failures = dict(ChainMap(*ranks.gather(failures)))
    entries = {use: cache.require(use.key) for use in work if use.key not in failures}
    for use, entry in entries.items():
        for warning in entry.about["warnings"]:
            logger.warning("%s: %s", use.source.name, warning)
    unreadable = [failures[use.key] for use in work if use.key in failures]
    _refuse([*sources.problems, *unreadable, *_used_twice(entries, noun)])

    if ranks.first:
        cache.keep_only({use.key for use in work})
    training = {use: entry for use, entry in entries.items() if use.role == "training"}
    cache.hold_what_fits(training.values())
    heads = tuple(
        OnDemand(_head, [entry for use, entry in training.items() if use.domain == domain])
        for domain in sources.training
    )
    held_out = zip(*sources.validation.values(), strict=True)
    pairs = [(first.read(), second.read()) for first, second in held_out]
    digests = {str(use): entry.about["digest"] for use, entry in entries.items()}
    return Cohort(tuple(sources.training), heads, pairs, digests, sources.simulated)


class _Use(NamedTuple):
    role: str
    domain: str
    source: Source

    @property
    def key(self) -> str:
        return hashlib.sha256(ascii((str(self), self.source.stamp)).encode()).hexdigest()

    def __str__(self) -> str:
        return f"{self.source.name} ({self.domain} {self.role})"


def _prepare(use: _Use, preprocessing: Preprocessing, cache: Cache, *, whole: bool) -> None:
    volume = use.source.read()
    head = (Head.whole if whole else Head.of)(use.source.name, volume, preprocessing)
    digest = hashlib.sha256(volume.voxels.tobytes(order="F"))
    digest.update(volume.affine.tobytes())
    cache.put(
        use.key,
        {"slices": head.slices, "mask": head.mask, "centres": head.centres},
        name=head.name,
        spacing=head.spacing,
        digest=digest.hexdigest(),
        warnings=volume.warnings,
    )


def _head(entry: Entry) -> Head:
    return Head(name=entry.about["name"], spacing=tuple(entry.about["spacing"]), **entry)


def _used_twice(entries: Mapping[_Use, Entry], noun: str) -> Iterator[str]:
    first_with_digest: dict[str, _Use] = {}
    for use, entry in entries.items():
        first = first_with_digest.setdefault(entry.about["digest"], use)
        if (first.role, first.domain) != (use.role, use.domain):
            yield f"{use} is the same {noun} as {first}."


def _refuse(problems: list[str]) -> None:
    if len(problems) == 1:
        raise UserError(problems[0])
    if problems:
        raise UserError(f"The data has {len(problems)} problems: " + " | ".join(problems))
