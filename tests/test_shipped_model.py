"""The shipped model's accuracy, on a generated head that is none of its label maps."""

import json
from pathlib import Path

import numpy as np
import pytest
from nibabel.affines import from_matvec

from benchmarks.picture import head_with_tumour
from ugac_med import Translator
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.store.model_file import SHIPPED, Model
from ugac_med.volume import Volume

STAGES = Path(__file__).parents[1] / "corpus" / "stages"
EVERY = np.s_[..., ::4]


@pytest.fixture(scope="module")
def head():
    """In every fourth slice."""
    scans, tumour = head_with_tumour()
    affine = from_matvec(np.diag([1.0, 1, 4]))
    return {name: Volume(scan.voxels[EVERY], affine) for name, scan in scans.items()}, tumour[EVERY]


@pytest.mark.parametrize(
    ("direction", "psnr", "ssim"),
    [("t1_to_t2", 20.6, 0.822), ("t2_to_t1", 22.6, 0.876), ("t1+t2_to_flair", 25.5, 0.901)],
)
def test_its_accuracy_and_that_it_keeps_a_tumour(head, direction, psnr, ssim):
    (scans, tumour), translator = head, Translator.load(None, direction, precision="float32")
    inputs, real = [scans[name] for name in translator.sources], scans[translator.target]
    made = translator.translate_volume(*inputs).volumes
    found = scores(Pair.of(inputs[0], real), made)
    assert (found["psnr"], found["ssim"]) == (
        pytest.approx(psnr, abs=0.3),
        pytest.approx(ssim, abs=0.01),
    )
    ours, true = (np.median(each.voxels[tumour]) - 1 for each in (made["translation"], real))
    assert ours / true > 0.6


def test_it_comes_from_the_stages_in_the_repository():
    model = Model.load(SHIPPED)
    trainings = [*(ancestor["training"] for ancestor in model.lineage), model.training]
    stages = [json.loads(path.read_text()) for path in sorted(STAGES.glob("[0-9].json"))]
    assert [(each["steps"], each["seed"]) for each in trainings] == [
        (stage["max_steps"], stage.get("seed", 0)) for stage in stages
    ]
    assert len(model.directions) == 9
    assert SHIPPED.stat().st_size < 25e6
