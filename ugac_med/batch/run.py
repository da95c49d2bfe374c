"""The one way through: from a plan to the outputs, the manifest and the report."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from tqdm import tqdm

from ugac_med.batch.completing import Completion
from ugac_med.batch.folder import NOT_BIDS, SharedFolder, WholeFolder, gather_jobs, lock_output_dir
from ugac_med.batch.ledger import Ledger
from ugac_med.batch.manifest import MANIFEST_FILE, Cell, ExamRecord, Manifest, ScanRecord
from ugac_med.batch.medium import SCANS, Medium
from ugac_med.batch.names import Layout, assign_pseudonyms
from ugac_med.batch.orders import Order, Plan, Row
from ugac_med.batch.reporting import Reporter, explain, remove_report
from ugac_med.batch.request import Alone, BatchModel, Options, Team
from ugac_med.batch.selection import Candidate, check_input
from ugac_med.batch.summary import Summary
from ugac_med.batch.tasks import ModelFor, Task, Worker, hash_inputs, plan_tasks
from ugac_med.errors import UserError, writing_to
from ugac_med.exams import find_exams
from ugac_med.exams.contrast import modality_of
from ugac_med.exams.index import input_root
from ugac_med.io import bids, derivative
from ugac_med.io.pictures.search import is_picture
from ugac_med.io.scan import Scan, Unusable
from ugac_med.io.walk import BIDS_SIDE_FOLDER
from ugac_med.report.store import Store

Result = TypeVar("Result")
Names = Mapping[Scan | Unusable, str]


@dataclass(frozen=True)
class Batch:
    """One call. `plan` searches the input."""

    input_path: Path
    output_dir: Path
    options: Options
    targets: Sequence[str]
    plan: Callable[[], Plan]
    model_for: ModelFor
    medium: Medium = SCANS

    def run(self, team: Team | None = None) -> Summary:
        """Write the outputs, manifest and report, show the progress, and print the summary.

        Raises UserError for a wrong call. What an earlier call finished is left alone.
        The members of a team share the scans. The first does the rest, and all get its summary.
        """
        options, team, held = self.options, team or Alone(), ExitStack()
        reporter = Reporter(self.output_dir, options.pseudonymise) if options.report else None
        folder_type = SharedFolder if options.participant_label else WholeFolder
        folder = folder_type(self.output_dir, options, held)
        with held:
            ledger, tasks = _by_the_first(team, lambda: self._begin(folder, reporter))
            try:
                worker = Worker(self.model_for, options, ledger, reporter)
                worker.run(team.share(tasks), progress=team.first)
                for other in team.gather(ledger):
                    ledger.absorb(other)
            except BaseException:
                if team.first:
                    with suppress(OSError):
                        folder.record(ledger.manifest)
                raise
            return _by_the_first(team, lambda: _end(folder, ledger, reporter))

    @property
    def _as_bids(self) -> bool:
        return bids.is_dataset(self.input_path) and not self.options.pseudonymise

    def _check(self) -> None:
        options = self.options
        for name in self.medium.refused_options:
            if getattr(options, name):
                raise UserError(f"--{name} is not for {self.medium.noun}s. Leave it out.")
        check_input(self.input_path, options)
        for target in self.targets:
            if options.dicom and modality_of(target) != "MR":
                raise UserError(f"--dicom writes MR images alone, not {target}. Leave it out.")
        if self._as_bids and options.maps and "translation" not in options.maps:
            raise UserError("In BIDS, the sidecar is the translation's. Add translation to --maps.")
        self.medium.check_input(self.input_path)

    def _begin(self, folder: WholeFolder, reporter: Reporter | None) -> tuple[Ledger, list[Task]]:
        """A ledger that holds the refused orders, and a task for each of the others."""
        options, root, out = self.options, input_root(self.input_path), self.output_dir
        self._check()
        with writing_to(out):
            folder.check(self.input_path)
        plan = self.plan()  # first, so that a wrong call leaves no folder
        with writing_to(out):
            folder.claim()
        wanted = [order for order in plan.orders if not _is_own_output(order.found, out)]
        orders, contents = hash_inputs(wanted, self.medium.noun)
        in_exams = (found for row in plan.rows for found, *_ in row.scans)
        named = list(dict.fromkeys([*(order.found for order in orders), *contents, *in_exams]))
        with writing_to(out), folder.turn():
            if self._as_bids:
                derivative.describe_dataset(out, root, self.targets, NOT_BIDS)
            if options.pseudonymise:
                names = dict(zip(named, assign_pseudonyms(named, contents, out), strict=True))
                orders, rows = _under_neutral_names(orders, plan.rows, names)
            else:
                names = {found: found.path.relative_to(root).as_posix() for found in named}
                rows = plan.rows
            ledger = Ledger(root, out, options.pseudonymise, [_record(row, names) for row in rows])
            for position, order in enumerate(orders):
                ledger.expect(order, names)
                if order.refusal:
                    ledger.refuse(position, order.refusal)
            inputs = [item.input for item in ledger.expected]
            folder.check_free(inputs)
            layout = Layout(self.medium, root, out, self._as_bids)
            tasks = plan_tasks(orders, names, contents, ledger, self.model_for, layout, options)
            sidecars = [task.place.sidecar.relative_to(out).as_posix() for task in tasks]
            folder.begin(ledger.manifest.model_copy(update={"complete": False}), inputs, sidecars)
            if reporter:
                with suppress(UserError, OSError):  # writing the report says what is wrong
                    Store(out).withdraw_page()
                    reporter.claim()
            else:
                remove_report(out)
        _copy_cases(orders, ledger)
        return ledger, [task for task in tasks if task.position not in ledger.items]


def run_batch(
    input_path: Path,
    output_dir: Path,
    model: BatchModel,
    *,
    medium: Medium = SCANS,
    team: Team | None = None,
    **given: Any,
) -> Summary:
    """Translate every usable scan in one direction. `given` are the fields of `Options`."""
    options = Options.of(**given)

    def plan() -> Plan:
        candidates = medium.select(input_path, model.sources, model.target, options)
        return Plan([_order(candidate, model) for candidate in candidates])

    return Batch(
        input_path, output_dir, options, [model.target], plan, lambda _: model, medium
    ).run(team)


def complete_batch(
    input_path: Path,
    output_dir: Path,
    completion: Completion,
    model_for: ModelFor,
    options: Options,
    team: Team | None = None,
) -> Summary:
    """Make what each exam lacks."""

    def plan() -> Plan:
        people, table = options.participant_label, options.table
        index = find_exams(
            input_path, contrasts=completion.known, people=people, table=table, leave_out=output_dir
        )
        return completion.plan(index)

    if options.maps and "translation" not in options.maps:
        raise UserError("An exam is completed by the translation. Add translation to --maps.")
    return Batch(input_path, output_dir, options, completion.wanted, plan, model_for).run(team)


def rebuild_report(output_dir: Path, decisions: Path | None = None) -> Path:
    """Gather the jobs' records into the manifest, write the report, and return its page."""
    items = Manifest.read(output_dir / MANIFEST_FILE).items  # a wrong folder gets no lock file
    if any(is_picture(Path(path)) for item in items for path in item.outputs.values()):
        raise UserError(f"{output_dir} holds pictures, which have no report. Open them directly.")
    with lock_output_dir(output_dir), writing_to(output_dir):
        manifest = gather_jobs(output_dir)
        reporter = Reporter(output_dir, manifest.pseudonymised)
        if decisions:
            print(reporter.take_decisions(manifest, decisions))
        return reporter.write(manifest)


