"""The shipped model's accuracy, on a generated head that is none of its label maps."""

from pathlib import Path

import numpy as np
import pytest
from nibabel.affines import from_matvec

from ugac_med import Translator
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.store.exported import sha256_of
from ugac_med.store.model_file import SHIPPED, Model, locate
from ugac_med.synthesis.phantoms import head_with_tumour, thick
from ugac_med.volume import Volume

CORPUS_PAGE = Path(__file__).parents[1] / "docs" / "corpus.md"
EVERY = np.s_[..., ::4]


@pytest.fixture(scope="module")
def head():
    """In every fourth slice."""
    scans, tumour = head_with_tumour()
    affine = from_matvec(np.diag([1.0, 1, 4]))
    return {name: Volume(scan.voxels[EVERY], affine) for name, scan in scans.items()}, tumour[EVERY]


@pytest.mark.parametrize(
    ("model", "direction", "psnr", "ssim"),
    [
        ("shipped-2", "t1_to_t2", 20.6, 0.822),
        ("shipped-2", "t2_to_t1", 22.6, 0.876),
        ("shipped-2", "t1+t2_to_flair", 25.5, 0.901),
        ("shipped", "t1_to_t2", 19.6, 0.816),
        ("shipped", "t2_to_t1", 22.9, 0.899),
        ("shipped", "t1+t2_to_flair", 25.0, 0.918),
    ],
)
def test_its_accuracy_and_that_it_keeps_a_tumour(head, model, direction, psnr, ssim):
    (scans, tumour), translator = head, Translator.load(model, direction, precision="float32")
    inputs, real = [scans[name] for name in translator.sources], scans[translator.target]
    made = translator.translate_volume(*inputs).volumes
    found = scores(Pair.of(inputs[0], real), made)
    assert (found["psnr"], found["ssim"]) == (
        pytest.approx(psnr, abs=0.3),
        pytest.approx(ssim, abs=0.01),
    )
    ours, true = (np.median(each.voxels[tumour]) - 1 for each in (made["translation"], real))
    assert ours / true > 0.6


def test_thick_stacks_in_two_planes_give_a_better_thin_scan_than_one():
    scans, _ = head_with_tumour()
    t1, t2 = (Volume(scans[n].voxels[..., 120:170], scans[n].affine) for n in ("t1", "t2"))

    def psnr(direction, *stacks):
        made = Translator.load(None, direction, spacing=1).translate_volume(*stacks).volumes
        assert np.allclose(made["translation"].affine, t1.affine)
        return scores(Pair.of(t1, t1), made)["psnr"]

    sagittal, axial = thick(t1, axis=0), thick(t1, axis=2)
    alone = psnr("t1_to_t1", sagittal)
    assert psnr("t1+t1_to_t1", sagittal, axial) > alone + 1
    assert psnr("t1+t2_to_t1", sagittal, thick(t2, axis=2)) > alone + 1


def test_where_a_second_scan_ends_the_first_goes_on(head):
    (scans, _), translate = head, Translator.load(None, "t1+t2_to_flair").translate_volume
    upper = Volume(
        scans["t2"].voxels[..., 36:], scans["t2"].affine @ from_matvec(np.eye(3), [0, 0, 36])
    )
    made = translate(scans["t1"], upper)
    alone = Translator.load(None, "t1_to_flair").translate_volume(scans["t1"])
    assert "input_covers_part" in [finding.code for finding in made.warnings]
    ours, expected = (each.volumes["translation"].voxels[..., :35] for each in (made, alone))
    assert np.abs(ours - expected).mean() < 0.01 * expected.mean()


def test_it_descends_from_the_second_model_as_the_manual_says():
    model = Model.load(SHIPPED)
    assert model.lineage[-1]["sha256"] == sha256_of(locate("shipped-2"))
    assert f"--max_steps {model.training['steps']}" in CORPUS_PAGE.read_text("utf-8")
    assert len(model.directions) == 9
    assert model.fingerprints
    assert SHIPPED.stat().st_size < 25e6
