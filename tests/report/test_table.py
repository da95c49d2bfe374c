"""The table and the decisions, in each browser."""

import shutil

from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.report.page import records_in
from tests.report.phantom import MARKUP

LEAST_TRUSTED_FIRST = ["dim.nii", "broken.nii", MARKUP, "s10.nii", "s9.nii", "sub-01_T2w.nii"]


def test_the_top_says_what_became_of_the_batch(page):
    assert page.texts(".counts button") == [
        *("6 found", "4 done", "1 of them to review", "2 more with a warning"),
        *("1 skipped", "1 failed"),
    ]
    assert page["h1"].text == "Batch report: T1 to synthetic T2"
    assert page[".model"].text == "Model <i>doubter</i> · SHA-256 abababababab"
    assert page.texts("td.name") == LEAST_TRUSTED_FIRST
    assert page.texts("td.error") == ["0.400", "", "0.133", "0.0667", "0.100", ""]
    assert page.texts("td.status") == [
        *("review", "failed", "done, warning", "done, warning", "done", "skipped")
    ]
    assert page.texts("td.reasons p")[0] == "It is too dim."
    assert page.texts(".alert") == []
    page.wait(lambda: page["td.picture img"].get_property("naturalWidth"))
    page["#batch .help"].click()
    assert "furlongs" in page[".guide"].text


def test_sorting(page):
    page["[data-sort=name]"].click()
    by_name = [MARKUP, "broken.nii", "dim.nii", "s9.nii", "s10.nii", "sub-01_T2w.nii"]
    assert page.texts("td.name") == by_name
    by_sigma = ["s10.nii", "s9.nii", MARKUP, "dim.nii"]
    for order in (by_sigma, by_sigma[::-1]):
        page["[data-sort=sigma]"].click()
        assert page.texts("td.name") == [*order, "broken.nii", "sub-01_T2w.nii"]
    page["[data-sort=status]"].click()
    assert page.texts("td.name") == LEAST_TRUSTED_FIRST


def test_filtering(page):
    page["#search"].send_keys("FAILED")
    assert page.texts("td.name") == ["broken.nii"]
    page[".counts .done"].click()
    assert page.texts("td.name, #none") == ["No scan matches."]
    page["#search"].send_keys(Keys.BACKSPACE * 6, "too dim")
    assert (page.texts("td.name"), page["#shown"].text) == (["dim.nii"], "1 of 6")
    page["#search"].send_keys(Keys.BACKSPACE * 7)
    Select(page["#reason"]).select_by_visible_text("(2) Its peak is 750 to 1500.")
    assert page.texts("td.name") == [MARKUP, "s10.nii"]


def test_the_filter_and_the_order_reach_the_csv_the_viewer_and_a_copy(page, out):
    page["#search"].send_keys("done")
    page["[data-sort=sigma]"].click()
    names = ["s10.nii", "s9.nii", MARKUP]
    records = records_in(page.download("#table-csv"))
    assert [record["input"] for record in records] == names
    on_disk = {r["input"]: r for r in records_in((out / "report_files/scans.csv").read_bytes())}
    assert records == [on_disk[name] for name in names]
    page.open("s9.nii")
    assert page["#count"].text == "2 of 3"
    page.driver.back()
    page.wait(lambda: page.texts("td.name") == names)
    page.visit(out, page.address())
    assert (page.texts("td.name"), page["#search"].get_property("value")) == (names, "done")


def test_an_unknown_key_is_said_to_be_unknown(browser, out):
    page = browser.visit(out, "#scan=<b>0123&sort=constructor&show=")
    assert page.texts(".alert") == [
        'The key "<b>0123" in the address is unknown: no scan here has it.'
    ]
    assert page.texts("td.name") == LEAST_TRUSTED_FIRST


def test_what_went_unchecked_leads_to_its_scans(page):
    [note] = page.texts("#notes p")
    assert note.startswith("Not checked: its contrast") and note.endswith("dim.nii (t2) and 3 more")
    unchecked = ["dim.nii", MARKUP, "s10.nii", "s9.nii"]
    page["#search"].send_keys("not checked")
    assert page.texts("td.name") == unchecked
    page["#search"].send_keys(Keys.BACKSPACE * 11)
    page["#notes button"].click()
    assert page.texts("td.name") == unchecked
    assert all(note.startswith(r["unchecked"]) for r in records_in(page.download("#table-csv")))
    page.open("s9.nii")
    assert page["#reasons"].text.startswith("Not checked: its contrast")


def test_a_page_moved_alone_keeps_its_table_and_names_what_it_lacks(browser, out, tmp_path):
    shutil.copy(out / "report.html", tmp_path)
    page = browser.visit(tmp_path)
    assert "The folder report_files is not beside" in page.wait(lambda: page.texts(".alert"))[0]
    page[".counts .review"].click()
    page["td.name a"].click()
    page.wait(lambda: ".js is missing. Copy report_files" in page["#message"].text)
