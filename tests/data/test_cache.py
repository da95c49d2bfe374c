import os
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from tests.data.builders import blob, cohort_of, preprocessing, save_scans
from ugac_med.compute.ranks import Ranks
from ugac_med.data.cache import Cache
from ugac_med.data.cohort import load_cohort
from ugac_med.data.sources import find_sources
from ugac_med.data.spec import folder_spec


@pytest.fixture
def spec(tmp_path):
    save_scans(tmp_path / "scans", "t1/a.nii", "t1/b.nii", "t2/c.nii")
    return folder_spec(tmp_path / "scans", ["t1", "t2"])


def is_mapped(head):
    return isinstance(head.slices.base, np.memmap)


def test_heads_past_the_budget_are_mapped_and_equal(spec):
    held = [head for heads in cohort_of(spec).heads for head in heads]
    assert not any(map(is_mapped, held))
    one_head = held[0].slices.nbytes + held[0].mask.nbytes + held[0].centres.nbytes
    mixed = [head for heads in cohort_of(spec, memory=one_head).heads for head in heads]
    assert list(map(is_mapped, mixed)) == [False, True, True]
    for one, other in zip(held, mixed, strict=True):
        np.testing.assert_equal(vars(one), vars(other))


def test_an_unchanged_scan_is_not_read_again(spec, tmp_path):
    cache, transforms = Cache(tmp_path / "cache", 0), dict.fromkeys(spec.domains, preprocessing())
    before = load_cohort(find_sources(spec), transforms, cache, Ranks())
    sources = find_sources(spec)
    for found in sources.training.values():
        found[:] = [replace(source, read=pytest.fail) for source in found]
    assert load_cohort(sources, transforms, cache, Ranks()).digests == before.digests


def test_a_changed_scan_is_noticed_though_its_size_and_date_are_the_same(spec):
    before = np.array(cohort_of(spec, memory=0).heads[1][0].slices)
    path = spec.root / "t2" / "c.nii"
    state = path.stat()
    nib.save(nib.Nifti1Image(blob(seed=5), np.diag([1, 1, 2, 1])), path)
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert path.stat().st_size == state.st_size
    assert not np.array_equal(cohort_of(spec, memory=0).heads[1][0].slices, before)
    assert len(list(spec.root.parent.glob("*-cache/*"))) == 3


@pytest.mark.parametrize("name", ["slices.npy", "about.json"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_an_entry_that_was_cut_short_is_made_again(spec, name, share):
    before = np.array(cohort_of(spec).heads[0][0].slices)
    for path in spec.root.parent.glob(f"*-cache/*/{name}"):
        os.truncate(path, int(share * path.stat().st_size))
    np.testing.assert_array_equal(cohort_of(spec, memory=0).heads[0][0].slices, before)
