"""Every training scan, checked, prepared and held in memory."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ugac_med.data.head import head_mask
from ugac_med.data.preprocessing import Preprocessing
from ugac_med.data.sources import Source, Sources
from ugac_med.errors import ScanError, UserError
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


@dataclass(frozen=True)
class Cohort:
    """Index 0 is the first domain, and 1 the second. `digests` has each scan's, by name."""

    domains: tuple[str, ...]
    heads: tuple[list[Head], ...]
    pairs: list[tuple[Volume, Volume]]
    digests: dict[str, str]
    simulated: bool

    @property
    def fingerprint(self) -> str:
        """A digest of all the voxels that holds no file name."""
        # The counts tell a scan that moved to the other domain, or into validation.
        counts = [len(heads) for heads in self.heads]
        return hashlib.sha256(f"{counts}{''.join(self.digests.values())}".encode()).hexdigest()


def load_cohort(sources: Sources, preprocessing: Mapping[str, Preprocessing]) -> Cohort:
    """Read every scan, and only then raise one UserError that lists all the problems."""
    problems = list(sources.problems)
    digests: dict[str, str] = {}
    first_with_digest: dict[str, tuple[str, str]] = {}
    heads: dict[str, list[Head]] = {domain: [] for domain in sources.training}
    held_out: dict[str, list[Volume]] = {domain: [] for domain in sources.training}
    work: list[tuple[str, str, Source]] = [
        (role, domain, source)
        for role, group in (("training", sources.training), ("validation", sources.validation))
        for domain, found in group.items()
        for source in found
    ]
    for role, domain, source in tqdm(work, "Checking scans", unit="scan", disable=None):
        try:
            volume = source.read()
            head = Head.of(source.name, volume, preprocessing[domain])
        except ScanError as error:
            problems.append(f"{source.name}: {error}")
            continue
        for warning in volume.warnings:
            logger.warning("%s: %s", source.name, warning)
        use = f"{domain} {role}"
        digest = digests[f"{source.name} ({use})"] = _digest(volume)
        other, other_use = first_with_digest.setdefault(digest, (source.name, use))
        if other_use != use:
            problems.append(f"{source.name} ({use}) is the same scan as {other} ({other_use}).")
        if role == "training":
            heads[domain].append(head)
        else:
            held_out[domain].append(volume)
    if len(problems) == 1:
        raise UserError(problems[0])
    if problems:
        raise UserError(f"The data has {len(problems)} problems: " + " | ".join(problems))
    pairs = list(zip(*held_out.values(), strict=True))
    return Cohort(tuple(heads), tuple(heads.values()), pairs, digests, sources.simulated)


def _digest(volume: Volume) -> str:
    digest = hashlib.sha256(volume.voxels.tobytes(order="F"))
    digest.update(volume.affine.tobytes())
    return digest.hexdigest()
