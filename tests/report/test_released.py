"""The previews and the decisions of both releases."""

import json
import tarfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from tests.report.page import assert_true_of_files, outputs_of, records_in
from tests.report.phantom import SPOT_MM
from ugac_med.batch.run import rebuild_report

ARCHIVES = {
    1: Path(__file__).parents[1] / "released/format_1.tar.xz",
    2: Path(__file__).parent / "format_2.tar.xz",
}


def unpacked(release, root, folder, *others):
    with tarfile.open(ARCHIVES[release]) as archive:
        wanted = [each for each in archive if each.name.startswith((f"{folder}/", *others))]
        archive.extractall(root, wanted, filter="data")
    return root / folder


def first_item(out):
    return json.loads((out / "manifest.json").read_text())["items"][0]


def test_the_first_release_keeps_its_input_and_shows_true_numbers(browser, tmp_path):
    out = unpacked(1, tmp_path, "out", "scans/pairs/t1/")
    for _ in range(2):  # the second finds the preview that the first made
        rebuild_report(out)
    item = first_item(out)
    page = browser.visit(out)
    assert "unchecked" in page["#notes"].text
    page.open(item["input"])
    page.show_parameters()
    assert assert_true_of_files(page, outputs_of(out, item)) > 0.5
    assert page.readout()["source"] == "not known"
    assert page.texts("#legend [data-column=source] input") == []

    scan = nib.as_closest_canonical(nib.load(tmp_path / "scans/pairs/t1" / item["input"]))
    z = int(page.texts(".plane output")[0].split()[0]) - 1
    drawn = np.ravel(page.slice("axial", "source").resize(scan.shape[:2]))
    right = scan.get_fdata()
    wrong = [right[::-1], *(np.roll(right, step, axis) for step in (-1, 1) for axis in range(3))]
    fits = [np.corrcoef(drawn, each[:, ::-1, z].T.ravel())[0, 1] for each in (right, *wrong)]
    assert fits[0] > max(0.9, *fits[1:])


def test_the_second_release_keeps_its_real_scans_and_its_decisions(browser, tmp_path):
    out = unpacked(2, tmp_path, "whole", "in/")
    old_id = records_in((out / "report_files/scans.csv").read_bytes())[0]["id"]
    saved = (
        f'"input","series","decision","note","id"\r\n"a_T1w.nii.gz","","doubted","a","{old_id}"\r\n'
    )
    (tmp_path / "decisions.csv").write_text(saved, "utf-8-sig", newline="")
    rebuild_report(out, tmp_path / "decisions.csv")
    page = browser.visit(out)
    assert page.texts("td.decision")[0] == "doubted\na"
    in_storage = f"ugac-med decision {old_id}", '{"decision": "rejected", "note": ""}'
    page.run("localStorage.setItem(...arguments)", *in_storage)
    assert page.visit(out).texts("td.decision")[0].startswith("rejected")
    page.open("a_T1w.nii.gz")
    files = {"source": tmp_path / "in/a_T1w.nii.gz", "real": tmp_path / "in/a_T2w.nii.gz"}
    assert assert_true_of_files(page, files) > 0.1
    assert "Real T2 · not aligned" in page.texts(".panel figcaption")


def test_a_thinned_input_of_the_second_release_is_a_picture_in_its_place(browser, tmp_path):
    page = browser.visit(rebuild_report(unpacked(2, tmp_path, "thinned")).parent)
    page.open("a_T1w.nii.gz")
    page.press("u")
    np.testing.assert_allclose(page.numbers("position"), SPOT_MM, atol=3)
    assert page.readout()["source"] == "not known"
    spots = (page.pixels("axial", kind)[..., 0] for kind in ("source", "uncertainty"))
    drawn, right = (np.argwhere(each > 0.9 * each.max()).mean(axis=0) for each in spots)
    np.testing.assert_allclose(drawn, right, atol=4)


@pytest.mark.parametrize(("release", "folder"), [(1, "pseudonymised"), (2, "neutral")])
def test_a_pseudonymised_folder_loses_its_real_scans(release, folder, tmp_path):
    out = unpacked(release, tmp_path, folder)

    def with_input():
        return [p for p in out.glob("report_files/scans/*.js*") if '"source"' in p.read_text()]

    assert with_input()
    assert "cannot be shown" not in rebuild_report(out).read_text()
    assert not with_input()
