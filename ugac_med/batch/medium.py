"""All that a batch knows about the kind of its files."""

from pathlib import Path

from ugac_med.batch.selection import Candidate, select_scans
from ugac_med.errors import UserError
from ugac_med.io import nifti_scan
from ugac_med.io.discovery import find_scans
from ugac_med.io.nifti import write_nifti
from ugac_med.io.pictures.search import is_mostly_pictures
from ugac_med.io.scan import Scan
from ugac_med.volume import Volume


class Medium:
    """DICOM or NIfTI in, and NIfTI out. A subclass reads and writes other files."""

    noun = "scan"

    def check_input(self, input_path: Path) -> None:
        """Raises UserError if the input is meant for a model of another medium."""
        if is_mostly_pictures(input_path) and not holds_scans(input_path):
            raise UserError(
                f"{input_path} holds pictures, but the model was trained on scans. "
                "Give it DICOM or NIfTI, or give --model one that was trained on pictures."
            )

    def select(self, input_path: Path, domain: str, select: str) -> list[Candidate]:
        return select_scans(input_path, domain, select)

    def extension(self, kind: str) -> str:
        return ".nii.gz"

    def write(self, kind: str, volume: Volume, path: Path, description: str) -> None:
        write_nifti(volume, path, description)

    def is_earlier_output(self, path: Path) -> bool:
        return nifti_scan.is_earlier_output(path)


SCANS = Medium()


def holds_scans(input_path: Path) -> bool:
    """Broken ones count."""
    found = find_scans(input_path)
    return any(isinstance(item, Scan) or item.status == "failed" for item in found)
