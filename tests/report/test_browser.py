"""The report in Chromium, opened from a folder that has been moved away from its inputs."""

import base64
import io
import shutil
from pathlib import Path
from urllib.request import url2pathname

import nibabel as nib
import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.batch.stand_in import translate
from tests.dicom_builders import save, series
from tests.report import chromium
from tests.report.phantom import SIDES, SPACING_MM, SPOT_MM, Doubter, save_phantom
from ugac_med.batch.run import rebuild_report

MARKUP = "<img src=x onerror=alert(1)> #&\"'.nii"
LEAST_TRUSTED_FIRST = ["dim.nii", "broken.nii", "s10.nii", "s9.nii", MARKUP, "sub-01_T2w.nii"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    save_phantom(root / "in/s9.nii")
    save_phantom(root / "in/s10.nii", axes="ILP", gain=1.5)
    save_phantom(root / "in" / MARKUP, gain=0.75)
    save_phantom(root / "in/dim.nii", gain=0.25)
    save_phantom(root / "in/sub-01_T2w.nii")
    (root / "in/broken.nii").write_text("no scan")
    translate(root / "in", root / "out", Doubter())
    shutil.rmtree(root / "in")
    return (root / "out").rename(root / "moved #1")


@pytest.fixture
def page(browser, out):
    return Page(browser, out)


class Page:
    def __init__(self, browser, out):
        self.browser = browser
        browser.get((out / "report.html").as_uri())

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        """Of the elements that can be seen."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.innerText.trim())"""
        return self.browser.execute_script(script, selector)

    def wait(self, condition):
        WebDriverWait(self.browser, 30, poll_frequency=0.02).until(lambda _: condition())

    def open(self, name):
        self.browser.find_element("partial link text", name).click()
        self.wait_for_scan(name)

    def wait_for_scan(self, name):
        self.wait(lambda: name in self["#title"].text and self["#planes"].is_displayed())

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def canvas(self, plane, kind):
        return self[f"[data-plane={plane}] [data-kind={kind}] canvas"]

    def pixels(self, plane, kind):
        script = "return arguments[0].toDataURL()"
        url = self.browser.execute_script(script, self.canvas(plane, kind))
        image = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        return np.asarray(image.convert("RGB")).astype(int)

    def position(self):
        return [float(mm) for mm in self["[data-value=position]"].text[:-3].split(",")]


def test_the_top_says_what_became_of_the_batch(page):
    assert page.texts(".counts button") == [
        *("6 found", "4 done", "1 of them to review", "1 skipped", "1 failed")
    ]
    assert page["h1"].text == "Batch report: T1 to synthetic T2"
    assert page["#model"].text == "Model <i>doubter</i> · SHA-256 abababababab"
    assert page.texts("td.name") == LEAST_TRUSTED_FIRST
    assert page.texts("td.reasons p")[0] == "It is too dim."
    assert page.texts(".notice") == ["Synthetic images, for research only. Not for diagnosis."]
    page.wait(lambda: page["td.picture img"].get_property("naturalWidth"))
    page["summary"].click()
    assert "furlongs" in page[".guide"].text


def test_sorting(page):
    page["[data-sort=name]"].click()
    by_name = [MARKUP, "broken.nii", "dim.nii", "s9.nii", "s10.nii", "sub-01_T2w.nii"]
    assert page.texts("td.name") == by_name
    page["[data-sort=name]"].click()
    assert page.texts("td.name") == by_name[::-1]
    by_sigma = ["s10.nii", "s9.nii", MARKUP, "dim.nii"]
    for order in (by_sigma, by_sigma[::-1]):
        page["[data-sort=sigma]"].click()
        assert page.texts("td.name") == [*order, "broken.nii", "sub-01_T2w.nii"]
    page["[data-sort=rank]"].click()
    assert page.texts("td.name") == LEAST_TRUSTED_FIRST


def test_filtering(page):
    page[".counts .failed"].click()
    assert page.texts("td.name") == ["broken.nii"]
    page[".counts .done"].click()
    assert page.texts("td.name") == ["dim.nii", "s10.nii", "s9.nii", MARKUP]
    page["#search"].send_keys("TOO dim")
    assert (page.texts("td.name"), page["#shown"].text) == (["dim.nii"], "1 of 6")
    page["#search"].send_keys("z")
    assert page.texts("td.name, #none") == ["No scan matches."]


@pytest.mark.parametrize("name", ["s9.nii", "s10.nii"])
def test_the_spot_is_found_and_drawn_where_it_is_in_the_patient(page, name):
    page.open(name)
    page["#jump"].click()
    np.testing.assert_allclose(page.position(), SPOT_MM, atol=3)
    extent = np.multiply(SIDES, SPACING_MM)
    scales = []
    for plane, across, up, letters in [
        ("axial", 0, 1, ["L", "R", "A"]),
        ("coronal", 0, 2, ["L", "R", "S"]),
        ("sagittal", 1, 2, ["P", "A", "S"]),
    ]:
        grey = page.pixels(plane, "source")[..., 0]
        row, column = (np.argwhere(grey > 200).mean(axis=0) + 0.5) / grey.shape
        drawn_at = ((column - 0.5) * extent[across], (0.5 - row) * extent[up])
        np.testing.assert_allclose(drawn_at, (SPOT_MM[across], SPOT_MM[up]), atol=1.5)
        panel = f"[data-plane={plane}] [data-kind=source]"
        left, right, top = (page[f"{panel} .{edge}"] for edge in ("left", "right", "top"))
        assert [left.text, right.text, top.text] == letters
        assert left.rect["x"] < right.rect["x"]
        box = page.canvas(plane, "source").rect
        scales += [box["width"] / extent[across], box["height"] / extent[up]]
    np.testing.assert_allclose(scales, scales[0], rtol=0.01)


def test_slices_follow_the_keys_the_slider_and_a_click(page):
    page.open("s9.nii")
    page.press("u")
    assert page.texts(".plane output")[0] == "11 / 16"
    page.press(Keys.LEFT * 4, Keys.DOWN * 2, Keys.UP)
    assert page.texts(".plane output")[0] == "6 / 16"
    assert 100 < page.pixels("axial", "source").max() < 200  # the ball, without the spot
    page.press(Keys.RIGHT * 20)
    assert page.texts(".plane output")[0] == "16 / 16"
    page["[data-plane=coronal] input"].send_keys(Keys.HOME, Keys.RIGHT)
    assert page.texts(".plane output")[:2] == ["16 / 16", "2 / 60"]
    canvas = page.canvas("axial", "translation")
    click = ActionChains(page.browser, duration=0)
    click.move_to_element_with_offset(canvas, canvas.rect["width"] / 4, 0).click().perform()
    np.testing.assert_allclose(page.position(), (20, 0, 30), atol=1)


def test_flip_overlay_and_parameters(page):
    page.open("s9.nii")
    page.press("u")
    source, translation = (page.pixels("axial", kind) for kind in ("source", "translation"))
    assert page.texts("[data-plane=axial] figcaption") == [
        *("Input T1", "Synthetic T2 · research only", "σ of the synthetic T2")
    ]
    page["#flip"].click()
    np.testing.assert_array_equal(page.pixels("axial", "translation"), source)
    assert page.texts("[data-plane=axial] figcaption")[1] == "Input T1"
    page.press("f")
    np.testing.assert_array_equal(page.pixels("axial", "translation"), translation)
    page["#overlay"].click()
    tint = np.ptp(page.pixels("axial", "translation"), axis=-1)
    assert np.median(tint[source[..., 0] > 200]) > 50
    assert tint[0, 0] < 5  # the air stays clear
    page["#parameters"].click()
    assert page.texts(".legend figcaption")[1:] == ["Uncertainty σ", "Scale α", "Shape β"]
    assert np.ptp(page.pixels("sagittal", "scale"), axis=(0, 1)).max() > 100
    assert page["[data-value=shape]"].text == "≈ 2"


def test_one_colour_means_one_sigma_in_every_scan(page):
    top = float(page[".tools .bar span:last-child"].text.removeprefix("≥"))
    page.open("s10.nii")
    for name, sigma in [("s10.nii", 0.751), ("s9.nii", 0.501), (MARKUP, 0.376)]:
        page.wait_for_scan(name)
        middle = np.median(page.pixels("axial", "uncertainty")[28:36, 16:24], axis=(0, 1))
        np.testing.assert_allclose(
            middle, colormaps["inferno"](sigma / top, bytes=True)[:3], atol=9
        )
        assert float(page["[data-value=uncertainty]"].text[1:]) == pytest.approx(sigma, rel=0.1)
        page.press("n")


def test_a_name_stays_text_and_its_files_can_be_reached(page, out):
    page.open(MARKUP)
    assert page["#title"].text == MARKUP
    assert page.texts("img[onerror]") == []
    link = Path(url2pathname(page["#files a"].get_property("href").removeprefix("file://")))
    assert link == out / MARKUP.replace(".nii", "_translation.nii.gz")
    page.browser.refresh()
    page.wait_for_scan(MARKUP)
    page.press(Keys.ESCAPE)
    page.wait(lambda: page.texts("td.name") == LEAST_TRUSTED_FIRST)


def test_a_phone_needs_no_sideways_scrolling(page):
    chromium.resize(page.browser, 360, 700)
    width = "return document.documentElement.scrollWidth"
    assert page.browser.execute_script(width) == 360
    page.open(MARKUP)
    page.press("s")
    assert page.browser.execute_script(width) == 360
    assert page.canvas("axial", "shape").rect["height"] > 100


def test_a_simulated_model_without_uncertainty(browser, tmp_path):
    save(series(SeriesDescription="<b>T1</b>"), tmp_path / "in")
    model = Doubter(kinds=("translation",))
    model.simulated = True
    translate(tmp_path / "in", tmp_path / "out", model, report=False)
    rebuild_report(tmp_path / "out")
    page = Page(browser, tmp_path / "out")
    page.open("001.dcm")
    assert "simulated heads" in page[".notice"].text
    assert page.texts(".switches button") == ["Flip to the input\nF", "Crosshair\nC"]
    assert len(page.texts(".panel")) == 6
    assert "No uncertainty" in page["#help"].text


def test_a_scan_without_its_input_or_an_orientation(browser, tmp_path):
    save_phantom(tmp_path / "a.nii")
    voxels = nib.load(tmp_path / "a.nii").get_fdata()
    nib.save(nib.Nifti1Image(voxels, None), tmp_path / "b.nii")
    translate(tmp_path / "b.nii", tmp_path / "out", Doubter(), report=False)
    rebuild_report(tmp_path / "out")
    page = Page(browser, tmp_path / "out")
    page.open("b.nii")
    assert "The input is not among the outputs" in page["#message"].text
    assert not page["#flip"].is_enabled()
    assert len(page.texts(".panel")) == 6
    assert "does not say which side is left" in page["#geometry"].text


def test_lost_pictures_are_explained_and_never_replaced_by_another_scans(browser, out, tmp_path):
    page = Page(browser, shutil.copytree(out, tmp_path / "copy"))
    page.open("s10.nii")
    key = page["#next"].get_property("hash")[1:]
    (tmp_path / f"copy/report_files/scans/{key}.js").unlink()
    page["#next"].click()
    page.wait(lambda: "cannot be loaded" in page["#message"].text)
    assert (page["#title"].text, page.texts(".panel")) == ("s9.nii", [])
    [error] = browser.get_log("browser")
    assert "ERR_FILE_NOT_FOUND" in error["message"]
