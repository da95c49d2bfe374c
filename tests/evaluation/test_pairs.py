"""Which pairs count, on which grid they are scored, and what a segmenter makes of them."""

import json
import shlex
import shutil
import sys

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec

from tests.evaluation.heads import head, save, save_model
from ugac_med.data.fingerprint import fingerprint
from ugac_med.errors import ScanError, UserError
from ugac_med.evaluation import files, reading
from ugac_med.evaluation.measure import scores
from ugac_med.evaluation.pairs import Pair
from ugac_med.evaluation.segmenter import Segmenter
from ugac_med.volume import Volume
from ugac_med.workflows import evaluate as workflow
from ugac_med.workflows.calibrate import calibrate

SEGMENT = """
import sys, nibabel as nib
image = nib.load(sys.argv[1])
assert sys.argv[3:] == ["$HOME; *"]
values = image.get_fdata()
if not values.any():
    sys.exit("it is black")
labels = 3 * (values > 1500) + 1000 * (values > 2500)
nib.save(nib.Nifti1Image(labels.astype("i2"), image.affine).slicer[::-1], sys.argv[2])
"""


@pytest.fixture
def segment(tmp_path):
    (script := tmp_path / "my segmenter.py").write_text(SEGMENT)
    return shlex.join([sys.executable, str(script), "{input}", "{output}", "$HOME; *"])


@pytest.fixture
def evaluated(tmp_path, monkeypatch):
    def run(model, **options):
        out = tmp_path / "out"
        workflow.evaluate(tmp_path / "pairs", out, models=[model], robustness=False, **options)
        return json.loads((out / "evaluation.json").read_text())

    monkeypatch.setattr(workflow, "log_result", lambda *_: None)
    return run


def save_pairs(folder, **people):
    for name, scans in people.items():
        for contrast, scan in zip(("t1", "t2"), scans, strict=True):
            save(scan, folder / "pairs" / contrast / f"{name}.nii")


def thick(scan):
    """Each two slices as one."""
    voxels = (scan.voxels[..., ::2] + scan.voxels[..., 1::2]) / 2
    return Volume(voxels, scan.affine @ from_matvec(np.diag([1, 1, 2]), [0, 0, 0.5]))


def test_strangers_and_training_people_are_left_out(evaluated, tmp_path, capsys, monkeypatch):
    t1, t2 = head(0, "t1"), head(0, "t2")
    saved_anew = head(3, "t2").with_voxels((head(3, "t2").voxels / 8).round())
    save_pairs(
        tmp_path,
        sound=(t1, t2),
        shifted=(t1, t2.with_voxels(np.roll(t2.voxels, 3, axis=1))),
        strangers=(head(1, "t1"), head(2, "t2")),
        trained=(head(3, "t1"), saved_anew),
    )
    model = save_model(tmp_path / "run", fingerprints=[fingerprint(head(3, "t2"))])
    result = evaluated(model)
    registered = {each["name"]: each["registered"] for each in result["subjects"]}
    assert registered == {"sound": False, "shifted": True}
    copy = result["floors"][0]["subjects"]
    assert copy["shifted"]["ssim"] == pytest.approx(copy["sound"]["ssim"], abs=0.03)
    trained, strangers = result["left_out"]
    assert trained.startswith("trained: The model was trained on this person")
    assert strangers.startswith("strangers: ") and "two people" in strangers

    capsys.readouterr()
    aligned, align = [], reading.motion_between
    monkeypatch.setattr(reading, "motion_between", lambda *both: aligned.append(1) or align(*both))
    calibrate(tmp_path / "pairs", model, tmp_path / "site")
    printed = capsys.readouterr().out
    assert (printed.count(trained), printed.count(strangers)) == (1, 1)
    stored = json.loads((tmp_path / "site" / "calibration.json").read_text())["directions"]
    assert [each["subjects"] for each in stored.values()] == [2, 2]
    assert len(aligned) == 3  # once for each person, not for each direction


def test_a_thick_input_is_scored_against_every_thin_slice(evaluated, tmp_path):
    t1, t2 = head(0, "t1"), head(0, "t2")
    pair = Pair.of(thick(t1), t2, motion=np.eye(4), on_target=True)
    assert scores(pair, {"translation": t2})["psnr"] == 100
    assert scores(pair, {"translation": thick(t2)})["psnr"] < 30

    save_pairs(tmp_path, thin=(thick(t1), t2), coarse=(t1, thick(t2)))
    result = evaluated(save_model(tmp_path / "run"), spacing=t2.spacing.max() / 1.4, keep_maps=True)
    assert [each["name"] for each in result["subjects"]] == ["thin"]
    assert "too coarse" in result["left_out"][0]
    made = nib.load(tmp_path / "out/maps/thin/run_translation.nii.gz")
    assert made.shape == t2.voxels.shape


def test_each_structure_gets_its_dice_and_volume_bias(segment):
    def painted(width):
        voxels = head(0, "t2").voxels.clip(max=1400)
        voxels[40 : 40 + width, 50:60, 8:12] = 2000
        return head(0, "t2").with_voxels(voxels)

    real = painted(10)
    real.voxels[30:35, 40:45, 8] = 3000
    pair, segmenter = Pair.of(head(0, "t1"), real), Segmenter(segment)
    [found] = segmenter.compare(pair, [painted(6)])
    millilitres = 400 * real.spacing.prod() / 1000
    assert found["3"] == pytest.approx(
        {"volume_ml": millilitres, "dice": 0.75, "volume_bias": -0.4}
    )
    assert (found["1003"]["dice"], found["1003"]["volume_bias"]) == (0, -1)
    with pytest.raises(ScanError, match="status 1: it is black"):
        segmenter.compare(pair, [real.with_voxels(0 * real.voxels)])


def test_the_structures_reach_the_tables(evaluated, segment, tmp_path, capsys):
    t2 = head(0, "t2")
    save_pairs(tmp_path, a=(head(0, "t1"), t2.with_voxels(t2.voxels * 2400 / t2.voxels.max())))
    [model] = evaluated(save_model(tmp_path / "run"), segmenter=segment)["models"]
    assert model["structures"]["3"]["summary"]["volume_bias"]["mean"] == -1
    assert model["summary"]["volume_error"]["mean"] == 1
    assert (tmp_path / "out/structures.csv").read_text().splitlines()[1].startswith("a,run,3,")
    for text in (capsys.readouterr().out, (tmp_path / "out/report.html").read_text()):
        assert "volume_bias" in text


def test_what_a_killed_evaluation_left_is_cleared_but_not_a_running_ones(tmp_path):
    with files.new_results(tmp_path, True) as running:
        killed = shutil.copytree(running, running.with_stem(".killed"))
        with files.new_results(tmp_path, True):
            assert running.exists() and not killed.exists()


def test_a_users_own_folder_of_maps_is_left_alone(evaluated, tmp_path):
    save_pairs(tmp_path, a=(head(0, "t1"), head(0, "t2")))
    (tmp_path / "out" / "maps").mkdir(parents=True)
    with pytest.raises(UserError, match="would be replaced"):
        evaluated(save_model(tmp_path / "run"), keep_maps=True)
