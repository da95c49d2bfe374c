"""Train the network that tells which way a head lies, or try it on other scans.

    python -m benchmarks.orientation train LABEL_MAPS SCANS...
    python -m benchmarks.orientation try SCANS...

Each is a folder of NIfTI files whose headers are right. docs/verdict.md names those that were used.
"""

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from ugac_med.inference import orientation
from ugac_med.inference.orientation import POSES, SIDE, STEP_MM

STEPS, BATCH, POSES_OF_A_DRAW = 2400, 16, 2
# FreeSurfer's labels. The first three are the brain; any other below 500 is grey matter.
TISSUES = (
    (),
    (2, 41, 7, 46, 16, 28, 60, 13, 52, 25, 57, 512),
    (4, 43, 5, 44, 14, 15, 72),
    (24,),
    (506,),
    (515, 516, 502, 514),
    (507,),
    (508, 509, 511, 530),
)
CONTRASTS = torch.tensor(
    [
        [0.7, 1, 0.25, 0.3, 0.3, 0.4, 1.1, 0.8],
        [1.4, 1, 3.0, 2.5, 3.0, 0.5, 1.2, 0.9],
        [1.3, 1, 0.3, 0.4, 0.3, 0.4, 1.2, 0.9],
    ]
)


def read(path: Path) -> tuple[Tensor, tuple[float, ...]]:
    image = nib.as_closest_canonical(nib.load(path))
    return torch.from_numpy(image.get_fdata(dtype=np.float32).copy()), image.header.get_zooms()[:3]


def tissue_shares(path: Path) -> Tensor:
    labels, spacing = read(path)
    tissue_of = torch.where(torch.arange(1000) < 500, 0, len(TISSUES) - 1)
    tissue_of[0] = -1
    for index, own in enumerate(TISSUES):
        tissue_of[list(own)] = index
    tissues, spacing = tissue_of[labels[::2, ::2, ::2].long()], tuple(2 * mm for mm in spacing)
    return torch.stack([orientation.coarse(tissues == n, spacing) for n in range(len(TISSUES))])


def simulated(shares: Tensor, rng: np.random.Generator) -> Tensor:
    jitter = torch.tensor([0.1, 0.1, 0.2, 0.3, 0.3, 0.5, 0.4, 0.4]) * torch.randn(len(TISSUES))
    levels = CONTRASTS[rng.integers(len(CONTRASTS))] * jitter.exp()
    if rng.random() < 0.35:  # stripped
        levels[3] *= rng.random()
        levels[4:] = 0
    return torch.tensordot(levels, shares, 1)


def varied(voxels: Tensor, rng: np.random.Generator) -> Tensor:
    """A cube of the head: tilted, bent, shaded, and often cut to a slab."""
    extent = torch.tensor(voxels.shape, dtype=torch.float32)
    solid = voxels > voxels.mean()
    centre = solid.nonzero().float().mean(dim=0) + 0.5 + torch.randn(3) * 1.5
    centre[2] += rng.uniform(0, 5) * (extent[2] * STEP_MM > 170)  # as if it had less neck
    turn = Rotation.from_euler("xyz", rng.normal(0, (12, 6, 7)), degrees=True).as_matrix()
    matrix = torch.from_numpy(turn * np.exp(rng.normal(0, 0.06) + rng.normal(0, 0.05, 3))).float()
    steps = torch.arange(SIDE) - (SIDE - 1) / 2
    points = torch.stack(torch.meshgrid(steps, steps, steps, indexing="ij"), dim=-1)
    fields = functional.interpolate(torch.randn(1, 4, 4, 4, 4), (SIDE,) * 3, mode="trilinear")[0]
    grid = (points @ matrix.T + centre + 0.6 * fields[:3].movedim(0, -1)) * 2 / extent - 1
    both = torch.stack([voxels, torch.ones_like(voxels)])
    image, reach = functional.grid_sample(both[None], grid.flip(-1)[None], align_corners=False)[0]
    image, reach = image / reach.clamp(min=0.5), reach > 0.5
    for axis, chance in enumerate((0.15, 0.15, 0.4 * (extent[2] * STEP_MM > 120))):
        if rng.random() < chance:
            reach &= (points[..., axis] - rng.normal(0, 1.5)).abs() < rng.uniform(5, 14)
    image = image.clamp(min=0) ** rng.lognormal(0, 0.2) * (rng.uniform(0, 0.3) * fields[3]).exp()
    image[reach] = orientation.scaled(image[reach])
    image = torch.hypot(
        image + rng.exponential(0.02) * torch.randn_like(image), torch.tensor(rng.exponential(0.05))
    )
    cube = torch.stack([image * reach, reach.float()])
    return cube.flip(1) if rng.random() < 0.5 else cube


def train(label_maps: list[Path], scans: list[Path]) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    maps = list(map(tissue_shares, label_maps))
    real = [orientation.coarse(*read(path)) for path in scans]
    network = orientation.network().to(memory_format=torch.channels_last_3d)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEPS)
    losses = []
    for step in range(1, STEPS + 1):
        heads = [
            simulated(maps[rng.integers(len(maps))], rng)
            if n % 2
            else real[rng.integers(len(real))]
            for n in range(BATCH // POSES_OF_A_DRAW)
        ]
        cubes = [varied(head, rng) for head in heads] * POSES_OF_A_DRAW
        poses = torch.randint(len(POSES), (BATCH,))
        batch = torch.stack(list(map(orientation.laid, cubes, poses.tolist())))
        loss = functional.cross_entropy(
            network(batch.contiguous(memory_format=torch.channels_last_3d)), poses
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 200 == 0:
            print(f"step {step}: loss {np.mean(losses[-200:]):.3f}", flush=True)
    weights = {name: value.half().contiguous() for name, value in network.state_dict().items()}
    torch.save(weights, orientation.FILE)


def try_on(scans: list[Path]) -> None:
    alarms = found = 0
    for path in scans:
        cube = orientation.cube_of(orientation.coarse(*read(path)))
        told = [orientation.pose_of(orientation.laid(cube, pose)) for pose in range(len(POSES))]
        right = sum(said == pose and chance > 0.5 for pose, (said, chance) in enumerate(told))
        alarms, found = alarms + (told[0][1] > 0.5), found + right
        if told[0][1] > 0.1 or right < len(POSES) - 1:
            print(f"{path}: doubted by {told[0][1]:.2f} as it is; {right} wrong poses named")
    print(f"{alarms} of {len(scans)} right headers doubted")
    print(f"{found} of {len(scans) * (len(POSES) - 1)} wrong ones found, with the right pose")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("train", "try"))
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    first, *others = (sorted(folder.rglob("*.nii*")) for folder in arguments.folders)
    scans = [path for paths in others for path in paths]
    if arguments.job == "train":
        train(first, scans)
    else:
        try_on(first + scans)


if __name__ == "__main__":
    main()
