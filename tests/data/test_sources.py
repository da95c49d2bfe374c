import shutil

import nibabel as nib
import numpy as np
import pytest

from tests import dicom_builders
from tests.data.builders import blob, cohort_of, names, save_scans
from ugac_med.data.sources import find_sources
from ugac_med.data.spec import DataSpec, folder_spec
from ugac_med.errors import UserError


@pytest.fixture
def root(tmp_path):
    save_scans(tmp_path, "t1/a.nii", "t1/site/b.nii.gz", "t2/c.nii")
    return tmp_path


def folders(root):
    return folder_spec(root, ["t1", "t2"])


def spec(root, t1=(), t2=(), **more):
    domains = {"t1": {"include": "t1", **dict(t1)}, "t2": {"include": "t2", **dict(t2)}}
    return DataSpec(format=1, root=root, domains=domains, **more)


def with_validation(root, **more):
    return spec(root, {"validation": "val/t1"}, {"validation": "val/t2"}, **more)


def test_domains_may_differ_in_count_size_orientation_and_format(root):
    stored = blob(shape=(20, 24, 9)).T.astype(np.uint16)
    slices = dicom_builders.series(stored, dicom_builders.OBLIQUE, EchoTime=90, RepetitionTime=4000)
    dicom_builders.save(slices, root / "t2/anna")
    save_scans(root, "t2/d.nii")
    cohort = cohort_of(folders(root))
    assert [[head.name for head in heads] for heads in cohort.unpaired.values()] == [
        ["t1/a.nii", "t1/site/b.nii.gz"],
        ["t2/anna/001.dcm", "t2/c.nii", "t2/d.nii"],
    ]
    for head in (*cohort.unpaired["t1"], *cohort.unpaired["t2"]):
        assert head.spacing[:2] == pytest.approx((0.9375, 0.9375), rel=0.03)
        assert head.slices[head.mask].mean(dtype=np.float32) == pytest.approx(1, abs=0.05)
        assert head.mask[tuple(head.centres.T)].all()


def test_another_contrast_is_left_out_unless_all_are_selected(root):
    dicom_builders.save(dicom_builders.dual_echo(), root / "t2/dual")
    save_scans(root, "t2/sub-1_FLAIR.nii")
    assert names(find_sources(spec(root)).training)["t2"] == ["t2/c.nii", "t2/dual/006.dcm"]
    assert len(find_sources(spec(root, t2={"select": "all"})).training["t2"]) == 4


@pytest.mark.parametrize("pattern", ["t1/site", "t1/site/", "**/b.*"])
def test_exclusions_take_folders_and_files(root, pattern):
    sources = find_sources(spec(root, {"exclude": pattern}))
    assert (names(sources.training)["t1"], sources.problems) == (["t1/a.nii"], [])


def test_overlapping_patterns_give_each_scan_once_under_a_root_that_looks_like_a_pattern(tmp_path):
    save_scans(tmp_path / "[old]", "t1/a.nii", "t2/b.nii")
    sources = find_sources(spec(tmp_path / "[old]", {"include": ["t1", "t1/*.nii"]}))
    assert names(sources.training)["t1"] == ["t1/a.nii"]


def test_max_scans_takes_from_the_whole_list(root):
    save_scans(root, *(f"many/{number}.nii" for number in range(9)))
    sources = find_sources(spec(root, {"include": "many", "max_scans": 3}, {"max_scans": 3}))
    assert names(sources.training) == {
        "t1": ["many/1.nii", "many/4.nii", "many/7.nii"],
        "t2": ["t2/c.nii"],
    }


def test_all_problems_are_listed_at_once_in_one_line(root):
    (root / "t1/empty.nii").touch()
    nib.save(nib.Nifti1Image(np.zeros((20, 20, 5), np.int16), np.eye(4)), root / "t1/blank.nii")
    nib.save(nib.Nifti1Image(blob(), np.diag([0.1, 0.1, 1, 1])), root / "t2/tiny.nii")
    shutil.copy(root / "t1/a.nii", root / "t2/copy.nii")
    dicom_builders.save(dicom_builders.series(), root / "t1/gap")[2].unlink()
    with pytest.raises(UserError, match="6 problems") as caught:
        cohort_of(spec(root, {"exclude": "typo*"}))
    for part in (
        "matches typo* (domains.t1.exclude)",
        "t1/empty.nii: The file is empty",
        "t1/blank.nii: It is blank",
        "t1/gap/001.dcm: ",
        "t2/tiny.nii: Its axial field of view",
        "t2/copy.nii (t2 training) is the same scan as t1/a.nii",
    ):
        assert part in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_root_is_named(tmp_path):
    with pytest.raises(UserError, match=r"There is no folder .*absent"):
        find_sources(folders(tmp_path / "absent"))


