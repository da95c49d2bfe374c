"""Generated heads, for where there is no label map.

Each part is a solid given by its signed distance in millimetres, which is negative inside. Places
are (x, y, z) from the anterior commissure, towards the right, the front and the top. Most parts are
drawn on the right and mirrored; a random warp then parts the two sides.
"""

from functools import reduce
from itertools import pairwise

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ugac_med.simulation.fields import smooth_volume
from ugac_med.simulation.label_maps import BRAIN_TOP, GRID
from ugac_med.simulation.texture import doubled
from ugac_med.simulation.tissues import T, Tissue

STEP_MM = 2  # distances are smooth, so they are worked out at half the resolution
ORIGIN = (BRAIN_TOP[0] - 78, BRAIN_TOP[1] + 17, BRAIN_TOP[2])  # the commissure's voxel
FAR_MM = 30.0
CORTEX_MM = 2.8
GYRUS_MM = 13.0  # from one sulcus to the next

Point = tuple[float, float, float]
Knot = tuple[float, float, float, float]  # a point and a radius


def generate_head(seed: int) -> np.ndarray:
    """A map of tissues on GRID. The same seed gives the same head."""
    head = _Head(seed)
    cerebrum, cerebellum, stem = _cerebrum(head), _cerebellum(head), _stem(head)
    cerebrum = _without(cerebrum, torch.minimum(cerebellum - 2, stem - 3 + (head.z + 12).relu()))
    cavity = _blend(_blend(cerebrum, cerebellum, 24), stem - 2, 16) - 0.5 - 2.5 * head.age
    _paint_head(head, cavity)
    _paint_cortex(head, cerebrum)
    _paint_hindbrain(head, cerebellum, stem)
    _paint_deep_brain(head)
    return head.warped()


class _Head:
    """The canvas, the random numbers, and the solids."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.age = self.uniform(0, 1)
        self.tissues = np.zeros(GRID, np.uint8)
        z, y, x = (
            torch.arange(0, side, STEP_MM).float() - origin
            for side, origin in zip(GRID, ORIGIN, strict=True)
        )
        self.z, self.y, self.side = z[:, None, None], y[:, None], x
        self.x = x.abs()
        self.shape = (len(z), len(y), len(x))

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * float(torch.rand(1, generator=self.generator))

    def noise(self, length_mm: float) -> Tensor:
        length = length_mm / STEP_MM
        return smooth_volume(self.shape, (length, length, length), self.generator)

    def ellipsoid(self, centre: Point, radii: Point, rise: float = 0.0) -> Tensor:
        """`rise` tilts it: the millimetres that it climbs for each one to the front."""
        x, y, z = self.x - centre[0], self.y - centre[1], self.z - centre[2]
        a, b, c = (radius * self.uniform(0.96, 1.04) for radius in radii)
        z = z - rise * y
        level = ((z / c) ** 2 + (y / b) ** 2 + (x / a) ** 2).sqrt_()
        slope = ((z / c**2) ** 2 + (y / b**2) ** 2 + 1e-12 + (x / a**2) ** 2).sqrt_()
        return (level - 1).mul_(level.add_(1e-6 * min(radii))).div_(slope)

    def tube(self, *knots: Knot) -> Tensor:
        """Round cones from knot to knot, exact up to FAR_MM away."""
        distance = torch.full(self.shape, FAR_MM)
        for start, end in pairwise(knots):
            reach = FAR_MM / 2 + max(start[3], end[3])
            lines = (self.x, self.y[:, 0], self.z[:, 0, 0])
            spans = [
                _span((line > min(a, b) - reach) & (line < max(a, b) + reach))
                for line, a, b in zip(lines, start, end, strict=False)
            ]
            x, y, z = self.x[spans[0]], self.y[spans[1]], self.z[spans[2]]
            x, y, z = x - start[0], y - start[1], z - start[2]
            dx, dy, dz, widening = (b - a for a, b in zip(start, end, strict=True))
            along = ((z * dz + y * dy + x * dx) / (dx**2 + dy**2 + dz**2)).clamp_(0, 1)
            away = (x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2
            part = distance[spans[2], spans[1], spans[0]]
            part.copy_(part.minimum(away.sqrt_() - start[3] - along * widening))
        return distance

    def paint(self, distance: Tensor, *layers: tuple[Tissue, float]) -> None:
        """Each layer is a tissue and the distance below which it lies, the outermost first."""
        coarse, fine = _box(distance < layers[0][1] + STEP_MM)
        inside = doubled(distance[coarse]).numpy()
        for tissue, below in layers:
            np.copyto(self.tissues[fine], np.uint8(tissue), where=inside < below)

    def fill(self, distance: Tensor, tissue: Tissue) -> None:
        self.paint(distance, (tissue, 0))

    def warped(self) -> np.ndarray:
        """Each row of voxels shifted sideways and each slice lengthways, by a smooth amount."""
        sway = smooth_volume((GRID[0], GRID[1], 1), (45, 45, 1), self.generator)
        columns = (torch.arange(GRID[2]) + (1.2 * sway).round().long()).clamp_(0, GRID[2] - 1)
        return torch.from_numpy(self.tissues).gather(2, columns).numpy()


def _span(wanted: Tensor) -> slice:
    where = wanted.nonzero()
    return slice(int(where[0]), int(where[-1]) + 1)


def _box(wanted: Tensor) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The box around a coarse mask, in coarse and in fine voxels."""
    mask = wanted.numpy()
    coarse = tuple(_span(torch.from_numpy(mask.any(axes))) for axes in ((1, 2), (0, 2), (0, 1)))
    return coarse, tuple(slice(STEP_MM * s.start, STEP_MM * s.stop) for s in coarse)


