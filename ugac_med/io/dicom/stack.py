"""Frames into one regular grid, or the reason why they are none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ugac_med.errors import ScanError
from ugac_med.findings import Kind
from ugac_med.io.checks import MIN_SLICES, NotAVolumeError, check_affine, check_shape
from ugac_med.io.dicom.header import Frame
from ugac_med.io.dicom.tilt import Tilt
from ugac_med.volume import LPS_TO_RAS

SAME_COSINE = 5e-4  # moves the far edge of a 200 mm slice by 0.1 mm
ORTHONORMAL = 1e-2
SAME_PIXEL_SPACING = 5e-4  # relative
SAME_POSITION_MM = 0.01
MAX_SHEAR_MM = 0.1
MAX_STEP_ERROR = 0.05  # of the step
NOTABLE_OFFSET_MM = 0.1
OTHER_PLANE_COSINE = np.cos(np.radians(30))
MAX_TILT_DEGREES = 45  # gantries reach 30
ROUNDINGS_MM = (0.1, 0.01)
MAX_ROUNDING_ERROR = 0.8  # of the rounding: half of it, and the error of the fitted line

TILTED = Kind(
    "tilted", "warning", "Its gantry was tilted by {degrees:.1f}°; it was resampled to be upright."
)
ROUNDED = Kind(
    "rounded_positions",
    "warning",
    "Its positions are rounded to {mm} mm; an even stack was fitted.",
)
OFF_GRID = Kind(
    "off_grid", "warning", "Its slices lie up to {mm:.2f} mm from where an even spacing puts them."
)


@dataclass(frozen=True, eq=False)
class Stack:
    """Frames in order along the normal, and the affine from (column, row, slice) to RAS mm."""

    frames: tuple[Frame, ...]
    affine: np.ndarray
    warnings: tuple[str, ...]
    tilt: Tilt | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, columns = self.frames[0].size
        more_columns, more_rows = self.tilt.margin if self.tilt else (0, 0)
        return columns + more_columns, rows + more_rows, len(self.frames)

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    def position(self, depth: int) -> Sequence[float]:
        """Of a slice's first pixel, in LPS. As its source states it, unless it was moved."""
        moved = LPS_TO_RAS @ self.affine @ (0, 0, depth, 1)
        return moved[:3].tolist() if self.tilt else self.frames[depth].position


def planning_image(frames: Sequence[Frame]) -> Frame | None:
    """The one image that cuts across a stack of all the others, if there is such a one."""
    if len(frames) <= MIN_SLICES:
        return None
    cosines = np.array([frame.orientation for frame in frames])
    usual = np.median(cosines, axis=0)
    odd = np.flatnonzero(np.abs(cosines - usual).max(axis=1) > SAME_COSINE)
    if len(odd) != 1:
        return None
    own, theirs = (np.cross(*six.reshape(2, 3)) for six in (cosines[odd[0]], usual))
    return frames[odd[0]] if abs(own @ theirs) < OTHER_PLANE_COSINE else None


def stack_frames(frames: Sequence[Frame]) -> Stack:
    """Positions alone decide the order: names and instance numbers lie. Raises ScanError."""
    if len(frames) < MIN_SLICES:
        advice = " If the series has more files, give their folder." * (len(frames) == 1)
        raise NotAVolumeError(f"It has fewer than {MIN_SLICES} slices ({len(frames)}).{advice}")
    axes = _axes(frames)
    row_spacing, column_spacing = _pixel_spacing(frames)
    positions = np.array([frame.position for frame in frames])
    order = np.argsort(positions @ axes[2], kind="stable")
    positions, warnings = _unrounded(positions[order], axes[2])
    offsets = (positions - positions[0]) @ axes.T
    degrees = _shear(offsets, is_ct=frames[0].acquisition.modality == "CT")
    try:
        step, off_grid = _step(offsets[:, 2])
    except ScanError as error:
        if not degrees:
            raise
        raise ScanError(
            f"{error} Its gantry was also tilted by {degrees:.1f}°. If no slice is missing, "
            "convert it with dcm2niix, which resamples for both."
        ) from None
    affine = np.eye(4)
    affine[:3, :3] = axes.T * (column_spacing, row_spacing, step)
    affine[:3, 3] = positions[0]
    tilt = None
    if degrees:
        shifts = offsets[:, :2] / (column_spacing, row_spacing)
        corner = np.floor(shifts.min(axis=0).round(3))
        affine[:3, 3] += affine[:3, :2] @ corner
        tilt = Tilt(shifts - corner)
        warnings += (TILTED(degrees=degrees),)
    in_order = tuple(frames[index] for index in order)
    stack = Stack(in_order, LPS_TO_RAS @ affine, warnings + off_grid, tilt)
    check_shape(stack.shape)
    check_affine(stack.affine, stack.shape)
    return stack


