"""Writes the corpus. A scan is in `pairs/` or in `unpaired/`, never in both."""

import gzip
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import nibabel as nib
from tqdm import tqdm

from corpus import ixi, sources, unwarping, variants
from corpus.clone import Clone
from corpus.sources import Source
from ugac_med.errors import UserError, writing_to
from ugac_med.io.discovery import find_scans
from ugac_med.io.nifti import from_image, to_image
from ugac_med.io.scan import Scan
from ugac_med.volume import Volume

# Named one by one, so that a clone with more of them gives the same corpus.
SCLEROSIS_SESSIONS = {
    ("01", 1): ("t1", "t2", "flair"),
    ("01", 2): ("t1", "t2", "flair"),
    ("03", 1): ("t2", "flair"),
    ("03", 2): ("t1", "t2", "flair"),
    ("19", 2): ("t1", "flair"),
    ("20", 2): ("t1", "flair"),
}
SCLEROSIS_FILES = {"t1": "T1W", "t2": "T2W", "flair": "FLAIR"}

Files = Iterator[tuple[str, bytes]]  # a path in the corpus, and its content
Clones = Mapping[Source, Clone]


def build(clones_dir: Path, out: Path) -> None:
    clones = {source: Clone(clones_dir, source) for source in sources.SOURCES}
    with writing_to(out):
        # What an earlier corpus left there could be somebody who must stay out.
        if out.exists() and any(out.iterdir()):
            raise UserError(f"{out} is not empty. Choose a new folder.")
        files = chain(*(part(clones) for part in PARTS))
        for name, content in tqdm(files, unit=" files", disable=None):
            path = out / f"{name}.nii.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _label_maps(clones: Clones) -> Files:
    clone = clones[sources.LABEL_MAPS]
    for match in clone.matching(r"data/training_label_maps/training_seg_(\d+)\.nii\.gz"):
        yield f"label_maps/synthseg{match[1]}", clone.read(match[0])[0]


def _sclerosis(clones: Clones) -> Files:
    """These FLAIRs show no fat, which is one laboratory's choice, so they serve only stripped."""
    clone = clones[sources.SCLEROSIS]
    for (patient, study), contrasts in SCLEROSIS_SESSIONS.items():
        name, stem = f"mslong{patient}_study{study}", f"longitudinal/raw/patient{patient}"
        files = {c: _file(clone, f"{stem}/study{study}_{SCLEROSIS_FILES[c]}") for c in contrasts}
        scans = {contrast: _volume(content) for contrast, content in files.items()}
        brains = variants.stripped(scans, margin_mm=2.0)
        yield from _session(f"{name}_brain", {c: _packed(to_image(v)) for c, v in brains.items()})
        if scans.keys() >= {"t1", "t2"}:
            t1 = _packed(to_image(variants.with_dim_fat(scans["t1"])))
            yield from _session(f"{name}_head", {"t1": t1, "t2": files["t2"]})
    stem = "cross_sectional/MNI/patient07"
    files = {name: _file(clone, f"{stem}/{name.upper()}_N4.*") for name in SCLEROSIS_FILES}
    yield from _session("mscross07", files)


def _second_hospital(clones: Clones) -> Files:
    for person in ("P18", "P39"):
        stem = f"demo/MSLesSeg-Dataset/train/{person}/T1/{person}_T1"
        clone, names = clones[sources.SECOND_HOSPITAL], ("t1", "flair")
        yield from _session(person, {c: _file(clone, f"{stem}_{c.upper()}") for c in names})


def _child(clones: Clones) -> Files:
    yield from _session("saganon", {"t1": _series(clones[sources.CHILD], r".*\.dcm")})


def _ixi_slabs(clones: Clones) -> Files:
    for person, scans in ixi.people([clones[split] for split in sources.IXI_SPLITS]):
        if len(scans) > 1:
            pair = unwarping.unwarped(from_image(scans["t1"]), from_image(scans["t2"]))
            scans = {name: to_image(volume) for name, volume in pair.items()}
        yield from _session(person, {name: _packed(image) for name, image in scans.items()})


PARTS: tuple[Callable[[Clones], Files], ...] = (
    _label_maps,
    _sclerosis,
    _second_hospital,
    _child,
    _ixi_slabs,
)


def _session(name: str, scans: Mapping[str, bytes]) -> Files:
    folder = "pairs" if len(scans) > 1 else "unpaired"
    return ((f"{folder}/{contrast}/{name}", content) for contrast, content in scans.items())


def _file(clone: Clone, pattern: str) -> bytes:
    return clone.read(clone.matching(pattern + re.escape(".nii.gz"))[0][0])[0]


def _series(clone: Clone, pattern: str) -> bytes:
    paths = [match[0] for match in clone.matching(pattern)]
    with tempfile.TemporaryDirectory() as folder:
        for number, content in enumerate(clone.read(*paths)):
            Path(folder, f"{number}.dcm").write_bytes(content)
        match find_scans(Path(folder)):
            case [Scan() as scan]:
                return _packed(to_image(scan.read()))
    raise UserError(f"The files like {pattern} in {clone.folder} are not one DICOM series.")


def _volume(content: bytes) -> Volume:
    return from_image(nib.Nifti1Image.from_bytes(gzip.decompress(content)))


def _packed(image: nib.Nifti1Image) -> bytes:
    return gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
