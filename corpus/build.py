"""Writes the corpus. A scan is in `pairs/` or in `unpaired/`, never in both."""

import gzip
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import nibabel as nib
from tqdm import tqdm

from corpus import ixi, sources, variants
from corpus.clone import Clone
from corpus.sources import Source
from ugac_med.errors import UserError, writing_to
from ugac_med.io.discovery import find_scans
from ugac_med.io.nifti import from_image, to_image
from ugac_med.io.scan import Scan

# Named one by one, so that a clone with more of them gives the same corpus.
SCLEROSIS_SESSIONS = {
    ("01", 1): ("t1", "t2", "flair"),
    ("01", 2): ("t1", "t2", "flair"),
    ("03", 1): ("t2", "flair"),
    ("03", 2): ("t1", "t2", "flair"),
    ("09", 2): ("flair",),
    ("19", 1): ("flair",),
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
        files = chain(*(part(clones) for part in PARTS), _variants(out / "pairs"))
        for name, content in tqdm(files, unit=" files", disable=None):
            path = out / f"{name}.nii.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _label_maps(clones: Clones) -> Files:
    clone = clones[sources.LABEL_MAPS]
    for match in clone.matching(r"data/training_label_maps/training_seg_(\d+)\.nii\.gz"):
        yield f"label_maps/synthseg{match[1]}", clone.read(match[0])[0]


def _sclerosis(clones: Clones) -> Files:
    clone = clones[sources.SCLEROSIS]
    for (patient, study), contrasts in SCLEROSIS_SESSIONS.items():
        stem = f"longitudinal/raw/patient{patient}/study{study}"
        scans = {name: _file(clone, f"{stem}_{SCLEROSIS_FILES[name]}") for name in contrasts}
        yield from _session(f"mslong{patient}_study{study}", scans)
    stem = "cross_sectional/MNI/patient07"
    scans = {name: _file(clone, f"{stem}/{name.upper()}_N4.*") for name in SCLEROSIS_FILES}
    yield from _session("mscross07", scans)


def _atlas(clones: Clones) -> Files:
    files = {"t1": "inst/extdata/spgr", "t2": "inst/extdata/late"}
    yield from _session("sri24", {c: _file(clones[sources.ATLAS], f) for c, f in files.items()})


def _whole_heads(clones: Clones) -> Files:
    clone = clones[sources.IXI_HEADS]
    for match in clone.matching(r"sample_datasets/demo_dataset_IXI/t1/(IXI[^_]+)_T1\.nii\.gz"):
        yield from _session(f"{match[1]}_head", {"t1": clone.read(match[0])[0]})
    yield from _session("decubitus", {"t1": _series(clones[sources.ADULT], r"In/HFS/\d_t1_.*dcm")})
    yield from _session("saganon", {"t1": _series(clones[sources.CHILD], r".*\.dcm")})


def _ixi_slabs(clones: Clones) -> Files:
    for person, scans in ixi.people([clones[split] for split in sources.IXI_SPLITS]):
        yield from _session(person, {name: _packed(image) for name, image in scans.items()})


PARTS: tuple[Callable[[Clones], Files], ...] = (
    _label_maps,
    _sclerosis,
    _atlas,
    _whole_heads,
    _ixi_slabs,
)


def _variants(pairs: Path) -> Files:
    """It reads the pairs, so it comes last."""
    for number, name in enumerate(sorted({path.name for path in pairs.glob("*/*")})):
        paths = {contrast: pairs / contrast / name for contrast in ("flair", "t1", "t2")}
        scans = {c: from_image(nib.load(path)) for c, path in paths.items() if path.exists()}
        session = name.removesuffix(".nii.gz")
        for kind, variant in variants.of(session, number, scans).items():
            for contrast, volume in variant.items():
                yield f"variants/{contrast}/{session}_{kind}", _packed(to_image(volume))
        if session.startswith("mslong") and scans.keys() >= {"t1", "t2"}:
            yield f"dim_fat/t1/{session}", _packed(to_image(variants.with_dim_fat(scans["t1"])))
            yield f"dim_fat/t2/{session}", paths["t2"].read_bytes()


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


def _packed(image: nib.Nifti1Image) -> bytes:
    return gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
