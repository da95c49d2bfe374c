"""The report's files: when they are made, made again and left alone."""

import csv
import errno
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

from tests.batch.stand_in import StandIn, files_under, translate
from tests.dicom_builders import save, save_nifti, series
from ugac_med.batch import reporting
from ugac_med.batch.ledger import NAMED_DICOM
from ugac_med.batch.outputs import NO_STUDY
from ugac_med.batch.run import rebuild_report, run_batch
from ugac_med.errors import UserError
from ugac_med.report import store
from ugac_med.report.colours import rounded_range


@pytest.fixture
def source(tmp_path):
    save_nifti(tmp_path / "in/a.nii")
    save(series(), tmp_path / "in/b")
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def report_in(out):
    names = [name for name in files_under(out) if name.startswith("report")]
    return {name: (out / name).read_bytes() for name in names}


def table_in(out):
    with (out / "report_files/scans.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_summary_ends_with_the_page(source, out, capsys):
    assert run_batch(source, out, StandIn()).report == out / "report.html"
    assert capsys.readouterr().out.endswith(f"Report: {out / 'report.html'}\n")


def test_a_later_call_adds_the_report_without_translating_again(source, out, tmp_path):
    translate(source, out, report=False)
    assert report_in(out) == {}
    rebuild_report(out)
    model = StandIn()
    translate(source, out, model)
    translate(source, tmp_path / "at_once")
    assert (model.seen, report_in(out)) == ([], report_in(tmp_path / "at_once"))


def test_previews_are_made_once_and_outlive_the_input(source, out, monkeypatch):
    translate(source, out)
    before = report_in(out)
    monkeypatch.setattr(reporting, "make_preview", None)
    translate(source.rename(source.with_name("moved")), out)
    assert report_in(out) == before
    (out / "report.html").unlink()
    assert rebuild_report(out) == out / "report.html"
    assert report_in(out) == before


@pytest.mark.parametrize("suffix", ["-translation.js", ".png", ".json", ".jpg"])
def test_a_damaged_preview_is_made_again(suffix, source, out):
    translate(source / "b", out)
    before = report_in(out)
    [part] = out.glob(f"report_files/scans/*{suffix}")
    os.truncate(part, 20)
    rebuild_report(out)
    assert report_in(out) == before


def test_no_page_or_picture_outlives_the_outputs_that_it_shows(source, out, tmp_path):
    translate(source, out)
    translate(source / "b", tmp_path / "dicom")
    translate(source / "b", tmp_path / "dicom", StandIn(gain=-1), report=False)
    assert not (tmp_path / "dicom/report.html").exists()
    rebuild_report(tmp_path / "dicom")
    translate(source / "b", tmp_path / "fresh", StandIn(gain=-1))
    pictures = (report_in(tmp_path / name).items() for name in ("dicom", "fresh"))
    again, fresh = ([each for each in own if "/scans/" in each[0]] for own in pictures)
    assert again == fresh

    (out / "a.json").unlink()
    (out / "b/3_head_scale.nii.gz").unlink()
    rebuild_report(out)
    assert len(list(out.glob("report_files/scans/*-translation.js"))) == 1
    assert [(row["status"], row["reasons"]) for row in table_in(out)] == [
        ("review", "It cannot be shown. Its sidecar is missing or damaged: a.json"),
        ("review", "Its scale is missing: b/3_head_scale.nii.gz"),
    ]


def test_a_damaged_output_costs_the_other_scans_nothing(source, out):
    translate(source, out, report=False)
    os.truncate(out / "a_uncertainty.nii.gz", 300)
    rebuild_report(out)
    damaged, sound = table_in(out)
    assert (damaged["status"], sound["status"], sound["series"]) == ("review", "done", "3_head")
    assert damaged["reasons"] == "Its uncertainty was changed or damaged: a_uncertainty.nii.gz"
    assert float(sound["mean_sigma"]) > 0
    zeroed = out / "a_translation.nii.gz"
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    shutil.rmtree(out / "report_files")
    rebuild_report(out)
    assert "It cannot be shown. Its translation cannot be read." in table_in(out)[0]["reasons"]


def test_what_says_nothing_of_a_scan_is_no_reason(source, out):
    translate(source, out, dicom=True, pseudonymise=True)
    assert [row["reasons"] for row in table_in(out)] == ["", ""]
    unchecked = " ".join(row["unchecked"] for row in table_in(out))
    assert all(finding in unchecked for finding in (NO_STUDY, NAMED_DICOM))


def test_under_neutral_names_the_report_holds_no_real_scan(source, out):
    save_nifti(source / "a_T2w.nii")
    translate(source, out, pseudonymise=True)
    kinds = {path.stem[17:] for path in out.glob("report_files/scans/*-*.js")}
    assert kinds == {"translation", "uncertainty", "scale", "shape"}
    for path in out.glob("report_files/scans/*.png"):
        assert not np.hsplit(np.asarray(Image.open(path)), 3)[0].any()


def test_no_report_takes_the_copies_along_and_leaves_a_users_file(source, out):
    translate(source, out)
    translate(source, out, report=False)
    assert not list(out.glob("report*"))
    translate(source, out)
    (out / "report_files/mine.csv").write_text("mine")
    translate(source, out, report=False)
    assert report_in(out) == {"report_files/mine.csv": b"mine"}


def test_a_skipped_series_has_its_name_and_its_number_of_files(source, out):
    save(series(SeriesDescription="<i>flair", SeriesNumber=7), source / "c")
    translate(source, out)
    assert (table_in(out)[-1]["status"], table_in(out)[-1]["series"]) == ("skipped", "7_i_flair")
    assert "series 7_i_flair · 5 files" in (out / "report.html").read_text()


def test_a_preview_that_another_job_is_writing_is_left_alone(source, out, monkeypatch):
    translate(source / "a.nii", out)
    sizes = store.Store._sizes

    def prune_meanwhile(*arguments):
        store.Store(out).prune(set(), keep_unlisted=True)
        return sizes(*arguments)

    monkeypatch.setattr(store.Store, "_sizes", prune_meanwhile)
    translate(source, out)
    assert [row["status"] for row in table_in(out)] == ["done", "done"]


@pytest.mark.parametrize("step", ["make_preview", "write_page"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyError("Smith")])
def test_a_report_that_fails_costs_no_translation(step, error, source, out, monkeypatch, capsys):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(reporting, step, fail)
    status, items = translate(source, out, pseudonymise=True)
    assert (status, [item["status"] for item in items]) == (0, ["done", "done"])
    told = capsys.readouterr().out if step == "write_page" else table_in(out)[0]["reasons"]
    assert re.search("No space left|unexpected KeyError", told)
    assert "Smith" not in told


@pytest.mark.parametrize("name", ["report.html", "report_files", "report_files/report.css"])
def test_a_users_own_file_is_never_replaced(name, source, out, capsys):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    assert translate(source, out)[0] == 0
    assert "There is no report" in capsys.readouterr().out
    with pytest.raises(UserError, match="is not from ugac-med"):
        rebuild_report(out)
    assert report_in(out) == {name: b"mine"}


def test_outputs_keep_out_of_the_reports_way(source, out):
    save_nifti(source / "Report_files/scans/a.nii")
    _, items = translate(source, out)
    assert items[0]["sidecar"] == "Report_files_/scans/a.json"


def test_a_formula_stays_text_in_the_csv(tmp_path, out):
    names = ["+1.nii", "-1.nii", '=HYPERLINK("a","b").nii', "@a.nii", "a=1,\n2.nii"]
    for name in names:
        save_nifti(tmp_path / "in" / name)
    translate(tmp_path / "in", out)
    rows = table_in(out)
    assert [row["input"] for row in rows] == [*(f"'{name}" for name in names[:4]), names[4]]
    assert rows[1]["translation"] == "'-1_translation.nii.gz"


def test_rebuilding_says_what_is_wrong_with_the_folder(source, out):
    with pytest.raises(UserError, match="Give the output folder"):
        rebuild_report(source)
    assert not (source / ".ugac-med.lock").exists()
    translate(source, out)
    with FileLock(out / ".ugac-med.lock"), pytest.raises(UserError, match="Another process"):
        rebuild_report(out)
    manifest = json.loads((out / "manifest.json").read_text())
    for change in ({"format": 99}, {"items": [{"input": "a"}]}, {"items": 3}):
        (out / "manifest.json").write_text(json.dumps(manifest | change))
        with pytest.raises(UserError, match="damaged, or not from this version"):
            rebuild_report(out)
    (out / "manifest.json").write_text(json.dumps(manifest | {"complete": False}))
    assert "This batch was cut short" in rebuild_report(out).read_text()


@pytest.mark.parametrize("ends", [(0, 0), (2, 2), (-1000, 3071), (0, 3e-9), (1.234, 1.96)])
def test_a_range_is_never_empty_and_holds_its_values(ends):
    low, high = rounded_range(*ends)
    assert low <= ends[0] <= ends[1] <= high
    assert low < high


def test_reports_need_no_torch():
    check = "import sys, ugac_med.batch.run; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
