"""The CSV file that overrules the guesses."""

import pytest

from tests.dicom_builders import dual_echo, enhanced, save
from tests.exams.test_people import held, tree
from ugac_med.errors import UserError
from ugac_med.workflows.inspect import describe

ROWS = "path,person,contrast\nMüller/a.nii.gz,anna,T1w\nb.nii.gz,anna,flair\nold,,skip\n"


@pytest.fixture
def root(tmp_path):
    return tree(tmp_path / "in", "Müller/a b =c_t2 old/x_t1")


@pytest.fixture
def table(tmp_path):
    return tmp_path / "table.csv"


@pytest.mark.parametrize(
    "content",
    [
        ROWS.encode(),
        ROWS.replace(",", ";").replace("/", "\\").replace("\n", "\r\n").encode("utf-8-sig"),
        ROWS.replace(",", "\t").encode("utf-16"),
        f"Our scans,,\n\n{ROWS.replace(',', ' , ').replace('path', 'Path')},,\n".encode(),
        ROWS.replace("ü", "u\u0308").encode(),
    ],
)
def test_it_overrules_however_it_was_saved(content, root, table):
    table.write_bytes(content)
    assert held(root, table=table) == {"=c": "t2", "anna": "flair t1"}


def test_what_inspect_writes_changes_nothing_until_it_is_edited(root, table):
    save([enhanced(dual_echo())], root / "dual")
    before = describe(root, write_table=table).text
    assert before.startswith(describe(root, table=table).text)
    assert "\n'=c_t2.nii.gz,'=c," in table.read_text()
    table.write_text(table.read_text().replace(",pd,", ",flair,"))
    assert held(root, table=table)["dual"] == "flair t2"
    with pytest.raises(UserError, match="may hold your corrections"):
        describe(root, write_table=table)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c.nii.gz,anna,t1", "line 5 .* no scan is at c.nii.gz"),
        ("b.nii.gz,bert,flair", "line 3 says something else"),
        ("=c_t2.nii.gz,anna,t3", "no contrast t3"),
        ("=c_t2.nii.gz,../anna,t2", "cannot name"),
        (",anna,t2", "path is missing"),
    ],
)
def test_a_wrong_row_is_named(row, cause, root, table):
    table.write_text(ROWS + row)
    with pytest.raises(UserError, match=cause):
        held(root, table=table)
