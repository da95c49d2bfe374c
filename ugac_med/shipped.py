"""Where the files that come with the package lie."""

from importlib.resources import files
from pathlib import Path


def _folder(name: str) -> Path:
    """In a clone it lies beside the package, and in an installation inside."""
    return Path(str(files(f"ugac_med.{name}")))


WEIGHTS = Path(__file__).with_name("weights")
DOCS = _folder("docs")
SCAN_BUNDLE, PICTURE_BUNDLE = _folder("bundles") / "t1t2", _folder("bundles") / "pictures"


def find(name: str | Path) -> Path:
    """A user's file. Where there is none, a name such as bundles/paper.json means ours."""
    path = Path(name).expanduser()
    for folder in ("bundles", "data_specs"):
        if path.is_relative_to(folder) and not path.exists():
            ours = _folder(folder) / path.relative_to(folder)
            return ours if ours.exists() else path
    return path


def bundle(*, for_pictures: bool) -> Path:
    return PICTURE_BUNDLE if for_pictures else SCAN_BUNDLE
