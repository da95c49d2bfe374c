import pytest
import torch

from ugac_med.compute import cores
from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import MEETING_VARIABLES, Ranks
from ugac_med.errors import UserError

VERSION_1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("own", "files", "chosen", "threads"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, "", 3),
        ("0::/", {"cpu.max": "50000 100000\n"}, "", 1),
        ("0::/", {"cpu.max": "max 100000\n"}, "", 8),
        ("0::/", {"cpu.max": "200000 100000\n"}, "8", 8),
        ("0::/a/b", {"a/cpu.max": "200000 100000\n", "a/b/cpu.max": "max 100000\n"}, "", 2),
        ("2:cpu,cpuacct:/docker/1", VERSION_1 | {"cpu,cpuacct/cpu.cfs_quota_us": "400000"}, "", 4),
        ("2:cpu,cpuacct:/", VERSION_1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, "", 8),
        ("", {}, "", 8),
    ],
)
def test_a_containers_quota(own, files, chosen, threads, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setenv("OMP_NUM_THREADS", chosen)
    before = torch.get_num_threads()
    torch.set_num_threads(8)
    try:
        Hardware.choose("cpu")
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"WORLD_SIZE": "2"}, "but RANK is not set"),
        ({"WORLD_SIZE": "2", "RANK": "0"}, "MASTER_ADDR is not set"),
        ({"WORLD_SIZE": "two"}, "not a whole number"),
        (
            {"WORLD_SIZE": "2", "RANK": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"},
            "only 2",
        ),
    ],
)
def test_ranks_that_cannot_meet_are_a_wrong_call(variables, message, monkeypatch):
    for name, value in (dict.fromkeys(MEETING_VARIABLES, "") | variables).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=message), Ranks.join():
        pass