def test_a_domain_folder_in_the_other_case_is_pointed_out(root):
    (root / "t2").rename(root / "T2")
    if (root / "t2").exists():
        pytest.skip("this file system ignores case")
    with pytest.raises(UserError, match=r"matches t2 .* but there is T2"):
        cohort_of(spec(root))
    assert names(find_sources(folders(root)).training)["t2"] == ["T2/c.nii"]


def test_a_folder_in_any_layout_needs_no_spec(tmp_path):
    save_scans(tmp_path, *(f"{c}/{c}_{end}.nii" for c in "AB" for end in ("t1ce", "t2", "seg")))
    save_scans(tmp_path, "A/A_t1.nii", "unknown.nii")
    sources = find_sources(folder_spec(tmp_path, ["t1", "t2", "t1c"], "pairs"))
    assert [{d: s.name[4:] for d, s in own.items()} for own in sources.paired.values()] == [
        {"t1": "t1.nii", "t2": "t2.nii", "t1c": "t1ce.nii"},
        {"t2": "t2.nii", "t1c": "t1ce.nii"},
    ]
    assert not sources.problems


def test_an_empty_domain_is_named(root):
    with pytest.raises(UserError, match=r"domain t2 has no usable scan .* not excluded"):
        cohort_of(spec(root, t2={"exclude": "t2/*"}))
    (root / "t2/c.nii").unlink()
    with pytest.raises(UserError, match="domain t2 has no usable scan in t2"):
        cohort_of(folders(root))


def test_validation_pairs_go_by_subject_and_never_train(root):
    save_scans(root, "val/t1/x-p1.nii", "val/t1/y-p2.nii", "val/t2/a-p2.nii", "val/t2/b-p1.nii")
    save_scans(root, "t1/later-p1.nii")
    checked = with_validation(root, subject=r"p\d")
    sources = find_sources(checked)
    assert names(sources.validation) == {
        "t1": ["val/t1/x-p1.nii", "val/t1/y-p2.nii"],
        "t2": ["val/t2/b-p1.nii", "val/t2/a-p2.nii"],
    }
    assert names(sources.training)["t1"] == ["t1/a.nii", "t1/site/b.nii.gz"]
    first_t2 = cohort_of(checked).validation[0]["t2"]
    np.testing.assert_array_equal(first_t2.voxels, nib.load(root / "val/t2/b-p1.nii").dataobj)


def test_by_default_equal_file_names_pair_up_and_say_nothing_of_training_scans(root):
    save_scans(root, "val/t1/a.nii", "val/t2/a.nii")
    cohort = cohort_of(with_validation(root))
    assert (len(cohort.validation), cohort.unpaired["t1"][0].name) == (1, "t1/a.nii")


def test_validation_scans_that_make_no_pair_are_named(root):
    save_scans(root, "val/t1/p1.nii", "val/t1/p2.nii", "val/t1/p2b.nii", "val/t2/p2.nii")
    save_scans(root, "val/t2/nobody.nii")
    unnamed, lone, twice = find_sources(with_validation(root, subject=r"p\d")).problems
    assert "val/t2/nobody.nii: the pattern in subject does not match" in unnamed
    assert "p1 has 1 t1 and 0 t2 scans" in lone
    assert "p2 has 2 t1 and 1 t2 scans" in twice


def test_a_broken_scan_that_two_keys_match_is_listed_once(root):
    (root / "t1/empty.nii").touch()
    both = spec(root, {"validation": "t1"}, {"validation": "t2"}, max_pairs=1)
    assert find_sources(both).problems == ["t1/empty.nii: The file is empty."]


def test_the_fingerprint_follows_voxels_and_domains_not_names(root):
    def fingerprint():
        return cohort_of(folders(root)).fingerprint

    before = fingerprint()
    (root / "t2/c.nii").rename(root / "t2/renamed.nii")
    assert fingerprint() == before
    (root / "t1/site/b.nii.gz").rename(root / "t2/b.nii.gz")
    moved = fingerprint()
    save_scans(root, "t2/renamed.nii")
    assert len({before, moved, fingerprint()}) == 3