def _union(*solids: Tensor) -> Tensor:
    return reduce(torch.minimum, solids)


def _blend(first: Tensor, second: Tensor, width_mm: float) -> Tensor:
    """A union whose seam is rounded."""
    overlap = (first - second).abs_().neg_().add_(width_mm).relu_()
    return torch.minimum(first, second).addcmul_(overlap, overlap, value=-0.25 / width_mm)


def _without(solid: Tensor, hole: Tensor, width_mm: float = 5) -> Tensor:
    return -_blend(-solid, hole, width_mm)


def _cerebrum(head: _Head) -> Tensor:
    dome = head.ellipsoid((0, -17, 12), (head.uniform(65, 72), 86, 64))
    dome = _without(dome, head.z + 22 - 0.1 * (head.y.abs() - 20).relu(), 16)
    temporal = head.ellipsoid((39, -18, -18), (25, 44, 22), rise=-0.3)
    lobes = _blend(dome, temporal, 10)
    return lobes + 0.9 * head.noise(16)


def _cerebellum(head: _Head) -> Tensor:
    return _blend(
        head.ellipsoid((24, -61, -38), (27, 27, 20)), head.ellipsoid((0, -60, -26), (16, 19, 21)), 8
    )


def _stem(head: _Head) -> Tensor:
    axis = head.tube((5, -18, -4, 11), (2, -27, -20, 10), (0, -38, -52, 8), (0, -45, -72, 5))
    cord = head.tube((0, -45, -72, 5), (0, -46, -125, 4.5))
    pons = head.ellipsoid((0, -26, -33), (16, 13, 14))
    peduncles = head.tube((8, -32, -33, 7), (19, -50, -35, 7))
    return _blend(_union(axis, cord, peduncles), pons, 4)


