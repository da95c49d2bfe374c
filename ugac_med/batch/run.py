"""Translate every usable scan under an input, and account for the rest."""

import errno
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from ugac_med.batch.job import Job
from ugac_med.batch.layout import Layout
from ugac_med.batch.manifest import Item, Summary, read_manifest, write_manifest
from ugac_med.batch.model import BatchModel
from ugac_med.batch.output_dir import (
    claim_output_dir,
    describe_derivative,
    lock_output_dir,
    writing_to,
)
from ugac_med.batch.pseudonyms import assign_pseudonyms
from ugac_med.batch.reporting import Reporter, explain
from ugac_med.batch.selection import Candidate, check_call, input_root, select_scans
from ugac_med.batch.sidecar import Identity
from ugac_med.errors import ScanError, UserError
from ugac_med.io import bids
from ugac_med.io.atomic import remove_partial_files
from ugac_med.io.contrast import modality_of
from ugac_med.io.scan import EARLIER_OUTPUT, Scan, Unusable
from ugac_med.io.walk import BIDS_SIDE_FOLDER
from ugac_med.report.store import Store

__all__ = ["BatchModel", "Summary", "rebuild_report", "run_batch"]

DISK_FULL = "The disk is full: no space is left for its outputs. Make room, and run this again."
NAMED_DICOM = "Its DICOM outputs name the patient, as they must in order to join the study."


def run_batch(
    input_path: Path,
    output_dir: Path,
    model: BatchModel,
    *,
    select: str = "contrast",
    dicom: bool = False,
    pseudonymise: bool = False,
    report: bool = True,
) -> Summary:
    """Write the outputs, manifest and report, show the progress, and print the summary.

    A scan that an earlier call finished is left alone. Raises UserError for a wrong call.
    """
    check_call(input_path, select)
    if dicom and modality_of(model.target) != "MR":
        raise UserError(f"--dicom writes MR images alone, not {model.target}. Leave it out.")
    with claim_output_dir(output_dir, input_path, pseudonymise=pseudonymise):
        candidates = [
            candidate
            for candidate in select_scans(input_path, model.source, select)
            if not _is_own_output(candidate.found, output_dir)
        ]
        reporter = Reporter(output_dir) if report else None
        with writing_to(output_dir):
            batch = _Batch(candidates, input_path, output_dir, model, dicom, pseudonymise, reporter)
        summary = batch.run()
        if reporter:
            summary = _with_report(summary, reporter)
    print(summary)
    return summary


def rebuild_report(output_dir: Path) -> Path:
    """Write the report from what the folder holds, and return its page. Raises UserError."""
    read_manifest(output_dir)  # a wrong folder gets no lock file
    with lock_output_dir(output_dir), writing_to(output_dir):
        items, complete = read_manifest(output_dir)
        return Reporter(output_dir).write(items, complete=complete)


def _with_report(summary: Summary, reporter: Reporter) -> Summary:
    try:
        return replace(summary, report=reporter.write(list(summary.items), complete=True))
    except Exception as error:  # the translations stand, whatever it was
        problem = f"There is no report. {explain(error)} `ugac-med report` tries again."
        return replace(summary, report_problem=problem)


