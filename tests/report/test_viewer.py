"""The view of one scan, in each browser."""

import shutil
from pathlib import Path
from urllib.request import url2pathname

import nibabel as nib
import numpy as np
import pytest
from matplotlib import colormaps
from selenium.webdriver import Keys

from tests.batch.stand_in import translate
from tests.dicom_builders import save, series
from tests.report.phantom import MARKUP, SIDES, SPACING_MM, SPOT_MM, Doubter, save_phantom
from ugac_med.batch.run import rebuild_report

EXTENT = np.multiply(SIDES, SPACING_MM)
PLANES = {"axial": (0, 1, "LRA"), "coronal": (0, 2, "LRS"), "sagittal": (1, 2, "PAS")}


def spot_in(page, plane):
    """Its middle, in pixels to the right of and above that of the picture, and its diameter."""
    bright = page.pixels(plane, "source")[..., 0] > 191
    row, column = np.argwhere(bright).mean(axis=0) + 0.5 - np.divide(bright.shape, 2)
    return np.array([column, -row]), 2 * np.sqrt(bright.sum() / np.pi)


def window_of(page, column):
    fields = page[f"#legend [data-column={column}]"].find_elements("tag name", "input")
    return [float(field.get_property("value")) for field in fields]


@pytest.mark.parametrize(("name", "slices"), [("s9.nii", "11 / 16"), ("s10.nii", "6 / 16")])
def test_the_spot_is_found_and_drawn_where_it_is_in_the_patient(page, name, slices):
    page.open(name)
    page.press("u")
    np.testing.assert_allclose(page.numbers("position"), SPOT_MM, atol=3)
    assert page.texts(".plane output")[0] == slices  # s10 counts them from the top
    pixels_per_mm = page.slice("axial", "source").height / EXTENT[1]
    for plane, (across, up, letters) in PLANES.items():
        place, _ = spot_in(page, plane)
        np.testing.assert_allclose(place / pixels_per_mm, np.take(SPOT_MM, (across, up)), atol=1.5)
        panel = f"[data-plane={plane}] [data-column=source]"
        assert page.texts(f"{panel} b") == list(letters)
        assert page.box(f"{panel} .left")["x"] < page.box(f"{panel} .right")["x"]


def test_slices_follow_the_keys_the_slider_and_the_wheel(page):
    page.open("s9.nii")
    page.press("u", Keys.LEFT * 4, Keys.DOWN * 2, Keys.UP)
    assert page.texts(".plane output")[0] == "6 / 16"
    assert 100 < page.pixels("axial", "source").max() < 200  # the ball, without the spot
    page.press(Keys.RIGHT * 12)
    page["[data-plane=coronal] input"].send_keys(Keys.HOME, Keys.RIGHT)
    assert page.texts(".plane output")[:2] == ["16 / 16", "2 / 60"]
    page.resize(600, 400)  # so that the page could scroll
    page.run("scrollTo(0, 200)")
    page.roll("axial", "translation", -1)
    page.wait(lambda: page.texts(".plane output")[0] == "15 / 16")
    assert page.run("return scrollY") == 200


def test_a_drag_stays_with_the_picture_where_it_began(page):
    page.open("s9.nii")
    slices = page.texts(".plane output")[0]
    start, below = page.middle("axial", "source"), page.middle("coronal", "source")
    page.drag([start, start + 5, below, below + np.array([0, 30])])
    assert page.texts(".plane output")[:2] == [slices, "1 / 60"]
    assert page.numbers("position")[0] == pytest.approx(0, abs=2)


