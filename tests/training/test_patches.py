import numpy as np
import pytest
import torch
from monai import transforms

from tests.training.parts import step_and_examples
from ugac_med import UserError
from ugac_med.data.bank import Bank, Example
from ugac_med.data.patches import Patches, RandomCrops, RandomPatches
from ugac_med.data.sample import Sample
from ugac_med.direction import Direction
from ugac_med.engines.augmenter import Augmenter
from ugac_med.losses.terms import SharpnessLoss, StructureLoss
from ugac_med.transforms.augmentation import (
    RandomGaussianNoise,
    RandomImpulses,
    RandomLight,
    RandomMotion,
    RandomRicianNoise,
)

THERE, BACK, FROM_BOTH = map(Direction.parse, ("t1_to_t2", "t2_to_t1", "t1+t2_to_flair"))


def sample_of(voxels, thickness=1.0):
    voxels = np.asarray(voxels, np.float16).reshape(-1, *np.shape(voxels)[-3:])
    mask = np.ones(voxels.shape[1:], bool)
    return Sample("", voxels, mask, np.diag([1, 1, thickness, 1]), np.argwhere(mask))


@pytest.fixture(params=[0, 1e9], ids=["mapped", "held"])
def bank_of(request, tmp_path):
    torch.manual_seed(0)
    place = (torch.device("cpu"), request.param, tmp_path)
    return lambda examples, context=lambda _: [0]: Bank(examples, context, *place)


@pytest.mark.parametrize("size", [16, 64])
def test_a_patch_and_its_target_stay_aligned_through_zoom_mirror_and_edges(size, bank_of):
    head = sample_of(np.random.default_rng(0).uniform(1, 2, (3, 21, 30)))
    bank = bank_of({THERE: [Example(head, target=2 * head.slices)]}, lambda _: [-1, 0, 1])
    (patches,) = RandomPatches(200, size, zoom_share=0.5, zoom_range=(1.3, 2.4), gain=0.2)(bank)
    assert patches.source.shape == (200, 3, size, size)
    assert patches.source.flatten(1).amax(1).min() > 0
    torch.testing.assert_close(patches.target, 2 * patches.source[:, 1:2])


def test_a_patch_is_a_piece_of_its_scan_with_air_beyond(bank_of):
    y, x = np.indices((20, 24))
    (patches,) = RandomPatches(50, 16, 0, (1, 1))(
        bank_of({THERE: [Example(sample_of([1 + 24 * y + x]))]})
    )
    assert patches.target is None
    inside = patches.source > 0
    assert 0 < inside.float().mean() < 1
    assert set(patches.source.diff(dim=2)[inside[:, :, 1:] & inside[:, :, :-1]].tolist()) == {24}
    assert set(patches.source.diff(dim=3)[inside[..., 1:] & inside[..., :-1]].tolist()) == {1, -1}


def test_each_direction_draws_its_own_examples_by_their_chances(bank_of):
    def flat(value, **facts):
        ones = np.ones((2, 99, 99))
        return Example(sample_of(value * ones), target=-value * ones, **facts)

    unknown = np.full((2, 99, 99), np.nan)
    bank = bank_of(
        {
            THERE: [flat(1, chance=3), flat(2, weight=0.5, teaches_errors=False)],
            BACK: [Example(sample_of(np.full((2, 99, 99), 3)))],
            FROM_BOTH: [
                flat(4)._replace(others=(np.full((2, 99, 99), 5),)),
                flat(6)._replace(others=(unknown,)),
            ],
        }
    )
    there, back, both = RandomPatches(400, 16, 0, (1, 1))(bank)
    first = there.source.amax(dim=(1, 2, 3)) == 1
    assert first.float().mean() == pytest.approx(0.75, abs=0.06)
    assert torch.equal(there.weight.amax(dim=(1, 2, 3)), 0.5 + first / 2)
    assert torch.equal(there.teaches_errors.flatten(), first.float())
    assert (set(back.source.unique().tolist()), back.target) == ({0, 3}, None)
    rows = torch.cat([both.source.amax(dim=(2, 3)), both.weight.amax(dim=(2, 3))], dim=1)
    assert rows.unique(dim=0).tolist() == [[4, 5, 1], [6, 0, 0]]


