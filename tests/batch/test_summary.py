from pathlib import Path

from ugac_med.batch.manifest import Item
from ugac_med.batch.summary import Summary
from ugac_med.findings import Kind

AGE = Kind("age", "unchecked", "Not checked: its age.")()


def done(name, **fields):
    return Item(name, "done", sidecar=f"{name}.json", **fields)


def printed(*items):
    return str(Summary(items, Path("out"))).splitlines()


def test_each_warning_is_said_once_and_the_rarest_first():
    assert printed(
        done("a", findings=("Usual.",)),
        done("b", findings=("Usual.", "Odd.")),
        done("c", findings=("Usual.", "Noisy."), trust="review"),
    )[:4] == [
        "warning: b: Odd.",
        "warning: a and 1 more: Usual.",
        "review: c: Usual. Noisy.",
        "3 done, 0 skipped, 0 failed.",
    ]


def test_many_warnings_hide_no_failure():
    warned = [done(f"{n}", findings=(f"Warning w{n}.",)) for n in range(50)]
    lines = printed(*warned, Item("z", "failed", "It is blank."))
    assert lines[5:7] == ["... and 45 more.", "failed: z: It is blank."]


def test_warnings_that_differ_in_their_numbers_are_one_kind():
    lines = printed(
        done("a", findings=("Its T1 covers 120 mm, not 94 mm.",)),
        done("b", findings=("Its T1 covers 99.5 mm, not 94 mm.",)),
        done("c", findings=("Its T2 covers 99.5 mm, not 94 mm.",)),
    )
    assert lines[:2] == [
        "warning: c: Its T2 covers 99.5 mm, not 94 mm.",
        "warning: a and 1 more: Its T1 covers 99.5 to 120 mm, not 94 mm.",
    ]


def test_what_is_unchecked_is_said_once_and_beside_no_scan():
    assert printed(
        done("a", findings=(AGE,)),
        done("b", findings=(AGE, "Noisy."), trust="review"),
        done("c"),
    )[:3] == [
        "note: 2 of 3: Not checked: its age.",
        "review: b: Noisy.",
        "3 done, 0 skipped, 0 failed.",
    ]
