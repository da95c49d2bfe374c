"""Where the files that come with the package lie."""

import json
from importlib.resources import files
from pathlib import Path

WEIGHTS = Path(__file__).with_name("weights")
# In a clone, these two folders lie beside the package.
BUNDLES, DOCS = (Path(str(files(f"ugac_med.{name}"))) for name in ("bundles", "docs"))
SCAN_BUNDLE, PICTURE_BUNDLE = BUNDLES / "t1t2", BUNDLES / "pictures"


def bundle(*, for_pictures: bool) -> Path:
    return PICTURE_BUNDLE if for_pictures else SCAN_BUNDLE


def first_domain() -> str:
    """What the shipped model reads by default. Asking its own file would import torch."""
    return json.loads((SCAN_BUNDLE / "train.json").read_bytes())["domains"][0]
