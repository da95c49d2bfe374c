"""No decision is lost: in the browser, between colleagues, and in the output folder."""

import json
import shutil

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.batch.stand_in import translate
from tests.report.page import records_in
from tests.report.phantom import MARKUP, Doubter, save_phantom
from ugac_med.batch.run import rebuild_report
from ugac_med.errors import UserError

NOTE = '=1+1, <b>"Müller"</b>; a fan'
REJECTED = {"dim.nii": ("rejected", "Müller; a fan"), "s9.nii": ("accepted", "")}
# {dim} and {s9} stand for the ids. Each gives the decisions by input, or is refused with a cause.
FILES = {
    # As Excel saves it: as CSV UTF-8, where the comma is the decimal mark, and as a Mac once did.
    "\ufeffinput,decision,note,id\r\ndim.nii,rejected,Müller; a fan,{dim}\r\n"
    "s9.nii,accepted,,{s9}\r\n,,,\r\n": REJECTED,
    "\ufeffsep=;\r\nInput;Decision;Notes\r\n"
    'dim.nii;Reject;"Müller; a fan"\r\ns9.nii;ACCEPT;': REJECTED,
    "Review, May\r\rid\tdecision \tcomment\r{dim}\t reject\tMüller; a fan\r{s9}\taccept": REJECTED,
    'input,decision,note\ndim.nii,doubt,"one\r\ntwo"\ndim.nii,,three\ndim.nii,doubt,': {
        "dim.nii": ("doubted", "one\ntwo\nthree")
    },
    "input,decision,note\nbroken.nii,reject,'-1 slice\ngone.nii,accept": {
        "broken.nii": ("rejected", "-1 slice")
    },
    "id,input,decision\n{dim}0,dim.nii,accept": {},
    "input,status\ndim.nii,done": 'needs a column "decision"',
    "input,decision,note,Notes\ndim.nii,accept,a,b": 'two columns for "note"',
    "sep=;\ninput;decision\ns9.nii;accept\n\ndim.nii;acept": 'row 5, "acept" is none of',
    "input,decision\ndim.nii,accept\ndim.nii,reject": "row 3 has a second decision on dim.nii",
    "id,input,decision\n{dim},s9.nii,accept": "row 2 names s9.nii, but has the id of dim.nii",
    "input,decision,note\ndim.nii,accept,one, two": "row 2 has a cell under no heading",
    'input,decision,note\ndim.nii,accept,"open': "row 2 has a stray quotation mark",
    "input,decision,note\ndim.nii,accept,M\udcfcller": "UTF-8",  # Excel's plain CSV on Windows
}


@pytest.fixture
def copy(out, tmp_path):
    return shutil.copytree(out, tmp_path / "copy")


def table_in(out):
    return records_in((out / "report_files/scans.csv").read_bytes())


def decided(records):
    return {
        each["input"]: (each["decision"], each["note"].removeprefix("'"))
        for each in records
        if each["decision"] or each["note"]
    }


def written(folder, content, out=None):
    if out:
        ids = {each["input"].removesuffix(".nii"): each["id"] for each in table_in(out)}
        content = content.format_map(ids).encode(errors="surrogateescape")
    (folder / "mine.csv").write_bytes(content)
    return folder / "mine.csv"


def load(page, path):
    page.run("document.querySelector('#loaded span').textContent = ''")
    page["#decisions-file"].send_keys(str(path))
    return page.wait(lambda: page["#loaded span"].text)


def shown(page):
    cells = zip(page.texts("td.name"), page.texts("td.decision"), strict=True)
    return {name: text for name, text in cells if text}


def decide(page, name, *keys):
    page.open(name)
    page.press(*keys, Keys.ESCAPE)


