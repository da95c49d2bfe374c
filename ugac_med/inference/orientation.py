"""Which way a head lies in a scan of any contrast, as a small network sees it.

`python -m benchmarks.orientation` trains it.
"""

from functools import cache
from itertools import permutations, product

import torch
from torch import Tensor, nn
from torch.nn import functional

from ugac_med import shipped

FILE = shipped.WEIGHTS / "orientation.pt"
SIDE, STEP_MM = 32, 6.0
BRIGHTEST = 2.0  # of typical tissue: fat would outweigh the brain
SURE = 0.9
# Where the head's front and top can point, as an axis and a sign. Nothing tells left from right.
POSES = [
    ((front, front_sign), (top, top_sign))
    for _, front, top in permutations(range(3))
    for front_sign, top_sign in product((1, -1), repeat=2)
]


def network() -> nn.Module:
    """From cubes to the logits of POSES."""
    layers: list[nn.Module] = []
    for before, after, stride in ((2, 16, 2), (16, 32, 2), (32, 32, 1), (32, 48, 2), (48, 48, 1)):
        size = 2 + stride
        layers += [nn.Conv3d(before, after, size, stride, 1), nn.BatchNorm3d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(48, len(POSES)))


def coarse(voxels: Tensor, spacing: tuple[float, ...], step_mm: float = STEP_MM) -> Tensor:
    x, y, z = (max(round(n * mm / step_mm), 1) for n, mm in zip(voxels.shape, spacing, strict=True))
    for side in (x, y, z):  # several times as fast as pooling in three dimensions
        means = functional.adaptive_avg_pool1d(torch.eye(len(voxels)), side)
        voxels = torch.tensordot(voxels.float(), means, ([0], [0]))
    return voxels


def cube_of(voxels: Tensor) -> Tensor:
    """From (X, Y, Z) at STEP_MM to (2, SIDE, SIDE, SIDE): the head, and where the scan reaches."""
    solid = voxels >= voxels.mean()
    both = torch.stack([scaled(voxels), torch.ones_like(voxels)])
    x, y, z = (solid.nonzero().float().mean(dim=0) + 0.5).round().long().tolist()
    return functional.pad(both, [SIDE // 2] * 6)[:, x : x + SIDE, y : y + SIDE, z : z + SIDE]


def scaled(voxels: Tensor) -> Tensor:
    typical = voxels[voxels >= voxels.mean()].median().clamp(min=1e-6)
    return (voxels / typical).clamp(0, BRIGHTEST)


def laid(cube: Tensor, pose: int) -> Tensor:
    """An upright cube, laid in that pose."""
    (front, front_sign), (top, top_sign) = POSES[pose]
    flipped = cube.flip([axis for axis, sign in ((2, front_sign), (3, top_sign)) if sign < 0])
    return flipped.movedim((2, 3), (1 + front, 1 + top))


@torch.no_grad()
def pose_of(cube: Tensor) -> tuple[int, float]:
    """The likeliest of POSES other than the first, which is upright, and how likely it is."""
    chances = _shipped()(cube[None])[0].softmax(dim=0)
    if chances[0] < SURE:
        # On what it has never seen, a network can be sure and wrong, but not from every side.
        views = _shipped()(torch.stack([laid(cube, pose) for pose in range(len(POSES))]))
        chances = views.softmax(dim=1).gather(1, _composed()).mean(dim=0)
    pose = 1 + int(chances[1:].argmax())
    return pose, chances[pose].item()


@cache
def _composed() -> Tensor:
    """[second, first]: the pose of a cube that was laid in one pose, and then in another."""

    def moved(direction: tuple[int, int], pose: int) -> tuple[int, int]:
        (axis, sign), (front, top) = direction, POSES[pose]
        new_axis, new_sign = ((3 - front[0] - top[0], 1), front, top)[axis]
        return new_axis, sign * new_sign

    return torch.tensor(
        [
            [POSES.index((moved(front, second), moved(top, second))) for front, top in POSES]
            for second in range(len(POSES))
        ]
    )


@cache
def _shipped() -> nn.Module:
    with torch.random.fork_rng(devices=[]):  # a training's random numbers stay as they were
        loaded = network()
    loaded.load_state_dict(torch.load(FILE, weights_only=True))
    return loaded.eval()
