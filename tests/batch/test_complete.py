"""Every exam ends up with every contrast, ready for the next tool."""

import json
import os
import shutil
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

from tests.batch.stand_in import StandIn, bids_tree, contents, files_under, manifest, translation
from tests.dicom_builders import pixels, save, save_nifti, series
from ugac_med.batch.completing import Completion
from ugac_med.batch.request import Options
from ugac_med.batch.run import complete_batch
from ugac_med.direction import Direction
from ugac_med.volume import Volume

CONTRASTS = ("t1", "t2", "flair")
NEW = {"t1": "-t1n", "t1c": "-t1c", "t2": "-t2w", "flair": "-t2f", "seg": "-seg"}
OLD = {"t1": "_t1", "t1c": "_t1ce", "t2": "_t2", "flair": "_flair", "seg": "_seg"}
BRAIN = np.linalg.norm(np.indices((16, 16, 16)) - 7.5, axis=0) < 6


def complete(source, out, wanted=CONTRASTS, spacing=None, known=CONTRASTS, seen=None, **options):
    """With a stand-in that reads all that it knows. `seen` collects the orders that it ran."""

    def direction_for(available, target):
        sources = tuple(name for name in available if name in known)
        return Direction(sources, target) if sources else None

    def model_for(order):
        ran = None if seen is None else lambda _: seen.append(order)
        return StandIn(before=ran, settings={"spacing": order.spacing})

    completion = Completion(wanted, spacing, known, direction_for)
    chosen = Options.of(**{"report": False} | options)
    return complete_batch(source, out, completion, model_for, chosen)


def save_brain(path, seed=0, spacing=(1, 1, 1)):
    path.parent.mkdir(parents=True, exist_ok=True)
    voxels = np.random.default_rng(seed).integers(100, 900, BRAIN.shape, np.int16) * BRAIN
    nib.save(nib.Nifti1Image(voxels, np.diag([*spacing, 1.0])), path)


def save_case(folder, endings=NEW, without=(), extension=".nii.gz"):
    for seed, (contrast, ending) in enumerate(endings.items()):
        if contrast not in without:
            save_brain(folder / f"{folder.name}{ending}{extension}", seed)


def made(out):
    return [item for item in manifest(out)["items"] if item["status"] == "done"]


def states(out):
    return {
        exam["person"]: {name: cell["state"] for name, cell in exam["contrasts"].items()}
        for exam in manifest(out)["exams"]
    }


@pytest.mark.parametrize(("endings", "extension"), [(NEW, ".nii.gz"), (OLD, ".nii")])
def test_brats_cases_come_out_whole(endings, extension, source, out, capsys):
    lacks = {"A": ["t2"], "B": ["t1", "flair"], "C": [], "D": ["t1c"]}
    for case, without in lacks.items():
        save_case(source / case, endings, without, extension)
    assert complete(source, out).exit_status == 0
    for case in lacks:
        whole = [
            case + end + extension for name, end in endings.items() if (case, name) != ("D", "t1c")
        ]
        assert files_under(out / case) == sorted(whole)
        assert contents(source / case).items() <= contents(out / case).items()
    assert [(i["person"], i["target"], len(i["inputs"])) for i in made(out)] == [
        *(("A", "t2", 2), ("B", "t1", 2), ("B", "flair", 2))
    ]
    for item in made(out):
        path = f"{item['person']}/{item['person']}{endings[item['target']]}{extension}"
        assert item["outputs"]["translation"] == path
        assert nib.load(out / path).header["descrip"].item().startswith(b"ugac-med")
        np.testing.assert_array_equal(translation(out, item) != 0, BRAIN)
    assert states(out)["B"] == {"t1": "made", "t2": "real", "flair": "made", "t1c": "real"}
    printed = capsys.readouterr().out
    assert "B       made from t1+t2  real" in printed
    assert "note: 1 of 4 exams: It has no t1c, and the model makes none" in printed

    before, seen = contents(out), []
    assert complete(source, out, seen=seen).exit_status == 0
    assert (seen, contents(out)) == ([], before)


