"""Which scans belong to one person."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ugac_med.data.sources import Source, find_sources
from ugac_med.data.spec import DataSpec, folder_spec, read_spec
from ugac_med.errors import UserError
from ugac_med.io.nifti_scan import NIFTI_EXTENSION


@dataclass(frozen=True)
class Subject:
    name: str
    source: Source
    target: Source


def find_subjects(pairs: Path, source: str, target: str) -> tuple[list[Subject], list[str]]:
    """Those with one scan in each domain, and sentences about what was left out.

    `pairs` is a folder with a subfolder for each domain, or a data spec.
    """
    spec = _spec_of(pairs, [source, target])
    found = find_sources(spec)
    left_out = list(found.problems)
    scans = found.validation if spec.domains[source].validation else found.training

    def by_pattern(scan: str) -> str | None:
        match = spec.subject.search(scan)
        return NIFTI_EXTENSION.sub("", match[0]) if match else None

    name_of = _name_in_folder if pairs.is_dir() else by_pattern
    given, real = (_group(scans[domain], name_of, left_out) for domain in (source, target))
    subjects = []
    for name in sorted(given.keys() | real.keys()):
        if len(given[name]) == len(real[name]) == 1:
            subjects.append(Subject(name, given[name][0], real[name][0]))
        else:
            left_out.append(
                f"{name} has {len(given[name])} {source} and {len(real[name])} {target} scans, "
                "not one of each."
            )
    if not subjects:
        way_out = (
            f"Give one person's scans the same name in {source}/ and {target}/."
            if pairs.is_dir()
            else "Check its patterns, and that subject picks the same text from both names."
        )
        raise UserError(
            " ".join([f"There is no pair of scans in {pairs}.", *left_out[:1], way_out])
        )
    return subjects, left_out


def _spec_of(pairs: Path, domains: list[str]) -> DataSpec:
    expected = f"Give a folder that holds {domains[0]}/ and {domains[1]}/, or a data spec."
    if pairs.is_dir():
        for domain in domains:
            if not (pairs / domain).is_dir():
                raise UserError(f"There is no folder {pairs / domain}. {expected}")
        return folder_spec(pairs, domains)
    if not pairs.exists():
        raise UserError(f"There is no file or folder {pairs}. {expected}")
    if NIFTI_EXTENSION.search(pairs.name):
        raise UserError(f"{pairs} is a single scan. {expected}")
    spec = read_spec(pairs)
    if set(spec.domains) != set(domains):
        raise UserError(
            f"The data spec has the domains {' and '.join(spec.domains)}, but the model has "
            f"{' and '.join(domains)}. Rename them, or give another model."
        )
    if not spec.root.is_dir():
        raise UserError(f"There is no folder {spec.root}. Correct root in {pairs}.")
    # Beside held-out pairs, the training scans are of no interest and need not even be here.
    # Without any, a limit on each domain's scans would tear pairs apart.
    narrowed = {
        name: domain.model_copy(
            update={"include": []} if domain.validation else {"max_scans": None}
        )
        for name, domain in spec.domains.items()
    }
    return spec.model_copy(update={"domains": narrowed})


def _name_in_folder(scan: str) -> str:
    """The path below the domain's folder, less the contrast. A DICOM series goes by its folder.

    >>> _name_in_folder("t1/site/sub-01_T1w.nii.gz"), _name_in_folder("t2/anna/T2/0001.dcm")
    ('site/sub-01', 'anna')
    """
    domain, _, path = scan.partition("/")
    stem = NIFTI_EXTENSION.sub("", path)
    stem = str(PurePosixPath(path).parent) if stem == path else stem
    contrast = rf"(?:^|[-_./ ]){re.escape(domain)}w?(?![a-z0-9])"
    return re.sub(contrast, "", stem, flags=re.IGNORECASE).strip("-_./ ") or "unnamed"


def _group(
    scans: list[Source], name_of: Callable[[str], str | None], left_out: list[str]
) -> dict[str, list[Source]]:
    groups = defaultdict(list)
    for scan in scans:
        if (name := name_of(scan.name)) is None:
            left_out.append(f"{scan.name}: the pattern in subject does not match it.")
        else:
            groups[name].append(scan)
    return groups