def _order(candidate: Candidate, model: BatchModel) -> Order:
    if isinstance(refusal := candidate.verdict, Unusable):
        return Order(candidate.found, refusal, person=candidate.person, has_real=candidate.has_real)
    return Order(
        candidate.found,
        scans=candidate.scans,
        sources=model.sources,
        target=model.target,
        findings=candidate.warnings,
        person=candidate.person,
        real=candidate.real,
    )


def _under_neutral_names(
    orders: list[Order], rows: list[Row], names: Names
) -> tuple[list[Order], list[Row]]:
    """An exam goes by the earliest pseudonym among its scans. No real file is copied."""
    people = {(row.person, row.visit): min(names[f] for f, *_ in row.scans) for row in rows}
    return (
        [
            replace(
                order,
                person=people.get((order.person, order.visit), names[order.found]),
                visit="",
                case=None,
            )
            for order in orders
        ],
        [replace(row, person=people[row.person, row.visit], visit="") for row in rows],
    )


def _record(row: Row, names: Names) -> ExamRecord:
    cells = {
        contrast: Cell("real", why, names[real]) if real else Cell("missing", why)
        for contrast, (why, real) in row.contrasts.items()
    }
    scans = tuple(ScanRecord(names[f], name, used, why) for f, name, used, why in row.scans)
    return ExamRecord(row.person, row.visit, cells, scans)


def _copy_cases(orders: Sequence[Order], ledger: Ledger) -> None:
    """First, so that a case is whole as soon as it has its synthetic scans."""
    cases = {order.case.folder: (n, order.case) for n, order in enumerate(orders) if order.case}
    for position, case in tqdm(cases.values(), desc="Copying", unit="case", delay=2):
        with ledger.failing_alone(position):
            ledger.add_findings(position, case.copy_real_files(ledger.output_dir))


def _end(folder: WholeFolder, ledger: Ledger, reporter: Reporter | None) -> Summary:
    own = ledger.manifest
    summary = Summary(
        tuple(own.items), folder.path, len(ledger.resumed), tuple(own.exams), ledger.lacks_nothing
    )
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
        return replace(summary, report=reporter.write(manifest))
    except Exception as error:  # the translations stand, whatever it was
        problem = f"There is no report. {explain(error)} `ugac-med report` tries again."
        return replace(summary, report_problem=problem)


def _is_own_output(found: Scan | Unusable, output_dir: Path) -> bool:
    """What this batch writes inside its input is left out, so every call lists the same items."""
    if not isinstance(found, Unusable) or not (
        found.is_synthetic or found.reason == BIDS_SIDE_FOLDER
    ):
        return False
    path, output = found.path.resolve(), output_dir.resolve()
    return path.is_relative_to(output) or output.is_relative_to(path)


def _by_the_first(team: Team, step: Callable[[], Result]) -> Result:
    """The others wait for the result: if one left with a failure, torchrun would end them all."""
    with team.failing_together():
        result = step() if team.first else None
    return cast(Result, team.gather(result)[0])
