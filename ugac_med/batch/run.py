"""Translate every usable scan under an input, and account for the rest."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

from ugac_med.batch.job import Job
from ugac_med.batch.ledger import Ledger
from ugac_med.batch.manifest import read_manifest
from ugac_med.batch.medium import SCANS, Medium
from ugac_med.batch.model import BatchModel
from ugac_med.batch.output_dir import claim_output_dir, lock_output_dir
from ugac_med.batch.plan import plan_batch
from ugac_med.batch.reporting import Reporter, explain
from ugac_med.batch.selection import check_call
from ugac_med.batch.summary import Summary
from ugac_med.batch.team import Alone, Team
from ugac_med.batch.worker import Worker
from ugac_med.errors import UserError, writing_to
from ugac_med.io.contrast import modality_of
from ugac_med.io.pictures.search import is_picture

Result = TypeVar("Result")


def run_batch(
    input_path: Path,
    output_dir: Path,
    model: BatchModel,
    *,
    select: str = "contrast",
    dicom: bool = False,
    pseudonymise: bool = False,
    report: bool = True,
    medium: Medium = SCANS,
    team: Team | None = None,
) -> Summary:
    """Write the outputs, manifest and report, show the progress, and print the summary.

    A scan that an earlier call finished is left alone. Raises UserError for a wrong call.
    The members of a team share the scans. The first does the rest, and all get its summary.
    """
    team = team or Alone()
    reporter = Reporter(output_dir) if report else None
    held = ExitStack()

    def begin() -> tuple[Ledger, list[Job]]:
        check_call(input_path, select)
        if dicom and modality_of(model.target) != "MR":
            raise UserError(f"--dicom writes MR images alone, not {model.target}. Leave it out.")
        medium.check_input(input_path)
        held.enter_context(claim_output_dir(output_dir, input_path, pseudonymise=pseudonymise))
        plan = plan_batch(input_path, output_dir, model, medium, select, dicom, pseudonymise)
        if reporter:
            with suppress(UserError, OSError):  # writing the report says what is wrong
                reporter.claim()
        return plan

    def end() -> Summary:
        summary = _with_report(ledger.close(), reporter) if reporter else ledger.close()
        print(summary, flush=True)
        return summary

    with held:
        ledger, jobs = _by_the_first(team, begin)
        try:
            Worker(model, ledger, reporter).run(team.share(jobs), progress=team.first)
            for other in team.gather(ledger):
                ledger.absorb(other)
        except BaseException:
            if team.first:
                ledger.close()
            raise
        return _by_the_first(team, end)


def rebuild_report(output_dir: Path) -> Path:
    """Write the report from what the folder holds, and return its page. Raises UserError."""
    items, _ = read_manifest(output_dir)  # a wrong folder gets no lock file
    if any(is_picture(Path(path)) for item in items for path in item.outputs.values()):
        raise UserError(f"{output_dir} holds pictures, which have no report. Open them directly.")
    with lock_output_dir(output_dir), writing_to(output_dir):
        items, complete = read_manifest(output_dir)
        return Reporter(output_dir).write(items, complete=complete)


def _by_the_first(team: Team, step: Callable[[], Result]) -> Result:
    """The others wait for the result: if one left with a failure, torchrun would end them all."""
    with team.failing_together():
        result = step() if team.first else None
    return cast(Result, team.gather(result)[0])


def _with_report(summary: Summary, reporter: Reporter) -> Summary:
    try:
        return replace(summary, report=reporter.write(list(summary.items), complete=True))
    except Exception as error:  # the translations stand, whatever it was
        problem = f"There is no report. {explain(error)} `ugac-med report` tries again."
        return replace(summary, report_problem=problem)