def _paint_head(head: _Head, cavity: Tensor) -> None:
    """Everything around the brain, from the skin inwards."""
    bone = head.uniform(5, 7.5)
    skull = cavity - bone + 0.6 * head.noise(12)
    face = head.ellipsoid((0, 16, -58), (68, 64, 76))
    neck = head.tube((0, -32, -40, 68), (0, -30, -150, head.uniform(48, 58)))
    temples = head.ellipsoid((48, 8, -18), (27, 44, 42))
    nose = head.tube((0, 72, -28, 5), (3, 88, -62, 10))
    ears = head.ellipsoid((77, -26, -36), (5, 14, 26))
    skin = _blend(skull - head.uniform(5, 8), _blend(_union(face, temples), neck, 12), 10)
    head.paint(_blend(skin, _union(nose, ears), 6), (T.SKIN, 0), (T.MUSCLE, -3))

    jaw = head.tube((49, -8, -46, 4), (45, 0, -92, 5), (30, 40, -108, 6), (0, 62, -112, 6))
    teeth = head.tube((28, 24, -82, 6), (22, 54, -83, 6), (0, 68, -84, 5))
    cheeks = head.tube((58, 2, -38, 2.5), (54, 34, -42, 3.5), (44, 54, -46, 5))
    base = head.tube((0, 2, -32, 8), (0, -22, -62, 6))
    petrous = head.tube((16, -12, -44, 6), (56, -34, -44, 11))
    vertebrae = head.tube((0, -24, -72, 8), (0, -25, -125, 10))
    vertebrae = vertebrae.maximum(1.5 - ((head.z + 200) % 17 - 8.5).abs())
    bones = _union(jaw, teeth, cheeks, base, petrous, vertebrae)
    head.paint(bones, (T.BONE, 0), (T.MARROW, -3))
    head.fill(skull.maximum(-72 - head.z), T.BONE)
    head.fill((skull + bone / 2).abs().maximum(-64 - head.z) - 0.7 + 0.8 * head.noise(10), T.MARROW)

    ragged = head.noise(3)
    nasal = head.ellipsoid((0, 46, -52), (14, 38, 24)).maximum(3 - cavity)
    head.fill(nasal, T.MUCOSA)
    passages = (nasal + 2).maximum((head.x - 6 + 2 * ragged).abs() - 1.8)
    sinuses = _union(
        head.ellipsoid((27, 42, -62), (12, 17, 14)), head.ellipsoid((6, 14, -40), (9, 11, 8))
    )
    head.paint((sinuses + 0.7 * ragged).maximum(4 - cavity), (T.BONE, 1.5), (T.AIR, 0))
    throat = head.tube((3, 14, -60, 8), (4, 0, -78, 6), (3, -2, -125, 6))
    canals = head.tube((52, -18, -40, 2.5), (80, -18, -40, 4))
    head.fill(_union(passages, throat, canals), T.AIR)

    orbits = head.tube((31, 56, -36, 16), (18, 24, -30, 5)).maximum(2.5 - cavity)
    head.fill(orbits.maximum(skin + 3), T.FAT)
    recti = (head.tube((x, 54, z, 1.8), (17, 22, -30, 1.8)) for x, z in RECTUS_ENDS)
    head.fill(_union(*recti), T.SKIN)
    head.fill(head.tube((30, 50, -36, 2), (12, 14, -26, 2)), T.NERVE)
    head.paint(head.ellipsoid((32, 59, -36), (12, 12, 12)), (T.SKIN, 1), (T.EYE, 0))
    head.fill(head.ellipsoid((32, 67, -36), (4.5, 2, 4.5)), T.NERVE)  # the lens
    head.fill(head.tube((14, 0, -34, 2.5), (26, -14, -58, 3), (26, -12, -125, 3)), T.ARTERY)
    head.fill(head.tube((32, -28, -56, 4), (37, -20, -125, 5)), T.VEIN)

    head.fill(cavity, T.OUTER_FLUID)
    sinus = (head.x**2 + (cavity + 2) ** 2).sqrt().maximum(-18 - head.z + (head.y + 50).relu())
    head.fill(sinus - 4, T.VEIN)
    head.fill(head.tube((0, -20, -50, 1.7), (0, -10, -32, 1.7), (0, -8, -18, 1.5)), T.ARTERY)


RECTUS_ENDS = ((19, -36), (44, -36), (31, -24), (31, -48))


def _paint_cortex(head: _Head, cerebrum: Tensor) -> None:
    """Sulci run inwards from the zero lines of a random pattern on each hemisphere's surface."""
    bridge = head.ellipsoid((0, -7, 2), (36, 37, 27))  # the callosum, and all below it
    midline = (head.x - 0.4 - 0.8 * head.age).maximum(-bridge)
    insula = head.ellipsoid((41, -3, 2), (1.5, 24, 15))
    sylvian = head.ellipsoid((56, -6, 3), (17, 38, 1.2), rise=-0.4)
    hemisphere = _without(cerebrum, midline)
    coarse, fine = _box(hemisphere < STEP_MM)
    surface = torch.from_numpy(ndimage.gaussian_filter(hemisphere[coarse].numpy(), 1.5))
    folds = _folds(head, surface)
    depth = -hemisphere
    reach = 18 + 4 * head.noise(9) - 12 * (1 - head.x / 22).relu()
    floor = (depth - reach).maximum(8 - bridge).relu()
    clefts = doubled(_union(insula, sylvian)[coarse])
    sulci = doubled(folds).hypot(doubled(floor[coarse])).minimum(clefts + 0.5)
    sulci -= doubled((0.25 + 0.7 * head.age + 0.3 * head.noise(8))[coarse])
    below_pia = _blend(doubled(depth[coarse]), sulci, 4.5).numpy()
    thickness = doubled((CORTEX_MM + 0.3 * head.noise(7)).minimum(bridge + 1)[coarse]).numpy()
    np.copyto(head.tissues[fine], np.uint8(T.CORTEX), where=below_pia > 0)
    np.copyto(head.tissues[fine], np.uint8(T.WHITE), where=below_pia > thickness.clip(0))


