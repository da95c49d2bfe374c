import numpy as np
import pytest

from tests.training.parts import data_for
from ugac_med.data.sample import Sample
from ugac_med.data.simulation import simulate_head
from ugac_med.engines.watch import Probe
from ugac_med.store.blueprint import build_preprocessing


@pytest.fixture(scope="module")
def case():
    preprocessing = build_preprocessing(data_for().settings.preprocessing)
    head, partner = (
        Sample.of_head("", preprocessing.prepare(simulate_head(number, contrast)))
        for number, contrast in ((0, "t1"), (1, "t2"))
    )
    probe = Probe.of(head, partner)
    # T2 is bright where T1 is dark.
    return probe, np.where(head.mask[probe.which.numpy()], 2.5 - 1.5 * probe.slices, 0)


def test_the_right_contrast_passes(case):
    probe, plausible = case
    assert probe.failures(plausible) == []


def test_each_known_failure_is_named(case):
    probe, plausible = case
    assert "copy" in probe.failures(1.1 * probe.slices)
    assert "inverted" in probe.failures(3 - plausible)
    assert probe.failures(1 + 0.01 * plausible) == ["collapse"]
