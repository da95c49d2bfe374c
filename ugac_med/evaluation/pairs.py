"""Two real scans of one person, on one grid, and the part of it that is scored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation
from scipy import ndimage

from ugac_med.data.alignment import RegistrationError, find_motion, onto
from ugac_med.errors import ScanError
from ugac_med.exams.contrast import shows_outline_best
from ugac_med.masks import filled
from ugac_med.transforms.magnitude import as_magnitude
from ugac_med.volume import Volume

GRID_TOLERANCE_MM = 1e-3
MOST_MASKED = 0.2  # of the head. A scan that is zero in more of it was stripped or cropped
MIN_SIDE = 12  # voxels across an axial slice: SSIM's window must fit

# The outline defines the scores, so it must not follow changes to the model's own head mask.
OUTLINE_BLUR = 1.5
OUTLINE_LEVEL = 0.245
OUTLINE_GAP = 5
MARGIN = 6  # voxels kept around the head: more than any filter of the scores reaches

STILL = np.eye(4)
_IN_PLANE = ndimage.generate_binary_structure(2, 1)[None]


class Units(NamedTuple):
    """A calibrated scale, such as Hounsfield's: its window, and the head's mean above `low`."""

    low: float
    high: float
    mean: float


@dataclass(frozen=True, eq=False)
class Pair:
    """Make it with `Pair.of`. The arrays are axial slices, cut down to the head.

    Attributes:
        given: the first input, as it was read.
        source: that input on the grid of the scores.
        target: the real scan on its own grid, which `motion` leads to from the input's world.
        domain: the name of its contrast.
        head: (Z, A, B), where the head is and both scans reach.
        real: (Z, A, B), the target in multiples of its mean there.
        box: where the arrays lie in the whole stack of slices.
        units: of the target, if it has any.
    """

    given: Volume
    source: Volume
    target: Volume
    motion: np.ndarray
    domain: str
    head: np.ndarray = field(repr=False)
    real: np.ndarray = field(repr=False)
    box: tuple[slice, ...]
    units: Units | None

    @classmethod
    def of(
        cls,
        given: Volume,
        target: Volume,
        domain: str = "",
        window: tuple[float, float] | None = None,
        *,
        motion: np.ndarray | None = None,
        on_target: bool = False,
    ) -> "Pair":
        """Raises ScanError if the scans show no head, or cannot be aligned.

        Args:
            window: the target's range, if it has calibrated units.
            motion: as `motion_between` finds it. Without it, scans on one grid count as aligned.
            on_target: whether to score on the target's grid, and not on the input's.
        """
        if min(axial(target if on_target else given).shape[1:]) < MIN_SIDE:
            raise ScanError(f"Its axial slices are under {MIN_SIDE} voxels wide: too small a scan.")
        if motion is None:
            motion = STILL if same_grid(given, target) else motion_between(given, target)
        target = target if window else as_magnitude(target)
        source, truth = given, _moved(target, motion)
        if on_target:
            source, reached = _onto(given, truth)
        else:
            truth, reached = _onto(truth, given)
        shown, real = (above_air(axial(volume)) for volume in (as_magnitude(source), truth))
        head = outline(real if shows_outline_best(domain) else shown) & reached
        for unmasked in (filled(shown != 0), filled(real != 0)):
            if 0 < unmasked[head].mean() < 1 - MOST_MASKED:
                head &= unmasked
        if window:
            real = axial(truth).clip(*window) - window[0]
        if not real[head].std() > 0:
            raise ScanError("The real scan to compare with is blank inside the head. Replace it.")
        (extent,) = ndimage.find_objects(head.view(np.uint8))
        box = (extent[0], *(slice(max(s.start - MARGIN, 0), s.stop + MARGIN) for s in extent[1:]))
        mean = float(real[head].mean())
        units = Units(*window, mean) if window else None
        scored = head[box].copy(), real[box] / mean
        return cls(given, source, target, motion, domain, *scored, box, units)

    @property
    def moved_target(self) -> Volume:
        """The real scan's own voxels, where the input's head lies."""
        return _moved(self.target, self.motion)

    @property
    def registered(self) -> bool:
        return not same_grid(self.given, self.moved_target)

    def on_grid(self, outputs: Mapping[str, Volume]) -> dict[str, Volume]:
        """On that of the scores. Splines keep the image sharp, but could take α below 0."""
        return {
            kind: resampled(volume, self.source, order=3 if kind == "translation" else 1)
            for kind, volume in outputs.items()
        }

    def cut(self, volume: Volume) -> np.ndarray:
        """A volume on the source's grid, laid out like `head`."""
        return np.ascontiguousarray(axial(volume)[self.box], dtype=np.float32)

    def uncut(self, slices: np.ndarray) -> Volume:
        """From the layout of `head` back to the source's grid, with 0 around it."""
        volume = self.source.with_voxels(np.zeros_like(self.source.voxels))
        axial(volume)[self.box] = slices
        return volume

    def placed(self, annotation: Volume) -> np.ndarray:
        """A mask or label map on any grid, laid out like `head`, by nearest neighbour.

        One on the real scan's grid moves with that scan. Any other stays where its header puts it.
        """
        motion = self.motion if same_grid(annotation, self.target) else STILL
        return self.cut(resampled(_moved(annotation, motion), self.source, order=0))

    def scaled(self, translation: Volume) -> tuple[np.ndarray, float]:
        """Laid out and scaled like `real`, and what it was divided by.

        In calibrated units that is the real scan's mean, so that a wrong level is an error.
        """
        if self.units:
            return (self.cut(translation) - self.units.low) / self.units.mean, self.units.mean
        return self.by_own_mean(translation)

    @property
    def scaled_source(self) -> np.ndarray:
        return self.by_own_mean(as_magnitude(self.source))[0]

    def picture(self, slices: np.ndarray) -> np.ndarray:
        """The middle slice of an array like `head`: front at the top, the person's left at left."""
        world = io_orientation(self.source.affine)
        in_plane = np.delete(world, anatomical_axes(self.source)[2], axis=0)
        return apply_orientation(slices[len(slices) // 2], in_plane).T[::-1].copy()

    def by_own_mean(self, volume: Volume) -> tuple[np.ndarray, float]:
        image = np.ascontiguousarray(above_air(axial(volume))[self.box], dtype=np.float32)
        mean = float(image[self.head].mean(dtype=np.float64))
        unit = mean if mean > 0 else 1.0  # a black translation scores badly, but it scores
        return image / unit, unit


def same_grid(first: Volume, second: Volume) -> bool:
    return first.voxels.shape == second.voxels.shape and np.allclose(
        first.affine, second.affine, rtol=0, atol=GRID_TOLERANCE_MM
    )


def motion_between(given: Volume, other: Volume) -> np.ndarray:
    """From the world of `given` to that of `other`. Raises ScanError unless they show one head."""
    try:
        return find_motion(other, given)
    except RegistrationError as error:
        raise ScanError(f"Its scans cannot be aligned: {error}.") from error


def on_grid_of(source: Volume, other: Volume) -> Volume:
    """Another scan of the same person, registered if its grid differs."""
    motion = STILL if same_grid(other, source) else motion_between(source, other)
    return _onto(_moved(other, motion), source)[0]


def resampled(volume: Volume, like: Volume, order: int) -> Volume:
    """By splines of that order. Labels are 0 beyond their grid, and an image keeps its edge."""
    if same_grid(volume, like):
        return volume
    voxels, to_indices = volume.voxels, np.linalg.inv(volume.affine) @ like.affine
    values = ndimage.affine_transform(
        voxels,
        to_indices,
        0,
        like.voxels.shape,
        order=order,
        mode="nearest" if order else "grid-constant",
    )
    return like.with_voxels(values.clip(voxels.min()) if order else values)


def anatomical_axes(volume: Volume) -> list[int]:
    """The voxel axes that run nearest to left-right, back-front and foot-head."""
    return np.argsort(io_orientation(volume.affine)[:, 0]).tolist()


def axial(volume: Volume) -> np.ndarray:
    """A view of the voxels as a stack of axial slices."""
    return np.moveaxis(volume.voxels, anatomical_axes(volume)[2], 0)


def air_level(slices: np.ndarray) -> float:
    """Zero, unless an earlier normalisation put the air below it."""
    return min(float(np.quantile(slices[:, ::4, ::4], 0.1)), 0.0)


def above_air(slices: np.ndarray) -> np.ndarray:
    return slices - air_level(slices)


def outline(slices: np.ndarray) -> np.ndarray:
    """The head in each slice: all that is brighter than air, with gaps closed and holes filled."""
    blurred = ndimage.gaussian_filter(np.ascontiguousarray(slices), OUTLINE_BLUR, axes=(1, 2))
    bright = blurred[blurred > blurred.mean()]
    if not bright.size or bright.mean() <= 0:
        raise ScanError("A scan of the pair shows no head: its voxels have one value. Replace it.")
    rim = OUTLINE_GAP + 1  # so that the air is one piece, even where the head meets the edge
    solid = np.pad(blurred > OUTLINE_LEVEL * bright.mean(), ((0, 0), (rim, rim), (rim, rim)))
    solid = ndimage.binary_closing(solid, _IN_PLANE, OUTLINE_GAP)
    pieces, _ = ndimage.label(~solid, np.pad(_IN_PLANE, ((1, 1), (0, 0), (0, 0))))
    return pieces[:, rim:-rim, rim:-rim] != pieces[:, :1, :1]


def _moved(volume: Volume, motion: np.ndarray) -> Volume:
    return Volume(volume.voxels, np.linalg.inv(motion) @ volume.affine)


def _onto(volume: Volume, like: Volume) -> tuple[Volume, np.ndarray]:
    """On the grid of `like`, with air where it does not reach; and its reach, as axial slices."""
    aligned = like.with_voxels(
        volume.voxels if same_grid(volume, like) else onto(volume, like, STILL)
    )
    air = float(np.quantile(volume.voxels[::4, ::4], 0.1))
    return like.with_voxels(np.nan_to_num(aligned.voxels, nan=air)), np.isfinite(axial(aligned))
