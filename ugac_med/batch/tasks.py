"""The scans to make: giving each its place, and doing them so that nothing waits."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from ugac_med.batch.ledger import DISK_FULL, Ledger
from ugac_med.batch.names import Layout, Place
from ugac_med.batch.orders import Order
from ugac_med.batch.outputs import draft_of, finished_earlier, settle, write_outputs
from ugac_med.batch.reporting import Reporter
from ugac_med.batch.request import BatchModel, BatchResult, Options
from ugac_med.batch.sidecar import Identity, Sidecar, hash_files, hash_series, hash_text
from ugac_med.batch.stripped import stripped_like
from ugac_med.errors import ScanError
from ugac_med.findings import Finding
from ugac_med.io import bids, derivative, packed
from ugac_med.io.dicom.files import quietly
from ugac_med.io.dicom.header import read_instance
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.scan import Scan, Unusable
from ugac_med.volume import Volume

REPLACED = "It changed while the batch was running. Run this again."

ModelFor = Callable[[Order], BatchModel]


@dataclass(frozen=True)
class Task:
    """`position` is the order's in the ledger, and `draft` what is known of its sidecar."""

    position: int
    order: Order
    place: Place
    draft: Sidecar


def hash_inputs(orders: Sequence[Order], noun: str) -> tuple[list[Order], dict[Scan, str]]:
    """The orders, of which those that cannot be read now fail, and the hash of each scan."""
    checked, contents = [], {}
    hashes: dict[tuple[Path, ...], str] = {}  # one file may hold many scans
    for order in tqdm(orders, desc="Checking", unit=noun, delay=2):
        try:
            for scan in order.scans:
                if scan.files not in hashes:
                    hashes[scan.files] = hash_files(scan.files)
                contents[scan] = hashes[scan.files]
        except OSError as error:
            related = None if scan is order.found else scan.path
            refusal = replace(Unusable.unreadable(order.found.path, error), related=related)
            checked.append(replace(order, scans=(), refusal=refusal))
        else:
            checked.append(order)
    return checked, contents


def plan_tasks(
    orders: Sequence[Order],
    names: Mapping[Scan | Unusable, str],
    contents: Mapping[Scan, str],
    ledger: Ledger,
    model_for: ModelFor,
    layout: Layout,
    options: Options,
) -> list[Task]:
    """A task, with a place for its outputs, for each order that is not refused."""

    def has_another_suffix(position: int) -> bool:
        """Where sub-01_T1w and sub-01_FLAIR want one BIDS name, the model's contrast gets it."""
        order = orders[position]
        return not order.named and not order.found.name.endswith(bids.suffix_of(order.sources[0]))

    tasks, settled, settings = [], set(), {}
    for position in sorted((n for n, o in enumerate(orders) if o.scans), key=has_another_suffix):
        order = orders[position]
        scan, *others = order.scans
        with ledger.failing_alone(position):
            pseudonym = names[scan] if options.pseudonymise else None
            usual = layout.usual(order, pseudonym)
            # Outside BIDS, several jobs of an array may write to one folder.
            shared = options.participant_label and not usual.is_bids
            folder, only = part = usual.sidecar.parent, usual.sidecar.stem if shared else None
            if part not in settled:
                settle(folder, ledger.output_dir, only)
                settled.add(part)
            identity = Identity(
                names[scan],
                contents[scan],
                # A hash of a path could be matched against guessed names.
                location=hash_text(pseudonym or scan.path.parent.resolve() / scan.name),
                series="" if pseudonym else hash_series(scan, contents[scan]),
                others=tuple((names[other], contents[other]) for other in others),
            )
            place, findings = layout.claim(order, identity, usual)
            if (key := (order.direction, order.spacing)) not in settings:
                settings[key] = {"direction": order.direction, **model_for(order).provenance}
            fields = derivative.fields_of(order.scans, ledger.root) if place.is_bids else {}
            known = settings[key] | fields | {"findings": (*order.findings, *findings)}
            tasks.append(Task(position, order, place, draft_of(identity, known, options)))
    return tasks


