import numpy as np
import pytest

from tests.data.builders import names, simulated
from ugac_med.data import simulation
from ugac_med.data.simulation import (
    FAT,
    FLUID,
    GREY_MATTER,
    WHITE_MATTER,
    _tissue_map,
    simulate_head,
    spin_echo,
)
from ugac_med.data.sources import simulated_sources


def test_the_signal_equation():
    tissue = simulation.Tissue(proton_density=0.5, t1_ms=1000, t2_ms=50, hounsfield=0)
    assert spin_echo(tissue, 1000, 100) == pytest.approx(0.5 * 0.63212 * 0.13534, rel=1e-4)


@pytest.mark.parametrize(
    ("contrast", "dark_to_bright"),
    [("t1", [FLUID, GREY_MATTER, WHITE_MATTER, FAT]), ("t2", [WHITE_MATTER, GREY_MATTER, FLUID])],
)
def test_tissues_are_ordered_as_in_real_scans(contrast, dark_to_bright):
    timing = simulation.REPETITION_AND_ECHO_MS[contrast]
    assert sorted(dark_to_bright, key=lambda tissue: spin_echo(tissue, *timing)) == dark_to_bright


def test_a_head_is_the_same_every_time():
    first = simulate_head(0, "t1")
    _tissue_map.cache_clear()
    np.testing.assert_array_equal(simulate_head(0, "t1").voxels, first.voxels)


def test_the_two_contrasts_of_a_head_show_one_anatomy_and_another_head_does_not():
    def correlation(subject):
        brain = np.s_[28:68, 32:80, 5:15]
        t1, t2 = simulated(0, "t1").voxels[brain], simulated(subject, "t2").voxels[brain]
        return np.corrcoef(t1.ravel(), t2.ravel())[0, 1]

    assert correlation(0) < -0.9
    assert correlation(1) > -0.7


def test_training_is_unpaired_and_validation_is_paired_and_unseen():
    sources = simulated_sources()
    training, validation = names(sources.training), names(sources.validation)
    everyone = [*training["t1"], *training["t2"], *validation["t1"]]
    assert len(set(everyone)) == len(everyone)
    assert validation["t1"] == validation["t2"] != []
    assert sources.simulated
