"""One scan's outputs on disk: checking them, and replacing them so that nothing is ever lost.

New outputs are first made in a hidden folder, their sidecar last. Once that is there, they take
the place of the old ones by renames alone, which a later call finishes if this one is killed.
"""

import glob
import os
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from PIL import Image

from ugac_med.batch.folder import REGIONS_FILE, SET_ASIDE, set_aside_folder
from ugac_med.batch.medium import Medium
from ugac_med.batch.names import DICOM_KIND_SUFFIX, Place
from ugac_med.batch.request import KINDS, BatchResult, Options
from ugac_med.batch.sidecar import Identity, Sidecar, hash_files, read_sidecar
from ugac_med.errors import ScanError
from ugac_med.findings import Kind, reasons_first
from ugac_med.io import atomic, derivative
from ugac_med.io.dicom import files as dicom_files
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import OUTPUT_MARK, Scan
from ugac_med.volume import Volume

DICOM_KINDS = ("translation", "uncertainty")
EARLIER_SIDECAR = "earlier"  # in the hidden folder, while the renames last
SIGNATURES = (
    b"\x1f\x8b",
    b"\x89P",
    b"II",
    b"\x5c\x01",
    b"\0\0",
)  # gzip, PNG, TIFF, NIfTI, a lost block
NO_STUDY = Kind(
    "no_study",
    "unchecked",
    "No DICOM was written: the input is not DICOM, so it has no study to join.",
)()
NO_SUCH_MAP = Kind(
    "no_such_map", "unchecked", "--maps names {maps}, which this call does not give for it."
)


class State(Enum):
    WHOLE = "as it was written"
    LOST = "missing, or so damaged that it does not open"
    CHANGED = "it opens, or is another kind of file, so it may be somebody's work"


def draft_of(identity: Identity, settings: Mapping[str, Any], options: Options) -> Sidecar:
    """The sidecar, as far as it is known before the model has run."""
    own = options.model_dump(include={"dicom", "maps", "int16"}, mode="json")
    own |= {"side_by_side": True} if options.side_by_side else {}
    return Sidecar(**identity.stored(), **settings, **own)


def finished_earlier(place: Place, draft: Sidecar) -> Sidecar | None:
    """The sidecar of an earlier call, if that gave all that is wanted, and nothing is lost.

    Raises ScanError if somebody has changed an output.
    """
    if not (earlier := read_sidecar(place.sidecar)):
        return None
    if State.LOST in _unchanged_states(place, earlier) or not earlier.gives(draft):
        return None
    wanted, had = _joint_choice(earlier, draft), _joint_choice(earlier, earlier)
    lacks_source = "source" in (draft.settings["maps"] or ()) and "source" not in earlier.files
    if wanted != had or (lacks_source and not had["maps"]):
        return None
    hashes = earlier.hashes or {kind: _hash(place.output(kind)) for kind in earlier.files}
    current = earlier.changed(**draft.identity.stored(), **draft.bids, output_sha256=hashes)
    if current != earlier:  # the input was moved, or the sidecar is of an earlier format
        current.write(place.sidecar)
    _describe_maps(place, current)
    return current


def write_outputs(
    place: Place,
    draft: Sidecar,
    result: BatchResult,
    volumes: Mapping[str, Volume],
    output_dir: Path,
    scan: Scan | None = None,
) -> tuple[Sidecar, tuple[str, ...]]:
    """Write those of `volumes` that the draft names. Gives the sidecar, and findings of this call.

    DICOM outputs join the study of `scan`. Raises ScanError and OSError.
    """
    for kind, volume in volumes.items():
        if not np.isfinite(volume.voxels).all():
            raise ScanError(f"The model's {kind} holds values that are not finite.")
    if (earlier := read_sidecar(place.sidecar)) and earlier.gives(draft):
        draft = draft.changed(**_joint_choice(earlier, draft))
    maps, dicom, int16 = (draft.settings[key] for key in ("maps", "dicom", "int16"))
    chosen = {kind: volumes[kind] for kind in maps or volumes if kind in volumes}
    findings = [*draft.findings, *result.warnings]
    if absent := [kind for kind in maps or () if kind not in volumes]:
        findings.append(NO_SUCH_MAP(maps=" and ".join(absent)))
    if not chosen:
        raise ScanError(findings[-1])
    study = scan if dicom and isinstance(scan, DicomScan) else None
    findings += [NO_STUDY] if dicom and not study else []
    series = [kind for kind in DICOM_KINDS if study and kind in chosen]
    paths = {k: place.output(k) for k in (*chosen, *(kind + DICOM_KIND_SUFFIX for kind in series))}
    _check_replaceable(place, list(paths), earlier)

    stage = _stage_of(place.sidecar)
    staged = {kind: stage / path.name for kind, path in paths.items()}
    try:
        for kind, volume in chosen.items():
            place.medium.write(kind, volume, staged[kind], description_of(kind), int16)
        if study and series:
            from ugac_med.io.dicom.writer import DerivedSeriesWriter  # slow to import

            writer = DerivedSeriesWriter(study, draft.target)
            for kind in series:
                writer.write(chosen[kind], kind, staged[kind + DICOM_KIND_SUFFIX])
            findings += writer.warnings
        sidecar = draft.changed(
            outputs={k: os.path.relpath(path, place.sidecar.parent) for k, path in paths.items()},
            output_bytes={kind: _size(path) for kind, path in staged.items()},
            output_sha256={kind: _hash(path) for kind, path in staged.items()},
            findings=reasons_first(findings),
            trust=result.trust,
            expected_error=result.expected_error,
        )
        sidecar.write(stage / place.sidecar.name)
    except BaseException:
        atomic.remove(stage)
        raise
    set_aside = _put_in_place(place.sidecar, sidecar, output_dir)
    _describe_maps(place, sidecar)
    return sidecar, set_aside


