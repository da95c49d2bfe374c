"""All that a batch knows about the kind of its files: scans, or pictures."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError

from ugac_med.batch.request import Options
from ugac_med.batch.selection import Candidate, check_input, select_scans
from ugac_med.errors import UserError
from ugac_med.exams.index import input_root
from ugac_med.io import nifti_scan
from ugac_med.io.discovery import find_scans
from ugac_med.io.nifti import READ_ERRORS, affine_in_millimetres, write_nifti
from ugac_med.io.pictures import search, writer
from ugac_med.io.scan import Scan, Unusable
from ugac_med.io.walk import walk
from ugac_med.volume import Volume

SAME_GRID_MM = 1e-3


class Medium:
    """Scans in, and NIfTI out. A subclass reads and writes other files."""

    noun = "scan"
    refused_options: ClassVar[tuple[str, ...]] = ("side_by_side",)

    def check_input(self, input_path: Path) -> None:
        """Raises UserError if the input is meant for a model of another medium."""
        if search.is_mostly_pictures(input_path) and not _holds_scans(input_path):
            raise UserError(
                f"{input_path} holds pictures, but the model was trained on scans. "
                "Give it DICOM or NIfTI, or give --model one that was trained on pictures."
            )

    def select(
        self, input_path: Path, sources: Sequence[str], target: str, options: Options
    ) -> list[Candidate]:
        return select_scans(input_path, sources, target, options)

    def extension(self, kind: str) -> str:
        return ".nii.gz"

    def write(self, kind: str, volume: Volume, path: Path, description: str, int16: bool) -> None:
        write_nifti(volume, path, description, int16=int16)

    def is_earlier_output(self, path: Path) -> bool:
        return nifti_scan.is_earlier_output(path)

    def shares_grid(self, scan: Scan, outputs: Iterable[Path]) -> bool:
        """Going by the first output that can be read. True if there is none."""
        for path in outputs:
            with suppress(*READ_ERRORS, ImageFileError):
                image = nib.load(path)
                assert isinstance(image, nib.Nifti1Image)
                return image.shape[:3] == tuple(scan.shape) and np.allclose(
                    affine_in_millimetres(image.header), scan.read().affine, atol=SAME_GRID_MM
                )
        return True


SCANS = Medium()


@dataclass(frozen=True)
class Pictures(Medium):
    """`bits` and `grey` describe the target domain."""

    bits: int
    grey: bool
    noun = "picture"
    refused_options = ("participant_label", "only_missing", "int16", "spacing", "table")

    def check_input(self, input_path: Path) -> None:
        files = (entry for entry in walk(input_path) if isinstance(entry, Path))
        if not any(map(search.is_picture, files)) and _holds_scans(input_path):
            raise UserError(
                f"{input_path} holds scans, but the model was trained on pictures. "
                "Give it PNG, JPEG or TIFF files, or give --model one that was trained on scans."
            )

    def select(
        self, input_path: Path, sources: Sequence[str], target: str, options: Options
    ) -> list[Candidate]:
        if len(sources) > 1:
            raise UserError("Pictures are translated from one domain. Give another --direction.")
        return select_pictures(input_path, sources[0], options)

    def extension(self, kind: str) -> str:
        return ".png" if kind == "translation" else ".tiff"

    def write(self, kind: str, volume: Volume, path: Path, description: str, int16: bool) -> None:
        pixels = volume.voxels.swapaxes(0, 1)
        if kind == "translation":
            samples = (pixels[..., 0] if self.grey else pixels).round().astype(f"uint{self.bits}")
            writer.write_png(samples, path, description)
        elif kind in ("epistemic", "total"):  # the others are the same for every colour
            writer.write_float_tiff(np.sqrt((pixels**2).mean(axis=2)), path, description)
        else:
            writer.write_float_tiff(pixels[..., 0], path, description)

    def is_earlier_output(self, path: Path) -> bool:
        return writer.is_earlier_output(path)

    def shares_grid(self, scan: Scan, outputs: Iterable[Path]) -> bool:
        return True  # a picture has no place in the world, so its path alone says which it is


def select_pictures(input_path: Path, domain: str, options: Options) -> list[Candidate]:
    """Of a known layout, the domain's test folder alone, unless `select` is all."""
    check_input(input_path, options)
    root = input_root(input_path)
    start = root if input_path.is_dir() else root / input_path.name
    half = domain if options.side_by_side else None
    test = search.part_folder(start, "test", "" if half else domain)
    if half and not test.is_dir():  # most of pix2pix's sets end at val
        test = start / "val"
    layout = [*search.layout_folders(start), *(search.layout_folders(start, True) if half else ())]
    others = [folder for folder in layout if folder != test and options.select != "all"]
    found: list[Scan | Unusable] = [
        item
        for item in search.find_pictures(start, half)
        if set(others).isdisjoint(item.path.parents)
    ]
    reason = f"This direction reads {test.name}. For this folder, give it as the input."
    found += [Unusable(folder, "skipped", reason) for folder in others]
    found = found or [Unusable(start, "skipped", "It holds no PNG, JPEG or TIFF picture.")]
    return [Candidate(item, item) for item in sorted(found, key=lambda item: item.path.parts)]


def _holds_scans(input_path: Path) -> bool:
    """Broken ones count."""
    found = find_scans(input_path)
    return any(isinstance(item, Scan) or item.status == "failed" for item in found)
