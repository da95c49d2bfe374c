"""Translate every usable scan under an input, and account for the rest."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from ugac_med.batch.folder import (
    NOT_BIDS,
    SharedFolder,
    WholeFolder,
    gather_jobs,
    lock_output_dir,
)
from ugac_med.batch.manifest import MANIFEST_FILE, Ledger, Manifest
from ugac_med.batch.medium import SCANS, Medium
from ugac_med.batch.names import assign_pseudonyms
from ugac_med.batch.reporting import Reporter, explain
from ugac_med.batch.request import Alone, BatchModel, Options, Team
from ugac_med.batch.selection import check_input, input_root
from ugac_med.batch.summary import Summary
from ugac_med.batch.tasks import Task, Worker, hash_inputs, plan_tasks
from ugac_med.errors import UserError, writing_to
from ugac_med.io import bids, derivative
from ugac_med.io.contrast import modality_of
from ugac_med.io.people import Found
from ugac_med.io.pictures.search import is_picture
from ugac_med.io.scan import EARLIER_OUTPUT, Scan, Unusable
from ugac_med.io.walk import BIDS_SIDE_FOLDER
from ugac_med.report.store import Store

Result = TypeVar("Result")


def run_batch(
    input_path: Path,
    output_dir: Path,
    model: BatchModel,
    *,
    medium: Medium = SCANS,
    team: Team | None = None,
    **given: Any,
) -> Summary:
    """Write the outputs, manifest and report, show the progress, and print the summary.

    `given` are the fields of `Options`. Raises UserError for a wrong call.
    A scan that an earlier call finished is left alone.
    The members of a team share the scans. The first does the rest, and all get its summary.
    """
    options, team, held = Options.of(**given), team or Alone(), ExitStack()
    reporter = Reporter(output_dir) if options.report else None
    folder = (SharedFolder if options.participant_label else WholeFolder)(output_dir, options, held)
    with held:
        ledger, tasks = _by_the_first(
            team, lambda: _begin(input_path, folder, model, medium, options, reporter)
        )
        try:
            Worker(model, options, ledger, reporter).run(team.share(tasks), progress=team.first)
            for other in team.gather(ledger):
                ledger.absorb(other)
        except BaseException:
            if team.first:
                with suppress(OSError):
                    folder.record(ledger.manifest)
            raise
        return _by_the_first(team, lambda: _end(folder, ledger, reporter))


def rebuild_report(output_dir: Path) -> Path:
    """Gather the jobs' records into the manifest, write the report, and return its page."""
    items = Manifest.read(output_dir / MANIFEST_FILE).items  # a wrong folder gets no lock file
    if any(is_picture(Path(path)) for item in items for path in item.outputs.values()):
        raise UserError(f"{output_dir} holds pictures, which have no report. Open them directly.")
    with lock_output_dir(output_dir), writing_to(output_dir):
        manifest = gather_jobs(output_dir)
        return Reporter(output_dir).write(manifest.items, complete=manifest.complete)


def _begin(
    input_path: Path,
    folder: WholeFolder,
    model: BatchModel,
    medium: Medium,
    options: Options,
    reporter: Reporter | None,
) -> tuple[Ledger, list[Task]]:
    """A ledger that holds the unusable inputs, and a task for each of the others."""
    as_bids = bids.is_dataset(input_path) and not options.pseudonymise
    for name in medium.refused_options:
        if getattr(options, name):
            raise UserError(f"--{name} is not for {medium.noun}s. Leave it out.")
    check_input(input_path, options)
    if options.dicom and modality_of(model.target) != "MR":
        raise UserError(f"--dicom writes MR images alone, not {model.target}. Leave it out.")
    if as_bids and options.maps and "translation" not in options.maps:
        raise UserError("In BIDS, the sidecar is the translation's. Add translation to --maps.")
    medium.check_input(input_path)
    with writing_to(folder.path):
        folder.claim(input_path)

    selected = medium.select(input_path, model.sources, model.target, options)
    selected = [c for c in selected if not _is_own_output(c.found, folder.path)]
    candidates, contents = hash_inputs(selected, medium.noun)
    found = [candidate.found for candidate in candidates]
    listed = {item for item in found if isinstance(item, Scan)}
    named = found + [scan for scan in contents if scan not in listed]  # of another modality
    root = input_root(input_path)
    ledger = Ledger(root, folder.path, options.pseudonymise)
    with writing_to(folder.path), folder.turn():
        if as_bids:
            derivative.describe_dataset(folder.path, root, model.sources, model.target, NOT_BIDS)
        if options.pseudonymise:
            names = assign_pseudonyms(named, contents, folder.path)
        else:
            names = [item.path.relative_to(root).as_posix() for item in named]
        for position, candidate in enumerate(candidates):
            ledger.expect(candidate.found, names[position])
            if isinstance(candidate.verdict, Unusable):
                ledger.refuse(position, candidate.verdict)
        folder.begin(replace(ledger.manifest, complete=False), names[: len(found)])
        with suppress(OSError):
            Store(folder.path).withdraw_page()
        if reporter:
            with suppress(UserError, OSError):  # writing the report says what is wrong
                reporter.claim()
    name_of = {s: name for s, name in zip(named, names, strict=True) if isinstance(s, Scan)}
    tasks = plan_tasks(candidates, name_of, contents, ledger, model, medium, options, as_bids)
    return ledger, tasks


def _end(folder: WholeFolder, ledger: Ledger, reporter: Reporter | None) -> Summary:
    own = ledger.manifest
    summary = Summary(tuple(own.items), folder.path, len(ledger.resumed))
    try:
        with folder.turn():
            if not (manifest := folder.end(own)):
                summary = replace(summary, others_running=True)
            elif reporter:
                summary = _with_report(summary, manifest, reporter)
    except (OSError, UserError) as error:
        summary = replace(summary, problem=f"The manifest cannot be written: {explain(error)}")
    print(summary, flush=True)
    return summary


def _with_report(summary: Summary, manifest: Manifest, reporter: Reporter) -> Summary:
    try:
        return replace(summary, report=reporter.write(manifest.items, complete=manifest.complete))
    except Exception as error:  # the translations stand, whatever it was
        problem = f"There is no report. {explain(error)} `ugac-med report` tries again."
        return replace(summary, report_problem=problem)


def _is_own_output(found: Found, output_dir: Path) -> bool:
    """What this batch writes inside its input is left out, so every call lists the same items."""
    if not isinstance(found, Unusable) or found.reason not in (EARLIER_OUTPUT, BIDS_SIDE_FOLDER):
        return False
    path, output = found.path.resolve(), output_dir.resolve()
    return path.is_relative_to(output) or output.is_relative_to(path)


def _by_the_first(team: Team, step: Callable[[], Result]) -> Result:
    """The others wait for the result: if one left with a failure, torchrun would end them all."""
    with team.failing_together():
        result = step() if team.first else None
    return cast(Result, team.gather(result)[0])
