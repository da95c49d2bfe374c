"""One scan's outputs on disk: checking them, and replacing them so that nothing is ever lost.

New outputs are first made in a hidden folder, their sidecar last. Once that is there, they take
the place of the old ones by renames alone, which a later call finishes if this one is killed.
"""

import hashlib
import itertools
import os
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from isal import igzip
from PIL import Image

from ugac_med.batch.folder import REPLACED_FOLDER
from ugac_med.batch.manifest import Item
from ugac_med.batch.medium import SCANS, Medium
from ugac_med.batch.names import DICOM_KIND_SUFFIX, Place
from ugac_med.batch.request import BatchResult, Options
from ugac_med.batch.sidecar import (
    Identity,
    Sidecar,
    hash_files,
    hash_text,
    read_sidecar,
    write_sidecar,
)
from ugac_med.errors import ScanError, UserError, writing_to
from ugac_med.io import atomic, derivative
from ugac_med.io.dicom import files as dicom_files
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.nifti import affine_in_millimetres
from ugac_med.io.scan import OUTPUT_MARK
from ugac_med.volume import Volume

DICOM_KINDS = ("translation", "uncertainty")
EARLIER_SIDECAR = "earlier"  # in the hidden folder, while the renames last
SIGNATURES = (b"\x1f\x8b", b"\x89P", b"II", b"\0\0")  # gzip, PNG, TIFF, and a lost block


class State(Enum):
    WHOLE = "as it was written"
    LOST = "missing, or so damaged that it does not open"
    CHANGED = "it opens, or is another kind of file, so it may be somebody's work"


class Written(NamedTuple):
    """`kept_in` is the folder to which earlier outputs were moved, if any were."""

    sidecar: Sidecar
    kept_in: Path | None


def settings_of(model_settings: Mapping[str, Any], options: Options) -> dict[str, Any]:
    own = options.model_dump(include={"dicom", "maps", "int16"})
    return {**model_settings, **own, **({"side_by_side": True} if options.side_by_side else {})}


def save_result(
    result: BatchResult,
    folder: Path,
    name: str,
    *,
    settings: Mapping[str, Any],
    source: Volume | None = None,
    medium: Medium = SCANS,
    **options: Any,
) -> Path:
    """Write one result as the command would for an input called `name`, and return its sidecar.

    Args:
        settings: the direction and the model's provenance.
        source: the input, whose voxels are hashed. Without it, the translation's are.
        options: `maps` and `int16`, as the command's.
    """
    chosen = Options.of(**options)
    place = Place(medium, folder / f"{name}.json")
    if not name or place.sidecar.parent != folder:
        raise UserError(f"'{name}' cannot name the outputs. Give a name without a folder.")
    voxels = np.ascontiguousarray((source or result.volumes["translation"]).voxels)
    identity = Identity(name, hashlib.sha256(voxels.data).hexdigest(), hash_text(name))
    with writing_to(folder):
        settle(folder, folder, name)
        if os.path.lexists(place.sidecar) and not read_sidecar(place.sidecar):
            raise UserError(f"{place.sidecar} is not from {OUTPUT_MARK}. Choose another name.")
        draft = Sidecar(identity, settings_of(settings, chosen))
        write_outputs(place, draft, result, result.volumes, chosen, folder)
    return place.sidecar


def finished_earlier(place: Place, draft: Sidecar) -> Sidecar | None:
    """The sidecar of an earlier call, if its inputs and settings hold and nothing is lost.

    Raises ScanError if somebody has changed an output.
    """
    if not (earlier := read_sidecar(place.sidecar)):
        return None
    states = _unchanged_states(place, earlier)
    same = earlier.identity.contents == draft.identity.contents and earlier.same_settings(draft)
    if not same or State.LOST in states:
        return None
    hashes = earlier.hashes or {kind: _hash(place.output(kind)) for kind in earlier.files}
    current = replace(earlier, identity=draft.identity, bids=draft.bids, hashes=hashes)
    if current != earlier:  # the input was moved, or the sidecar is of an earlier format
        write_sidecar(current, place.sidecar)
    _describe_maps(place, current)
    return current