def test_zoom_pan_and_window_by_mouse(page):
    page.open("s9.nii")
    page.press("u")
    place, size = spot_in(page, "axial")
    page.roll("axial", "source", 1, holding=Keys.CONTROL)
    page.wait(lambda: "zoom=1.3" in page.address())
    zoomed, larger = spot_in(page, "axial")
    np.testing.assert_allclose([*zoomed, larger], 1.3 * np.array([*place, size]), atol=1)
    start = page.middle("axial", "source")
    page.drag([start, start + np.array([20, 10])], button=1)
    np.testing.assert_allclose(spot_in(page, "axial")[0] - zoomed, (20, -10), atol=1)
    page.drag([start, start + np.array([0, -50])], button=2)
    assert window_of(page, "source") == [-200, 800]
    assert np.median(page.pixels("axial", "source")[:, 150:200].max(axis=0)) == pytest.approx(
        178, abs=4
    )
    page.actions().double_click(page.canvas("coronal", "source")).perform()
    assert page.texts(".plane header span") == ["Coronal"]


def test_zoom_pan_and_window_by_keys(page):
    page.open("s9.nii")
    page.press("u")
    before = page.pixels("axial", "translation")
    place, size = spot_in(page, "axial")
    page.press("+")
    np.testing.assert_allclose(np.hstack(spot_in(page, "axial")), [*place, 1.4 * size], atol=1)
    page.press(Keys.LEFT, holding=Keys.SHIFT)
    np.testing.assert_allclose(spot_in(page, "axial")[0] - place, (30, 0), atol=1)
    page.press("l")
    assert window_of(page, "translation") == [-0.1, 0.9]
    page.press("w")
    assert np.ptp(window_of(page, "translation")) < 0.85
    page.press("0")
    np.testing.assert_array_equal(page.pixels("axial", "translation"), before)
    page["#legend [data-column=translation] input:last-child"].send_keys(
        Keys.BACKSPACE, "2", Keys.ENTER
    )
    assert page.pixels("axial", "translation").max() == pytest.approx(128, abs=3)
    page.press("e")
    assert spot_in(page, "axial")[1] > 1.5 * size


def test_a_phone_fits_and_follows_fingers(page):
    page.resize(360, 700)
    width = "return document.documentElement.scrollWidth"
    assert page.run(width) <= 360
    page.open(MARKUP)
    page.press("u")
    page.show_parameters()
    assert page.run(width) <= 360
    assert page.box("[data-plane=axial] [data-column=shape] canvas")["height"] > 100
    page.press("s")
    page["[data-plane=axial] button"].click()
    start, apart = page.middle("axial", "source"), np.array([20, 0])
    page.drag([start], kind="touch")
    np.testing.assert_allclose(page.numbers("position")[:2], (0, 0), atol=2)
    before = page.readout()
    _, size = spot_in(page, "axial")
    page.drag(*([start + side, start + 1.25 * side] for side in (apart, -apart)), kind="touch")
    assert spot_in(page, "axial")[1] == pytest.approx(1.25 * size, rel=0.05)
    page.run("arguments[0].click()", page["[data-tool=window]"])
    page.drag([start, start + np.array([0, 25])], kind="touch")
    assert window_of(page, "source") == [75, 825]
    assert page.readout() == before


@pytest.mark.parametrize("size", [(1366, 650), (1280, 720), (1024, 768)])
def test_a_laptop_shows_everything_and_nothing_covers_another(page, size):
    page.resize(*size)
    page.open(MARKUP)
    page.show_parameters()
    for selector in ("#next", "#rejected", "#readout", *(f"[data-plane={p}]" for p in PLANES)):
        box = page.box(selector)
        assert box["top"] >= 0 and box["bottom"] <= size[1] and box["right"] <= size[0]
    panel = "[data-plane=axial] [data-column=source]"
    assert page.box(f"{panel} canvas")["bottom"] <= page.box(f"{panel} figcaption")["top"] + 0.5
    bar = "#legend [data-column=shape]"
    low, high = (page.box(f"{bar} input:{end}-child") for end in ("first", "last"))
    assert page.box(f"{bar} canvas")["width"] > 80 and low["right"] <= high["left"]


