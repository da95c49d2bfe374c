from pathlib import Path

import pytest

from ugac_med.data.spec import read_spec
from ugac_med.errors import UserError

MINIMAL = "format: 1\ndomains:\n  t1:\n    include: a\n  t2:\n    include: b\n"


def spec_from(folder, text, encoding="utf-8", **arguments):
    (folder / "spec.yaml").write_bytes(text.encode(encoding))
    return read_spec(folder / "spec.yaml", **arguments)


def test_the_root_is_relative_to_the_file_unless_it_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    assert spec_from(tmp_path, MINIMAL).root == tmp_path
    assert spec_from(tmp_path, MINIMAL + "root: scans\\new").root == tmp_path / "scans/new"
    assert spec_from(tmp_path, MINIMAL + "root: ~/scans").root == Path("/home/someone/scans")
    assert spec_from(tmp_path, MINIMAL + "root: scans", root=Path("other")).root == Path("other")


def test_folder_names_stay_text(tmp_path):
    spec = spec_from(tmp_path, MINIMAL + "    exclude: [010, no, 1e3, b\\old]\n")
    assert spec.domains["t2"].exclude == ["010", "no", "1e3", "b/old"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert spec_from(tmp_path, MINIMAL.replace("\n", "\r\n"), encoding) == spec_from(
        tmp_path, MINIMAL
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must hold the keys format and domains"),
        (MINIMAL + "    exlude: x", r"unknown key domains.t2.exlude \(did you mean exclude\?\)"),
        (MINIMAL.replace("format: 1\n", ""), "the key format is missing"),
        (MINIMAL.replace("1", "2", 1) + "new_key: 1", "format 2, which needs a newer"),
        (MINIMAL + "    include: c", "line 7 repeats the key include"),
        (MINIMAL + "    exclude: *.nii", "line 7.*starts with \\* in quotes"),
        (MINIMAL + "\texclude: x", "line 7.*not tabs"),
        (MINIMAL.replace("format: ", "format:\xa0"), "Line 1 has a no-break space"),
        (MINIMAL + "    exclude:\xa0x", "Line 7 has a no-break space"),
        ("\0", "not text in UTF-8"),
        (MINIMAL.replace("include: b", "include:"), "domains.t2: it needs scans"),
        (MINIMAL + "    select: every", "domains.t2.select is 'every'.*'contrast' or 'all'"),
        (MINIMAL + "    max_scans: 0", "domains.t2.max_scans is '0'"),
        (MINIMAL + "    intensity: {method: window}", r"give window: \[low, high\]"),
        (MINIMAL + "    intensity: {method: window, window: [9, 1]}", "low end must come first"),
        (MINIMAL + "    intensity: {method: window, window: [0, inf]}", "finite"),
        (MINIMAL + "    validation: v", "for two domains or more, or for none"),
        (MINIMAL + "max_pairs: 3", "max_pairs chooses among the validation scans"),
        ("format: 1\ndomains:\n  t1:\n    include: a", "must name two or more"),
        (MINIMAL.replace("t2", "t_2"), "'t_2' must be letters and digits"),
        (MINIMAL + "subject: '('", "subject is '\\('.*regular expression"),
        (MINIMAL + "rot: x\nsubjekt: y", "unknown key rot .*; unknown key subjekt"),
    ],
)
def test_a_mistake_names_itself_in_one_line(tmp_path, text, message):
    with pytest.raises(UserError, match=message) as caught:
        spec_from(tmp_path, text)
    assert "spec.yaml" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.yaml cannot be read"):
        read_spec(tmp_path / "absent.yaml")