def test_one_case_as_the_input_and_an_output_folder_inside_it(source):
    save_case(source / "A", without=["t2"])
    for _ in range(2):
        complete(source / "A", out := source / "A" / "out")
        assert (len(files_under(out / "A")), list(states(out))) == (5, ["A"])


def test_nothing_missing_is_a_success_and_nothing_usable_is_none(source, out):
    save_case(source / "A")
    assert (complete(source, out).exit_status, made(out)) == (0, [])
    save_case(source / "B", without=[*CONTRASTS, "t1c"])
    (source / "B/B-t1n.nii.gz").write_bytes(b"")
    assert complete(source, out).exit_status == 1
    assert set(states(out)["B"].values()) == {"missing"}


def blank(path):
    nib.save(nib.Nifti1Image(np.zeros(BRAIN.shape, np.int16), np.eye(4)), path)


@pytest.mark.parametrize("damage", [blank, lambda path: os.truncate(path, 1000)])
def test_a_blank_or_truncated_scan_is_missing(damage, source, out):
    save_case(source / "A")
    damage(source / "A/A-t2w.nii.gz")
    assert complete(source, out).exit_status == 0
    [item] = made(out)
    assert item["outputs"]["translation"] == "A/A-t2w.nii.gz"
    assert "scan_left_out" in [finding["code"] for finding in item["findings"]]


def test_a_synthetic_scan_is_never_real_and_never_an_input(source, out, tmp_path):
    save_case(source / "A", without=["t2", "flair"])
    complete(source, out, wanted=["t2"])
    complete(out, again := tmp_path / "again")
    assert [(item["target"], item["inputs"]) for item in made(again)] == [
        (target, ["A/A-t1n.nii.gz"]) for target in ("t2", "flair")
    ]


def test_a_real_scan_that_comes_later_takes_its_place(source, out):
    save_case(source / "A", without=["t2"])
    complete(source, out)
    synthetic = (out / "A/A-t2w.nii.gz").read_bytes()
    save_case(source / "A")
    complete(source, out)
    assert (contents(out / "A"), made(out)) == (contents(source / "A"), [])
    assert contents(out / "replaced_outputs/A/A-t2w/1")["A-t2w.nii.gz"] == synthetic
    assert files_under(out / "maps") == []


def test_a_case_that_is_done_again_keeps_its_earlier_result_whole(source, out):
    save_case(source / "A", without=["t2"])
    complete(source, out)
    before = contents(out / "maps/A") | {"A-t2w.nii.gz": (out / "A/A-t2w.nii.gz").read_bytes()}
    save_brain(source / "A/A-t2f.nii.gz", seed=9)
    assert complete(source, out).exit_status == 0
    assert contents(out / "replaced_outputs/maps/A/A-t2w/1") == before
    (out / "maps/A/A-t2w_scale.nii.gz").unlink()
    complete(source, out)
    assert not (out / "replaced_outputs/maps/A/A-t2w/2").exists()


def test_other_layouts_are_named_for_person_and_contrast(source, out):
    save_brain(source / "anna/flair.nii.gz", spacing=(1, 1, 4))
    complete(source, out, wanted=["t2"])
    save_brain(source / "anna/t1_mprage.nii.gz", seed=1)
    complete(source, out, wanted=["t2"])
    [item] = made(out)
    assert item["inputs"] == ["anna/t1_mprage.nii.gz", "anna/flair.nii.gz"]
    assert item["outputs"]["translation"] == "anna/anna_t2.nii.gz"
    assert item["outputs"]["uncertainty"] == "anna/anna_t2_uncertainty.nii.gz"
    assert (out / "replaced_outputs/anna/anna_t2/1/anna_t2.nii.gz").exists()


def test_a_namesake_from_another_folder_displaces_nobody(tmp_path, out):
    for seed, site in enumerate("ab"):
        save_brain(tmp_path / site / "anna/t1.nii.gz", seed, spacing=(1, 1, 1 + seed))
        complete(tmp_path / site, out, wanted=["t2"])
    names = [item["outputs"]["translation"] for item in made(out)]
    assert names == ["anna/anna_t2.nii.gz", "anna/anna_t2_2.nii.gz"]


