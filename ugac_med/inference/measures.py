"""What is measured of a scan, on its own grid and with its air at zero. Nothing here judges."""

from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from ugac_med.inference import orientation
from ugac_med.inference.sections import Sections, blurred, upright
from ugac_med.transforms.grid import forwards
from ugac_med.volume import Volume

TINY = 0.01  # of typical brain
EVEN_MM = 3.0  # over longer steps, a slab changes alike whatever its header says
THINNEST_MM = 55  # that shows which way a head lies
NEAREST_COPY_MM = 24
PATCH, FEWEST_PATCHES = 13, 5  # its side, in coarse pixels
NORMAL_MAD = 0.6745
TAIL = 0.12  # of the brain: more than the vessels that a contrast agent makes bright


class Measures:
    """Each is taken when it is first asked for. Intensities are in multiples of typical brain."""

    def __init__(self, volume: Volume) -> None:
        self._volume, self._sections = volume, Sections.of(volume)
        self._image, self._brain = self._sections.coarse, self._sections.brain
        self.length_mm = self._sections.length_mm

    @cached_property
    def corners(self) -> float:
        """The brightness of the darkest, over what is bright in the middle of the slices."""
        slices = self._sections.stored
        _, height, width = slices.shape
        middle = slices[:, height // 4 : height - height // 4, width // 4 : width - width // 4]
        side = max(min(height, width) // 32, 1)  # single pixels would be at the mercy of noise
        ends = slice(side), slice(-side, None)
        darkest = min(np.median(slices[:, rows, columns]) for rows in ends for columns in ends)
        return _ratio(darkest, np.quantile(middle, 0.75))

    @cached_property
    def negative(self) -> float:
        """The share of the brain that lies well below zero."""
        values = blurred(self._image, 2.5)[self._brain]
        bright = np.quantile(np.abs(self._image[self._brain]), 0.75)
        return float(np.mean(values < -0.25 * bright - 0.5 * self.noise))

    @cached_property
    def clipped(self) -> float:
        """The share of the tissue that has the highest value."""
        stored = self._sections.stored
        return float(np.mean(stored[stored >= stored.mean()] == stored.max()))

    @cached_property
    def structure(self) -> float:
        """How much the inside typically varies over a few millimetres, as gyri do."""
        folds = blurred(self._image, 0.7) - self._sections.local_mean(self._brain, 6)
        return float(np.median(np.abs(folds[self._brain])))

    @cached_property
    def noise(self) -> float:
        """Its σ in pixels of 1 mm or more, by second differences on both axes, which skip edges."""
        step = max(int(np.ceil(self._sections.stored_mm - 0.25)), 1)
        some = (..., slice(None, None, step), slice(None, None, step))
        curvature = np.outer([1, -2, 1], [1, -2, 1])[None] / 6
        rest = ndimage.correlate(self._sections.fine[some], curvature)
        inside = rest[self._sections.finely(self._brain)[some]]
        return float(np.median(np.abs(inside))) / NORMAL_MAD if inside.size else 0.0

    @cached_property
    def edges_mm(self) -> list[float]:
        """Their width along the sharper axis, and along the other, which may cross slices."""
        inside = self._sections.finely(self._brain)
        smooth = blurred(self._sections.fine, 0.8)

        def width(axis: int) -> float:
            slope = np.gradient(smooth, axis=axis)
            return _ratio(slope[inside].std(), np.gradient(slope, axis=axis)[inside].std())

        return sorted([width(1), width(2)])

    @cached_property
    def repeat(self) -> float:
        """The highest correlation of its fine detail with itself, far away along an axis."""
        fine = self._sections.fine
        detail = (fine - blurred(fine, 1.5)).clip(-0.1, 0.1)

        def along(axis: int) -> float:
            side = detail.shape[axis]
            power = np.abs(fft.rfft(detail, 2 * side, axis)) ** 2
            shifted = fft.irfft(power.sum(axis=(0, 3 - axis)))[:side]
            return _ratio(np.abs(shifted[NEAREST_COPY_MM:]).max(initial=0), shifted[0])

        return max(along(1), along(2))

    @cached_property
    def streaks(self) -> float:
        """How much more signal lies in the air before and behind the head than beside it.

        Or the reverse: motion smears the head along the axis of phase encoding alone.
        """
        along, across = (self._image[band] for band in self._air)
        return float(abs(np.median(along) - np.median(across))) if along.size else 0.0

    @cached_property
    def smear(self) -> float:
        """How much softer the outline is along one axis, times the signal that left it that way.

        Thick slices that were resampled soften it too, but leave the air dark.
        """
        sections, (along, across) = self._sections, (self._image[band] for band in self._air)
        if not along.size:
            return 0.0
        rim = sections.finely(self._upper & sections.head & ~_eroded(sections.head, 11))
        smooth = blurred(sections.fine, 0.7)
        first, second = (
            np.quantile(np.abs(np.gradient(smooth, axis=n))[rim], 0.98) for n in (2, 1)
        )
        return float(np.log(_ratio(first + TINY, second + TINY)) * (along.mean() - across.mean()))

    @cached_property
    def crushed(self) -> float:
        """The share of the head that is black. Even bone has some signal."""
        return float(np.mean(self._sections.fine[self._sections.finely(self._inside)] < 0.015))

    @cached_property
    def darkest(self) -> float:
        """In the head, whose bone, vessels or fluid are always dark. Only axial slices tell."""
        return float(np.quantile(self._image[self._inside], 0.01)) * self._sections.is_axial

    @cached_property
    def shading(self) -> float:
        """The brightest over the darkest part of a smooth field, fitted to the usual tissue."""
        places = self._sections.places[:, self._brain]
        places = np.vstack([np.ones(places.shape[1]), places - places.mean(axis=1, keepdims=True)])
        terms = np.stack([a * b for a, b in combinations_with_replacement(places, 2)], axis=1)
        values = np.log(self._image[self._brain].clip(TINY))
        field = np.full(len(values), np.quantile(values, 0.35))
        for width in (0.3, 0.25, 0.2, 0.2, 0.15, 0.15, 0.15):
            # Fluid loses its say, and what is bright sooner: a tumour may fill half a brain.
            excess = (values - field) / width
            weights = 1 / (1 + np.where(excess > 0, 2 * excess, excess) ** 2)
            field = terms @ np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        return float(np.exp(np.ptp(np.quantile(field, [0.03, 0.97]))))

    def patchiness(self, share: float) -> tuple[float, float]:
        """How much darker and brighter than usual this quantile of the brain gets in places."""
        brain = np.where(self._brain, self._image, np.nan)
        windows = sliding_window_view(brain, (PATCH, PATCH), (1, 2))[:, ::4, ::4]
        values = np.sort(windows.reshape(-1, PATCH**2))
        counts = np.isfinite(values).sum(axis=1)
        levels = values[np.arange(len(values)), (share * counts).astype(int)]
        if len(levels := levels[counts > 0.6 * PATCH**2]) < FEWEST_PATCHES:
            return 1.0, 1.0
        low, usual, high = np.quantile(levels, [0.05, 0.5, 0.95]).clip(TINY)
        return usual / low, high / usual

    @cached_property
    def spread(self) -> float:
        """The contrast between grey and white matter, without the shading and the fluid."""
        return float(np.ptp(np.quantile(self._even[self._brain], [0.3, 0.8])))

    @cached_property
    def dark(self) -> float:
        """The share of the brain that is far darker than the rest. Only axial slices tell."""
        return float(np.mean(self._image[self._brain] < 0.3)) * self._sections.is_axial

    @cached_property
    def void(self) -> float:
        """The share of the brain in wide black patches on one side alone, unlike the ventricles."""
        black = ndimage.maximum_filter(self._image, 7, axes=(1, 2)) < 0.2
        left, right = np.flatnonzero(self._brain.any(axis=(0, 2)))[[0, -1]]
        opposite = self._image.take(left + right - np.arange(black.shape[1]), 1, mode="clip")
        alone = black & (ndimage.minimum_filter(opposite, 5, axes=(1, 2)) > 0.4)
        return float(np.mean(alone[self._brain])) * self._sections.is_axial

    @cached_property
    def darkest_line(self) -> float:
        """What is bright along it, of the lines that run right across the brain's middle part."""
        inside, levels = self._upper & self._sections.head, [1.0]
        for axis in (1, 2) if self._sections.is_axial else ():
            image, head, brain = (
                np.moveaxis(m, axis, 0) for m in (self._image, inside, self._brain)
            )
            sizes = brain.sum(axis=(1, 2))
            lines = np.flatnonzero(sizes > sizes.max() / 2)
            levels += [np.quantile(image[n][head[n] | brain[n]], 0.8) for n in lines]
        return float(min(levels))

    @cached_property
    def dented(self) -> float:
        """The share by which the outline misses its ellipse. Only upper axial slices are one."""
        misses = [0.0]
        head = self._sections.head
        for plane in head[len(head) // 2 :] * self._sections.is_axial:
            if len(points := np.argwhere(plane)) > 2:
                points = points - points.mean(axis=0)
                radii = np.sum(points @ np.linalg.pinv(np.cov(points.T)) * points, axis=1)
                misses.append(float(np.mean(radii > 4)))  # it ends at two standard deviations
        return max(misses)

    @cached_property
    def bright_fluid(self) -> list[float]:
        """Thin bright lines over thin dark ones, in each half. Sulci are such lines."""
        lines = self._image / np.maximum(ndimage.median_filter(self._image, (1, 5, 5)), TINY)
        return [_skew(lines[half], TAIL) for half in self._halves]

    @cached_property
    def bright_tail(self) -> float:
        """The brightest parts over the darkest, whatever their width. Blur leaves it as it is."""
        return _skew(self._even[self._brain], 0.03)

    @cached_property
    def bright_cortex(self) -> list[float]:
        """Of the tissue beside dark fluid against that far from it, in each half that has both."""
        even, found = self._even, []
        from_fluid = np.stack([ndimage.distance_transform_cdt(plane >= 0.72) for plane in even])
        for half in self._halves:
            cortex, deep = half & (from_fluid == 2), half & (from_fluid > 4)
            if cortex.any() and deep.any():
                rim = _ratio(np.median(even[cortex]), np.median(even[deep]))
                tail = _skew(even[half & (from_fluid > 1)], TAIL)
                # In a harsh T1 the cortex passes for fluid, and so shows as a wide grey band.
                grey = np.mean((even[half] > 0.45) & (even[half] < 0.8))
                found.append(rim * tail**0.1 - float(grey))
        return found

    @cached_property
    def unevenness(self) -> float:
        """A head changes about as fast along each axis, if their millimetres are true."""
        if min(self._shrunk.shape) < 3:
            return 1.0
        scaled, steps = orientation.scaled(self._shrunk), []
        for axis, side in enumerate(scaled.shape):
            before, after = scaled.narrow(axis, 0, side - 1), scaled.narrow(axis, 1, side - 1)
            solid = torch.maximum(before, after) > 0.5
            steps.append(_ratio((after - before)[solid].abs().sum().item(), solid.sum().item()))
        return _ratio(max(steps), np.median(steps))

    @cached_property
    def pose(self) -> tuple[int, float]:
        """The likeliest of the poses other than upright, and how likely it is."""
        if min(self._shrunk.shape) * EVEN_MM < THINNEST_MM:
            return 0, 0.0
        cube = orientation.cube_of(orientation.coarse(self._shrunk, (EVEN_MM,) * 3))
        return orientation.pose_of(cube)

    @cached_property
    def _upper(self) -> np.ndarray:
        """The face and the base of the skull lie in the lower slices."""
        return np.arange(len(self._image))[:, None, None] >= len(self._image) // 3

    @cached_property
    def _inside(self) -> np.ndarray:
        return self._brain | (
            _eroded(self._sections.head, 5) & self._upper & self._sections.is_axial
        )

    @cached_property
    def _air(self) -> list[np.ndarray]:
        """Beside the upper head, and before and behind it. Both are empty, or neither."""
        head = self._sections.head
        is_high = np.arange(len(head))[:, None, None] >= len(head) // 2
        air = ~ndimage.maximum_filter(head, 5, axes=(1, 2)) & is_high
        first, second = (air & ndimage.maximum_filter1d(head, 21, axis) for axis in (1, 2))
        bands = [first & ~second, second & ~first]
        return [band & (self._sections.is_axial and all(map(np.any, bands))) for band in bands]

    @cached_property
    def _halves(self) -> list[np.ndarray]:
        """Of the brain. A tumour may spoil one."""
        rows = np.indices(self._brain.shape)[1]
        is_left = rows <= rows[self._brain].mean()
        return [half for half in (self._brain & is_left, self._brain & ~is_left) if half.any()]

    @cached_property
    def _shrunk(self) -> torch.Tensor:
        voxels, spacing = upright(self._volume)
        return orientation.coarse(torch.from_numpy(forwards(voxels)), tuple(spacing), EVEN_MM)

    @cached_property
    def _even(self) -> np.ndarray:
        """The image over the level of the tissue nearby."""
        rough = self._image / np.maximum(self._sections.local_mean(self._brain, 15), TINY)
        tissue = self._brain & (rough > 0.8) & (rough < 1.4)
        return self._image / np.maximum(self._sections.local_mean(tissue, 15), TINY)


def _eroded(masks: np.ndarray, side: int) -> np.ndarray:
    return ndimage.minimum_filter(masks, side, mode="constant", axes=(1, 2))


def _skew(values: np.ndarray, share: float) -> float:
    low, middle, high = np.quantile(values, [share, 0.5, 1 - share])
    return float((high - middle + TINY / 2) / (middle - low + TINY / 2))


def _ratio(above: float | np.floating, below: float | np.floating) -> float:
    return max(float(above), 0) / max(float(below), 1e-9)
