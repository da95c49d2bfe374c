"""Output folders of the first release resume, with nothing done again and nothing lost."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.batch.stand_in import StandIn, contents, translate
from tests.dicom_builders import pixels, save, save_nifti, series
from ugac_med.batch.manifest import Manifest
from ugac_med.batch.run import rebuild_report
from ugac_med.errors import UserError

CALLS = {
    "plain": ("in/plain", {"dicom": True}),
    "neutral": ("in/plain", {"pseudonymise": True}),
    "bids": ("in/bids", {"select": "all"}),
}


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    key = tmp_path / "neutral/pseudonym_key.json"
    key.write_text(key.read_text().replace("HERE", str(tmp_path)))
    monkeypatch.chdir(tmp_path)


def resume(name, model=None):
    source, options = CALLS[name]
    return translate(Path(source), Path(name), model, **options, report=False)[1]


def images(name):
    return {n: data for n, data in contents(Path(name)).items() if n.endswith((".gz", ".dcm"))}


@pytest.mark.parametrize("name", CALLS)
def test_nothing_is_done_again(name):
    before, then = images(name), Manifest.read(Path(name, "manifest.json")).items
    assert all((item.trust is None) == (item.status != "done") for item in then)
    assert rebuild_report(Path(name)).exists()
    model = StandIn()
    for _ in range(2):
        now = [(item["input"], item["outputs"]) for item in resume(name, model)]
        assert now == [(item.input, item.outputs) for item in then]
    assert (model.seen, images(name)) == ([], before)
    sidecar = json.loads(Path(name, then[0].sidecar).read_text())
    assert (sidecar["format"], sidecar["output_sha256"].keys()) == (3, then[0].outputs.keys())


def test_bids_gains_what_it_lacked():
    resume("bids")
    for kind in ("translation", "scale", "shape", "uncertainty"):
        fields = json.loads(Path(f"bids/sub-01/anat/sub-01_desc-{kind}_T2w.json").read_text())
        assert fields["Sources"] == ["bids:raw:sub-01/anat/sub-01_T1w.nii.gz"]


@pytest.mark.parametrize("name", ["plain", "neutral"])
def test_new_people_at_the_old_paths_replace_nothing(name):
    before, model = images(name), StandIn()
    save(series(pixels(seed=7)) + series(pixels(seed=8)), Path("in/plain/dicom"))
    save_nifti(Path("in/plain/a.nii"), shape=(4, 4, 4))
    resume(name, model)
    assert len(model.seen) == 3
    assert before.items() <= images(name).items()


def test_damage_is_noticed_without_a_hash():
    with Path("plain/a_scale.nii.gz").open("rb+") as file:
        file.seek(300)
        file.write(bytes(64))
    resume("plain", model := StandIn())
    assert len(model.seen) == 1


@pytest.mark.parametrize("file", ["manifest.json", "pseudonym_key.json"])
def test_a_later_format_is_refused(file):
    path = Path("neutral", file)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="version"):
        resume("neutral")