def _joint_choice(earlier: Sidecar, draft: Sidecar) -> dict[str, Any]:
    """A call that asks for fewer files of the same result takes none away."""
    one, other = earlier.settings.get("maps"), draft.settings.get("maps")
    return {
        "maps": one and other and [kind for kind in KINDS if kind in (*one, *other)],
        "dicom": bool(earlier.settings.get("dicom") or draft.settings.get("dicom")),
        "int16": bool(draft.settings.get("int16")),
    }


def settle(folder: Path, output_dir: Path, only: str | None = None) -> None:
    """Finish or remove what a killed call left. With `only`, other jobs may be writing there."""
    for stage in list(
        folder.glob(f".{f'{glob.escape(only)}[._]' if only else ''}*{atomic.PARTIAL_SUFFIX}")
    ):
        name = stage.name[1:].removesuffix(atomic.PARTIAL_SUFFIX)
        if sidecar := read_sidecar(stage / name):
            _put_in_place(folder / name, sidecar, output_dir)
        else:
            atomic.remove(stage)


def state_of(path: Path, kind: str, sidecar: Sidecar) -> State:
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
    states = {kind: state_of(place.output(kind), kind, sidecar) for kind in sidecar.files}
    if changed := [kind for kind, state in states.items() if state == State.CHANGED]:
        raise ScanError(
            f"Its {' and '.join(changed)} changed since {OUTPUT_MARK} wrote it, and may be your "
            "own work, so it stays. Move or delete that output to have it made again."
        )
    return list(states.values())


def _check_replaceable(place: Place, kinds: list[str], earlier: Sidecar | None) -> None:
    if not earlier and os.path.lexists(place.sidecar):
        is_damaged = not read_json(place.sidecar)
        if not (is_damaged and place.medium.is_earlier_output(place.output("translation"))):
            raise ScanError(f"{place.sidecar.name} is not from {OUTPUT_MARK}, and is in the way.")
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


def _put_in_place(sidecar_path: Path, sidecar: Sidecar, output_dir: Path) -> tuple[str, ...]:
    """Can be cut short and run again. Deletes only what it has made again. Gives findings."""
    folder, stage = sidecar_path.parent, _stage_of(sidecar_path)
    if os.path.lexists(sidecar_path):  # first, so that no sidecar vouches for a mixed set
        sidecar_path.replace(stage / EARLIER_SIDECAR)
    earlier = read_sidecar(stage / EARLIER_SIDECAR, sidecar_path.stem)
    kept_in = set_aside_folder(output_dir, sidecar_path.relative_to(output_dir).with_suffix(""))

    def is_disposable(kind: str, path: Path) -> bool:
        if not earlier or kind not in earlier.files:
            return _hash(path) == sidecar.hashes.get(kind)
        state, made_again = state_of(path, kind, earlier), kind in sidecar.files
        return state == State.LOST or (
            state == State.WHOLE and made_again and earlier.gives(sidecar)
        )

    for kind, name in ((earlier.files if earlier else {}) | sidecar.files).items():
        path = Path(os.path.normpath(folder / name))
        is_staged = (stage / path.name).exists()
        if os.path.lexists(path) and (is_staged or kind not in sidecar.files):
            if is_disposable(kind, path):
                atomic.remove(path)
            else:
                kept_in.mkdir(parents=True, exist_ok=True)
                path.rename(kept_in / path.name)
        if is_staged:
            path.parent.mkdir(parents=True, exist_ok=True)
            (stage / path.name).rename(path)
    if earlier and kept_in.exists():
        (stage / EARLIER_SIDECAR).rename(kept_in / sidecar_path.name)
        with suppress(FileNotFoundError):  # its figures are those of the earlier outputs
            (output_dir / REGIONS_FILE).replace(kept_in / REGIONS_FILE)
    (stage / sidecar_path.name).rename(sidecar_path)
    atomic.remove(stage)
    kept = kept_in.relative_to(output_dir).as_posix()
    return (SET_ASIDE(folder=kept),) if kept_in.exists() else ()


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
        if path.suffix == ".nii":
            nib.Nifti1Image.from_bytes(path.read_bytes()).get_fdata(dtype=np.float32)
        else:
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