def asks_before_leaving(page):
    return not page.run("return dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def test_the_page_reads_files_as_people_save_them(page, out, tmp_path):
    for content, expected in FILES.items():
        said = load(page, written(tmp_path, content, out))
        if isinstance(expected, str):
            assert expected in said
            expected = {}
        assert shown(page) == {name: "\n".join(each).strip() for name, each in expected.items()}
        if expected:
            page["#undo"].click()


@pytest.mark.parametrize(("content", "expected"), FILES.items(), ids=range(len(FILES)))
def test_the_command_reads_them_alike(content, expected, copy, tmp_path):
    path = written(tmp_path, content, copy)
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            rebuild_report(copy, path)
        assert not (copy / "decisions.json").exists()
    else:
        rebuild_report(copy, path)
        assert decided(table_in(copy)) == expected


def test_decisions_survive_a_reload_and_are_unsaved_until_saved(page, out):
    Select(page["#decided"]).select_by_value("undecided")
    assert not asks_before_leaving(page)
    page.open("dim.nii")
    page.press("r", "t", NOTE, Keys.ENTER, "n")
    assert (page["#title"].text, page["#note"].get_property("value")) == ("broken.nii", "")
    page.press("r", "n", "d", "x")
    assert page["#count"].text == "3 of 5"  # those decided keep their places
    assert shown(page.visit(out)) == {"dim.nii": f"rejected\n{NOTE}", "broken.nii": "rejected"}
    assert page["#progress"].text == "2 of 5 decided"
    assert asks_before_leaving(page)
    saved = records_in(page.download("#batch .save"))
    assert [(each["input"], each["decision"], each["note"]) for each in saved] == [
        *(("dim.nii", "rejected", f"'{NOTE}"), ("broken.nii", "rejected", "")),
        *((MARKUP, "undecided", ""), ("s10.nii", "", ""), ("s9.nii", "", "")),
    ]
    assert not asks_before_leaving(page)


def test_what_a_reviewer_takes_back_reaches_a_colleague(page, out, tmp_path):
    decide(page, "dim.nii", "r", "t", "ab", Keys.ENTER)
    decide(page, "s9.nii", "a")
    first = page.download("#batch .save")
    decide(page, "dim.nii", "t", Keys.END, Keys.BACKSPACE * 2, Keys.ENTER)
    decide(page, "s9.nii", "x")
    second = page.download("#batch .save")

    page.run("localStorage.clear()")
    decide(page.visit(out), "s10.nii", "d")
    load(page, written(tmp_path, first))
    said = load(page, written(tmp_path, second))
    assert "cleared 2 made here: the note on dim.nii (t2), the decision on s9.nii (t2)." in said
    assert "Kept 1 on which it is silent: s10.nii" in said
    assert shown(page) == {"dim.nii": "rejected", "s10.nii": "doubted"}


def test_undo_takes_back_the_load_and_nothing_else(page, tmp_path):
    decide(page, "s9.nii", "d")
    path = written(tmp_path, b"input,decision,who\ndim.nii,accept,me\ns9.nii,accept,me")
    assert "Ignored the columns who." in load(page, path)
    assert "Nothing changed." in load(page, path)
    decide(page, "dim.nii", "r", "t", "later", Keys.ENTER)
    page["#undo"].click()
    assert shown(page) == {"dim.nii": "rejected\nlater", "s9.nii": "doubted"}
    assert page.texts("#loaded") == [
        "Took back 1 change from mine.csv. Kept 1 that you have changed since."
    ]


def test_a_storage_that_refuses_is_not_called_a_success(page, tmp_path):
    page.run("Storage.prototype.setItem = () => { throw new Error('full'); }")
    said = load(page, written(tmp_path, b"input,decision\ndim.nii,accept"))
    assert said.startswith("This browser refused to keep the 1 decision")
    assert "does not keep decisions" in page[".notice"].text


def test_the_folder_gives_its_decisions_to_all_and_loses_no_unsaved_one(browser, copy, tmp_path):
    page = browser.visit(copy)
    decide(page, "dim.nii", "a", "t", NOTE, Keys.ENTER)
    rebuild_report(copy, written(tmp_path, page.download("#batch .save")))
    assert decided(table_in(copy)) == {"dim.nii": ("accepted", NOTE)}
    decide(page, "s9.nii", "d")
    rebuild_report(copy, written(tmp_path, b"input,decision\ndim.nii,reject\ns9.nii,accept"))
    assert shown(page.visit(copy)) == {
        "dim.nii": f"rejected\n{NOTE}",
        "s9.nii": "doubted\nIn the folder: accepted",
    }
    page.run("localStorage.clear()")
    assert shown(page.visit(copy))["s9.nii"] == "accepted"
    assert not asks_before_leaving(page)


def test_the_folder_keeps_a_decision_for_the_very_outputs_that_it_is_about(tmp_path, capsys):
    source, out = tmp_path / "a.nii", tmp_path / "out"
    save_phantom(source)
    translate(source, out, Doubter())
    for decision in (b"accept", b"reject"):
        rebuild_report(out, written(tmp_path, b"input,decision\na.nii," + decision))
    assert 'the decision was "accepted", and is now "rejected"' in capsys.readouterr().out
    for report in (False, True):
        translate(source, out, Doubter(), report=report)
    assert decided(table_in(out)) == {"a.nii": ("rejected", "")}
    save_phantom(source, gain=2)
    translate(source, out, Doubter())
    assert decided(table_in(out)) == {}
    [kept] = json.loads((out / "decisions.json").read_text())["decisions"].values()
    assert kept["decision"] == "rejected"

    (out / "decisions.json").write_text('{"mine": 1}')
    with pytest.raises(UserError, match=r"decisions\.json is damaged"):
        rebuild_report(out, tmp_path / "mine.csv")
    assert (out / "decisions.json").read_text() == '{"mine": 1}'
