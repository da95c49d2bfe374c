"""What a label map leaves out: the fat among the muscles, the marrow, the unevenness of the brain.

A voxel becomes one byte, its code: a tissue, and a grade that says how much of a second is in it.
"""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ugac_med.masks import filled
from ugac_med.simulation.fields import smooth_volume
from ugac_med.simulation.label_maps import GRID
from ugac_med.simulation.tissues import GREY, T, Tissue

GRADES = 8
CODES = len(Tissue) * GRADES
# The second tissue, and its share at the lowest and the highest grade. Below 0 it is taken away.
BLENDS = {
    T.WHITE: (T.PLAQUE, -0.12, 0.3),
    T.STEM: (T.CORTEX, -0.25, 0.5),
    T.PLAQUE: (T.WHITE, 0.0, 0.5),
    **dict.fromkeys(GREY, (T.WHITE, -0.25, 0.3)),
    T.CEREBELLUM: (T.SULCUS, -0.12, 0.25),
    T.PLEXUS: (T.VENTRICLE, -0.2, 0.7),
    T.SULCUS: (T.MEMBRANE, 0.0, 0.9),
    T.OUTER_FLUID: (T.MEMBRANE, 0.0, 1.0),
    T.VEIN: (T.OUTER_FLUID, 0.0, 0.2),
    T.MUCOSA: (T.BONE, -0.2, 0.6),
    T.MUSCLE: (T.FAT, 0.0, 1.0),
    T.SKIN: (T.FAT, 0.0, 1.0),
    T.BONE: (T.MARROW, 0.0, 0.9),
    T.MARROW: (T.BONE, -0.2, 0.6),
}


def mixtures() -> Tensor:
    """(codes, tissues): the share of each tissue in each code."""
    pure = torch.eye(len(Tissue))
    rows = []
    for tissue in Tissue:
        second, least, most = BLENDS.get(tissue, (tissue, 0.0, 0.0))
        rows.append(pure[tissue].lerp(pure[second], torch.linspace(least, most, GRADES)[:, None]))
    return torch.cat(rows)


def textured(tissues: np.ndarray, seed: int) -> Tensor:
    """The codes of a map of tissues on GRID."""
    generator = torch.Generator().manual_seed(seed)
    coarse = tissues[::2, ::2, ::2]  # where things lie is worked out at 2 mm
    where = torch.from_numpy(np.flatnonzero(tissues))
    kind = torch.from_numpy(tissues).take(where)
    grain = _grain().take((where + 7919 * 211 * seed) % tissues.size).float()

    def noise(length_mm: float, along_z_mm: float | None = None) -> Tensor:
        lengths = ((along_z_mm or length_mm) / 2, length_mm / 2, length_mm / 2)
        return smooth_volume(coarse.shape, lengths, generator)

    def near(kinds: tuple[Tissue, ...], width: int) -> Tensor:
        return torch.from_numpy(ndimage.uniform_filter(np.isin(coarse, kinds), width, np.float32))

    def at(field: Tensor, voxels: Tensor) -> Tensor:
        return doubled(field).take(where[voxels])

    def among(*kinds: Tissue) -> Tensor:
        return torch.from_numpy(np.flatnonzero(np.isin(kind.numpy(), kinds, kind="table")))

    grade = 0.45 + 0.2 * grain

    white = among(T.WHITE)
    lining = near((T.VENTRICLE,), 3) * (1.2 + noise(8))
    water = 0.2 + 0.08 * noise(6) + 0.5 * near((T.CORTEX,), 5) + lining
    grade[white] = at(water, white) + 0.06 * grain[white]

    fluid = among(T.OUTER_FLUID)
    dura = 1.9 * near((T.BONE, T.MARROW), 3)
    grade[fluid] = at(dura + 0.1 * noise(6), fluid) + 0.3 * grain[fluid]
    # Stripping keeps the fluid that the brain encloses.
    hull = near(tuple(map(Tissue, range(T.WHITE, T.SULCUS))), 5)
    hull += torch.from_numpy(filled(hull.numpy() > 0.5)) / 2
    kind[fluid[at(hull, fluid) > 0.42]] = T.SULCUS

    bone = among(T.BONE)
    diploe = 3 * (near((T.BONE, T.MARROW), 3) - 0.72) + 0.3 * noise(14)
    grade[bone] = at(diploe, bone) + 0.15 * grain[bone]

    soft = among(T.MUSCLE, T.SKIN)
    depth = 2 * torch.from_numpy(ndimage.distance_transform_edt(filled(coarse > T.AIR))).float()
    layer = 8.5 + 1.5 * torch.randn(1, generator=generator) + 1.5 * noise(18)
    below_skin = torch.minimum((depth - 2.2) / 2, (layer - depth) / 2)
    orbit = 25 * near((T.EYE, T.NERVE), 9) * (near((T.EYE,), 25) > 0)
    deep = torch.maximum(orbit, 0.6 * noise(3, 8) - 0.3).minimum((depth - 3) / 2)
    fat = at(torch.maximum(below_skin, deep), soft)
    # Sheets of fat part the muscles, and run along the neck.
    sheets = 0.65 - 2.5 * at(noise(5, 16), soft).abs()
    is_muscle = kind[soft] == T.MUSCLE
    fat = torch.where(is_muscle, fat.maximum(sheets), at(below_skin, soft))
    grade[soft] = fat.clamp(0.05, 0.9) + 0.1 * grain[soft]

    codes = torch.zeros(GRID, dtype=torch.uint8)
    codes.view(-1)[where] = kind * GRADES + (grade * GRADES).clamp(0, GRADES - 1).to(torch.uint8)
    return codes


def doubled(field: Tensor) -> Tensor:
    """From 2 mm to 1 mm, where each old voxel becomes an even one."""
    for axis in (2, 1, 0):
        both = field.new_empty((*field.shape[: axis + 1], 2, *field.shape[axis + 1 :]))
        old, even, odd = (each.movedim(axis, 0) for each in (field, *both.unbind(axis + 1)))
        even.copy_(old)
        torch.lerp(old[:-1], old[1:], 0.5, out=odd[:-1])
        odd[-1] = old[-1]
        field = both.flatten(axis, axis + 1)
    return field


@cache
def _grain() -> Tensor:
    """The finest texture. All heads share it, each at its own offset."""
    return smooth_volume(GRID, (1.6, 1.1, 1.1), torch.Generator().manual_seed(0)).half()
