"""From all of a person's stacks to what the generator of whole exams reads, and the way back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from nibabel.affines import from_matvec
from torch import Tensor, nn

from ugac_med.direction import Direction
from ugac_med.findings import Finding, Kind
from ugac_med.inference.inputs import MOST_UNCOVERED, Inputs, brought_to, motion_of, on_cubes
from ugac_med.inferers.air import Occupied
from ugac_med.inferers.prediction import Prediction
from ugac_med.inferers.runner import Runner
from ugac_med.inferers.slices import SliceInferer
from ugac_med.io.checks import check_resampled
from ugac_med.store.blueprint import build_preprocessing
from ugac_med.store.model_file import Model
from ugac_med.synthesis.consistency import enforced, with_detail_of, without_stripes
from ugac_med.synthesis.stacks import Input, thinnest_first, working_grid
from ugac_med.transforms.head import head_mask
from ugac_med.volume import Grid, Volume

SLAB = 16  # slices whose planes are held at a time, for each of up to 4 cores
STRIDE = 16  # a box that starts on the network's deepest stride shifts nothing
UNCOVERED = Kind(
    "input_covers_part",
    "warning",
    "Its {contrast} misses {share:.0%} of the head. That part is made from its other scans.",
)


@dataclass(frozen=True, eq=False)
class ExamInputs(Inputs):
    """`contrasts` are in the network's order, and `same` is the target's place among them.

    `own` has each stack of the target's contrast by itself, the thinnest last.
    """

    contrasts: Sequence[Input]
    same: int | None
    own: Sequence[Input]

    def planes(self, network: object, which: Tensor | None = None) -> Tensor:
        which = torch.arange(self.voxels.shape[1]) if which is None else which
        planes = [each.planes(which, self.thickness_mm) for each in self.contrasts]
        if self.same is not None:  # it is the sharpener's
            planes[self.same].zero_()
        return (torch.cat(planes, dim=1) if planes[1:] else planes[0]).transpose(0, 1)

    def predict(self, runner: Runner) -> Prediction:
        if self.same is None:
            return Prediction.of(self._translated(runner), self.affine)
        scan = self.contrasts[self.same]
        alone = replace(self, contrasts=[scan], same=None)
        outputs = alone._outputs(runner.network.get_submodule("sharpener"), runner)
        if self.contrasts[1:]:
            translated, beyond = self._translated(runner), torch.tensor(~scan.reach)
            outputs[:, beyond] = translated[:, beyond]
            outputs[0] = with_detail_of(translated[0], outputs[0], scan).where(~beyond, outputs[0])
        for stack in self.own:
            outputs[0] = enforced(outputs[0], stack)
        return Prediction.of(outputs, self.affine)

    def _translated(self, runner: Runner) -> Tensor:
        outputs = self._outputs(runner.network, runner)
        read = [each.slicings for n, each in enumerate(self.contrasts) if n != self.same]
        slicings = [slicing for own in read for slicing in own]
        if all(read) and len({slicing.axis for slicing in slicings}) == 1:  # none shows the gaps
            outputs[0] = without_stripes(outputs[0], min(slicings, key=lambda each: each.mm))
        return outputs

    def _outputs(self, network: nn.Module, like: Runner) -> Tensor:
        """The mean of a pass and its mirror image errs less, and treats both hemispheres alike.

        One thin scan gets one pass, since there alone the network is most of the time.
        """
        mirrored = replace(self, contrasts=[each.mirrored() for each in self.contrasts])
        is_twice = len(self.contrasts) > 1 or self.contrasts[0].slicings
        inferer = like.inferer
        if isinstance(inferer, SliceInferer):  # the air is cut away already
            inferer = replace(inferer, air_level=0)
        runner = Runner(network, inferer, like.hardware)
        outputs = torch.empty(3, *self.voxels.shape[1:])
        for which in torch.arange(outputs.shape[1]).split(SLAB * min(torch.get_num_threads(), 4)):
            made = runner.run(self.planes(network, which), self.thickness_mm)
            if is_twice:
                made.lerp_(
                    runner.run(mirrored.planes(network, which), self.thickness_mm).flip(3), 0.5
                )
            outputs[:, which] = made
        return outputs


@dataclass(frozen=True)
class OnWorkingGrid:
    """Each stack is resampled once at most, straight to the grid on which the network works.

    The outputs lie on the first's grid or, with `spacing`, on cubes of that size along its axes.
    """

    model: Model
    direction: str
    spacing: float | None
    air_level: float

    def __call__(self, volumes: Sequence[Volume]) -> Inputs:
        sources, target = Direction.parse(self.direction)
        output = on_cubes(volumes[0], self.spacing) if self.spacing else volumes[0].grid
        grid = working_grid(output)
        check_resampled(grid.shape)
        stacks, warnings = self._aligned(sources, volumes)
        inputs = {
            name: Input.of(stacks[name], grid)
            for name in Direction.parse(self.model.stored_as(self.direction)).sources
        }
        own = [inputs[target]] if target in inputs else []
        if own and stacks[target][1:]:
            own = [Input.of([stack], grid) for stack in thinnest_first(stacks[target])[::-1]]
        del stacks
        voxels = torch.from_numpy(np.stack([each.voxels for each in inputs.values()]))
        for name, each in inputs.items():
            if not each.reach.all() and len(inputs) > 1:
                missed = 1 - each.reach.T[head_mask(voxels.amax(dim=0).numpy().T)].mean()
                warnings += [UNCOVERED(contrast=name, share=missed)] * bool(missed > MOST_UNCOVERED)
        occupied = Occupied.of(voxels, self.air_level, STRIDE)
        box, inner = _box(occupied, grid), (slice(None), *occupied.less_rim(*voxels.shape[2:]))
        voxels, corner = voxels[:, *box], [side.start for side in reversed(box)]
        contrasts, own = ([each.cut(box) for each in some] for some in (inputs.values(), own))

        def restore(maps: Tensor) -> Volume:
            kept = maps[0][inner]  # the network's padding draws a line along the box
            air = kept[:, [0, 0, -1, -1], [0, -1, 0, -1]].quantile(0.2).item()
            whole = np.full(grid.shape[::-1], air, np.float32)
            whole[box][inner] = kept.numpy()
            made = brought_to(output, Volume(whole.T, grid.affine))
            return made if self.spacing else volumes[0].with_voxels(made.voxels)

        affine = grid.affine @ from_matvec(np.eye(3), corner)
        same = list(inputs).index(target) if own else None
        return ExamInputs(voxels, affine, tuple(warnings), restore, contrasts, same, own)

    def _aligned(
        self, sources: Sequence[str], volumes: Sequence[Volume]
    ) -> tuple[dict[str, list[Volume]], list[str]]:
        """By contrast, on the model's scale and their own voxels, moved to where the first lies."""
        first, *rest = (
            build_preprocessing(self.model.preprocessing[name]).prepare(volume).volume
            for name, volume in zip(sources, volumes, strict=True)
        )
        stacks, warnings = {sources[0]: [first]}, list(first.warnings)
        for name, stack in zip(sources[1:], rest, strict=True):
            motion = motion_of(stack, first, name, sources[0])
            moved = replace(stack, affine=np.linalg.solve(motion, stack.affine))
            stacks.setdefault(name, []).append(moved)
            warnings += [Finding.of(warning).about(name) for warning in stack.warnings]
        return stacks, warnings


def _box(occupied: Occupied, grid: Grid) -> tuple[slice, ...]:
    """Along Z, Y and X."""
    first, last = occupied.slices.nonzero()[[0, -1], 0].tolist()
    sides = (slice(first, last + 1), occupied.rows, occupied.columns)
    return tuple(slice(*s.indices(n)[:2]) for s, n in zip(sides, grid.shape[::-1], strict=True))
