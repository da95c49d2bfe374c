"""What docs/python-api.md promises, through the package's public names."""

import io
import json
import pickle
import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai.data import DataLoader, Dataset
from monai.transforms import Compose, LoadImage, LoadImaged, SaveImaged
from PIL import Image
from scipy import stats

from tests.data.builders import blob
from tests.dicom_builders import save, series
from tests.inference.models import echo_model, random_model, translator
from tests.runs import ugac_med
from ugac_med import Translate, Translated, Translator, UserError

KINDS = ("translation", "scale", "shape", "uncertainty")
AFFINE = np.array([[0, -1.5, 0, 9], [1.25, 0, 0, -7], [0, 0, 2, 3], [0, 0, 0, 1]])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    random_model().save(folder / "model.pt")
    return folder


@pytest.fixture
def scan(tmp_path):
    nib.save(nib.Nifti1Image(blob(), AFFINE), tmp_path / "anna.nii.gz")
    return tmp_path / "anna.nii.gz"


def test_every_form_of_a_scan_gives_the_same_translation(run, scan):
    translate = Translator.load(run).translate
    expected = translate(nib.load(scan)).translation
    results = [translate(each) for each in (scan, LoadImage()(scan), sitk.ReadImage(scan))]
    for result in (*results, translate(blob(), affine=AFFINE)):
        np.testing.assert_array_equal(result.translation.dataobj, expected.dataobj)
        np.testing.assert_allclose(result.translation.affine, AFFINE, atol=1e-5)


@pytest.mark.parametrize("is_dicom", [False, True])
@pytest.mark.parametrize("options", [{}, {"maps": ["translation", "uncertainty"], "int16": True}])
def test_it_saves_what_the_command_writes(run, scan, options, is_dicom, tmp_path):
    name, own, out = "3_head" if is_dicom else "anna", tmp_path / "own", tmp_path / "out"
    if is_dicom:
        save(series(blob().T.astype(np.uint16)), scan := tmp_path / "dicom")
    words = ("--maps", *options["maps"], "--int16") if options else ()
    assert ugac_med("translate", scan, out, "--no-report", *words, model=run) == 0
    sidecar = Translator.load(run).translate(scan).save(own, name, **options)

    ours, theirs = (json.loads(path.read_text()) for path in (sidecar, out / f"{name}.json"))
    for kind in options.get("maps", KINDS):
        file = theirs["outputs"][kind]
        assert (own / file).read_bytes() == (out / file).read_bytes()
    assert ours["outputs"].keys() == theirs["outputs"].keys() - {"source"}
    for key in ("direction", "model", "settings", "units", "trust", "maps", "int16"):
        assert ours[key] == theirs[key]


def test_saving_another_scan_under_a_taken_name_loses_nothing(run, tmp_path):
    translate = Translator.load(run).translate
    translate(blob(0), affine=AFFINE).save(tmp_path, "a")
    first = (tmp_path / "a_translation.nii.gz").read_bytes()
    translate(blob(1), affine=AFFINE).save(tmp_path, "a")
    assert (tmp_path / "a_translation.nii.gz").read_bytes() != first
    assert (tmp_path / "replaced_outputs/a/1/a_translation.nii.gz").read_bytes() == first


def test_no_image_of_a_result_passes_for_a_real_scan(run, scan, tmp_path, capsys):
    result = Translator.load(run).translate(scan)
    images = [*(getattr(result, kind) for kind in KINDS), *result.interval()]
    for number, image in enumerate(images):
        nib.save(image, tmp_path / f"saved{number}.nii.gz")
    assert ugac_med("inspect", tmp_path) == 0
    assert "1 to use, 6 to skip" in capsys.readouterr().out


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_an_interval_holds_its_share_of_the_error(scan, coverage):
    result = translator(echo_model()).translate(scan)
    centre, scale, shape = (getattr(result, kind).get_fdata() for kind in KINDS[:3])
    ends = [
        stats.gennorm.cdf(e.get_fdata(), shape, centre, scale) for e in result.interval(coverage)
    ]
    np.testing.assert_allclose(ends[0], (1 - coverage) / 2, atol=2e-3)
    np.testing.assert_allclose(ends[1], (1 + coverage) / 2, atol=2e-3)
    with pytest.raises(UserError, match="between 0 and 1"):
        result.interval(90)


def test_a_notebook_draws_sigma_where_there_is_one(scan):
    def is_coloured(result):
        pixels = np.asarray(Image.open(io.BytesIO(result._repr_png_())).convert("RGB"))
        assert (pixels.max(axis=2) < 128).mean() > 0.02
        return (np.ptp(pixels, axis=2) > 50).mean() > 0.02

    assert is_coloured(translator(echo_model()).translate(scan))
    plain = translator(echo_model(uncertainty=False)).translate(scan)
    assert not is_coloured(plain)
    with pytest.raises(UserError, match="no uncertainty"):
        plain.interval()


def test_the_transform_gives_the_translation_also_as_a_copy(run, scan):
    expected = Translator.load(run, "t2_to_t1").translate(scan)
    transform = Compose([LoadImage(ensure_channel_first=True), Translate(run, "t2_to_t1")])
    for each in (transform, pickle.loads(pickle.dumps(transform))):  # as a spawned worker gets it
        made = each(scan)
        np.testing.assert_array_equal(made[0], expected.translation.dataobj)
        np.testing.assert_allclose(made.affine, AFFINE, atol=1e-5)
        assert (made.meta["synthetic"], made.meta["trust"]) == (True, expected.trust)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("loading", [[], [LoadImaged("t1")]])
def test_workers_save_each_persons_maps_under_her_name(run, loading, tmp_path):
    paths = [tmp_path / f"{name}.nii" for name in ("anna", "berta")]
    for seed, path in enumerate(paths):
        nib.save(nib.Nifti1Image(blob(seed), AFFINE), path)
    saving = SaveImaged("uncertainty", output_dir=tmp_path, resample=False, print_log=False)
    steps = Compose([*loading, Translated("t1", run), saving])
    loader = DataLoader(Dataset([{"t1": str(path)} for path in paths], steps), num_workers=2)
    for path, item in zip(paths, loader, strict=True):
        expected = Translator.load(run).translate(path)
        assert torch.equal(item["pred"][0, 0], torch.tensor(expected.translation.dataobj))
        saved = nib.load(tmp_path / path.stem / f"{path.stem}_trans.nii.gz")
        np.testing.assert_array_equal(saved.dataobj, expected.uncertainty.dataobj)


def test_the_manuals_examples_run(heads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nib.save(nib.load(heads / "t1/person0.nii"), "t1.nii.gz")
    manual = (Path(__file__).parents[1] / "docs/python-api.md").read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", manual, re.S):
        exec(example, names := {})
    assert Path("out/anna_translation.nii.gz").exists()
    assert names["item"]["pred"].shape == names["item"]["t1"].shape
