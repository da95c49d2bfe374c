"""Find the pictures in a folder, and the parts of CycleGAN's and pix2pix's layouts."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ugac_med.io.pictures.picture import Picture
from ugac_med.io.pictures.reader import read_half, read_picture
from ugac_med.io.pictures.writer import is_earlier_output
from ugac_med.io.scan import EARLIER_OUTPUT, Acquisition, Scan, Unusable
from ugac_med.io.walk import walk
from ugac_med.volume import Volume

EXTENSIONS = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff")
OTHER_FORMATS = (".bmp", ".gif", ".webp", ".heic", ".avif", ".jp2", ".jxl", ".ppm", ".pgm", ".dng")
DOMAINS = ("a", "b")
PARTS = ("train", "val", "test")
FILES_TO_GLANCE_AT = 500


@dataclass(frozen=True, kw_only=True, eq=False)
class PictureFile(Scan):
    """A picture, known so far by its name alone. `half` is a domain of a side-by-side pair."""

    half: str | None = None
    shape: tuple[int, ...] = ()
    spacing: tuple[float, ...] = ()
    acquisition: Acquisition = field(default_factory=Acquisition)

    def read(self) -> Volume:
        return self.picture().volume

    def picture(self) -> Picture:
        if self.half is None:
            return read_picture(self.path)
        return read_half(self.path, right=self.half == DOMAINS[1])


def find_pictures(root: Path, half: str | None = None) -> list[PictureFile | Unusable]:
    """In the order of their paths. Earlier outputs are skipped, unless `root` itself is one."""
    found: list[PictureFile | Unusable] = []
    for entry in walk(root):
        if isinstance(entry, Unusable):
            found.append(entry)
        elif is_picture(entry) and entry != root and is_earlier_output(entry):
            found.append(Unusable(entry, "skipped", EARLIER_OUTPUT))
        elif is_picture(entry):
            found.append(PictureFile(files=(entry,), name=entry.stem, half=half))
        elif entry == root or entry.suffix.lower() in OTHER_FORMATS:
            reason = "It is not named like a PNG, JPEG or TIFF file. Convert it to one."
            found.append(Unusable(entry, "skipped", reason))
    return sorted(found, key=lambda item: item.path.parts)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in EXTENSIONS


def is_mostly_pictures(root: Path) -> bool:
    """By its first files, since every batch of scans asks this."""
    files = [entry for entry in islice(walk(root), FILES_TO_GLANCE_AT) if isinstance(entry, Path)]
    return 2 * sum(map(is_picture, files)) > len(files)


def part_folder(root: Path, part: str, domain: str) -> Path:
    """Such as ROOT/trainA."""
    return root / f"{part}{domain.upper()}"


def layout_folders(root: Path, side_by_side: bool = False) -> list[Path]:
    """Those that `root` holds of CycleGAN's layout, or of pix2pix's, which names no domain."""
    domains = [""] if side_by_side else DOMAINS
    folders = (part_folder(root, part, domain) for part in PARTS for domain in domains)
    return [folder for folder in folders if folder.is_dir()]
