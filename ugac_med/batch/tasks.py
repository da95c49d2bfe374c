"""The scans to translate: planning each, and doing them so that nothing waits."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from ugac_med.batch.manifest import DISK_FULL, Ledger
from ugac_med.batch.medium import Medium
from ugac_med.batch.names import Layout, Place
from ugac_med.batch.outputs import finished_earlier, settings_of, settle, write_outputs
from ugac_med.batch.reporting import Reporter
from ugac_med.batch.request import BatchModel, BatchResult, Options
from ugac_med.batch.selection import Candidate
from ugac_med.batch.sidecar import Identity, Sidecar, hash_files, hash_series, hash_text
from ugac_med.errors import ScanError
from ugac_med.io import bids, derivative, packed
from ugac_med.io.dicom.files import quietly
from ugac_med.io.dicom.header import read_instance
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.scan import Scan
from ugac_med.volume import Volume

NO_STUDY = "No DICOM was written: the input is not DICOM, so it has no study to join."
REPLACED = "It changed while the batch was running. Run this again."


@dataclass(frozen=True)
class Task:
    """`position` is the scan's in the manifest, and `draft` what is known of its sidecar."""

    position: int
    candidate: Candidate
    place: Place
    draft: Sidecar


def hash_inputs(
    candidates: Sequence[Candidate], noun: str
) -> tuple[list[Candidate], dict[Scan, str]]:
    """The candidates, of which those that cannot be read now fail, and the hash of each scan."""
    checked, contents = [], {}
    hashes: dict[tuple[Path, ...], str] = {}  # one file may hold many scans
    for candidate in tqdm(candidates, desc="Checking", unit=noun, delay=2):
        try:
            for scan in candidate.scans:
                if scan.files not in hashes:
                    hashes[scan.files] = hash_files(scan.files)
                contents[scan] = hashes[scan.files]
        except OSError as error:
            related = None if scan is candidate.found else scan
            reason = f"It cannot be read: {error.strerror}."
            checked.append(candidate.refused("failed", reason, related))
        else:
            checked.append(candidate)
    return checked, contents


def plan_tasks(
    candidates: Sequence[Candidate],
    names: Mapping[Scan, str],
    contents: Mapping[Scan, str],
    ledger: Ledger,
    model: BatchModel,
    medium: Medium,
    options: Options,
    as_bids: bool,
) -> list[Task]:
    """A task, with a place for its outputs, for each candidate that is to be translated."""
    root, output_dir = ledger.root, ledger.output_dir
    layout = Layout(medium, root, output_dir, bids.suffix_of(model.target) if as_bids else None)
    direction = f"{'+'.join(model.sources)}_to_{model.target}"
    settings = settings_of({"direction": direction, **model.provenance}, options)
    firsts = {position: c.scans[0] for position, c in enumerate(candidates) if c.scans}
    # Where sub-01_T1w and sub-01_FLAIR want one BIDS name, the model's own contrast gets it.
    own_suffix = f"_{bids.suffix_of(model.source)}"
    tasks, settled = [], set()
    for position in sorted(firsts, key=lambda at: not firsts[at].name.endswith(own_suffix)):
        candidate, scan = candidates[position], firsts[position]
        with ledger.failing_alone(position, scan):
            pseudonym = names[scan] if options.pseudonymise else None
            usual = layout.usual(scan, pseudonym)
            # Under neutral names, all the jobs of an array write to one folder.
            part = (usual.sidecar.parent, pseudonym if options.participant_label else None)
            if part not in settled:
                settle(part[0], output_dir, only=part[1])
                settled.add(part)
            identity = Identity(
                names[scan],
                contents[scan],
                # A hash of a path could be matched against guessed names.
                location=hash_text(pseudonym or scan.path.parent.resolve() / scan.name),
                series="" if pseudonym else hash_series(scan, contents[scan]),
                others=tuple((names[other], contents[other]) for other in candidate.others),
            )
            place, warnings = layout.claim(scan, identity, usual)
            fields = derivative.fields_of(candidate.scans, root) if place.is_bids else {}
            draft = Sidecar(identity, settings, warnings=candidate.warnings + warnings, bids=fields)
            tasks.append(Task(position, candidate, place, draft))
    return tasks