def write_outputs(
    place: Place,
    draft: Sidecar,
    result: BatchResult,
    volumes: Mapping[str, Volume],
    options: Options,
    output_dir: Path,
    as_series: tuple[DicomScan, str] | None = None,
) -> Written:
    """Write those of `volumes` that the options name. Raises ScanError and OSError.

    Args:
        draft: the sidecar, as far as it is known before the model has run.
        as_series: the scan whose study DICOM outputs join, and their contrast.
    """
    for kind, volume in volumes.items():
        if not np.isfinite(volume.voxels).all():
            raise ScanError(f"The model's {kind} holds values that are not finite.")
    chosen = {kind: volumes[kind] for kind in options.maps or volumes if kind in volumes}
    absent = [kind for kind in options.maps or () if kind not in volumes]
    unmet = [f"--maps names {' and '.join(absent)}, which this call does not give for it."]
    if not chosen:
        raise ScanError(unmet[0])
    series = [kind for kind in DICOM_KINDS if as_series and kind in chosen]
    kinds = [*chosen, *(kind + DICOM_KIND_SUFFIX for kind in series)]
    _check_replaceable(place, kinds)

    stage = _stage_of(place.sidecar)
    staged = {kind: stage / place.output(kind).name for kind in kinds}
    warnings = [*draft.warnings, *result.warnings, *(unmet if absent else [])]
    try:
        for kind, volume in chosen.items():
            place.medium.write(kind, volume, staged[kind], description_of(kind), options.int16)
        if as_series and series:
            from ugac_med.io.dicom.writer import DerivedSeriesWriter  # highdicom is slow to import

            writer = DerivedSeriesWriter(*as_series)
            for kind in series:
                writer.write(chosen[kind], kind, staged[kind + DICOM_KIND_SUFFIX])
            warnings += writer.warnings
        sidecar = replace(
            draft,
            files={kind: path.name for kind, path in staged.items()},
            sizes={kind: _size(path) for kind, path in staged.items()},
            hashes={kind: _hash(path) for kind, path in staged.items()},
            warnings=tuple(dict.fromkeys(warnings)),
            trust=result.trust,
            expected_error=result.expected_error,
        )
        write_sidecar(sidecar, stage / place.sidecar.name)
    except BaseException:
        atomic.remove(stage)
        raise
    kept_in = _put_in_place(place.sidecar, sidecar, output_dir)
    _describe_maps(place, sidecar)
    return Written(sidecar, kept_in)


def settle(folder: Path, output_dir: Path, only: str | None = None) -> None:
    """Finish or remove what a killed call left. With `only`, other jobs may be writing there."""
    any_stage = f".*{atomic.PARTIAL_SUFFIX}"
    stages = [_stage_of(folder / f"{only}.json")] if only else folder.glob(any_stage)
    for stage in list(stages):
        name = stage.name[1:].removesuffix(atomic.PARTIAL_SUFFIX)
        if sidecar := read_sidecar(stage / name):
            _put_in_place(folder / name, sidecar, output_dir)
        else:
            atomic.remove(stage)


def read_output(output_dir: Path, item: Item, kind: str) -> Volume:
    """A done scan's volume. Raises ScanError unless it is as it was written."""
    path, sidecar = output_dir / item.outputs[kind], read_sidecar(output_dir / str(item.sidecar))
    if not sidecar or kind not in sidecar.files or _state(path, kind, sidecar) != State.WHOLE:
        raise ScanError(f"Its {kind} is not as it was written. Run `ugac-med translate` again.")
    if path.suffix != ".gz":
        raise ScanError("It is a picture, not a scan.")
    image = nib.load(path)
    assert isinstance(image, nib.Nifti1Image)
    voxels = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
    return Volume(voxels, affine_in_millimetres(image.header))


def _state(path: Path, kind: str, sidecar: Sidecar) -> State:
    if not path.exists():
        return State.LOST
    size, recorded = _size(path), sidecar.sizes[kind]
    if size == recorded:
        known = sidecar.hashes.get(kind)
        if _hash(path) == known if known else path.is_dir() or _opens(path):
            return State.WHOLE
    if path.is_dir():
        return State.LOST if size < recorded else State.CHANGED
    with path.open("rb") as file:
        may_be_ours = size <= recorded and (size < 2 or file.read(2) in SIGNATURES)
    return State.LOST if may_be_ours and not _opens(path) else State.CHANGED


