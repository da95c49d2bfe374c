from pathlib import Path

from ugac_med.batch.manifest import Item
from ugac_med.batch.summary import Summary


def printed(*items):
    return str(Summary(items, Path("out"))).splitlines()


def test_each_warning_is_said_once_and_the_rarest_first():
    assert printed(
        Item("a", "done", warnings=("Usual.",)),
        Item("b", "done", warnings=("Usual.", "Odd.")),
        Item("c", "done", warnings=("Usual.", "Noisy."), trust="review"),
    )[:4] == [
        "warning: b: Odd.",
        "warning: a and 1 more: Usual.",
        "review: c: Usual. Noisy.",
        "3 done, 0 skipped, 0 failed.",
    ]


def test_many_warnings_hide_no_failure():
    warned = [Item(f"{n}", "done", warnings=(f"Warning {n}.",)) for n in range(50)]
    lines = printed(*warned, Item("z", "failed", "It is blank."))
    assert lines[5:7] == ["... and 45 more.", "failed: z: It is blank."]
