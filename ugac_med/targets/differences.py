"""Where two registered people differ, as where one of them has a tumour."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ugac_med.data.registration import as_image, shrink
from ugac_med.data.sample import Sample

BLOCK_MM, BLUR_MM = 4.0, 4.0
TISSUE = 0.3  # on the model's scale
UNUSUAL = 1.3  # in deviations of the two people's usual difference
MARGIN_BLOCKS = 2
MAD_TO_SIGMA = 1.48

BothContrasts = Sequence[sitk.Image]  # a scan and its translation, in the order of the domains


def with_own_anatomy(
    anchor: np.ndarray,
    head: Sample,
    own: BothContrasts,
    partner: BothContrasts,
    transform: sitk.Transform,
    contrast: int,
) -> np.ndarray:
    """The anchor, and the head's own translation wherever the partner is unlike it.

    A poor translation differs from the partner in one contrast. Disease differs in both.
    """
    blocks = [shrink(image, BLOCK_MM) for image in own]
    sigma = BLUR_MM / np.array(blocks[0].GetSpacing()[::-1])
    mine = np.stack([sitk.GetArrayFromImage(image) for image in blocks])
    theirs = np.stack([_on(blocks[0], shrink(image, BLOCK_MM), transform) for image in partner])
    inside = np.minimum(mine.max(0), theirs.max(0)) > TISSUE
    if not inside.any():
        return anchor
    differences = ndimage.gaussian_filter((mine - theirs) * inside, sigma, axes=(1, 2, 3))
    distances = np.abs(differences - np.median(differences[:, inside], 1)[:, None, None, None])
    usual = MAD_TO_SIGMA * np.median(distances[:, inside], 1)
    unlike = inside & (distances > UNUSUAL * usual[:, None, None, None]).all(0)
    unlike = ndimage.binary_dilation(ndimage.binary_opening(unlike), iterations=MARGIN_BLOCKS)
    places = sitk.GetImageFromArray(unlike.astype(np.float32))
    places.CopyInformation(blocks[0])
    grid = as_image(head.slices, head.spacing)
    share, translation = (_on(grid, each, sitk.Transform()) for each in (places, own[contrast]))
    return (anchor + share * (translation - anchor)).astype(anchor.dtype)


def _on(grid: sitk.Image, image: sitk.Image, transform: sitk.Transform) -> np.ndarray:
    return sitk.GetArrayFromImage(sitk.Resample(image, grid, transform, sitk.sitkLinear))
