"""The exams that have a real scan to compare a translation with."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ugac_med import shipped
from ugac_med.data.sources import Source, SpecSearch, source_of
from ugac_med.data.spec import DataSpec, read_spec
from ugac_med.errors import UserError
from ugac_med.exams import Entry, Exam, find_exams
from ugac_med.io.discovery import SCAN_EXTENSION
from ugac_med.io.scan import Scan

logger = logging.getLogger(__name__)

ANNOTATIONS = ("mask", "labels")  # lesion masks and label maps, in folders of these names


@dataclass(frozen=True)
class Subject:
    """One visit of one person.

    Attributes:
        others: the further inputs, for a direction such as t1+t2_to_flair.
        annotations: by the names in ANNOTATIONS.
    """

    name: str
    source: Source
    target: Source
    others: tuple[Source, ...] = ()
    annotations: Mapping[str, Source] = field(default_factory=dict)

    @property
    def person(self) -> str:
        return self.source.person or self.name


def find_subjects(
    pairs: Path,
    source: str,
    target: str,
    dataset_dir: Path | None = None,
    table: Path | None = None,
) -> tuple[list[Subject], list[str]]:
    """Those with a real scan for each input and the target, and sentences about who is left out.

    `pairs` is a folder in any layout, or a data spec, whose root `dataset_dir` replaces.
    `source` joins several inputs with +.
    """
    sources, pairs = source.split("+"), shipped.find(pairs)
    domains = list(dict.fromkeys([*sources, target]))
    if pairs.is_dir():
        if dataset_dir:
            raise UserError(
                "--dataset_dir replaces the root of a data spec, but PAIRS is a folder."
            )
        index = find_exams(pairs, contrasts=domains, table=table)
        exams, masks = index.exams, index.entries
        left_out = [f"{e.name}: {e.reason}" for e in index.entries if _is_lost(e, domains)]
        way_out = "ugac-med inspect shows whose scans are whose."
    else:
        if table:
            raise UserError("--table is for a folder, but PAIRS is a data spec.")
        spec = _read_spec(pairs, domains, dataset_dir)
        exams, left_out = _of_spec(spec)
        has_masks = [kind for kind in ANNOTATIONS if (spec.root / kind).is_dir()]
        masks = find_exams(spec.root, people=has_masks).entries if has_masks else []
        way_out = "Check its patterns, and that subject picks the same text from the names."
    subjects = []
    for exam in sorted(exams, key=lambda exam: exam.name):
        # No scan serves twice, and the truth is the best of its contrast.
        picks = [pick for pick in exam.pick([target, *sources]) if pick]
        if len(picks) > len(sources) and picks[0].contrast == target:
            for entry in picks:
                for finding in entry.findings:
                    logger.warning("Using %s. %s", entry.name, finding)
            truth, first, *others = map(source_of, picks)
            subjects.append(Subject(exam.name, first, truth, tuple(others)))
        else:
            counts = " and ".join(f"{len(exam.scans(domain))} {domain}" for domain in domains)
            left_out.append(f"{exam.name} has {counts} scans, too few for {source}_to_{target}.")
    if not subjects:
        raise UserError(
            " ".join([f"There is no pair of scans in {pairs}.", *left_out[:1], way_out])
        )
    return _annotated(subjects, masks, left_out), left_out


def _is_lost(entry: Entry, domains: Sequence[str]) -> bool:
    return entry.flaw in ("broken", "unclear", "synthetic") and entry.contrast in (None, *domains)


def _of_spec(spec: DataSpec) -> tuple[list[Exam], list[str]]:
    """The pairs that it holds out of training or, with no validation, all that it has."""
    has_validation = any(domain.validation for domain in spec.domains.values())
    # Beside held-out pairs, the training scans are of no interest and need not even be here.
    keys = ["validation"] if has_validation else ["pairs", "include"]
    finder = SpecSearch(spec, keys)
    scans = {
        name: list({e.found: e for key in keys for e in finder.scans(name, key)}.values())
        for name in spec.domains
    }
    exams = finder.exams(scans, by_file_name=True)
    if spec.max_pairs:
        held_out = {entry.found for exam in finder.held_out() for entry in exam.entries}
        trained = [exam for exam in exams if held_out.isdisjoint(e.found for e in exam.entries)]
        exams = [exam for exam in exams if exam not in trained]
        finder.problems += [
            f"{', '.join(sorted(exam.name for exam in trained))}: by max_pairs, the spec keeps "
            f"them for training. For a model that never saw them, give {spec.root} itself as PAIRS."
        ] * bool(trained)
    # An exam goes by its subject, unless that has several.
    names = [SCAN_EXTENSION.sub("", finder.subject(exam.labelled[0])) for exam in exams]
    counts = Counter(names)
    exams = [
        Exam(name, "", tuple(replace(entry, person=name, visit="") for entry in exam.labelled))
        if name and counts[name] == 1 and exam.layout not in ("bids", "dicom")
        else exam
        for exam, name in zip(exams, names, strict=True)
    ]
    return exams, list(dict.fromkeys(finder.problems))


def _annotated(subjects: list[Subject], entries: list[Entry], left_out: list[str]) -> list[Subject]:
    found: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        folder = entry.name.partition("/")[0]
        kind = "mask" if entry.layout == "brats" and entry.flaw == "mask" else folder
        if kind in ANNOTATIONS and isinstance(entry.found, Scan):
            found[entry.exam_name, kind].append(entry)
    names = {subject.name for subject in subjects}
    left_out += [
        f"{entry.name}: " + (f"{name} has several." if name in names else "no pair has its name.")
        for (name, _), own in found.items()
        for entry in own
        if len(own) > 1 or (name not in names and entry.layout != "brats")
    ]
    return [
        replace(
            subject,
            annotations={
                kind: source_of(own[0])
                for kind in ANNOTATIONS
                if len(own := found[subject.name, kind]) == 1
            },
        )
        for subject in subjects
    ]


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
    return f"Give a folder with scans of {' and '.join(domains)}, or a data spec."
