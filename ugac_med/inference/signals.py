"""What is measured of a scan and its translation, for the verdict. Nothing here judges."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ugac_med.inference import orientation
from ugac_med.inference.sampling import Sampled, upright
from ugac_med.losses.distribution import GeneralizedGaussian
from ugac_med.transforms.head import head_mask

PIXEL_MM = 1.9
SCALP_MM = 21.5  # with the skull, which look alike in every contrast
EVEN_MM = 3.0  # over longer steps, a slab changes alike whatever its header says
THINNEST_MM = 55  # that shows which way a head lies
TINY = 0.01  # on the model's scale, where tissue is about 1
COARSE_MM = 5  # noise averages out over this
GAINS = (0.5, 2.0)  # beyond these, a round trip has failed
STRIDE = 4  # among the pixels whose σ is taken. The head's mask is made of such blocks
LEAST_COVERED = 0.9  # of the brain, by a further input, for its contrast to show

Signals = dict[str, float]
# (Z, Y, X) slices and the indices wanted, to (wanted, 3, Y, X): the image, α and β.
Leg = Callable[[Tensor, Tensor], Tensor]


def measure(
    voxels: Tensor, affine: np.ndarray, there: Leg, back: Leg, translated: Tensor | None = None
) -> Signals:
    """Of prepared (inputs, Z, Y, X) voxels. `affine` takes X, Y and Z to the world.

    `translated` is what `there` gave for all the slices, if that is at hand.
    """
    slices, head = voxels[0], head_mask(voxels[0].numpy().T).T
    sampled = Sampled.of(head, affine)
    which, inside = torch.from_numpy(sampled.which), torch.from_numpy(sampled.head)
    outputs = there(slices, which) if translated is None else translated[which]
    given, returned = slices[which], back(outputs[:, 0], torch.arange(len(which)))

    def typical(values: Tensor) -> float:
        return ((values * inside).sum(dim=(1, 2)) / inside.sum(dim=(1, 2))).quantile(0.5).item()

    view = _View(sampled, float(np.linalg.norm(affine[:3, 0])))
    source, translation = view.shrunk(given), view.shrunk(outputs[:, 0])
    again = view.shrunk(returned[:, 0])
    # A model may rightly undo one gain over the whole scan, or a scalp without fat.
    gain = _ratio(again[view.brain].mean(), source[view.brain].mean())
    drift = view.local_mean(again - gain * source, view.brain, COARSE_MM)[view.brain]
    signals = {
        "sigma": typical(GeneralizedGaussian(outputs[:, 1], outputs[:, 2]).sigma),
        "relative_sigma": _relative_sigma(outputs, inside),
        "return_sigma": _relative_sigma(returned, inside),
        "round_trip": typical((returned[:, 0] - given * np.clip(gain, *GAINS)).abs()),
        "drift": _ratio(np.sqrt(np.mean(drift**2)), again[view.brain].mean()),
        "height_mm": sampled.height_mm,
        "length_mm": sampled.length_mm,
        "air": _air(given),
    }
    signals |= geometry(slices, affine) | _quality(view, source) | _contrast(view, source)
    signals |= _result(view, source, translation)
    signals |= {"stray": _stray(view, source), "dented": _dented(sampled)}
    for index, other in enumerate(map(view.shrunk, voxels[1:, which]), 1):
        if np.mean(other[view.brain] > 0) >= LEAST_COVERED:
            signals |= {f"{name}_{index}": each for name, each in _contrast(view, other).items()}
    if translated is not None:
        signals["whole_sigma"] = _relative_sigma(translated, torch.from_numpy(head))
    return signals


def _relative_sigma(outputs: Tensor, inside: Tensor) -> float:
    """The rmse that (Z, 3, Y, X) outputs claim, in multiples of their mean."""
    some = (..., slice(None, None, STRIDE), slice(None, None, STRIDE))
    inside = inside[some]
    image, scale, shape = (each[inside] for each in outputs[some].unbind(1))
    claimed = GeneralizedGaussian(scale, shape).sigma.square().mean().sqrt()
    return _ratio(claimed.item(), max(image.mean().item(), TINY))


class _View:
    """The sampled slices, cut to the head, in pixels of about PIXEL_MM."""

    def __init__(self, sampled: Sampled, pixel_mm: float) -> None:
        (box,) = ndimage.find_objects(sampled.head.any(axis=0).view(np.uint8))
        self._box, self._factor = (..., *box), max(round(PIXEL_MM / pixel_mm), 1)
        self.mm = pixel_mm * self._factor
        self.head = self.shrunk(torch.from_numpy(sampled.head)) > 0.4
        depth = np.stack([ndimage.distance_transform_edt(np.pad(s, 1)) for s in self.head])
        depth = depth[:, 1:-1, 1:-1] * self.mm
        if sampled.is_axial:  # the base of the skull reaches into the lowest slices
            depth[: len(depth) // 3] = 0
        self.brain = depth >= min(SCALP_MM, depth.max() / 2) if depth.any() else self.head

    def shrunk(self, slices: Tensor) -> np.ndarray:
        cut = slices[self._box].float()
        return functional.avg_pool2d(cut, self._factor, ceil_mode=True).numpy()

    def blurred(self, values: np.ndarray, mm: float) -> np.ndarray:
        return ndimage.gaussian_filter(values, mm / self.mm, axes=(1, 2), truncate=2.5)

    def local_mean(self, values: np.ndarray, among: np.ndarray, mm: float) -> np.ndarray:
        weights = self.blurred(among.astype(np.float32), mm)
        return self.blurred(values * among, mm) / np.maximum(weights, 1e-3)


def _quality(view: _View, image: np.ndarray) -> Signals:
    brain = view.brain
    low, middle, high = np.quantile(image[brain], [0.1, 0.5, 0.9]) + 2 * TINY
    fine = (image - view.blurred(image, PIXEL_MM))[brain].std()
    local = image - view.local_mean(image, brain, 7.5)
    # Fluid would pass for shading. It lies on the side of the longer tail.
    tissue = brain & (local >= 0 if middle / low > high / middle else local <= 0)
    level = view.local_mean(image, tissue, 13)[brain]
    return {
        "level": _ratio(middle, image[view.head].mean()),
        "tail": float(max(middle / low, high / middle)),
        "detail": _ratio(fine, image[brain].mean()),
        "noise": _ratio(fine, local[brain].std()),
        "shading": _ratio(level.std(), level.mean()),
    }


def _contrast(view: _View, image: np.ndarray) -> Signals:
    """Fluid is the bright tail in a T2. Beside dark fluid, cortex is bright in a FLAIR alone."""
    brain = view.brain
    rough = image / np.maximum(view.local_mean(image, brain, 15), TINY)
    tissue = brain & (rough > 0.8) & (rough < 1.4)
    even = image / np.maximum(view.local_mean(image, tissue, 15), TINY)
    from_fluid = np.stack([ndimage.distance_transform_cdt(plane >= 0.72) for plane in even])
    cortex, deep = brain & (from_fluid == 2), brain & (from_fluid > 4)
    signals = {"bright_fluid": _skew(even[brain], 0.03), "bright_cortex": 0.9}
    if cortex.any() and deep.any():
        rim = _ratio(np.median(even[cortex]), np.median(even[deep]))
        tail = _skew(even[brain & (from_fluid > 1)], 0.05)
        # In a harsh T1 the cortex passes for fluid, and so shows as a wide grey band.
        grey = float(np.mean((even[brain] > 0.45) & (even[brain] < 0.8)))
        signals["bright_cortex"] = rim * tail**0.1 - grey
    return signals


def _stray(view: _View, image: np.ndarray) -> float:
    """How much the air around the head varies, as with noise, ghosts and motion."""
    air = ~ndimage.maximum_filter(view.head, 5, axes=(1, 2))
    return TINY + _ratio(image[air].std() if air.any() else 0, np.median(image[view.brain]))


def _dented(sampled: Sampled) -> float:
    """The share by which the outline misses its ellipse. Only the upper axial slices are one."""
    misses = [0.0]
    for plane in sampled.head[len(sampled.head) // 2 :, ::STRIDE, ::STRIDE] * sampled.is_axial:
        points = np.argwhere(plane)
        if len(points) > 2:
            points = points - points.mean(axis=0)
            radii = np.sum(points @ np.linalg.pinv(np.cov(points.T)) * points, axis=1)
            misses.append(float(np.mean(radii > 4)))  # an ellipse ends at two standard deviations
    return TINY + max(misses)


def _result(view: _View, source: np.ndarray, translation: np.ndarray) -> Signals:
    given, made = source[view.brain], translation[view.brain]
    shared = np.mean((given - given.mean()) * (made - made.mean()))
    quality = _quality(view, translation)
    return {
        "output_level": _ratio(made.mean(), translation[view.head].mean()),
        "output_detail": quality["detail"],
        "output_shading": quality["shading"],
        "holes": float(np.mean(made < 0.5 * np.median(made))) + TINY,
        "output_spread": _ratio(made.std(), made.mean()),
        "likeness": float(shared / max(given.std() * made.std(), 1e-9)),
    }


def geometry(slices: Tensor, affine: np.ndarray) -> Signals:
    signals = {"unevenness": 1.0, "turned": 0.0}
    spacing = tuple(np.linalg.norm(affine[:3, 2::-1], axis=0))
    shrunk = orientation.coarse(slices, spacing, EVEN_MM).numpy().T
    voxels = torch.from_numpy(upright(shrunk, affine)[0].copy())
    if min(voxels.shape) >= 3:
        # A head changes about as fast along each axis, if their millimetres are true.
        scaled = orientation.scaled(voxels)
        steps = []
        for axis, side in enumerate(voxels.shape):
            before, after = scaled.narrow(axis, 0, side - 1), scaled.narrow(axis, 1, side - 1)
            solid = torch.maximum(before, after) > 0.5
            steps.append(_ratio((after - before)[solid].abs().sum().item(), solid.sum().item()))
        signals["unevenness"] = _ratio(max(steps), np.median(steps))
    if min(voxels.shape) * EVEN_MM >= THINNEST_MM:
        cube = orientation.cube_of(orientation.coarse(voxels, (EVEN_MM,) * 3))
        signals["pose"], signals["turned"] = orientation.pose_of(cube)
    return signals


def _air(slices: Tensor) -> float:
    """The slices' corners, over what is bright in their middle."""
    _, height, width = slices.shape
    middle = slices[:, height // 4 : height - height // 4, width // 4 : width - width // 4]
    side = max(min(height, width) // 32, 1)  # single pixels would be at the mercy of noise
    ends = [*range(side), *range(-side, 0)]
    corners = slices[:, ends][:, :, ends]
    return _ratio(corners.median().item(), np.quantile(middle[:, ::2, ::2].numpy(), 0.75))


def _skew(values: np.ndarray, share: float) -> float:
    low, middle, high = np.quantile(values, [share, 0.5, 1 - share])
    return float((high - middle + TINY / 2) / (middle - low + TINY / 2))


def _ratio(above: float | np.floating, below: float | np.floating) -> float:
    """Always positive and finite, since it is compared by its logarithm."""
    return max(float(above), 1e-4) / max(float(below), 1e-4)
