"""The tissues, and how bright each is in each contrast."""

from collections.abc import Sequence
from enum import IntEnum

import torch
from torch import Tensor

from ugac_med.simulation.fields import chance, constant, uniform

CONTRASTS = ("t1", "t2", "flair", "pd")


class Tissue(IntEnum):
    """Those from WHITE to SULCUS make up a stripped brain."""

    AIR = 0
    WHITE = 1
    PLAQUE = 2
    STEM = 3
    CORTEX = 4
    CEREBELLUM = 5
    CAUDATE = 6
    PUTAMEN = 7
    PALLIDUM = 8
    THALAMUS = 9
    PLEXUS = 10
    VENTRICLE = 11
    MEMBRANE = 12  # the arachnoid, the dura and the small vessels in the fluid
    OEDEMA = 13
    TUMOUR = 14
    NECROSIS = 15
    SULCUS = 16
    OUTER_FLUID = 17
    VEIN = 18
    ARTERY = 19
    NERVE = 20
    EYE = 21
    MUCOSA = 22
    MUSCLE = 23
    SKIN = 24
    FAT = 25
    BONE = 26
    MARROW = 27


T = Tissue
# Against white matter. The first four columns are CONTRASTS as targets show them, where T1 is a
# gradient echo. Then come a spin-echo T1, and the spread of the logarithm between inputs.
# They follow the corpus (benchmarks/simulation.py), but a T1's grey matter is darker, towards the
# SRI24 atlas. Deep grey matter and PD follow that atlas, and disease was judged by eye.
# fmt: off
SIGNAL = {
    T.AIR:         (0.00, 0.00, 0.00, 0.00, 0.00, 0.00),
    T.WHITE:       (1.00, 1.00, 1.00, 1.00, 1.00, 0.00),
    T.PLAQUE:      (0.68, 1.85, 1.60, 1.35, 0.78, 0.05),
    T.STEM:        (0.97, 1.05, 1.05, 1.05, 0.98, 0.03),
    T.CORTEX:      (0.76, 1.40, 1.23, 1.23, 0.83, 0.02),
    T.CEREBELLUM:  (0.80, 1.38, 1.23, 1.26, 0.86, 0.03),
    T.CAUDATE:     (0.80, 1.20, 1.17, 1.12, 0.88, 0.03),
    T.PUTAMEN:     (0.84, 1.05, 1.06, 1.11, 0.91, 0.04),
    T.PALLIDUM:    (0.95, 0.70, 0.78, 0.98, 0.99, 0.05),
    T.THALAMUS:    (0.87, 1.05, 1.06, 1.07, 0.92, 0.03),
    T.PLEXUS:      (0.58, 2.10, 1.10, 1.20, 0.72, 0.12),
    T.VENTRICLE:   (0.30, 3.85, 0.25, 1.40, 0.36, 0.08),
    T.MEMBRANE:    (0.48, 0.70, 0.55, 0.70, 0.60, 0.15),
    T.OEDEMA:      (0.72, 2.30, 2.05, 1.40, 0.80, 0.04),
    T.TUMOUR:      (0.68, 2.15, 1.90, 1.35, 0.77, 0.10),
    T.NECROSIS:    (0.47, 3.30, 1.70, 1.45, 0.56, 0.10),
    T.SULCUS:      (0.32, 3.50, 0.28, 1.38, 0.38, 0.06),
    T.OUTER_FLUID: (0.28, 3.50, 0.25, 1.35, 0.34, 0.06),
    T.VEIN:        (0.50, 0.45, 0.40, 0.55, 0.65, 0.35),
    T.ARTERY:      (0.75, 0.25, 0.25, 0.25, 0.40, 0.45),
    T.NERVE:       (0.85, 1.05, 1.05, 1.00, 0.90, 0.08),
    T.EYE:         (0.30, 3.85, 0.25, 1.30, 0.38, 0.12),
    T.MUCOSA:      (0.60, 1.90, 1.30, 1.15, 0.80, 0.18),
    T.MUSCLE:      (0.67, 0.55, 0.55, 0.85, 0.78, 0.13),
    T.SKIN:        (0.55, 0.65, 0.65, 0.75, 0.75, 0.20),
    T.FAT:         (1.35, 2.10, 1.70, 1.50, 2.60, 0.18),
    T.BONE:        (0.12, 0.16, 0.12, 0.13, 0.17, 0.25),
    T.MARROW:      (0.80, 1.15, 1.00, 1.00, 1.30, 0.22),
}
# fmt: on
GREY = (T.CORTEX, T.CEREBELLUM, T.CAUDATE, T.PUTAMEN, T.PALLIDUM, T.THALAMUS)
FLUID = (T.VENTRICLE, T.SULCUS, T.OUTER_FLUID, T.EYE)
FATTY = (T.FAT, T.MARROW)
LESION = (T.PLAQUE, T.OEDEMA, T.TUMOUR, T.NECROSIS)