def test_a_small_picture_is_mirrored_to_fit(bank_of):
    colours = np.random.default_rng(0).integers(1, 99, (3, 1, 5, 40))
    (patches,) = RandomCrops(4, 16, 0, (1, 1))(bank_of({THERE: [Example(sample_of(colours))]}))
    assert patches.source.shape == (4, 3, 16, 16)
    assert torch.equal(patches.source[:, :, :5], patches.source[:, :, 5:10].flip(2))


@pytest.mark.parametrize(
    "step",
    [
        transforms.RandFlip(0.5),
        transforms.RandFlipd(["image"], 0.5, spatial_axis=0),
        transforms.RandRotate90(0.5),
        transforms.RandAffine(0.5, rotate_range=1, padding_mode="zeros"),
        transforms.RandZoom(0.5, 0.6, 1.5, mode="bilinear"),
        transforms.OneOf([transforms.RandAxisFlip(0.5), transforms.RandRotate(1, prob=0.5)]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_spatial_transform_moves_a_patch_with_its_target_and_is_seeded(step):
    source = torch.rand(16, 1, 24, 24, generator=torch.Generator().manual_seed(0))
    patches = Patches(THERE, source, 2 * source, (source > 0.1).float())
    augment = Augmenter(transforms.Compose([transforms.RandGaussianNoise(1.0), step]))
    made = []
    for seed in (1, 1, 2):
        augment.seed(seed)
        made.append([only for (only,) in augment([patches])])
    (moved, inputs), (_, again), (_, other) = made
    assert 0 < (moved.source != source).flatten(1).any(1).sum() < 16  # each patch has its own draw
    torch.testing.assert_close(moved.target, 2 * moved.source)
    assert moved.source[moved.weight > 0].min() > 0.09
    assert not torch.equal(inputs, moved.source)
    assert torch.equal(inputs, again)
    assert not torch.equal(inputs, other)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (transforms.RandSpatialCrop(8), "changes the size"),
        (transforms.RandFlip(1, spatial_axis=2), r"RandFlip fails on a \(C, H, W\) patch"),
        (
            transforms.OneOf([transforms.RandFlip(), transforms.RandGaussianNoise()]),
            "mixes spatial",
        ),
    ],
)
def test_an_augmentation_that_cannot_work_is_named(step, message):
    with pytest.raises(UserError, match=message):
        Augmenter(step)([Patches(THERE, torch.rand(2, 1, 16, 16))])


@pytest.mark.parametrize(
    "corrupt",
    [RandomRicianNoise(0.3, 0.25), RandomImpulses(0.5, 4.0, 0.25), RandomGaussianNoise(0.3, 0.25)],
)
def test_a_corruption_hits_its_share_of_the_patches(corrupt):
    torch.manual_seed(0)
    changed = (corrupt(torch.ones(1000, 1, 16, 16)) != 1).flatten(1).any(1)
    assert changed.float().mean() == pytest.approx(0.25, abs=0.05)


def test_motion_makes_ghosts_and_leaves_the_head_in_its_place():
    torch.manual_seed(0)
    patches = torch.zeros(40, 3, 64, 64)
    patches[..., 16:40, 24:48] = 1
    moved = RandomMotion(4, share=0.25)(patches)
    changed = (moved != patches).flatten(1).any(1)
    assert changed.sum() == 10
    assert torch.equal(moved[:, 0], moved[:, 2])
    torch.testing.assert_close(moved.square().sum((2, 3)), patches.sum((2, 3)))
    assert moved[changed][..., 20:36, 28:44].mean() == pytest.approx(1, abs=0.1)
    assert moved[changed][patches[changed] == 0].max() > 0.2


def test_light_changes_a_pictures_colour_but_not_its_pattern():
    torch.manual_seed(0)
    patches = torch.rand(1, 3, 16, 16).expand(500, -1, -1, -1)
    lit = RandomLight(brightness=0.4, tint=0.1, contrast=0.3)(patches)
    colours = lit.mean((2, 3))
    assert colours.mean(1).std() == pytest.approx(0.4, abs=0.05)
    assert colours.std(1).mean() == pytest.approx(0.1, abs=0.02)
    assert torch.corrcoef(lit[:, 0].flatten(1)).min() > 0.999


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


def test_emphasis_on_a_direction_that_is_not_trained_is_refused(tmp_path):
    with pytest.raises(UserError, match="t1_to_t3, which is not trained"):
        step_and_examples(tmp_path, **{"patches::emphasis": {"t1_to_t3": 2}})
