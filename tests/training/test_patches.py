import numpy as np
import pytest
import torch

from ugac_med.data.cohort import Head
from ugac_med.data.patches import Example, RandomPatches
from ugac_med.losses.terms import SharpnessLoss, StructureLoss
from ugac_med.transforms.augmentation import RandomImpulses, RandomRicianNoise


def head_of(slices):
    mask = np.ones(slices.shape, bool)
    return Head("", slices.astype(np.float16), mask, (1.0, 1.0, 1.0), np.argwhere(mask))


@pytest.mark.parametrize("size", [16, 64])
def test_a_patch_and_its_anchor_stay_aligned_through_zoom_mirror_and_edges(size):
    head = head_of(np.random.default_rng(0).uniform(1, 2, (3, 21, 30)))
    draw = RandomPatches(200, size, zoom_share=0.5, zoom_range=(1.3, 2.4)).set_random_state(0)
    source, anchor = draw([Example(head, 2 * head.slices)], reach=1)
    assert source.shape == (200, 3, size, size)
    assert source.flatten(1).amax(1).min() > 0
    torch.testing.assert_close(anchor, 2 * source[:, 1:2])


def test_a_head_without_an_anchor_has_no_target():
    draw = RandomPatches(4, 16, zoom_share=0.5, zoom_range=(1.3, 2.4))
    assert draw([Example(head_of(np.ones((2, 20, 20))))]).anchor.isnan().all()


@pytest.mark.parametrize("corrupt", [RandomRicianNoise(0.3, 0.25), RandomImpulses(0.5, 4.0, 0.25)])
def test_a_corruption_hits_its_share_of_the_patches(corrupt):
    torch.manual_seed(0)
    changed = (corrupt(torch.ones(1000, 1, 16, 16)) != 1).flatten(1).any(1)
    assert changed.float().mean() == pytest.approx(0.25, abs=0.05)


def test_structure_forgives_an_inverted_contrast_but_not_a_shift():
    image = torch.rand(1, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    assert StructureLoss()(3 - 2 * image, image) < 0.05
    assert StructureLoss()(image.roll(1, 3), image) > 0.8


def test_sharpness_forgives_a_shift_but_not_a_blur():
    stripes = (torch.arange(33) % 4 < 2).float().expand(1, 1, 33, 33)
    shifted = (torch.arange(1, 34) % 4 < 2).float().expand(1, 1, 33, 33)
    known = torch.ones_like(stripes)
    assert SharpnessLoss()(shifted, stripes, known) < 1e-6
    assert SharpnessLoss()(known / 2, stripes, known) > 0.4