@dataclass(frozen=True)
class Worker:
    """One scan is translated while the next is read and the last is written.

    Each step records its own failure, and then gives None.
    """

    model: BatchModel
    options: Options
    ledger: Ledger
    reporter: Reporter | None

    def run(self, tasks: Sequence[Task], *, progress: bool) -> None:
        """The model runs in the calling thread, which has its GPU and gets Ctrl-C."""
        if not tasks:
            return
        bar = tqdm(tasks, "Translating", unit=tasks[0].place.medium.noun, disable=not progress)
        with ThreadPoolExecutor(2) as threads:
            reading = threads.submit(self._read, tasks[0])
            writing: Future[None] | None = None
            for index, task in enumerate(bar):
                inputs = reading.result()
                if index + 1 < len(tasks):
                    reading = threads.submit(self._read, tasks[index + 1])
                if inputs and (result := self._translate(task, inputs)):
                    if writing:
                        writing.result()  # else a slow disk would fill the memory
                    writing = threads.submit(self._write, task, inputs, result)
                    del result
            if writing:
                writing.result()

    def _read(self, task: Task) -> list[Volume] | None:
        """None also for a scan that an earlier call finished."""
        candidate, (first, *others) = task.candidate, task.draft.identity.contents
        with self.ledger.failing_alone(task.position, candidate.scans[0]):
            if sidecar := finished_earlier(task.place, task.draft):
                self.ledger.resumed.add(task.position)
                path = task.place.sidecar
                item = self.ledger.done(task.position, path, sidecar, candidate.warnings)
                if self.reporter:
                    self.reporter.add_earlier(item, sidecar, *candidate.scans, real=candidate.real)
            elif self.ledger.disk_is_full:
                self.ledger.fail(task.position, DISK_FULL)
            else:
                further = map(_read_further, candidate.others, others, self.model.sources[1:])
                return [_read_as_planned(candidate.scans[0], first), *further]
        return None

    def _translate(self, task: Task, inputs: list[Volume]) -> BatchResult | None:
        with self.ledger.failing_alone(task.position, task.candidate.scans[0]):
            return self.model.translate_volume(*inputs)
        return None

    def _write(self, task: Task, inputs: list[Volume], result: BatchResult) -> None:
        scan, source, options = task.candidate.scans[0], inputs[0], self.options
        if self.ledger.disk_is_full:
            self.ledger.fail(task.position, DISK_FULL)
            return
        with self.ledger.failing_alone(task.position, scan):
            volumes = {kind: source.with_voxels(v.voxels) for kind, v in result.volumes.items()}
            warnings = [*task.draft.warnings, *source.warnings]
            for name, further in zip(self.model.sources[1:], inputs[1:], strict=True):
                warnings += [f"Its {name}: {text}" for text in further.warnings]
            as_series = None
            if isinstance(scan, DicomScan):
                volumes["source"] = source
                as_series = (scan, self.model.target) if options.dicom else None
            elif options.dicom:
                warnings.append(NO_STUDY)
            draft, out = replace(task.draft, warnings=tuple(warnings)), self.ledger.output_dir
            sidecar, kept_in = write_outputs(
                task.place, draft, result, volumes, options, out, as_series
            )
            kept = kept_in and kept_in.relative_to(out).as_posix()
            moved = f"Earlier outputs of its name came from other data, and are now in {kept}."
            item = self.ledger.done(
                task.position, task.place.sidecar, sidecar, (moved,) if kept else ()
            )
            if self.reporter:
                shown = {kind: volumes[kind] for kind in sidecar.files if kind in volumes}
                shown |= {f"source{n}" if n > 1 else "source": v for n, v in enumerate(inputs, 1)}
                self.reporter.add_new(item, sidecar, shown, real=task.candidate.real)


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