def _unchanged_states(place: Place, sidecar: Sidecar) -> list[State]:
    states = {kind: _state(place.output(kind), kind, sidecar) for kind in sidecar.files}
    if changed := [kind for kind, state in states.items() if state == State.CHANGED]:
        raise ScanError(
            f"Its {' and '.join(changed)} changed since {OUTPUT_MARK} wrote it, and may be your "
            "own work, so it stays. Move or delete that output to have it made again."
        )
    return list(states.values())


def _check_replaceable(place: Place, kinds: list[str]) -> None:
    earlier = read_sidecar(place.sidecar)
    recorded = list(earlier.files) if earlier else []
    if earlier:  # again, since translating takes time
        _unchanged_states(place, earlier)
    for kind in (*kinds, *recorded):
        path = place.output(kind)
        if os.path.lexists(path) and not _is_ours(path, place.medium, recorded=kind in recorded):
            raise ScanError(
                f"A file that {OUTPUT_MARK} did not write is where its {kind} goes. "
                "Move that file, or choose another output folder."
            )


def _put_in_place(sidecar_path: Path, sidecar: Sidecar, output_dir: Path) -> Path | None:
    """Can be cut short and run again. Deletes only what the same inputs gave, or give again."""
    folder, stage = sidecar_path.parent, _stage_of(sidecar_path)
    if os.path.lexists(sidecar_path):  # first, so that no sidecar vouches for a mixed set
        sidecar_path.replace(stage / EARLIER_SIDECAR)
    earlier = read_sidecar(stage / EARLIER_SIDECAR)
    same_inputs = earlier and earlier.identity.contents == sidecar.identity.contents
    below = sidecar_path.relative_to(output_dir).with_suffix("")
    numbered = (output_dir / REPLACED_FOLDER / below / str(n) for n in itertools.count(1))
    kept_in = next(path for path in numbered if not path.exists())

    def is_disposable(kind: str, path: Path) -> bool:
        if not earlier or kind not in earlier.files:
            return _hash(path) == sidecar.hashes.get(kind)
        state = _state(path, kind, earlier)
        return state == State.LOST or (state == State.WHOLE and bool(same_inputs))

    for kind, name in ((earlier.files if earlier else {}) | sidecar.files).items():
        path, is_staged = folder / name, (stage / name).exists()
        if os.path.lexists(path) and (is_staged or kind not in sidecar.files):
            if is_disposable(kind, path):
                atomic.remove(path)
            else:
                kept_in.mkdir(parents=True, exist_ok=True)
                path.rename(kept_in / name)
        if is_staged:
            (stage / name).rename(path)
    if earlier and kept_in.exists():
        (stage / EARLIER_SIDECAR).rename(kept_in / sidecar_path.name)
    (stage / sidecar_path.name).rename(sidecar_path)
    atomic.remove(stage)
    return kept_in if kept_in.exists() else None


def _describe_maps(place: Place, sidecar: Sidecar) -> None:
    for kind in derivative.DESCRIPTIONS.keys() - {"translation"} if place.is_bids else ():
        path = place.sidecar.with_name(f"{place.stem(kind)}.json")
        derivative.describe_map(path, kind, sidecar.bids if kind in sidecar.files else None)


def _stage_of(sidecar_path: Path) -> Path:
    return sidecar_path.with_name(f".{sidecar_path.name}{atomic.PARTIAL_SUFFIX}")


def description_of(kind: str) -> str:
    if kind == "source":
        return f"{OUTPUT_MARK} source, as read"
    return f"{OUTPUT_MARK} {kind}: synthetic, for research only"


def _is_ours(path: Path, medium: Medium, *, recorded: bool) -> bool:
    """What a sidecar records is ours even if it is too damaged to show our mark."""
    if not path.is_dir():
        return recorded or medium.is_earlier_output(path)
    return all(
        (recorded and file.match("[0-9]*.dcm")) or dicom_files.is_earlier_output(file)
        for file in path.glob("[!.]*")
    )


def _opens(path: Path) -> bool:
    try:
        if path.suffix == ".gz":
            with igzip.open(path) as stream:  # its checksum is compared at the end
                while stream.read(1 << 20):
                    pass
            return path.stat().st_size > 0
        with Image.open(path) as picture:
            picture.load()
    except Exception:  # each decoder has errors of its own
        return False
    return True


def _files(path: Path) -> list[Path]:
    """Of a file, or of a folder of slices."""
    return list(path.glob("[!.]*.dcm")) if path.is_dir() else [path]


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in _files(path))


def _hash(path: Path) -> str:
    return hash_files(_files(path))
