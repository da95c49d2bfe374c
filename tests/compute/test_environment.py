import pytest
import torch

from ugac_med.compute.hardware import Hardware
from ugac_med.compute.ranks import MEETING_VARIABLES, Ranks
from ugac_med.errors import UserError


@pytest.mark.parametrize(("allowed", "chosen", "threads"), [("1", "", 1), ("1", "8", 8)])
def test_a_quota_holds_unless_the_user_chose(allowed, chosen, threads, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", allowed)  # joblib treats it as a container's quota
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
