"""People against contrasts, an exam's view, and the real scan beside the synthetic one."""

import json
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation
from selenium.webdriver import Keys

from tests.batch.stand_in import StandIn
from tests.batch.test_complete import complete, save_case
from tests.report.page import assert_true_of, readouts, records_in
from ugac_med.batch.completing import Completion
from ugac_med.batch.request import Options
from ugac_med.batch.run import complete_batch
from ugac_med.data.simulation import simulate_head
from ugac_med.direction import Direction

T1, T2 = (simulate_head(0, contrast) for contrast in ("t1", "t2"))
MIDDLE = tuple(side // 2 for side in T2.voxels.shape)
TURNED = from_matvec(Rotation.from_euler("z", 8, degrees=True).as_matrix(), [9, -6, 0])
UNIT = float(np.quantile(T2.voxels, 0.99))
SIGMA = 0.1


class Knower(StandIn):
    """Gives the true T2 in other units, and on the grid that it had before it was thickened."""

    def translate_volume(self, volume, *others):
        made = {"translation": T2.voxels / UNIT, "uncertainty": np.full_like(T2.voxels, SIGMA)}
        made["translation"][tuple(slice(n - 4, n + 4) for n in MIDDLE)] += 3 * SIGMA
        volumes = {kind: T2.with_voxels(voxels) for kind, voxels in made.items()}
        return SimpleNamespace(volumes=volumes, warnings=(), trust="ok", expected_error=0.1)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    for case, without in {"A": ["t2", "flair"], "B": [], "C": ["t1", "t2", "flair", "t1c"]}.items():
        save_case(root / "in" / case, without=without)
    (root / "in/C/C-t1n.nii.gz").write_text("no scan")
    complete(root / "in", root / "out", report=True)
    return root / "out"


def test_the_report_opens_on_people_against_contrasts(browser, cases):
    page = browser.visit(cases)
    assert page.texts("#exams th") == ["Person", "T1", "T2", "FLAIR", "T1C", "A", "B", "C"]
    assert page.texts("#exams td .badge:first-child") == [
        *("real", "synthetic", "synthetic", "real"),
        *["real"] * 4,
        *["missing"] * 4,
    ]
    assert "no scan from which" in page.texts("#exams td")[8]
    assert page.texts("#scans") == []
    page["[data-of=exams] [data-show=missing]"].click()
    assert page.texts("#exams tbody th") == ["C"]
    page["[data-table=scans]"].click()
    assert (page.texts("#exams"), page.texts("td.status")[0]) == ([], "failed")


def test_each_contrast_has_its_own_ranges(cases):
    data = (cases / "report.html").read_text().partition('type="application/json">')[2]
    scales = json.JSONDecoder().raw_decode(data)[0]["scales"]
    assert [target for target, own in scales.items() if "uncertainty" in own] == ["t2", "flair"]


def test_an_exam_shows_all_its_scans_and_each_synthetic_one_has_its_decision(browser, cases):
    page = browser.visit(cases)
    page["#exams a"].click()
    page.wait_for_scan("A-t1n")
    assert page.texts("#legend figcaption") == [
        *("Input T1", "Real T1C", "Synthetic FLAIR", "Synthetic T2", "σ of the T2")
    ]
    assert page.texts("[data-plane=axial] .synthetic figcaption") == [
        *("Synthetic FLAIR · research only", "Synthetic T2 · research only")
    ]
    page.press("r")
    page["#siblings a"].click()
    page.wait(lambda: page.texts("#legend figcaption")[3:4] == ["Synthetic FLAIR"])
    page.press("a", Keys.ESCAPE)
    assert page.texts("#exams .decision .badge") == ["rejected", "accepted"]
    saved = records_in(page.download("#batch .save"))
    decided = {(r["person"], r["target"]): r["decision"] for r in saved if r["decision"]}
    assert decided == {("A", "t2"): "rejected", ("A", "flair"): "accepted"}


@pytest.mark.parametrize("is_read", [False, True])
def test_a_thick_real_scan_is_aligned_in_the_same_units_with_its_error(browser, is_read, tmp_path):
    depth = T2.voxels.shape[2] // 2
    thick = T2.voxels[..., : 2 * depth].reshape(*T2.voxels.shape[:2], depth, 2).mean(axis=3)
    affine = TURNED @ T2.affine @ from_matvec(np.diag([1, 1, 2]), [0, 0, 0.5])
    (tmp_path / "in").mkdir()
    nib.save(nib.Nifti1Image(T1.voxels, T1.affine), tmp_path / "in/a_T1w.nii")
    nib.save(nib.Nifti1Image(40 * thick, affine), tmp_path / "in/a_T2w.nii")
    direction = Direction(("t1", "t2") if is_read else ("t1",), "t2")
    completion = Completion(["t2"], 1.0, ["t1", "t2"], lambda *_: direction)
    complete_batch(tmp_path / "in", tmp_path / "out", completion, lambda _: Knower(), Options())
    page = browser.visit(tmp_path / "out")
    page["#exams a"].click()
    page.wait_for_scan("a_T1w")
    real = "source2" if is_read else "real"

    off = []
    for voxel, readout in readouts(page, T2.voxels.shape, 16):
        if readout[real].startswith("≈") and readout["error"] != "outside it":
            off.append(float(readout[real][2:]) * UNIT / thick[(*voxel[:2], voxel[2] // 2)])
    assert len(off) > 4 and np.median(np.abs(np.log(off))) < 0.04
    scan = page.address().partition("&")[0]
    page.visit(tmp_path / "out", f"{scan}&at={','.join(map(str, MIDDLE))}")
    page.wait_for_scan("a_T1w")
    assert float(page.readout()["error"][2:]) == pytest.approx(3, abs=0.4)
    assert_true_of(page.readout()["uncertainty"], SIGMA)

    page[f"#legend [data-column={real}] input:last-child"].send_keys(Keys.HOME, "1", Keys.ENTER)
    shared = (
        page[f"#legend [data-column={kind}] input:last-child"] for kind in (real, "translation")
    )
    first, second = (float(field.get_property("value")) for field in shared)
    assert first == second > 10
