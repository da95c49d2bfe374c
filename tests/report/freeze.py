"""How format_2.tar.xz was made: batches of the stand-in model with reports, by commit 252074a.

cd CHECKOUT_OF_252074a && PYTHONPATH=. python THIS_FILE ARCHIVE
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from tests.batch.stand_in import translate
from tests.report.phantom import Doubter, save_phantom
from ugac_med.report import preview

with tempfile.TemporaryDirectory() as folder, tarfile.open(sys.argv[1], "w:xz") as archive:
    root = Path(folder)
    save_phantom(root / "in/a_T1w.nii.gz", axes="ILP")
    save_phantom(root / "in/a_T2w.nii.gz", gain=3)
    translate(root / "in", root / "whole", Doubter())
    translate(root / "in", root / "neutral", Doubter(), pseudonymise=True)
    key = root / "neutral/pseudonym_key.json"
    key.write_text(key.read_text().replace(folder, "HERE"))
    preview.MAX_BYTES = 5000  # as a whole head was thinned
    translate(root / "in", root / "thinned", Doubter())
    for path in sorted(root.rglob("*")):
        if path.is_file() and path.suffix not in (".lock", ".html"):
            anonymous = lambda member: member.replace(deep=False, uname="", gname="")  # noqa: E731
            archive.add(path, path.relative_to(root), filter=anonymous)
