"""Every number in the viewer is true of the files."""

import json
import tarfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec

from tests.batch.stand_in import StandIn, translate
from tests.dicom_builders import save_nifti
from tests.report.page import assert_true_of
from ugac_med.batch.run import rebuild_report
from ugac_med.report import grid, preview
from ugac_med.report.ladder import NO_VALUE, Ladder
from ugac_med.volume import Volume

RELEASED = Path(__file__).parents[1] / "released/format_1.tar.xz"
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


def readouts(page, shape, count=25):
    wanted = np.random.default_rng(0).integers(shape, size=(count, 3))
    page.address()
    read = page.driver.execute_async_script(READ_AT, wanted.tolist())
    for near, readout in zip(wanted, read, strict=True):
        voxel = tuple(map(int, readout.pop("voxel").split(",")))
        assert np.abs(voxel - near).max() <= 3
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


@pytest.mark.parametrize(
    ("low", "high", "outliers"),
    [
        (0, 3, ()),
        (0, 4e-9, ()),
        (0, 2500, (-1e9, 3e38)),
        (-1024, 3071, ()),
        (-2.5, 2.5, ()),
        (-900, -100, (5,)),
        (10_000, 10_300, ()),
        (2, 2, ()),
    ],
)
def test_a_label_is_true_whatever_the_range(low, high, outliers):
    values = np.float32([*np.linspace(low, high, 4001), *outliers])
    ladder = Ladder.over(float(values.min()), float(values.max()), (low, high))
    codes = ladder.encode(values)
    for code, value in zip(codes, values.tolist(), strict=True):
        assert_true_of(ladder.labels[code], value)
    assert np.mean([ladder.labels[code].startswith("≈") for code in codes]) > 0.93
    assert len(set(codes)) >= (12 if high > low else 1)  # shades for the picture
    assert ladder.labels[ladder.encode(np.float32([np.nan]))[0]] == NO_VALUE


def test_zeros_are_not_said_to_be_more():
    ladder = Ladder.over(0, 0, (0, 0))
    assert_true_of(ladder.labels[ladder.encode(np.float32([0, -0.0]))[1]], 0)


def test_a_scan_too_large_for_the_page_keeps_the_files_voxels(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "MAX_BYTES", 120_000)
    noise = np.random.default_rng(0).uniform(20, 900, (50, 41, 37)).astype(np.float32)
    sagittal = from_matvec([[0, 0.1, -1.2], [-1, 0, 0], [0, 1, 0.1]], [20, 30, -10])
    nib.save(nib.Nifti1Image(noise, sagittal), tmp_path / "a.nii")
    _, [item] = translate(tmp_path / "a.nii", tmp_path / "out")
    files = {"source": tmp_path / "a.nii", **outputs_of(tmp_path / "out", item)}
    page = browser.visit(tmp_path / "out")
    page.open("a.nii")
    assert "50×41×37 voxels of 1×1×1.2 mm, of which" in page["#geometry"].text
    fine = {kind: files[kind] for kind in ("source", "translation", "uncertainty")}
    assert assert_true_of_files(page, fine) > 0.9
    page.press("s")
    assert assert_true_of_files(page, files) > 0.9


def test_several_inputs_the_real_scan_and_16_bits(browser, tmp_path):
    rng = np.random.default_rng(0)
    files = {}
    for kind, folder, shape, affine in [
        ("source", "t1", (20, 24, 16), np.diag([2.0, 2, 2, 1])),
        ("source2", "t2", (9, 30, 30), from_matvec(np.diag([-5.0, 1.7, 1.3]), [39.3, 0.2, -1.1])),
        ("real", "flair", (30, 30, 5), from_matvec(np.diag([1.3, 1.7, 4.1]), [0.3, -0.2, 5.1])),
    ]:
        files[kind] = tmp_path / "in" / folder / "a.nii"
        files[kind].parent.mkdir(parents=True)
        voxels = rng.uniform(20, 900, shape).astype(np.float32)
        voxels[0, 0, 0] = 3e6 if kind == "source" else 20  # which leaves 16 bits few levels
        nib.save(nib.Nifti1Image(voxels, affine), files[kind])
    model = StandIn(target="flair", further=("t2",))
    options = {"maps": "translation,scale", "int16": True}
    _, items = translate(tmp_path / "in", tmp_path / "out", model, **options)
    [item] = (each for each in items if each["status"] == "done")
    page = browser.visit(tmp_path / "out")
    assert page["h1"].text == "Batch report: T1 and T2 to synthetic FLAIR"
    page.open("t1/a.nii")
    page.press("s")
    assert assert_true_of_files(page, files | outputs_of(tmp_path / "out", item)) > 0.7
    page.press("g")
    assert page.texts("#legend figcaption") == [
        *("Input T1", "Input T2", "Real FLAIR", "Real FLAIR", "Scale α")
    ]


@pytest.mark.parametrize("kind", preview.OUTPUT_KINDS)
def test_any_one_map_can_be_shown(kind, tmp_path):
    save_nifti(tmp_path / "a.nii")
    translate(tmp_path / "a.nii", tmp_path / "out", maps=kind, report=False)
    page = rebuild_report(tmp_path / "out").read_text()
    assert f'data-column="{kind}"' in page and "cannot be shown" not in page


def test_a_folder_of_the_first_release_keeps_its_input_and_shows_true_numbers(browser, tmp_path):
    with tarfile.open(RELEASED) as archive:
        wanted = [each for each in archive if each.name.startswith(("out/", "scans/pairs/t1/"))]
        archive.extractall(tmp_path, wanted, filter="data")
    out = tmp_path / "out"
    for _ in range(2):  # the second finds the preview that the first made
        rebuild_report(out)
    item = json.loads((out / "manifest.json").read_text())["items"][0]
    page = browser.visit(out)
    assert "unchecked" in page["#notes"].text
    page.open(item["input"])
    page.press("s")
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


def test_noise_which_nothing_shrinks_fits_in_4_mb():
    noise = np.random.default_rng(0).random((180, 180, 60), np.float32)
    volume = Volume(noise, np.diag([1.0, 1.0, 4.0, 1.0]))
    kinds = ("source", "source2", "real", *preview.OUTPUT_KINDS)
    made = preview.make_preview(dict.fromkeys(kinds, volume))
    assert 3_000_000 < len(json.dumps(made.voxels)) < 3_950_000
    width, height, depth = map(len, made.voxels["layers"]["translation"]["kept"])
    assert width == height < 180
    assert depth == 60  # thick slices are kept


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_voxels_are_picked_whatever_their_order_in_memory(order):
    stack = np.random.default_rng(0).random((4, 9, 8))
    stored = np.ascontiguousarray(stack.transpose(order)).transpose(np.argsort(order))
    lattice = (np.array([0, 3]), np.array([1, 2, 8]), np.array([5]))
    np.testing.assert_array_equal(grid.picked(stored[::-1], lattice), stack[::-1][np.ix_(*lattice)])
