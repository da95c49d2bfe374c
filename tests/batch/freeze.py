"""How format_1.tar.xz was made: output folders of the stand-in model, written by commit 240dd02.

cd CHECKOUT_OF_240dd02 && PYTHONPATH=. python THIS_FILE ARCHIVE
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from tests.batch.stand_in import translate
from tests.dicom_builders import pixels, save, save_nifti, series

with tempfile.TemporaryDirectory() as folder, tarfile.open(sys.argv[1], "w:xz") as archive:
    plain, bids = Path(folder, "in/plain"), Path(folder, "in/bids")
    save(series(pixels(seed=1)) + series(pixels(seed=2), PatientID="other"), plain / "dicom")
    for seed, name in enumerate(("a.nii", "a.nii.gz", "b_T2w.nii")):
        save_nifti(plain / name, seed)
    for seed, name in enumerate(
        ("anat/sub-01_T1w", "anat/sub-01_inv-2_MP2RAGE", "fmap/sub-01_epi")
    ):
        save_nifti(bids / "sub-01" / f"{name}.nii.gz", seed)
    (bids / "dataset_description.json").write_text('{"Name": "raw", "BIDSVersion": "1.10.0"}')
    translate(plain, Path(folder, "plain"), dicom=True, report=False)
    translate(plain, Path(folder, "neutral"), pseudonymise=True, report=False)
    translate(bids, Path(folder, "bids"), select="all", report=False)
    key = Path(folder, "neutral/pseudonym_key.json")
    key.write_text(key.read_text().replace(folder, "HERE"))
    for path in sorted(Path(folder).rglob("*")):
        if path.is_file() and path.suffix != ".lock":
            archive.add(
                path,
                path.relative_to(folder),
                filter=lambda m: m.replace(deep=False, uname="", gname=""),
            )