def _axes(frames: Sequence[Frame]) -> np.ndarray:
    """Unit vectors as rows: along an image row, along a column, and the normal."""
    cosines = np.array([frame.orientation for frame in frames])
    if np.abs(cosines - cosines[0]).max() > SAME_COSINE:
        raise _mixed_orientations(cosines)
    in_plane = cosines[0].reshape(2, 3)
    if np.abs(in_plane @ in_plane.T - np.eye(2)).max() > ORTHONORMAL:
        raise ScanError("Its orientation is damaged: it is not two perpendicular unit vectors.")
    axes = np.vstack([in_plane, np.cross(*in_plane)])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _mixed_orientations(cosines: np.ndarray) -> ScanError:
    """Views from many sides are a localizer; a stack with some tilted slices is a broken scan."""
    counts = Counter(map(tuple, cosines.round(3).tolist()))
    normals = np.cross(cosines[:, :3], cosines[:, 3:])
    crosses_planes = np.abs(normals @ normals[0]).min() < OTHER_PLANE_COSINE
    if crosses_planes and (len(counts) >= 3 or max(counts.values()) < MIN_SLICES):
        return NotAVolumeError(
            f"It has mixed orientations ({len(counts)}), as a localizer or a set of views does."
        )
    return ScanError("Its slices have mixed orientations, so they form no single stack.")


def _pixel_spacing(frames: Sequence[Frame]) -> tuple[float, ...]:
    spacings = np.array([frame.pixel_spacing for frame in frames])
    if spacings.min() <= 0:
        raise ScanError("Its pixel spacing is not positive.")
    if np.abs(spacings / spacings[0] - 1).max() > SAME_PIXEL_SPACING:
        raise ScanError("Its slices differ in pixel spacing.")
    if len({frame.size for frame in frames}) > 1:
        raise ScanError("Its slices differ in size (rows and columns).")
    return frames[0].pixel_spacing


def _unrounded(positions: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """An even stack, if rounding its positions explains all that is uneven in these."""
    steps = np.arange(len(positions)) - (len(positions) - 1) / 2
    step = steps @ (positions @ normal) / (steps @ steps)
    even = positions.mean(axis=0) + np.outer(steps * step, normal)
    error = np.abs(even - positions).max()
    for rounding in ROUNDINGS_MM:
        is_rounded = np.abs(positions / rounding - (positions / rounding).round()).max() < 1e-2
        if is_rounded and SAME_POSITION_MM / 10 < error <= MAX_ROUNDING_ERROR * rounding < step / 4:
            return even, (ROUNDED(mm=rounding),) if error > SAME_POSITION_MM else ()
    return positions, ()


def _shear(offsets: np.ndarray, *, is_ct: bool) -> float:
    """The tilt of a CT's gantry in degrees, or 0. Any other shift within the plane is a fault."""
    shear = np.linalg.norm(offsets[:, :2], axis=1).max()
    if shear <= MAX_SHEAR_MM or offsets[-1, 2] <= SAME_POSITION_MM:
        return 0.0
    degrees = float(np.degrees(np.arctan2(shear, offsets[-1, 2])))
    off_line = np.abs(offsets - np.outer(offsets[:, 2] / offsets[-1, 2], offsets[-1])).max()
    if is_ct and off_line <= MAX_SHEAR_MM and degrees <= MAX_TILT_DEGREES:
        return degrees
    raise ScanError(
        f"Its stack is sheared by {degrees:.1f}°: slices are shifted in their plane by up to "
        f"{shear:.2f} mm, and the limit is {MAX_SHEAR_MM} mm. Resample it to an upright grid."
    )


def _step(depths: np.ndarray) -> tuple[float, tuple[str, ...]]:
    """The distance between slices, from their sorted depths along the normal."""
    gaps = np.diff(depths)
    distinct = 1 + np.count_nonzero(gaps > SAME_POSITION_MM)
    if distinct < len(depths):
        raise ScanError(
            f"It has {len(depths)} images at {distinct} positions: a time series, several "
            "volumes, or duplicate slices that differ. Extract the one volume to translate."
        )
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    worst = gaps[np.abs(gaps - usual).argmax()]
    if abs(worst - usual) > MAX_STEP_ERROR * usual:
        multiples = gaps / usual
        in_step = np.abs(multiples - multiples.round()).max() <= 2 * MAX_STEP_ERROR
        missing = int(multiples.round().sum()) - len(gaps) if in_step else 0
        cause = f"Slices are missing ({missing}), so its" if missing > 0 else "Its"
        raise ScanError(
            f"{cause} slice spacing is uneven: a gap of {worst:.3g} mm where {usual:.3g} is usual."
        )
    step = float(depths[-1] / len(gaps))
    drift = np.abs(depths - step * np.arange(len(depths))).max()
    off_grid = OFF_GRID(mm=float(drift))
    if drift > max(MAX_STEP_ERROR * step, NOTABLE_OFFSET_MM):
        raise ScanError(f"Its slice spacing is uneven. {off_grid}")
    return step, (off_grid,) if drift > NOTABLE_OFFSET_MM else ()
