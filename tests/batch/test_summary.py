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
    warned = [Item(f"{n}", "done", warnings=(f"Warning w{n}.",)) for n in range(50)]
    lines = printed(*warned, Item("z", "failed", "It is blank."))
    assert lines[5:7] == ["... and 45 more.", "failed: z: It is blank."]


def test_warnings_that_differ_in_their_numbers_are_one_kind():
    lines = printed(
        Item("a", "done", warnings=("Its T1 covers 120 mm, not 94 mm.",)),
        Item("b", "done", warnings=("Its T1 covers 99.5 mm, not 94 mm.",)),
        Item("c", "done", warnings=("Its T2 covers 99.5 mm, not 94 mm.",)),
    )
    assert lines[:2] == [
        "warning: c: Its T2 covers 99.5 mm, not 94 mm.",
        "warning: a and 1 more: Its T1 covers 99.5 to 120 mm, not 94 mm.",
    ]


def test_what_is_unchecked_is_said_once_and_beside_no_scan():
    assert printed(
        Item("a", "done", warnings=("Not checked: its age.",)),
        Item("b", "done", warnings=("Not checked: its age.", "Noisy."), trust="review"),
        Item("c", "done"),
    )[:3] == [
        "note: 2 of 3: Not checked: its age.",
        "review: b: Noisy.",
        "3 done, 0 skipped, 0 failed.",
    ]
