"""What a batch does differently for pictures: which it takes, and how it writes them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ugac_med.batch.medium import Medium, holds_scans
from ugac_med.batch.selection import Candidate, check_call, input_root
from ugac_med.errors import UserError
from ugac_med.io.pictures import writer
from ugac_med.io.pictures.search import find_pictures, is_picture, layout_folders, part_folder
from ugac_med.io.scan import Scan, Unusable
from ugac_med.io.walk import walk
from ugac_med.volume import Volume


@dataclass(frozen=True)
class Pictures(Medium):
    """`bits` and `grey` describe the target domain."""

    bits: int
    grey: bool
    noun = "picture"

    def check_input(self, input_path: Path) -> None:
        files = (entry for entry in walk(input_path) if isinstance(entry, Path))
        if not any(map(is_picture, files)) and holds_scans(input_path):
            raise UserError(
                f"{input_path} holds scans, but the model was trained on pictures. "
                "Give it PNG, JPEG or TIFF files, or give --model one that was trained on scans."
            )

    def select(self, input_path: Path, domain: str, select: str) -> list[Candidate]:
        return select_pictures(input_path, domain, select)

    def extension(self, kind: str) -> str:
        return ".png" if kind == "translation" else ".tiff"

    def write(self, kind: str, volume: Volume, path: Path, description: str) -> None:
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


def select_pictures(input_path: Path, domain: str, select: str) -> list[Candidate]:
    """Of CycleGAN's layout, the domain's test folder alone, unless `select` is all."""
    check_call(input_path, select)
    root = input_root(input_path)
    start = root if input_path.is_dir() else root / input_path.name
    test = part_folder(start, "test", domain)
    others = [f for f in layout_folders(start) if f != test] if select != "all" else []
    found: list[Scan | Unusable] = [
        item for item in find_pictures(start) if set(others).isdisjoint(item.path.parents)
    ]
    reason = f"This direction reads {test.name}. For this folder, give it as the input."
    found += [Unusable(folder, "skipped", reason) for folder in others]
    found = found or [Unusable(start, "skipped", "It holds no PNG, JPEG or TIFF picture.")]
    return [Candidate(item, item) for item in sorted(found, key=lambda item: item.path.parts)]
