"""A report in a browser, as its reader handles it."""

import base64
import csv
import io

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.support.wait import WebDriverWait

from ugac_med.report.ladder import NO_VALUE

# Goes to each voxel by the address, and reads what the page then says.
READ_AT = """const [voxels, done] = arguments;
(async () => {
  const [view, readouts] = [new URLSearchParams(location.hash.slice(1)), []];
  for (const voxel of voxels) {
    view.set("at", voxel);
    location.replace(`#${view}`);
    await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
    const slices = [...document.querySelectorAll(".plane output")].map((each) => each.value);
    const cells = [...document.querySelectorAll("[data-value]")];
    const values = Object.fromEntries(cells.map((cell) => [cell.dataset.value, cell.textContent]));
    readouts.push({ slices, ...values });
  }
  done(readouts);
})()"""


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
        self.wait(
            lambda: (
                name in "".join(self.texts("#title")) and "Loading…" not in self.texts("#message")
            )
        )

    def show_parameters(self):
        self.press("s")
        self.wait(lambda: "scale" in self.readout())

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


def readouts(page, shape, count=25):
    wanted = np.random.default_rng(0).integers(shape, size=(count, 3))
    page.address()
    read = page.driver.execute_async_script(READ_AT, wanted.tolist())
    for near, readout in zip(wanted, read, strict=True):
        voxel = tuple(map(int, readout.pop("voxel").split(",")))
        assert voxel == tuple(near)
        yield voxel, readout


def assert_true_of_files(page, files):
    """Gives the share of the labels that are values, and not bounds."""
    images = {kind: nib.load(path) for kind, path in files.items()}
    first, labels = next(iter(images.values())), []
    for voxel, readout in readouts(page, first.shape):
        world = apply_affine(first.affine, voxel)
        np.testing.assert_allclose(np.fromstring(readout["position"], sep=","), world, atol=0.051)
        numbers = {f"{index + 1} / {side}" for index, side in zip(voxel, first.shape, strict=True)}
        assert set(readout["slices"]) == numbers
        for kind, image in images.items():
            index = np.rint(apply_affine(np.linalg.inv(image.affine), world)).astype(int)
            if (index < 0).any() or (index >= image.shape).any():
                assert readout[kind] == NO_VALUE
            else:
                assert_true_of(readout[kind], image.get_fdata()[tuple(index)])
                labels.append(readout[kind])
    return np.mean([label.startswith("≈") for label in labels])


def outputs_of(out, item):
    return {kind: out / path for kind, path in item["outputs"].items()}