def test_a_whole_head_keeps_its_background(source, out):
    voxels = save_nifti(source / "anna_t1.nii.gz")
    complete(source, out, wanted=["t2"])
    np.testing.assert_array_equal(translation(out, made(out)[0]), voxels * 2)


def test_with_a_spacing_a_thick_scan_is_missing_and_is_read(source, out):
    save_brain(source / "anna/t1.nii.gz", spacing=(1, 1, 1.4))
    save_brain(source / "anna/t2.nii.gz", seed=1, spacing=(1, 1, 5))
    save_brain(source / "bob/t1.nii.gz", seed=2)
    complete(source, out, ["t1", "t2"], spacing=1, seen=(seen := []))
    assert [(order.direction, order.spacing) for order in seen] == [
        *(("t1+t2_to_t2", 1), ("t1_to_t2", None))
    ]


@pytest.mark.parametrize("spelling", ["t1c", "t1ce"])
def test_a_users_own_contrast(spelling, source, out):
    save_case(source / "A", without=["t1c"])
    complete(source, out, wanted=(every := (*CONTRASTS, spelling)), known=every)
    assert [item["outputs"]["translation"] for item in made(out)] == ["A/A-t1c.nii.gz"]
    assert "missing" not in states(out)["A"].values()


def test_outputs_on_a_grid_of_their_own_keep_it_and_the_brains_outline(source, out):
    class Finer(StandIn):
        def translate_volume(self, volume, *others):
            fine = Volume(np.ones((16, 16, 61), np.float32), np.eye(4))
            return SimpleNamespace(
                volumes={"translation": fine}, warnings=(), trust="ok", expected_error=None
            )

    save_brain(source / "anna/t2.nii.gz", spacing=(1, 1, 4))
    completion = Completion(["t2"], 1, CONTRASTS, lambda _, target: Direction(("t2",), target))
    assert complete_batch(source, out, completion, lambda _: Finer(), Options()).report.exists()
    image = nib.load(out / "anna/anna_t2.nii.gz")
    assert image.header.get_zooms() == (1, 1, 1)
    np.testing.assert_array_equal(image.get_fdata()[..., ::4], BRAIN)


def test_bids_gives_a_derivative(source, out):
    complete(bids_tree(source, "sub-01/anat/sub-01_T1w", "sub-01/anat/sub-01_T2w"), out)
    [item] = made(out)
    assert item["outputs"]["translation"] == "sub-01/anat/sub-01_desc-translation_FLAIR.nii.gz"
    assert len(json.loads((out / item["sidecar"]).read_text())["Sources"]) == 2


def test_a_study_gains_a_series_for_each_contrast(source, out):
    save(series(pixels(seed=1), SeriesDescription="t1_mprage"), source / "anna")
    complete(source, out, dicom=True)
    for item, target in zip(made(out), ("t2", "flair"), strict=True):
        assert len(files_under(out / f"anna/anna_{target}_translation_dicom")) == 5
        assert "source" not in item["outputs"]


def test_neutral_names_leave_no_name_and_no_real_scan(source, out, capsys):
    save_case(source / "Smith", without=["t2"])
    complete(source, out, pseudonymise=True)
    [item] = made(out)
    assert item["outputs"]["translation"] == "scan-0001/scan-0001_t2.nii.gz"
    named = [name for name, data in contents(out).items() if b"Smith" in name.encode() + data]
    assert (named, "Smith" in capsys.readouterr().out) == (["pseudonym_key.json"], False)
    assert set(contents(source).values()).isdisjoint(contents(out).values())


def test_jobs_give_what_one_call_gives(source, out, tmp_path):
    for case, without in {"A-1": ["t2"], "B-2": ["t1", "flair"], "C-3": []}.items():
        save_case(source / case, without=without)
    for label in ("C-3", "A-1", "B-2"):
        assert complete(source, out, participant_label=label).exit_status == 0
    complete(source, tmp_path / "one")
    shutil.rmtree(out / ".ugac-med-jobs")
    assert contents(out) == contents(tmp_path / "one")
