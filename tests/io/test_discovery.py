import os
import tempfile
from pathlib import Path

import pytest

from tests.dicom_builders import save, save_nifti, series
from ugac_med.errors import UserError
from ugac_med.io.discovery import find_scans, find_scans_among
from ugac_med.io.scan import Scan

NOBODY = 65534


def verdicts(root):
    return {
        str(found.path.relative_to(root)): "scan"
        if isinstance(found, Scan)
        else f"{found.status}: {found.reason}"
        for found in find_scans(root)
    }


def test_only_what_looks_like_a_scan_is_listed(tmp_path):
    save(series(), tmp_path)
    save_nifti(tmp_path / ".git" / "annex" / "a.nii")
    for name in ("README", "7.txt", "._001.dcm", ".DS_Store", "all.7z", "T1.mnc", "notes.dcm"):
        (tmp_path / name).write_bytes(b"\x08\x00\x00\x00 not a scan" * 20)
    assert verdicts(tmp_path) == {
        "001.dcm": "scan",
        "T1.mnc": "skipped: Its format is not supported. Convert it to NIfTI.",
        "all.7z": "skipped: It is an archive. Unpack it first.",
        "notes.dcm": "failed: A DICOM file is truncated or damaged, so its slice is missing.",
    }
    [asked_for] = find_scans(tmp_path / "README")
    assert "neither DICOM nor" in asked_for.reason


def test_links_and_pipes(tmp_path):
    root = tmp_path / "in"
    save_nifti(root / "real" / "a.nii")
    save_nifti(tmp_path / "elsewhere" / "b.nii")
    (root / "alias").symlink_to("real")
    (root / "outside").symlink_to("../elsewhere")
    (root / "real" / "up").symlink_to("..")
    (root / "self").symlink_to("self")
    (root / "gone.nii").symlink_to("nowhere")
    os.mkfifo(root / "pipe.nii")
    searched = "skipped: It links to a folder that is already searched."
    assert verdicts(root) == {
        "alias": searched,
        "gone.nii": "failed: It is a broken link: its target is missing.",
        "outside/b.nii": "scan",
        "pipe.nii": "skipped: It is a pipe, socket or device, not a file.",
        "real/a.nii": "scan",
        "real/up": searched,
        "self": "skipped: It is a link that loops back to itself.",
    }


def test_a_drive_whose_folders_have_no_inodes(tmp_path, monkeypatch):
    for folder in "ab":
        save_nifti(tmp_path / folder / "scan.nii")
    (tmp_path / "b" / "up").symlink_to("..")
    stat = Path.stat

    def without_inode(path, **options):
        mode, _, *others = stat(path, **options)
        return os.stat_result((mode, 0, *others))

    monkeypatch.setattr(Path, "stat", without_inode)
    found = verdicts(tmp_path)
    assert "already searched" in found.pop("b/up")
    assert found == {"a/scan.nii": "scan", "b/scan.nii": "scan"}


def test_what_cannot_be_opened_fails_alone():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        for path in ("open.nii", "shut.nii", "folder/a.nii"):
            save_nifti(root / path)
        *_, last_slice = save(series(), root / "dicom")
        verdicts(root)  # lazy imports happen while this user can still read them
        for path in (root / "shut.nii", root / "folder", last_slice):
            path.chmod(0)
        user = os.geteuid()
        os.seteuid(user or NOBODY)  # nothing is shut to root
        try:
            found = verdicts(root)
        finally:
            os.seteuid(user)
    denied = "failed: It cannot be read: Permission denied."
    assert found == {"open.nii": "scan"} | dict.fromkeys(
        ("shut.nii", "folder", "dicom/001.dcm"), denied
    )


def test_a_bids_dataset_gives_its_raw_data(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    for folder in ("sub-01/anat", "derivatives/prep/sub-01", "sourcedata"):
        save_nifti(tmp_path / folder / "sub-01_T1w.nii")
    found = verdicts(tmp_path)
    assert found.pop("sub-01/anat/sub-01_T1w.nii") == "scan"
    assert list(found) == ["derivatives/prep", "sourcedata"]
    for folder in ("derivatives", "derivatives/prep", "sourcedata"):
        assert list(verdicts(tmp_path / folder).values()) == ["scan"]


def test_listed_files_make_up_series_and_count_once(tmp_path):
    slices = save(series(), tmp_path)
    save_nifti(tmp_path / "a.nii")
    dicom, nifti = find_scans_among([*slices[::-1], *slices, tmp_path / "a.nii"])
    assert (list(dicom.files), nifti.name) == (slices, "a")


def test_a_missing_input_is_a_wrong_call(tmp_path):
    with pytest.raises(UserError, match="no file or folder"):
        find_scans(tmp_path / "typo")
