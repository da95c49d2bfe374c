"""Telling labels from other pictures."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

from tests.scenes import MAP_COLOURS, house, scene
from ugac_med.data.label_colours import label_colours

UNIT = 100  # levels, about as a training scales these


def colours_of(pictures):
    torch.manual_seed(0)
    found = label_colours(torch.from_numpy(np.stack(pictures)).movedim(-1, 1) / UNIT)
    return None if found is None else UNIT * found.numpy()


def as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
    return np.asarray(Image.open(file))


@pytest.fixture(scope="module")
def scenes():
    return np.array([scene(number, 96, 96) for number in range(12)]).swapaxes(0, 1)


@pytest.mark.parametrize("saved", [np.copy, as_jpeg])
def test_it_finds_each_colour_of_a_map_once(saved, scenes):
    found = colours_of(list(map(saved, scenes[1])))
    distances = np.linalg.norm(found[:, None] - MAP_COLOURS, axis=2)
    assert sorted(distances.argmin(axis=1)) == [0, 1, 2, 3]
    assert distances.min(axis=1).max() < 5


def test_other_pictures_are_no_labels(scenes):
    photos, maps = scenes
    on_white = photos.copy()
    on_white[:, :60] = 255
    ramp = np.broadcast_to(np.linspace(0, 255, 96).astype(np.uint8)[:, None], (1, 96, 96, 3))
    lines = np.where(np.diff(maps, axis=1).any(axis=3, keepdims=True), 0, [255] * 3)
    noise = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3))
    others = {
        "photos": photos,
        "houses": [house(number, 64, 64)[0] for number in range(12)],
        "on white": on_white,
        "smooth grey": ramp,
        "a drawing": lines,
        "noise": noise,
        "blank": 0 * noise,
    }
    assert [name for name, own in others.items() if colours_of(own) is not None] == []
