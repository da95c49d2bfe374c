import numpy as np
import pytest
import torch

from tests.scenes import scene
from ugac_med.data.colour_matching import match_colours, neighbourhoods


def photos(numbers):
    pixels = np.stack([scene(number, 96, 96)[0] for number in numbers])
    return torch.from_numpy(pixels).movedim(-1, 1) / 255


@pytest.mark.parametrize(
    "change",
    [lambda x: x, lambda x: 1 - 0.5 * x.roll(1, dims=1)],
    ids=["none", "inverted and swapped"],
)
def test_a_known_change_of_colours_is_found_from_other_pictures(change):
    torch.manual_seed(0)
    first, second, unseen = photos(range(20)), change(photos(range(20, 40))), photos([40, 41])
    there, back = match_colours(neighbourhoods(first), neighbourhoods(second))
    assert (there(unseen) - change(unseen)).abs().mean() < 4 / 255
    assert (back(change(unseen)) - unseen).abs().mean() < 4 / 255


def test_a_blank_domain_gives_its_one_colour():
    torch.manual_seed(0)
    pictures = photos(range(2))
    there, back = match_colours(neighbourhoods(pictures), torch.full((9, 3, 3), 0.25))
    assert (there(pictures) - 0.25).abs().max() < 0.01
    assert back(there(pictures)).isfinite().all()


def test_no_map_is_offered_where_none_fits():
    torch.manual_seed(0)
    specks = (torch.rand(20, 3, 96, 96) < 0.05).float()
    assert match_colours(neighbourhoods(photos(range(20))), neighbourhoods(specks)) is None
