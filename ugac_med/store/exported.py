"""The layout of an exported bundle, and finding the model file in one."""

import hashlib
from pathlib import Path
from typing import Any

from ugac_med.errors import UserError
from ugac_med.io.json_file import read_json

FORMAT = 3
METADATA = Path("configs", "metadata.json")
METADATA_KEY = "ugac_med"
WEIGHTS = Path("models", "model.pt")  # one generator's bare state dict, as MONAI wants it
MODEL_FILE = Path("models", "ugac-med.pt")  # the whole model, with this bundle's direction first


def bundle_of(path: Path) -> Path | None:
    """The exported bundle that `path` is, or whose weights it names."""
    for root in (path, *path.parents[:2]):
        named = path in (root, root / WEIGHTS.parent, root / WEIGHTS, root / MODEL_FILE)
        if named and ((root / MODEL_FILE).exists() or METADATA_KEY in read_json(root / METADATA)):
            return root
    return None


def model_file_of(bundle: Path) -> Path:
    """Raises UserError unless the bundle is whole, and MONAI would load the same weights."""
    for part in (METADATA, WEIGHTS, MODEL_FILE):
        if not (bundle / part).is_file():
            raise UserError(f"The bundle lacks {bundle / part}. Copy all of it, or export again.")
    record = upgrade(read_json(bundle / METADATA).get(METADATA_KEY), bundle)
    if sha256_of(bundle / WEIGHTS) != record.get("weights_sha256"):
        raise UserError(
            f"{bundle / WEIGHTS} has changed since the export, so the calibration and the trust "
            "ranges do not belong to it. Put it back, or export again."
        )
    return bundle / MODEL_FILE


def upgrade(record: object, bundle: Path) -> dict[str, Any]:
    """Only the configs differ between the formats, and those are upgraded when they are run."""
    if not (isinstance(record, dict) and isinstance(found := record.get("format"), int)):
        raise UserError(f"{bundle / METADATA} is damaged, or lacks {METADATA_KEY}. Export again.")
    if found > FORMAT:
        raise UserError(f"{bundle} has bundle format {found}, which needs a newer ugac-med.")
    return record


def sha256_of(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