def test_a_tablet_shows_the_reasons_with_the_buttons_and_the_whole_note(page):
    page.resize(768, 1024)
    page.open("dim.nii")
    page.press("t", "The ventricles are far too bright, and the left temporal lobe is smeared.")
    for selector in ("#reasons", "#decide", "[data-plane=axial]"):
        assert 0 <= page.box(selector)["top"] < page.box(selector)["bottom"] <= 1024
    note = page["#note"]
    assert note.get_property("scrollHeight") <= note.get_property("clientHeight")
    assert len(set(names := page.texts("aside button"))) == len(names)


def test_a_typed_window_is_kept_or_said_to_be_wrong(page):
    page.open("s9.nii")
    low, high = page["#legend [data-column=source]"].find_elements("tag name", "input")
    low.send_keys(Keys.BACKSPACE, "100")
    page.drag([page.middle("axial", "translation")])
    assert window_of(page, "source") == [100, 1000]
    assert "window-source=0.1,1" in page.address()
    low.send_keys("0", Keys.HOME, Keys.DELETE, "2", Keys.TAB)
    assert "lower end must be" in page["#wrong-window"].text
    high.send_keys(Keys.HOME, Keys.DELETE, "3", Keys.ENTER)
    assert "window-source=2,3" in page.address()
    assert page.texts("#wrong-window") == []


def test_labels_follow_the_picture(page):
    def labels():
        bar = "#legend [data-column=translation] figcaption"
        return page.texts(f"{bar}, [data-plane=axial] [data-column=translation] figcaption")

    page.open("s9.nii")
    page.press("u")
    source, translation = (page.pixels("axial", kind) for kind in ("source", "translation"))
    assert labels() == ["Synthetic T2", "Synthetic T2 · research only"]
    page["#flip"].click()
    np.testing.assert_array_equal(page.pixels("axial", "translation"), source)
    assert (labels(), window_of(page, "translation")) == (["Input T1"] * 2, [0, 1000])
    page.press("f")
    np.testing.assert_array_equal(page.pixels("axial", "translation"), translation)
    page.press("o")
    tint = np.ptp(page.pixels("axial", "translation"), axis=-1)
    assert np.median(tint[source[..., 0] > 200]) > 50
    assert np.median(tint[source[..., 0] == 0]) < 5  # the air stays clear
    page.show_parameters()
    assert page.texts("#legend figcaption")[2:] == ["Uncertainty σ", "Scale α", "Shape β"]
    page.press("v")
    assert page.texts(".panel figcaption") == ["Synthetic T2 under σ · research only"] * 3
    assert page.texts("#legend figcaption") == ["Synthetic T2", "Uncertainty σ"]


