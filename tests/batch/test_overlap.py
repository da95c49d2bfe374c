"""Reading and writing go on while the model runs, but only so far ahead and behind."""

import threading

import pytest

from tests.batch.stand_in import StandIn, translate
from tests.dicom_builders import save_nifti
from ugac_med.batch import tasks
from ugac_med.io.nifti_scan import NiftiScan


@pytest.fixture
def source(tmp_path):
    for number in range(6):
        save_nifti(tmp_path / "in" / f"{number}.nii", number)
    return tmp_path / "in"


def test_a_slow_disk_holds_the_model_and_the_reader_back(source, tmp_path, monkeypatch):
    read, write, reads, seen = NiftiScan.read, tasks.write_outputs, [], []
    begun = [threading.Event() for _ in range(6)]
    model = StandIn(before=lambda _: begun[len(model.seen)].set())

    def slow_write(place, *arguments):
        if place.sidecar.stem == "0":
            seen.extend([begun[1].wait(20), begun[2].wait(0.3), len(reads)])
        return write(place, *arguments)

    monkeypatch.setattr(NiftiScan, "read", lambda scan: reads.append(scan) or read(scan))
    monkeypatch.setattr(tasks, "write_outputs", slow_write)
    assert translate(source, tmp_path / "out", model, report=False)[0] == 0
    second_began, third_began, scans_read = seen
    assert (second_began, third_began) == (True, False)
    assert scans_read <= 3


def test_a_folder_named_like_a_sidecar_keeps_its_name(tmp_path):
    save_nifti(tmp_path / "in" / "a.json" / "b.nii")
    save_nifti(tmp_path / "in" / "a.nii")
    status, items = translate(tmp_path / "in", tmp_path / "out")
    assert (status, [item["sidecar"] for item in items]) == (0, ["a.json/b.json", "a_2.json"])