class _Batch:
    def __init__(
        self,
        candidates: list[Candidate],
        input_path: Path,
        output_dir: Path,
        model: BatchModel,
        dicom: bool,
        pseudonymise: bool,
        reporter: Reporter | None,
    ) -> None:
        self.candidates, self.output_dir, self.model = candidates, output_dir, model
        self.dicom, self.pseudonymise, self.reporter = dicom, pseudonymise, reporter
        self.root = input_root(input_path)
        self.items: dict[int, Item] = {}
        self.swept: set[Path] = set()
        self.resumed = 0
        self.disk_is_full = False

        as_bids = bids.is_dataset(input_path) and not pseudonymise
        self.layout = Layout(
            self.root, output_dir, bids.suffix_of(model.target) if as_bids else None
        )
        if as_bids:
            describe_derivative(output_dir, model.source, model.target)
        found = [candidate.found for candidate in candidates]
        if pseudonymise:
            self.names = assign_pseudonyms(found, output_dir)
        else:
            self.names = [self._relative(item.path) for item in found]
        # From here on, an earlier call's manifest and report would be untrue.
        self._write_manifest()
        with suppress(OSError):
            Store(output_dir).withdraw_page()

    def run(self) -> Summary:
        scans = {}
        for index, candidate in enumerate(self.candidates):
            if isinstance(candidate.verdict, Scan):
                scans[index] = candidate.verdict
            else:
                self.items[index] = self._explain(candidate.verdict, self.names[index])
        # Where sub-01_T1w and sub-01_FLAIR want one BIDS name, the model's own contrast gets it.
        own_suffix = f"_{bids.suffix_of(self.model.source)}"
        order = sorted(scans, key=lambda index: not scans[index].name.endswith(own_suffix))
        problem = None
        try:
            for index in tqdm(order, desc="Translating", unit="scan", disable=not order):
                warnings = self.candidates[index].warnings
                self.items[index] = self._attempt(scans[index], self.names[index], warnings)
        finally:
            try:
                self._write_manifest()
            except OSError as error:
                problem = f"The manifest cannot be written: {error.strerror}."
        return Summary(tuple(self._ordered_items()), self.output_dir, self.resumed, problem)

    def _attempt(self, scan: Scan, name: str, warnings: tuple[str, ...]) -> Item:
        try:
            return self._translate(scan, name, warnings)
        except ScanError as error:
            return self._explain(Unusable.because(error, scan.path, "", scan.acquisition), name)
        except UserError:
            raise
        except MemoryError:
            reason = "There is not enough memory for it."
        except OSError as error:
            self.disk_is_full |= error.errno in (errno.ENOSPC, errno.EDQUOT)
            unwritten = f"Its outputs cannot be written: {error.strerror or type(error).__name__}."
            reason = DISK_FULL if self.disk_is_full else unwritten
        except Exception as error:  # whatever one scan sets off, the rest go on
            detail = "" if self.pseudonymise else f": {error}"  # it may quote a path
            reason = f"It caused an unexpected {type(error).__name__}{detail}."
        return Item(name, "failed", reason)

    def _translate(self, scan: Scan, name: str, warnings: tuple[str, ...]) -> Item:
        identity = Identity.of(scan, name, pseudonymised=self.pseudonymise)
        place = self.layout.claim(scan, identity, name if self.pseudonymise else None)
        if place.folder not in self.swept:
            self.swept.add(place.folder)
            remove_partial_files(place.folder)
        job = Job(scan, identity, place, self.model, self.dicom, warnings)
        volumes = None
        if sidecar := job.finished_earlier():
            self.resumed += 1
        elif self.disk_is_full:
            return Item(name, "failed", DISK_FULL)
        else:
            sidecar, volumes = job.run()
        if self.pseudonymise and "translation_dicom" in sidecar.files:
            warnings += (NAMED_DICOM,)
        item = Item(
            name,
            "done",
            outputs={kind: self._in_output(place.output(kind)) for kind in sidecar.files},
            warnings=tuple(dict.fromkeys(sidecar.warnings + warnings)),
            trust=sidecar.trust,
            sidecar=self._in_output(place.sidecar),
        )
        if self.reporter and volumes:
            self.reporter.add_new(item, sidecar, volumes)
        elif self.reporter:
            self.reporter.add_earlier(item, sidecar, scan)
        return item

    def _explain(self, unusable: Unusable, name: str) -> Item:
        if unusable.related and not self.pseudonymise:
            see = f" See {self._relative(unusable.related)}."
            return Item(name, unusable.status, unusable.reason + see)
        return Item(name, unusable.status, unusable.reason)

    def _write_manifest(self) -> None:
        write_manifest(
            self._ordered_items(),
            self.output_dir,
            complete=len(self.items) == len(self.candidates),
            pseudonymised=self.pseudonymise,
        )

    def _ordered_items(self) -> list[Item]:
        return [self.items[index] for index in sorted(self.items)]

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _in_output(self, path: Path) -> str:
        return path.relative_to(self.output_dir).as_posix()


def _is_own_output(found: Scan | Unusable, output_dir: Path) -> bool:
    """What this batch writes inside its input is left out, so every call lists the same items."""
    if not isinstance(found, Unusable) or found.reason not in (EARLIER_OUTPUT, BIDS_SIDE_FOLDER):
        return False
    path, output = found.path.resolve(), output_dir.resolve()
    return path.is_relative_to(output) or output.is_relative_to(path)
