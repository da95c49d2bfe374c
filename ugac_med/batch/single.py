"""One result, saved or read back outside a batch."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from ugac_med.batch.manifest import Item
from ugac_med.batch.medium import SCANS, Medium
from ugac_med.batch.names import Place
from ugac_med.batch.outputs import State, draft_of, settle, state_of, write_outputs
from ugac_med.batch.request import BatchResult, Options
from ugac_med.batch.sidecar import Identity, hash_text, read_sidecar
from ugac_med.errors import ScanError, UserError, writing_to
from ugac_med.io.nifti import affine_in_millimetres
from ugac_med.volume import Volume


def save_result(
    result: BatchResult,
    folder: Path,
    name: str,
    *,
    settings: Mapping[str, Any],
    source: Volume | None = None,
    others: Sequence[Volume] = (),
    medium: Medium = SCANS,
    **options: Any,
) -> Path:
    """Write one result as the command would for an input called `name`, and return its sidecar.

    Args:
        settings: the direction and the model's provenance.
        source, others: the inputs, whose voxels are hashed. Without them, the translation's are.
        options: `maps` and `int16`, as the command's.
    """
    chosen = Options.of(**options)
    place = Place(medium, folder / f"{name}.json")
    if not name or place.sidecar.parent != folder:
        raise UserError(f"'{name}' cannot name the outputs. Give a name without a folder.")
    first, *further = (
        hashlib.sha256(np.ascontiguousarray(volume.voxels).data).hexdigest()
        for volume in (source or result.volumes["translation"], *others)
    )
    identity = Identity(name, first, hash_text(name), others=tuple((name, h) for h in further))
    with writing_to(folder):
        settle(folder, folder, name)
        draft = draft_of(identity, settings, chosen)
        write_outputs(place, draft, result, result.volumes, folder)
    return place.sidecar


def read_output(output_dir: Path, item: Item, kind: str) -> Volume:
    """A done scan's volume. Raises ScanError unless it is as it was written."""
    path, sidecar = output_dir / item.outputs[kind], read_sidecar(output_dir / str(item.sidecar))
    if not sidecar or kind not in sidecar.files or state_of(path, kind, sidecar) != State.WHOLE:
        raise ScanError(f"Its {kind} is not as it was written. Run `ugac-med translate` again.")
    if path.suffix not in (".gz", ".nii"):
        raise ScanError("It is a picture, not a scan.")
    image = nib.load(path)
    assert isinstance(image, nib.Nifti1Image)
    voxels = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
    return Volume(voxels, affine_in_millimetres(image.header))