def _folds(head: _Head, surface: Tensor) -> Tensor:
    """The signed distance to the nearest sulcus."""
    shape = surface.shape
    frequencies = torch.meshgrid(
        *map(torch.fft.fftfreq, shape[:2]), torch.fft.rfftfreq(shape[2]), indexing="ij"
    )
    waves = torch.stack(frequencies).norm(dim=0) * 2 * GYRUS_MM / STEP_MM
    spectrum = torch.fft.rfftn(torch.randn(shape, generator=head.generator))
    pattern = torch.fft.irfftn(
        spectrum * torch.exp(-(((waves - 1) / 0.3) ** 2).clamp_max(20)), shape
    )
    # Each voxel takes the pattern from nearer the surface, which stands the sulci upright.
    outwards = torch.stack(torch.gradient(surface, spacing=STEP_MM)[::-1], -1)
    shift = 0.7 * outwards * -surface[..., None] / STEP_MM * 2 / torch.tensor(shape[::-1])
    grid = functional.affine_grid(torch.eye(3, 4)[None], [1, 1, *shape], align_corners=False)
    pattern = functional.grid_sample(pattern[None, None], grid + shift, align_corners=False)[0, 0]
    slope = torch.stack(torch.gradient(pattern, spacing=STEP_MM)).square().sum(0).sqrt()
    return pattern / (slope + 0.15 * slope.mean())


def _paint_hindbrain(head: _Head, cerebellum: Tensor, stem: Tensor) -> None:
    # The folia fan out around an axis that runs from ear to ear.
    angle = torch.atan2(head.z + 34, -(head.y + 46 + head.x**2 / 300)) + 0.05 * head.noise(7)
    leaves = torch.sin(14 * angle)
    head.fill(cerebellum.maximum(4 * (-leaves - 0.8).minimum(cerebellum / 4 + 2)), T.CEREBELLUM)
    core = head.ellipsoid((18, -55, -35), (16, 14, 8))
    branches = (core - 5 + 14 * (0.8 - leaves).relu()).maximum(cerebellum + 4)
    head.fill(_union(core, branches, stem), T.STEM)
    head.fill(head.ellipsoid((0, -45, -33), (7 + 2 * head.age, 4.5, 10)), T.VENTRICLE)


def _paint_deep_brain(head: _Head) -> None:
    uneven = 0.5 * head.noise(5)
    swollen = uneven - head.uniform(0.5, 1.2) * 4 * head.age**2
    head.fill(head.tube((24, -6, -20, 7), (28, -22, -14, 5), (24, -37, -2, 3)) + uneven, T.CORTEX)
    head.fill(head.ellipsoid((11, -18, 6), (10, 16, 10)) + uneven, T.THALAMUS)
    head.fill(head.tube((21, 11, -1, 6), (26, 1, 3, 6.5), (29, -14, 3, 3.5)) + uneven, T.PUTAMEN)
    head.fill(head.tube((16, 3, -1, 3.5), (21, -7, -1, 3.5)) + uneven, T.PALLIDUM)
    head.fill(head.tube((12, 16, 3, 6), (15, 6, 15, 5.5), (18, -20, 22, 2.5)) + uneven, T.CAUDATE)
    atrium = (25, -42, 12, 5)
    lateral = _union(
        head.tube((14, 27, 6, 2), (6, 14, 11, 4), (7, -4, 20, 4.5), (14, -26, 22, 4.5), atrium),
        head.tube(atrium, (28, -54, 6, 3), (24, -72, 3, 0.3)),
        head.tube(atrium, (33, -32, -4, 1.5), (32, -12, -17, 0.5)) + head.age,
    )
    head.paint((lateral + swollen).maximum(0.7 - head.x), (T.VENTRICLE, 0))
    head.fill(head.ellipsoid((0, -11, 0), (1.5 + 2 * head.age, 14, 9)), T.VENTRICLE)
    head.fill(head.tube((12, -20, 19, 1), (25, -39, 11, 3)) + 2 * uneven, T.PLEXUS)