def test_one_colour_means_one_sigma_in_every_scan(page):
    top = float(page["#sigma-bar span:last-child"].text.removeprefix("≥"))
    colours = colormaps["inferno"](np.arange(256), bytes=True)[:, :3]
    page.open(MARKUP)
    for name, sigma in [(MARKUP, 0.376), ("s10.nii", 0.751), ("s9.nii", 0.501)]:
        page.wait_for_scan(name)
        pixels = page.pixels("axial", "uncertainty")
        off = np.abs(colours - pixels[len(pixels) // 2, pixels.shape[1] // 2]).sum(axis=1)
        assert (off.min(), top * off.argmin() / 255) == (0, pytest.approx(sigma, rel=0.025))
        page.press("n")


def test_the_address_holds_the_view(page, out, tmp_path):
    def view():
        pixels = page.pixels("sagittal", "translation").tobytes()
        return page.texts("#title, #count, #readout, figcaption, [aria-pressed=true]"), pixels

    page.open("s10.nii")
    page.press("u", "3", Keys.UP, "e", "f", "o", "c", "+", "w")
    page.show_parameters()
    assert page.driver.title == "s10.nii · ugac-med batch report"
    address, seen = page.address(), view()
    page.press("n")
    page.wait_for_scan("s9.nii")
    page.driver.back()
    page.wait_for_scan("s10.nii")
    assert view() == seen
    page.visit(shutil.copytree(out, tmp_path / "copy"), address).wait_for_scan("s10.nii")
    assert view() == seen
    page.visit(out, "#" + address.partition("scan=")[2][:16]).wait_for_scan("s10.nii")


def test_a_name_stays_text_and_lost_files_are_named(browser, out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy")
    (copy / MARKUP.replace(".nii", "_scale.nii.gz")).unlink()
    page = browser.visit(copy)
    page.open(MARKUP)
    assert (page["#title"].text, page.texts("img[onerror]")) == (MARKUP, [])
    page["#files summary"].click()
    [lost] = page.wait(lambda: page.texts(".missing"))
    assert lost.startswith(MARKUP.replace(".nii", "_scale.nii.gz is missing"))
    link = Path(url2pathname(page["#files a"].get_property("href").removeprefix("file://")))
    assert link == copy / MARKUP.replace(".nii", "_translation.nii.gz")

    key = page["#next"].get_property("hash").removeprefix("#scan=")
    (copy / f"report_files/scans/{key}.js").unlink()
    page["#next"].click()
    page.wait(lambda: f"report_files/scans/{key}.js is missing" in page["#message"].text)
    assert (page["#title"].text, page.texts(".panel"), page.readout()) == ("s10.nii", [], {})


def test_each_scan_has_the_pictures_that_it_has(browser, tmp_path):
    for name in ("sub-1/anat/sub-1_T1w", "sub-1/anat/sub-1_T2w", "sub-2/anat/sub-2_T1w"):
        save_phantom(tmp_path / f"in/{name}.nii")
    (tmp_path / "in/dataset_description.json").write_text('{"Name": "a", "BIDSVersion": "1.10.0"}')
    translate(tmp_path / "in", tmp_path / "out", Doubter(), participant_label=["1"])
    model = Doubter(target="flair")
    translate(tmp_path / "in", tmp_path / "out", model, participant_label=["2"], maps="translation")
    rebuild_report(tmp_path / "out")
    page = browser.visit(tmp_path / "out")
    assert page["h1"].text == "Batch report: T1 to synthetic FLAIR; T1 to synthetic T2"
    page.open("sub-2_T1w")
    assert page.texts("#legend figcaption") == ["Input T1", "Synthetic FLAIR"]
    page.press(Keys.ESCAPE)
    page.open("sub-1_T1w")
    assert page.texts("#legend figcaption")[:3] == ["Input T1", "Synthetic T2", "Real T2"]


def test_a_simulated_model_without_uncertainty(browser, tmp_path):
    save(series(SeriesDescription="<b>T1</b>"), tmp_path / "in")
    model = Doubter(kinds=("translation",))
    model.simulated = True
    translate(tmp_path / "in", tmp_path / "out", model, report=False)
    rebuild_report(tmp_path / "out")
    page = browser.visit(tmp_path / "out")
    page.open("001.dcm")
    assert "simulated heads" in page[".notice"].text
    assert page.texts(".switches kbd") == ["F", "C", "V"]
    assert len(page.texts(".panel")) == 6
    page.press("?")
    assert "No uncertainty" in page["#help"].text


def test_a_scan_without_its_input_or_an_orientation(browser, tmp_path):
    save_phantom(tmp_path / "a.nii")
    voxels = nib.load(tmp_path / "a.nii").get_fdata()
    nib.save(nib.Nifti1Image(voxels, None), tmp_path / "b.nii")
    translate(tmp_path / "b.nii", tmp_path / "out", Doubter(), report=False)
    rebuild_report(tmp_path / "out")
    page = browser.visit(tmp_path / "out")
    page.open("b.nii")
    assert "The input is not here" in page["#message"].text
    assert (page.texts("#flip"), len(page.texts(".panel"))) == ([], 6)
    assert "does not say which side is left" in page["#geometry"].text
