import re
import subprocess
import sys

from tests.dicom_builders import dual_echo, save, save_nifti, series
from ugac_med.workflows.inspect import describe


def cells(text):
    return [re.split(r"  +", line) for line in text.splitlines()]


def test_the_table_says_what_would_be_used_and_why_not_the_rest(tmp_path):
    save(dual_echo(), tmp_path)
    text, status = describe(tmp_path, "t2_to_t1")
    _, short, long, _, headings, person, _, [closing] = cells(text)
    assert (headings, person[1:]) == (
        ["person", "t2", "t1", "pd"],
        ["3_head_e2", "missing", "3_head"],
    )
    assert long == ["use", "006.dcm", "3_head_e2", "8×6×5", "2×1.5×3", "T2"]
    assert short[0] == "skip"
    assert short[-1].startswith("It is PD, not T2, going by TE 11 ms, TR 4000 ms.")
    assert (closing, status) == ("1 to use, 1 to skip, 0 would fail.", 0)
    assert describe(tmp_path, "t1_to_t2").exit_status == 1
    assert describe(tmp_path, "t1_to_t2", select="all").exit_status == 0


def test_a_broken_scan_or_an_empty_folder_gives_status_1(tmp_path):
    assert describe(tmp_path, "t1_to_t2") == (
        "Nothing is usable: no DICOM or NIfTI file was found.",
        1,
    )
    save_nifti(tmp_path / "a\x1b[2J\n.nii")
    save(series(), tmp_path)[-1].write_bytes(b"")
    text, status = describe(tmp_path, "t1_to_t2")
    _, broken, odd, *_ = cells(text)
    assert (status, broken[0], odd[1]) == (1, "fail", r"a\x1b[2J\n.nii")
    assert broken[-1].endswith("See 005.dcm.")


def test_nothing_slow_is_imported(tmp_path):
    save(series(), tmp_path)
    program = (
        "import pathlib, sys, ugac_med.batch.run, ugac_med.workflows.inspect as inspect;"
        "print(inspect.describe(pathlib.Path(sys.argv[1]), 't1_to_t2').exit_status,"
        "{'torch', 'monai', 'highdicom'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path]) == b"0 set()\n"
