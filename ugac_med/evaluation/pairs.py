"""Two real scans of one person, on one grid, and the part of it that is scored."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation
from scipy import ndimage

from ugac_med.data.registration import RegistrationError, align_rigidly, rigid_motion
from ugac_med.errors import ScanError
from ugac_med.exams.contrast import shows_outline_best
from ugac_med.transforms.magnitude import as_magnitude
from ugac_med.volume import Volume

GRID_TOLERANCE_MM = 1e-3
MIN_SHARED = 0.3  # of the source's head, which the target must reach
MIN_DICE = 0.7  # between the two outlines after registration
MIN_SIDE = 12  # voxels across an axial slice: SSIM's window must fit

# The outline defines the scores, so it must not follow changes to the model's own head mask.
OUTLINE_BLUR = 1.5
OUTLINE_LEVEL = 0.245
OUTLINE_GAP = 5
MARGIN = 6  # voxels kept around the head: more than any filter of the scores reaches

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
        head: (Z, A, B), where the head is and both scans reach.
        real: (Z, A, B), the target in multiples of its mean there.
        box: where the arrays lie in the whole stack of slices.
        units: of the target, if it has any.
        moved: if the target had to be brought from another grid: that scan, and the rigid motion
            from the source's world to its own.
    """

    source: Volume
    head: np.ndarray = field(repr=False)
    real: np.ndarray = field(repr=False)
    box: tuple[slice, ...]
    units: Units | None
    moved: tuple[Volume, np.ndarray] | None

    @classmethod
    def of(
        cls,
        source: Volume,
        target: Volume,
        domain: str = "",
        window: tuple[float, float] | None = None,
    ) -> "Pair":
        """`domain` is the target's name, and `window` its range if it has calibrated units.

        The head is outlined in the source, unless the target shows it better.
        Raises ScanError if the scans show no head, or cannot be aligned.
        """
        if min(axial(source).shape[1:]) < MIN_SIDE:
            raise ScanError(f"Its axial slices are under {MIN_SIDE} voxels wide: too small a scan.")
        if not window:
            target = as_magnitude(target)
        moved = None if same_grid(source, target) else (target, _motion(target, source))
        if moved:
            target, reached = _aligned(*moved, source)
        given, real = (above_air(axial(volume)) for volume in (as_magnitude(source), target))
        outline_of_target = shows_outline_best(domain)
        head = outline(real if outline_of_target else given)
        if moved:
            _check_alignment(head, outline(given if outline_of_target else real), reached)
            head &= reached
        if window:
            real = axial(target).clip(*window) - window[0]
        if not real[head].std() > 0:
            raise ScanError("The real scan to compare with is blank inside the head. Replace it.")
        (extent,) = ndimage.find_objects(head.view(np.uint8))
        box = (extent[0], *(slice(max(s.start - MARGIN, 0), s.stop + MARGIN) for s in extent[1:]))
        mean = float(real[head].mean())
        units = Units(*window, mean) if window else None
        return cls(source, head[box].copy(), real[box] / mean, box, units, moved)

    @property
    def registered(self) -> bool:
        return self.moved is not None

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
        if same_grid(annotation, self.source):
            return self.cut(annotation)
        follows = self.moved and same_grid(annotation, self.moved[0])
        motion = self.moved[1] if self.moved and follows else np.eye(4)
        to_indices = np.linalg.inv(annotation.affine) @ motion @ self.source.affine
        voxels = ndimage.affine_transform(
            annotation.voxels,
            to_indices,
            0,
            self.source.voxels.shape,
            order=0,
            mode="grid-constant",
        )
        return self.cut(self.source.with_voxels(voxels))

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


def on_grid_of(source: Volume, other: Volume) -> Volume:
    """Another scan of the same person, registered if its grid differs."""
    return other if same_grid(other, source) else _aligned(other, _motion(other, source), source)[0]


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


def _motion(target: Volume, source: Volume) -> np.ndarray:
    try:
        return rigid_motion(target, source)
    except RegistrationError as error:
        raise _misaligned(str(error)) from error


def _aligned(target: Volume, motion: np.ndarray, source: Volume) -> tuple[Volume, np.ndarray]:
    """The target on the source's grid, and the axial slices of where it reaches."""
    aligned = source.with_voxels(align_rigidly(target, source, motion))
    filled = np.nan_to_num(aligned.voxels, nan=float(np.quantile(target.voxels, 0.1)))
    return source.with_voxels(filled), np.isfinite(axial(aligned))


def _check_alignment(head: np.ndarray, other: np.ndarray, reached: np.ndarray) -> None:
    if head[reached].sum() < MIN_SHARED * max(head.sum(), other.sum()):
        raise _misaligned("they overlap too little")
    if 2 * (head & other)[reached].sum() < MIN_DICE * (head[reached].sum() + other[reached].sum()):
        raise _misaligned("the outlines of the heads do not match")


def _misaligned(cause: str) -> ScanError:
    return ScanError(
        f"The two scans cannot be aligned: {cause}. Check that they show one person, "
        "or bring them to one grid first."
    )
