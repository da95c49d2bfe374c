"""What the network should make of a patch, and how much each of its pixels counts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from ugac_med.synthesis.heads import SimulatedHead
from ugac_med.synthesis.network import MIDDLE, PLANES
from ugac_med.synthesis.patch import Patch, Scanned

ESTIMATED_WEIGHT = 0.35
T1_BRAIN_WEIGHT = 1.6  # a T1's large errors lie in the scalp, and its use in the brain
UNENFORCED = 0.15  # the share of an error that counts, though its own stack would remove it
BRIGHT_IN_FLAIR = 1.3  # of white matter. Healthy brain stays below it
SIMULATED_REALISM = 0.25
LESION_DOUBT, SCALP_DOUBT = 0.2, 0.3


class Target(NamedTuple):
    """One known contrast of a patch. Maps are (1, H, W), and facts (1, 1, 1).

    Attributes:
        weight: 0 where the image is unknown.
        doubt: the σ of what the training data cannot show: how real lesions vary, and the scalp
            in a FLAIR, of which they have no real one.
        healthy: 1 where a bright spot would be a false lesion.
        realism: how far its errors are those of real scans.
        is_returning: whether it ends a round trip.
        is_textured: whether its local contrast counts. A FLAIR's grain would pass for lesions.
        is_sharp: whether its edges' strength does. In a T1, a guessed edge misleads a segmenter,
            so faint contrast counts instead.
    """

    image: Tensor
    weight: Tensor
    doubt: Tensor
    healthy: Tensor
    realism: Tensor
    is_returning: Tensor
    is_textured: Tensor
    is_sharp: Tensor

    @classmethod
    def blank(cls, size: int) -> "Target":
        return cls(*torch.zeros(4, 1, size, size), *_facts(0.0, False, False, False))


class Thickened(NamedTuple):
    """One real scan's patch in thick slices, as (H, W, PLANES), and the thin slice that it was.

    Attributes:
        down, across: (1, H, H) and (1, W, W). They remove what `enforced` puts right.
    """

    planes: Tensor
    image: Tensor
    weight: Tensor
    down: Tensor
    across: Tensor

    @classmethod
    def blank(cls, size: int) -> "Thickened":
        return cls(torch.zeros(size, size, PLANES), *torch.zeros(4, 1, size, size))

    def left_of(self, image: Tensor) -> Tensor:
        """The error that remains once the stack is enforced."""
        return self.down @ ((image - self.image) * (self.weight > 0)) @ self.across.mT


class Batch(NamedTuple):
    """`planes` is (B, contrasts × PLANES, H, W). `rows` picks the outputs that have `targets`."""

    planes: Tensor
    rows: Tensor
    targets: Target
    stacks: Thickened

    def sent(self, send: Callable[[Tensor], Tensor]) -> "Batch":
        rows = (type(each)(*map(send, each)) for each in (self.targets, self.stacks))
        return Batch(send(self.planes), send(self.rows), *rows)  # type: ignore[arg-type]


Rows = TypeVar("Rows", Target, Thickened)


def stacked(rows: Sequence[Rows], count: int) -> Rows:
    """The first `count`, as one. That may be none."""
    return type(rows[0])(*(torch.stack(each)[:count] for each in zip(*rows, strict=True)))


def targets_of(patch: Patch, inputs: list[str], lesion_weight: float) -> dict[str, Target]:
    head, ill, targets = patch.head, _ill(patch), {}
    from_real = {*inputs} <= {*head.real}
    weight = 1 + ill * (lesion_weight - 1) * _insistence(patch, inputs)
    for name in (name for name in head.scans if name not in (*inputs, *head.returning)):
        image = patch.target(name)
        counts = weight * image.isfinite() * (ESTIMATED_WEIGHT if name in head.estimated else 1)
        if name == "t1" and head.brain:
            counts *= 1 + (T1_BRAIN_WEIGHT - 1) * (patch.depth_mm[MIDDLE] > 0)
        image, doubt = image.nan_to_num(), LESION_DOUBT * ill
        if head.brain and (name == "flair" or inputs == ["flair"]):
            doubt += SCALP_DOUBT * image.clamp_max(1.5) * (patch.depth_mm[MIDDLE] < -2)
        maps = (image, counts, doubt, _healthy(patch, name) * (ill == 0).float())
        is_real = from_real and name in head.real and not isinstance(head, SimulatedHead)
        realism = 1.0 if is_real else 0.0 if head.returning else SIMULATED_REALISM
        facts = _facts(realism, bool(head.returning), name != "flair", name not in ("t1", "flair"))
        targets[name] = Target(*(each[None] for each in maps), *facts)
    return targets


def thickened(patch: Patch, scan: Scanned) -> Thickened:
    """What an axial stack puts right cannot be left out: a patch has one slice."""
    matrices = dict.fromkeys((1, 0), torch.eye(patch.place.size))
    for stack in scan.stacks if scan.told else ():
        if stack.axis in matrices:
            matrices[stack.axis] = stack.unseen(patch.place).lerp(matrices[stack.axis], UNENFORCED)
    weight = scan.truth.isfinite() * (SIMULATED_REALISM if patch.blur else 1.0)
    maps = (scan.truth.nan_to_num(), weight, *matrices.values())
    return Thickened(scan.planes, *(each[None] for each in maps))


def _facts(*facts: float) -> list[Tensor]:
    return [torch.tensor([[[fact]]]) for fact in facts]


def _ill(patch: Patch) -> Tensor:
    """Painted lesions, and those that a real FLAIR shows."""
    head, size = patch.head, patch.place.size
    ill = (patch.water / 0.2).clamp_(0, 1) if patch.disease else torch.zeros(size, size)
    if "flair" in head.real and head.brain and not isinstance(head, SimulatedHead):
        bright = (patch.target("flair").nan_to_num_() / patch.gain - BRIGHT_IN_FLAIR) / 0.1
        ill = ill.maximum(bright.clamp_(0, 1) * (patch.depth_mm[MIDDLE] > 6))
    return ill


def _insistence(patch: Patch, inputs: list[str]) -> float:
    """The share of a lesion's weight. To insist on what the inputs hide would teach inventing."""
    if patch.disease and patch.disease.is_tumour:  # it is large
        return 0.25 if inputs == ["t1"] else 0.4
    return 0.0 if inputs == ["t1"] else 0.25 if inputs == ["t2"] else 1.0


def _healthy(patch: Patch, name: str) -> Tensor | float:
    """In a T2, fluid is as bright as a lesion, so only white matter counts."""
    if not patch.head.brain or name not in ("t2", "flair"):
        return 0.0
    return (patch.tissue > (0.9 if name == "t2" else 0.25)).float()
