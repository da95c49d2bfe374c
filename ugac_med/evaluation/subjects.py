"""Which scans belong to one person."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from ugac_med import shipped
from ugac_med.data.sources import Source, find_sources
from ugac_med.data.spec import DataSpec, read_spec
from ugac_med.errors import UserError
from ugac_med.io import bids
from ugac_med.io.contrast import choose, concern, modality_of
from ugac_med.io.discovery import SCAN_EXTENSION, find_scans_among
from ugac_med.io.scan import Scan
from ugac_med.io.walk import absolute

logger = logging.getLogger(__name__)

ANNOTATIONS = {"mask": "mask|lesions?|seg", "labels": "labels?|d?seg"}  # with words in their names

Scans = Mapping[str, list[Source]]  # by domain


@dataclass(frozen=True)
class Subject:
    """One visit of one person.

    Attributes:
        others: the further inputs, for a direction such as t1+t2_to_flair.
        annotations: by the keys of ANNOTATIONS.
    """

    name: str
    source: Source
    target: Source
    others: tuple[Source, ...] = ()
    annotations: Mapping[str, Source] = field(default_factory=dict)

    @property
    def person(self) -> str:
        match = re.match(r"(.*/)?sub-[a-zA-Z0-9+]+(?=_(ses|run|acq)-)", self.name)
        return match[0] if match else self.name


def find_subjects(
    pairs: Path, source: str, target: str, dataset_dir: Path | None = None
) -> tuple[list[Subject], list[str]]:
    """Those with one scan in each domain, and sentences about whom that leaves out.

    `pairs` is a folder with a subfolder for each domain, a BIDS tree, or a data spec, whose root
    `dataset_dir` replaces. `source` joins several inputs with +.
    """
    domains, left_out = [*source.split("+"), target], list[str]()
    root, pairs = pairs, shipped.find(pairs)
    if not pairs.is_dir():
        spec = _read_spec(pairs, domains, dataset_dir)
        root, groups = spec.root, _of_spec(spec, domains, left_out)
        way_out = "Check its patterns, and that subject picks the same text from the names."
    elif dataset_dir:
        raise UserError("--dataset_dir replaces the root of a data spec, but PAIRS is a folder.")
    elif not (pairs / domains[0]).is_dir() and any(pairs.glob("sub-*/")):
        groups = _of_bids_tree(pairs, domains, left_out)
        way_out = f"A session needs a scan each of {', '.join(map(bids.suffix_of, domains))}."
    else:
        groups = _of_folders(pairs, domains, left_out)
        way_out = f"Give one person's scans the same name in {'/ and '.join(domains)}/."
    subjects = []
    for name, scans in sorted(groups.items()):
        if _is_whole(scans):
            first, *others, last = (scans[domain][0] for domain in domains)
            subjects.append(Subject(name, first, last, tuple(others)))
        else:
            counts = " and ".join(f"{len(scans[domain])} {domain}" for domain in domains)
            left_out.append(f"{name} has {counts} scans, not one of each.")
    if not subjects:
        raise UserError(
            " ".join([f"There is no pair of scans in {pairs}.", *left_out[:1], way_out])
        )
    for kind in ANNOTATIONS.keys() - set(domains):
        if (root / kind).is_dir():
            subjects = _annotated(subjects, root, kind, domains, left_out)
    return subjects, left_out


def _of_folders(root: Path, domains: list[str], left_out: list[str]) -> dict[str, Scans]:
    for domain in domains:
        if not (root / domain).is_dir():
            raise UserError(f"There is no folder {root / domain}. {_expected(domains)}")
    scans = {domain: _found(root, [root / domain], domain, left_out) for domain in domains}
    return _grouped(scans, _name_in_folder)


def _of_bids_tree(root: Path, domains: list[str], left_out: list[str]) -> dict[str, Scans]:
    """By session or, where a session has several of a contrast, by all the entities."""

    def entities(scan: str) -> str:
        return PurePosixPath(scan).name.rpartition("_")[0]

    def session(scan: str) -> str:
        return "_".join(PurePosixPath(scan).parts[:-2])

    folders = [*root.glob("sub-*/anat/"), *root.glob("sub-*/ses-*/anat/")]
    scans = {}
    for domain in domains:
        pattern = f"sub-*_{bids.suffix_of(domain)}.nii*"
        files = [file for folder in folders for file in folder.glob(pattern)]
        scans[domain] = _found(root, files, domain, left_out)
    groups: dict[str, Scans] = {}
    for name, group in _grouped(scans, session).items():
        runs = _grouped(group, entities)
        groups |= (
            runs if not _is_whole(group) and any(map(_is_whole, runs.values())) else {name: group}
        )
    people = {name.partition("_")[0] for name in groups}
    absent = {folder.name for folder in root.glob("sub-*/")} - people
    return groups | {name: {domain: [] for domain in domains} for name in absent}


def _of_spec(spec: DataSpec, domains: list[str], left_out: list[str]) -> dict[str, Scans]:
    """The pairs that it holds out of training or, with no validation, all that it has."""

    def name_of(scan: str) -> str:
        if match := spec.subject.search(scan):
            return SCAN_EXTENSION.sub("", match[0])
        left_out.append(f"{scan}: the pattern in subject does not match it.")
        return ""

    def changed(change: Callable[..., dict[str, object]], **more: object) -> DataSpec:
        own = {name: each.model_copy(update=change(each)) for name, each in spec.domains.items()}
        return spec.model_copy(update={"domains": own, **more})

    # Beside held-out pairs, the training scans are of no interest and need not even be here.
    # A limit on each domain's scans would tear pairs apart.
    everyone = changed(
        lambda own: {"include": own.validation or own.include, "validation": [], "max_scans": None},
        max_pairs=None,
    )
    found = find_sources(everyone)
    left_out += found.problems
    groups = _grouped({domain: found.training[domain] for domain in domains}, name_of)
    if spec.max_pairs:
        held_out = find_sources(changed(lambda _: {"include": []})).validation[domains[0]]
        names = {name_of(scan.name) for scan in held_out}
        if trained := [name for name in groups if name not in names and _is_whole(groups[name])]:
            left_out.append(
                f"{', '.join(sorted(trained))}: by max_pairs, the spec keeps them for training. "
                f"For a model that never saw them, give {spec.root} itself as PAIRS."
            )
        groups = {name: scans for name, scans in groups.items() if name not in trained}
    return groups


def _read_spec(path: Path, domains: list[str], dataset_dir: Path | None) -> DataSpec:
    if not path.exists():
        raise UserError(f"There is no file or folder {path}. {_expected(domains)}")
    if SCAN_EXTENSION.search(path.name):
        raise UserError(f"{path} is a single scan. {_expected(domains)}")
    spec = read_spec(path, dataset_dir)
    if not set(domains) <= set(spec.domains):
        raise UserError(
            f"The data spec has the domains {' and '.join(spec.domains)}, but the model needs "
            f"{' and '.join(domains)}. Rename them, or give another model."
        )
    if not spec.root.is_dir():
        raise UserError(f"There is no folder {spec.root}. Give the scans' folder as --dataset_dir.")
    return spec


def _expected(domains: list[str]) -> str:
    return f"Give a folder that holds {'/ and '.join(domains)}/, a BIDS tree, or a data spec."


def _found(root: Path, paths: Iterable[Path], domain: str, left_out: list[str]) -> list[Source]:
    scans = []
    for item in find_scans_among(paths, modality=modality_of(domain)):
        name, choice = item.path.relative_to(absolute(root)).as_posix(), choose(item, domain)
        if not choice.use:
            left_out.append(f"{name}: {choice.reason}")
        elif isinstance(item, Scan):
            if doubt := concern(choice):
                logger.warning("Using %s as %s. %s", name, domain, doubt)
            scans.append(Source.of(name, item))
        else:
            left_out.append(f"{name}: {item.reason}")
    return scans


def _annotated(
    subjects: list[Subject], root: Path, kind: str, domains: list[str], left_out: list[str]
) -> list[Subject]:
    words = "|".join([ANNOTATIONS[kind], *(f"{re.escape(domain)}w?" for domain in domains)])
    found = _grouped(
        {kind: _found(root, [root / kind], kind, left_out)},
        lambda scan: _name_in_folder(scan, words),
    )
    names = {subject.name for subject in subjects}
    own = {name: group[kind][0] for name, group in found.items() if _is_whole(group)}
    left_out += [
        f"{scan.name}: " + (f"{name} has several." if name in names else "no pair has its name.")
        for name, group in found.items()
        for scan in group[kind]
        if name not in names or name not in own
    ]
    return [
        replace(each, annotations={**each.annotations, kind: own[each.name]})
        if each.name in own
        else each
        for each in subjects
    ]


def _name_in_folder(scan: str, words: str = "") -> str:
    """The path below the domain's folder, less the contrast. A DICOM series goes by its folder.

    >>> _name_in_folder("t1/site/sub-01_T1w.nii.gz"), _name_in_folder("t2/anna/T2/0001.dcm")
    ('site/sub-01', 'anna')
    """
    domain, _, path = scan.partition("/")
    stem = SCAN_EXTENSION.sub("", path)
    stem = str(PurePosixPath(path).parent) if stem == path else stem
    contrast = rf"(?:^|[-_./ ])(?:{words or re.escape(domain) + 'w?'})(?![a-z0-9])"
    return re.sub(contrast, "", stem, flags=re.IGNORECASE).strip("-_./ ") or "unnamed"


def _grouped(scans: Scans, name_of: Callable[[str], str]) -> dict[str, Scans]:
    groups: dict[str, Scans] = defaultdict(lambda: {domain: [] for domain in scans})
    for domain, found in scans.items():
        for scan in found:
            if name := name_of(scan.name):
                groups[name][domain].append(scan)
    return dict(groups)


def _is_whole(scans: Scans) -> bool:
    return all(len(found) == 1 for found in scans.values())
