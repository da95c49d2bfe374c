"""Applying a config's augmentation to patches, whether its transforms are ours or MONAI's."""

from collections.abc import Callable, Iterator, Sequence

import torch
from monai.transforms import (
    Compose,
    MapTransform,
    Randomizable,
    RandSimulateLowResolution,
    RandSimulateLowResolutiond,
    RandSmoothDeform,
    RandSmoothDeformd,
)
from torch import Tensor

from ugac_med.data.patches import Patches
from ugac_med.errors import UserError

SPATIAL_MODULES = ("monai.transforms.spatial", "monai.transforms.croppad")
WHOLE_WEIGHT = 0.99  # of a pixel whose target was not mixed with an unknown one


class Augmenter:
    """Spatial transforms come first, and move a patch with its target. The rest change each input.

    MONAI's see one (C, H, W) patch at a time, since they draw once for all that they are given.
    """

    def __init__(self, augmentation: Callable) -> None:
        steps = list(_flattened(augmentation))
        self.spatial = [step for step in steps if _moves(step)]
        self.others = [step for step in steps if not _moves(step)]

    def seed(self, seed: int) -> None:
        for number, step in enumerate([*self.spatial, *self.others]):
            if isinstance(step, Randomizable):
                step.set_random_state((seed + number) % 2**32)

    def __call__(self, batch: Sequence[Patches]) -> tuple[Sequence[Patches], list[Tensor]]:
        """The patches as they were moved, and what the generators get of them."""
        if self.spatial:
            batch = list(map(self._moved, batch))
        scans = [p.source.unflatten(1, (len(p.direction.sources), -1)).flatten(0, 1) for p in batch]
        inputs = torch.cat(scans)
        for step in self.others:
            inputs = _apply(step, inputs)
        parts = zip(inputs.split(list(map(len, scans))), batch, strict=True)
        return batch, [own.reshape_as(patches.source) for own, patches in parts]

    def _moved(self, patches: Patches) -> Patches:
        source, target, weight = patches.source, patches.target, patches.weight
        stack = source
        if target is not None and weight is not None:
            stack = torch.cat([source, target, weight, (weight > 0).float()], dim=1)
        for step in self.spatial:
            stack = _apply(step, stack)
        if target is not None:
            planes = [source.shape[1], target.shape[1], 1, 1]
            stack, target, weight, known = stack.split(planes, dim=1)
            weight = weight.clamp_min(0) * (known > WHOLE_WEIGHT)
        return patches._replace(source=stack, target=target, weight=weight)


def _apply(step: Callable, batch: Tensor) -> Tensor:
    def one(patch: Tensor) -> Tensor:
        made = (
            step(dict.fromkeys(step.keys, patch))[step.keys[0]]
            if isinstance(step, MapTransform)
            else step(patch)
        )
        return torch.as_tensor(made).as_subclass(Tensor).to(patch)

    name = type(step).__name__
    try:
        by_patch = isinstance(step, Randomizable) or type(step).__module__.startswith("monai.")
        changed = torch.stack([one(patch.clone()) for patch in batch]) if by_patch else step(batch)
    except (ValueError, IndexError, TypeError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise UserError(f"The augmentation {name} fails on a (C, H, W) patch: {error}") from error
    if changed.shape != batch.shape:
        raise UserError(f"The augmentation {name} changes the size of a patch. Use patches::size.")
    return changed


def _flattened(step: Callable) -> Iterator[Callable]:
    if type(step) is Compose:
        for inner in step.transforms:
            yield from _flattened(inner)
    else:
        yield step


def _moves(step: Callable) -> bool:
    if isinstance(step, Compose):  # OneOf, SomeOf or RandomOrder
        if len(kinds := set(map(_moves, step.transforms))) > 1:
            raise UserError(
                f"The augmentation {type(step).__name__} mixes spatial transforms with others. "
                "Give each kind its own."
            )
        return True in kinds
    if isinstance(step, RandSimulateLowResolution | RandSimulateLowResolutiond):
        return False
    is_spatial = any(kind.__module__.startswith(SPATIAL_MODULES) for kind in type(step).__mro__)
    return is_spatial or isinstance(step, RandSmoothDeform | RandSmoothDeformd)
