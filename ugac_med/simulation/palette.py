"""Each patch's own table from a voxel's code, and its depth in a lesion, to its intensity."""

import torch
from torch import Tensor

from ugac_med.simulation.fields import constant
from ugac_med.simulation.lesions import Lesions
from ugac_med.simulation.texture import GRADES
from ugac_med.simulation.tissues import GREY, T, Tissue, members

LEVELS = 16  # of depth in a lesion
# Oedema spreads through white matter and mostly spares the grey, which gives it its fingers.
TAKES_OEDEMA = {T.WHITE: 1.0, T.PLAQUE: 1.0, T.STEM: 0.8, **dict.fromkeys(GREY, 0.4)}
TAKES_TUMOUR = (T.WHITE, T.PLAQUE, T.STEM, *GREY, T.SULCUS)
BRAIN = tuple(tissue for tissue in Tissue if T.AIR < tissue <= T.SULCUS)


def kept_by_stripping(stripped: Tensor, loosely: Tensor) -> Tensor:
    """(B, codes): 1 for what stays in the scan."""
    device = stripped.device
    kept = members(BRAIN, device) + loosely[:, None] * members((T.OUTER_FLUID, T.VEIN), device)
    return _by_code(torch.where(stripped[:, None], kept, 1.0))


def with_lesions(values: Tensor, signal: Tensor, lesions: Lesions) -> Tensor:
    """(N, B, LEVELS, codes), from the healthy (B, N, codes) and the (B, N, tissues)."""
    device = values.device
    shares = lesions.shares(torch.linspace(0, 1, LEVELS, device=device)[:, None])
    oedema, tumour, necrosis = (share[:, 0] for share in shares)
    takes_oedema = _by_code(constant(tuple(TAKES_OEDEMA.get(t, 0.0) for t in Tissue), device))
    takes_tumour = _by_code(members(TAKES_TUMOUR, device))
    is_tumour = lesions.is_tumour[:, 0]
    layers = (
        # Swelling closes the sulci.
        (T.CORTEX, oedema.clamp_max(1) * is_tumour * _by_code(members((T.SULCUS,), device))),
        (T.OEDEMA, oedema * takes_oedema),
        (T.TUMOUR, tumour * takes_tumour),
        (T.NECROSIS, necrosis * torch.where(is_tumour, takes_tumour, takes_oedema)),
    )
    table = values.transpose(0, 1)[:, :, None].repeat(1, 1, LEVELS, 1)
    for tissue, share in layers:
        table.lerp_(signal[..., tissue].T[..., None, None], share)
    return table


def _by_code(by_tissue: Tensor) -> Tensor:
    return by_tissue[..., None].expand(*by_tissue.shape, GRADES).flatten(-2)
