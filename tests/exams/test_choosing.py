"""The order in which a radiographer would take an exam's scans."""

import pytest

from tests.batch.stand_in import StandIn, translate
from tests.dicom_builders import dataset, enhanced, save, series
from tests.exams.export import MPR, save_export
from ugac_med.exams import find_exams
from ugac_med.workflows.inspect import describe


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return save_export(tmp_path_factory.mktemp("export"))


def numbers(entries):
    return [int(entry.found.name.partition("_")[0]) for entry in entries]


def test_a_hospitals_export(export):
    [exam] = find_exams(export).exams
    chosen = {c: numbers(exam.scans(c)) for c in ("t1", "t1c", "t2", "flair")}
    assert chosen == {"t1": [3, 2], "t1c": [16], "t2": [7, 6], "flair": [10, 9, 18]}
    assert numbers(e for e in exam.entries if e.flaw == "reformat") == [4, 5, 11, 17]
    assert numbers(e for e in exam.entries if e.flaw == "partial") == [8, 19]
    reasons = dict(zip(numbers(exam.entries), (e.reason for e in exam.entries), strict=True))
    assert reasons[2].endswith("number 2 of 2: its slices are thicker.")
    assert reasons[6].endswith("its fat is saturated.")
    assert reasons[18].endswith("it was taken after contrast agent.")
    assert exam.missing(["t1", "t2", "flair"]) == {}
    assert list(exam.missing(["t1", "t2", "flair"], spacing=2)) == []  # its T2 of 3 mm will do
    assert list(exam.missing(["t1", "t2", "flair"], spacing=1.5)) == ["t2"]


def test_a_table_picks_among_the_series(export, tmp_path):
    (table := tmp_path / "table.csv").write_text("path,contrast\nIM10001,skip\nIM08001,t2")
    [exam] = find_exams(export, table=table).exams
    assert (numbers(exam.scans("flair")), numbers(exam.scans("t2"))) == ([9, 18], [7, 8, 6])


def test_translate_takes_the_best_of_each_and_no_reformat(export, tmp_path):
    def done(out, model, **options):
        status, items = translate(export, tmp_path / out, model, report=False, **options)
        assert status == 0
        return [item["inputs"] for item in items if item["status"] == "done"]

    assert done("a", StandIn("t2", "t1", further=("flair",))) == [["IM07001", "IM10001"]]
    assert done("b", StandIn()) == [["IM02001"], ["IM03001"], ["IM16001"]]
    assert done("c", StandIn(), only_missing=True) == []


@pytest.mark.parametrize(("spacing", "used"), [(2, 0), (1, 3)])
def test_with_a_spacing_a_coarse_real_scan_is_missing(spacing, used, export):
    assert (
        f"\n{used} to use" in describe(export, "t1_to_t2", spacing=spacing, only_missing=True).text
    )


def test_a_reformat_serves_where_the_original_turns_out_to_be_blank(tmp_path):
    blank = series()
    for one in blank:
        one.PixelData = bytes(len(one.PixelData))
    save(blank + series(SeriesNumber=4, **MPR), tmp_path)
    [exam] = find_exams(tmp_path).exams
    assert (numbers(exam.scans()), numbers(exam.checked().scans())) == ([3], [4])


@pytest.mark.parametrize(("given", "contrast"), [("YES", "t1c"), ("NO", "t1")])
def test_an_enhanced_file_says_whether_its_agent_was_given(given, contrast, tmp_path):
    image = enhanced(series())
    image.ContrastBolusAgentSequence = [dataset(CodeMeaning="Gadobutrol")]
    usage = [dataset(ContrastBolusAgentAdministered=given)]
    image.SharedFunctionalGroupsSequence[0].ContrastBolusUsageSequence = usage
    save([image], tmp_path)
    [exam] = find_exams(tmp_path).exams
    assert exam.pick(["t1"])[0].contrast == contrast
    assert list(exam.missing(["t1"])) == ["t1"] * (given == "YES")