@dataclass(frozen=True)
class Worker:
    """One scan is translated while the next is read and the last is written.

    Each step records its own failure, and then gives None.
    """

    model_for: ModelFor
    options: Options
    ledger: Ledger
    reporter: Reporter | None

    def run(self, tasks: Sequence[Task], *, progress: bool) -> None:
        """The model runs in the calling thread, which has its GPU and gets Ctrl-C."""
        if not tasks:
            return
        bar = tqdm(tasks, unit=tasks[0].place.medium.noun, disable=not progress)
        with ThreadPoolExecutor(2) as threads:
            reading = threads.submit(self._read, tasks[0])
            writing: Future[None] | None = None
            for index, task in enumerate(bar):
                inputs = reading.result()
                if index + 1 < len(tasks):
                    reading = threads.submit(self._read, tasks[index + 1])
                bar.set_description_str(task.order.direction, refresh=bool(inputs))
                if inputs and (result := self._translate(task, inputs)):
                    if writing:
                        writing.result()  # else a slow disk would fill the memory
                    writing = threads.submit(self._write, task, inputs, result)
                    del result
            if writing:
                writing.result()

    def _read(self, task: Task) -> list[Volume] | None:
        """None also for a scan that an earlier call finished."""
        order, (first, *others) = task.order, task.draft.identity.contents
        with self.ledger.failing_alone(task.position):
            if sidecar := finished_earlier(task.place, task.draft):
                self.ledger.resumed.add(task.position)
                item = self.ledger.done(task.position, task.place.sidecar, sidecar, order.findings)
                if self.reporter:
                    self.reporter.add_earlier(
                        item, sidecar, *order.scans, real=order.real, beside=order.beside
                    )
            elif self.ledger.disk_is_full:
                self.ledger.fail(task.position, DISK_FULL)
            else:
                further = map(_read_further, order.scans[1:], others, order.sources[1:])
                return [_read_as_planned(order.scans[0], first), *further]
        return None

    def _translate(self, task: Task, inputs: list[Volume]) -> BatchResult | None:
        with self.ledger.failing_alone(task.position):
            return self.model_for(task.order).translate_volume(*inputs)
        return None

    def _write(self, task: Task, inputs: list[Volume], result: BatchResult) -> None:
        order, scan = task.order, task.order.scans[0]
        if self.ledger.disk_is_full:
            self.ledger.fail(task.position, DISK_FULL)
            return
        with self.ledger.failing_alone(task.position):
            volumes = dict(result.volumes)
            if order.named and "translation" in volumes:
                volumes["translation"] = stripped_like(inputs, volumes["translation"])
            # A copy of the real scan shows the face, so under neutral names it must be asked for.
            unasked = not (order.named or self.options.pseudonymise)
            if isinstance(scan, DicomScan) and (unasked or "source" in (self.options.maps or ())):
                volumes["source"] = inputs[0]
            findings = [*task.draft.findings, *inputs[0].warnings]
            for name, further in zip(order.sources[1:], inputs[1:], strict=True):
                findings += [Finding.of(text).about(name) for text in further.warnings]
            draft, out = task.draft.changed(findings=findings), self.ledger.output_dir
            sidecar, set_aside = write_outputs(task.place, draft, result, volumes, out, scan)
            item = self.ledger.done(task.position, task.place.sidecar, sidecar, set_aside)
            if self.reporter:
                shown = {kind: volumes[kind] for kind in sidecar.files if kind in volumes}
                shown |= {f"source{n}" if n > 1 else "source": v for n, v in enumerate(inputs, 1)}
                self.reporter.add_new(item, sidecar, shown, real=order.real, beside=order.beside)


def _read_as_planned(scan: Scan, content: str) -> Volume:
    """Raises ScanError unless the very bytes were read that have this hash, and these headers."""
    try:
        before = _stamps(scan)
        volume = scan.read()
        unchanged = hash_files(scan.files) == content and _is_same_series(scan)
        if unchanged and _stamps(scan) == before:
            return volume
    except OSError as error:
        raise ScanError(f"It cannot be read: {error.strerror}.") from error
    raise ScanError(REPLACED)


def _read_further(scan: Scan, content: str, domain: str) -> Volume:
    try:
        return _read_as_planned(scan, content)
    except ScanError as error:
        raise ScanError(f"This person's {domain} cannot be used. {error}") from error


def _stamps(scan: Scan) -> list[tuple[int, ...]]:
    """They tell of a file that was replaced and put back."""
    statuses = (packed.on_disk(path).stat() for path in scan.files)
    return [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses]


def _is_same_series(scan: Scan) -> bool:
    """Its headers were read before it was hashed, and a new patient may have come between."""
    if not isinstance(scan, DicomScan):
        return True
    with quietly():
        instance = read_instance(scan.path, "MR")
    return bool(instance and instance.acquisition.origin == scan.acquisition.origin)