# A T1 input lies between the spin echo (1), the targets' T1 (0), and a steep one (-1) in which all
# that is darker than white matter is squared.
T1_KIND = (-1.0, 1.15)
POWER = 0.22  # the logarithm of an input's gamma lies within ± this
FAT_SUPPRESSED_SHARE = 0.15
LESION_CONTRAST_IN_T1 = (0.5, 1.15)  # disease that is bright in a T2 can be faint in a T1
BRIGHT_TUMOUR_SHARE = 0.2  # blood and contrast agent are bright in a T1


def members(tissues: tuple[Tissue, ...], device: torch.device) -> Tensor:
    """1 for these tissues, and 0 for the others."""
    return constant(tuple(float(tissue in tissues) for tissue in Tissue), device)


def canonical_signal(device: torch.device) -> Tensor:
    """(contrasts, tissues)."""
    return _table(device)[: len(CONTRASTS)]


def target_signal(count: int, lesion_power: Sequence[float], device: torch.device) -> Tensor:
    """(count, contrasts, tissues). No input tells how bright a lesion is, so α must learn that.

    Oedema and tumour are raised to a random power within `lesion_power`, if that is given.
    """
    signal = canonical_signal(device).expand(count, -1, -1)
    if not lesion_power:
        return signal
    least, most = lesion_power
    powers = uniform(least, most, count, len(CONTRASTS), 1, device=device)
    return signal.lerp(signal**powers, members((T.OEDEMA, T.TUMOUR), device))


def random_signal(count: int, device: torch.device) -> Tensor:
    """(count, contrasts, tissues): the scans of one person on some scanner."""
    *_, spin_echo, spread = _table(device)
    shape = (count, len(CONTRASTS), 1)
    is_t1 = constant(tuple((float(name == "t1"),) for name in CONTRASTS), device)
    signal = canonical_signal(device)
    kind = is_t1 * uniform(*T1_KIND, *shape, device=device)
    signal = signal.lerp(spin_echo, kind.relu()) * signal.clamp_max(1) ** (-kind).relu()
    faint = 1 - uniform(*LESION_CONTRAST_IN_T1, *shape, device=device)
    signal = signal + (1 - signal) * faint * is_t1 * members(LESION, device)
    bright = (
        chance(BRIGHT_TUMOUR_SHARE, *shape, device=device) * is_t1 * members((T.TUMOUR,), device)
    )
    signal = signal + bright * uniform(0.1, 0.6, *shape, device=device)

    # In a T1, the way to the spin echo already moves all grey matter together.
    shift = spread * torch.randn_like(signal).clamp(-2, 2)
    shift += uniform(-0.1, 0.1, *shape, device=device) * members(GREY, device) * (1 - is_t1)
    shift += uniform(-0.2, 0.2, *shape, device=device) * members(FLUID, device)
    suppressed = chance(FAT_SUPPRESSED_SHARE, *shape, device=device) * members(FATTY, device)
    shift -= suppressed * uniform(0.5, 2.2, *shape, device=device)
    return (signal * shift.exp()) ** uniform(-POWER, POWER, *shape, device=device).exp()


def _table(device: torch.device) -> Tensor:
    return constant(tuple(SIGNAL[tissue] for tissue in Tissue), device).T
