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


def test_an_unchanged_scan_is_not_read_again(spec, tmp_path):
    cache, transforms = Cache(tmp_path / "cache"), dict.fromkeys(spec.domains, preprocessing())
    before = load_cohort(find_sources(spec), transforms, cache, Ranks())
    sources = find_sources(spec)
    for found in sources.training.values():
        found[:] = [replace(source, read=pytest.fail) for source in found]
    assert load_cohort(sources, transforms, cache, Ranks()).digests == before.digests


def test_a_changed_scan_is_noticed_though_its_size_and_date_are_the_same(spec):
    before = np.array(cohort_of(spec).unpaired["t2"][0].slices)
    path = spec.root / "t2" / "c.nii"
    state = path.stat()
    nib.save(nib.Nifti1Image(blob(seed=5), np.diag([1, 1, 2, 1])), path)
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert path.stat().st_size == state.st_size
    assert not np.array_equal(cohort_of(spec).unpaired["t2"][0].slices, before)
    assert len(list(spec.root.parent.glob("*-cache/*"))) == 3


@pytest.mark.parametrize("name", ["voxels.npy", "about.json"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_an_entry_that_was_cut_short_is_made_again(spec, name, share):
    before = np.array(cohort_of(spec).unpaired["t1"][0].slices)
    for path in spec.root.parent.glob(f"*-cache/*/{name}"):
        os.truncate(path, int(share * path.stat().st_size))
    np.testing.assert_array_equal(cohort_of(spec).unpaired["t1"][0].slices, before)


@pytest.mark.parametrize("name", ["voxels.npy", "centres.npy"])
def test_an_entry_with_a_zeroed_block_is_made_again(spec, name):
    before = vars(cohort_of(spec).unpaired["t1"][0])
    before = {key: np.array(value) for key, value in before.items()}
    for path in spec.root.parent.glob(f"*-cache/*/{name}"):
        with path.open("r+b") as file:
            file.seek(path.stat().st_size // 2)
            file.write(bytes(512))
    np.testing.assert_equal(vars(cohort_of(spec).unpaired["t1"][0]), before)
