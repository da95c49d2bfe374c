"""A report in a browser, as its reader handles it."""

import base64
import csv
import io

import numpy as np
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.support.wait import WebDriverWait


class Page:
    def __init__(self, driver, resize, downloads):
        self.driver, self.downloads, self._resize = driver, downloads, resize
        self.errors = []

    def visit(self, out, address=""):
        self.driver.get("about:blank")  # else a change after the # would load nothing
        self.driver.get((out / "report.html").as_uri() + address)
        return self

    def __getitem__(self, selector):
        return self.driver.find_element("css selector", selector)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def resize(self, width, height):
        self._resize(self.driver, width, height)

    def texts(self, selector):
        """Of the elements that can be seen."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.innerText.trim())"""
        return self.run(script, selector)

    def box(self, selector):
        return self.run("return arguments[0].getBoundingClientRect().toJSON()", self[selector])

    def wait(self, condition):
        return WebDriverWait(self.driver, 30, poll_frequency=0.02).until(lambda _: condition())

    def open(self, name):
        link = self.driver.find_element("partial link text", name)
        self.run("arguments[0].focus()", link)
        self.press(Keys.ENTER)
        self.wait_for_scan(name)

    def wait_for_scan(self, name):
        self.wait(lambda: name in "".join(self.texts("#title")) and self.texts(".panel"))

    def address(self):
        """After the pause in which the page holds a change back."""
        return self.driver.execute_async_script(
            "setTimeout(() => arguments[0](location.hash), 160)"
        )

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def press(self, *keys, holding=None):
        actions = self.actions().key_down(holding) if holding else self.actions()
        actions.send_keys(*keys)
        (actions.key_up(holding) if holding else actions).perform()

    def canvas(self, plane, column):
        return self[f"[data-plane={plane}] [data-column={column}] canvas"]

    def middle(self, plane, column):
        box = self.box(f"[data-plane={plane}] [data-column={column}] canvas")
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

    def drag(self, *paths, button=0, kind="mouse"):
        """Each path is the places that one pointer goes through while it is down."""
        builder = ActionBuilder(self.driver, duration=0)
        for number, path in enumerate(paths):
            pointer = builder.add_pointer_input(kind, f"{kind} {number}")
            for step, (x, y) in enumerate(path):
                pointer.create_pointer_move(0, round(x), round(y))
                if not step:
                    pointer.create_pointer_down(button=button)
            pointer.create_pointer_up(button)
        builder.perform()
        builder.clear_actions()

    def roll(self, plane, column, notches, holding=None):
        origin = ScrollOrigin.from_viewport(*map(round, self.middle(plane, column)))
        actions = self.actions().key_down(holding) if holding else self.actions()
        actions.scroll_from_origin(origin, 0, -100 * notches)
        (actions.key_up(holding) if holding else actions).perform()

    def image(self, plane, column):
        url = self.run("return arguments[0].toDataURL()", self.canvas(plane, column))
        return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))

    def pixels(self, plane, column):
        return np.asarray(self.image(plane, column).convert("RGB")).astype(int)

    def slice(self, plane, column):
        """The part of a picture that is drawn on."""
        image = self.image(plane, column)
        return image.crop(image.getbbox()).convert("L")

    def readout(self):
        script = """return [...document.querySelectorAll("[data-value]")]
            .map((each) => [each.dataset.value, each.textContent])"""
        return dict(self.run(script))

    def numbers(self, name):
        return [float(each) for each in self.readout()[name].split(",")]

    def download(self, selector):
        for path in self.downloads.iterdir():
            path.unlink()
        self[selector].click()

        def finished():
            files = list(self.downloads.iterdir())
            return [path.suffix for path in files] == [".csv"] and files[0].read_bytes()

        return self.wait(finished)


def records_in(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def assert_true_of(label, value):
    """That a label of the readout is true of the file's value."""
    word, number = label.replace("±", "").split()
    truths = {
        "≈": abs(float(number) - value) <= 0.02 * abs(value),
        "<": value < float(number),
        ">": value > float(number),
        "within": abs(value) <= float(number),
    }
    assert truths[word], (label, value)
