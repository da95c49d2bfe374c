import errno
import resource

import numpy as np
import pytest

from ugac_med.io.atomic import atomic_folder


def test_a_short_write_names_its_cause_and_leaves_nothing(tmp_path):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large") as raised:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, before[1]))
        try:
            with atomic_folder(tmp_path / "entry") as folder:
                np.save(folder / "voxels.npy", np.zeros(100_000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert raised.value.errno == errno.EFBIG
    assert not list(tmp_path.iterdir())
