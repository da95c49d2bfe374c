"""Taking an output folder, alone or with the other jobs of an array, without harm to it.

A call on a whole input holds the folder's lock, and writes the manifest. A job, which is a call on
some subjects, holds a lock of its own and writes a record of its own, so that none can replace
another's. The manifest is then made from the records, which stay.
"""

import itertools
import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import BaseFileLock, Timeout

from ugac_med.batch.manifest import MANIFEST_FILE, ExamRecord, Item, Job, Manifest
from ugac_med.batch.request import Options
from ugac_med.batch.sidecar import hash_text
from ugac_med.errors import UserError, writing_to
from ugac_med.findings import Kind
from ugac_med.io import bids
from ugac_med.io.atomic import MARKER_SUFFIX, PARTIAL_SUFFIX, locked, remove
from ugac_med.report.store import REPORT_FILE, REPORT_FOLDER

LOCK_FILE = ".ugac-med.lock"
JOBS_FOLDER = ".ugac-med-jobs"
TURN_FILE = "turn"  # in it: jobs begin and end one at a time
KEY_FILE = "pseudonym_key.json"
REGIONS_FILE = "regions.csv"
REPLACED_FOLDER = "replaced_outputs"
NOT_BIDS = (MANIFEST_FILE, "report*", "decisions.json", REGIONS_FILE, REPLACED_FOLDER)
RESERVED_NAMES = {
    *(*NOT_BIDS, KEY_FILE, LOCK_FILE, JOBS_FOLDER),
    *(REPORT_FILE, REPORT_FOLDER, bids.DESCRIPTION_FILE),
}
UNFINISHED = "Its job stopped before the end. Run that job again: what it had finished is kept."
SET_ASIDE = Kind(
    "set_aside",
    "unchecked",
    "Earlier outputs of its name came from other data or settings, and are now in {folder}.",
)


class WholeFolder:
    """An output folder for one call alone. `held` keeps its locks."""

    _job: Job
    _earlier: Manifest | None

    def __init__(self, output_dir: Path, options: Options, held: ExitStack) -> None:
        self.path, self._options, self._held = output_dir, options, held

    def check(self, input_path: Path) -> None:
        """Raises UserError if the folder holds what we would spoil."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Give a folder for the outputs.")
        if self.path.resolve() == input_path.resolve():
            raise UserError("The output folder is the input folder. Give another for outputs.")
        self._earlier_batch()

    def claim(self) -> None:
        """Raises UserError if the folder is busy."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """A block in which no other call changes what all share, such as the key."""
        yield

    def check_free(self, inputs: Sequence[str]) -> None:
        """In a turn. Raises UserError if another call is at work on one of these."""

    def begin(self, manifest: Manifest, inputs: list[str], sidecars: list[str]) -> None:
        """In a turn. From here on, what earlier calls said of these would be untrue."""
        self._job, self._earlier = Job(time.time(), [], inputs, sidecars), None
        if self._earlier_batch():
            earlier = gather_jobs(self.path)
            done = [item for item in earlier.items if item.status == "done"]
            self._earlier = earlier.model_copy(update={"items": done})
        self.record(manifest)
        for record in list(self.path.glob(f"{JOBS_FOLDER}/*.json")):
            record.unlink()

    def record(self, manifest: Manifest) -> Manifest:
        """Gives what it has written."""
        if self._earlier:
            manifest = _joined(self._earlier, [(manifest, self._job)], self.path)
        manifest.write(self.path / MANIFEST_FILE)
        return manifest

    def end(self, manifest: Manifest) -> Manifest | None:
        """In a turn. The folder's manifest, or None if that is left to a job that still runs."""
        return self.record(manifest)

    def _lock(self) -> None:
        self._held.enter_context(lock_output_dir(self.path))

    def _earlier_batch(self) -> Manifest | None:
        if not (self.path / MANIFEST_FILE).exists():
            return None
        earlier, pseudonymise = Manifest.read(self.path / MANIFEST_FILE), self._options.pseudonymise
        elsewhere = "choose another output folder."
        if earlier.pseudonymised != pseudonymise:
            raise UserError(
                f"{self.path} holds a batch made {'without' if pseudonymise else 'with'} "
                f"--pseudonymise, and real and neutral names must not mix: {elsewhere}"
            )
        if pseudonymise and not (self.path / KEY_FILE).exists():
            raise UserError(f"{self.path} lacks its {KEY_FILE}. Put it back, or {elsewhere}")
        return earlier


class SharedFolder(WholeFolder):
    """An output folder for one job among many."""

    _record: Path
    _own_lock: BaseFileLock

    @contextmanager
    def turn(self) -> Iterator[None]:
        with ExitStack() as held:
            held.callback(locked(self.path / JOBS_FOLDER / TURN_FILE, wait=True).release)
            yield

    def check_free(self, inputs: Sequence[str]) -> None:
        for running in _running_jobs(self.path):
            if not set(inputs).isdisjoint(_read_record(running)[1].inputs):
                raise _busy(running.with_suffix(".lock"), self.path, "one of these subjects ")

    def begin(self, manifest: Manifest, inputs: list[str], sidecars: list[str]) -> None:
        # Under neutral names, not even a hash of a subject's label is stored.
        folders = [] if self._options.pseudonymise else self._options.subject_folders
        self._job = Job(time.time(), folders, inputs, sidecars)
        name = hash_text(json.dumps([folders, inputs, sidecars]))[:16]
        self._record = self.path / JOBS_FOLDER / f"{name}.json"
        self._own_lock = _acquired(self._record.with_suffix(".lock"), self.path)
        self._held.callback(self._own_lock.release)
        # Only now, so that of this job and a whole call, at least one sees the other.
        _acquired(self.path / LOCK_FILE, self.path).release()
        earlier = self._earlier_batch() or manifest.model_copy(update={"items": [], "exams": []})
        if earlier.complete or not (self.path / MANIFEST_FILE).exists():
            earlier.model_copy(update={"complete": False}).write(self.path / MANIFEST_FILE)
        self.record(manifest)

    def record(self, manifest: Manifest) -> Manifest:
        manifest.model_copy(update={"job": self._job}).write(self._record)
        return manifest

    def end(self, manifest: Manifest) -> Manifest | None:
        self.record(manifest)
        if _running_jobs(self.path) == [self._record]:
            return gather_jobs(self.path)
        self._own_lock.release()  # within the turn, so that the next to end may be the last
        return None

    def _lock(self) -> None:
        (self.path / JOBS_FOLDER).mkdir(exist_ok=True)
        with self.turn():
            _acquired(self.path / LOCK_FILE, self.path).release()


@contextmanager
def lock_output_dir(output_dir: Path) -> Iterator[None]:
    """Raises UserError if another call or a job is running there."""
    with ExitStack() as held:
        with writing_to(output_dir):
            held.callback(_acquired(output_dir / LOCK_FILE, output_dir).release)
            if running := _running_jobs(output_dir):
                raise _busy(running[0].with_suffix(".lock"), output_dir)
            for folder in (output_dir, output_dir / JOBS_FOLDER):
                for leftover in list(folder.glob(f".*{PARTIAL_SUFFIX}")):
                    if leftover.is_file():  # a folder may hold whole outputs
                        remove(leftover)
        yield


def gather_jobs(output_dir: Path) -> Manifest:
    """The manifest, brought up to date with the jobs' records."""
    earlier = Manifest.read(output_dir / MANIFEST_FILE)
    records = map(_read_record, output_dir.glob(f"{JOBS_FOLDER}/*.json"))
    calls, unfinished = [], []
    for record, job in sorted(records, key=lambda record: record[1].started):
        left = Counter(job.inputs) - Counter(item.input for item in record.items)
        failed = [Item(name, "failed", UNFINISHED) for name in left.elements()]
        calls.append((record.model_copy(update={"items": record.items + failed}), job))
        unfinished += failed
    if not calls:
        return earlier
    joined = _joined(earlier, calls, output_dir)
    manifest = Manifest(
        complete=set(map(id, unfinished)).isdisjoint(map(id, joined.items)),
        pseudonymised=earlier.pseudonymised,
        exams=sorted(joined.exams, key=lambda exam: (exam.person, exam.visit)),
        items=sorted(joined.items, key=lambda item: item.input.split("/")),
    )
    manifest.write(output_dir / MANIFEST_FILE)
    return manifest


def set_aside_folder(output_dir: Path, below: Path) -> Path:
    """A new place for the earlier outputs of a name."""
    numbered = (output_dir / REPLACED_FOLDER / below / str(n) for n in itertools.count(1))
    return next(path for path in numbered if not path.exists())


def _joined(earlier: Manifest, calls: list[tuple[Manifest, Job]], output_dir: Path) -> Manifest:
    """The latest call counts for an input, but a result stays listed while the folder holds it."""
    parts: list[list[Item]] = []
    inputs: set[str] = set()  # and subjects' folders
    sidecars: set[str | None] = set()

    def stands(item: Item) -> bool:
        if item.sidecar:
            return item.sidecar not in sidecars and (output_dir / item.sidecar).exists()
        return inputs.isdisjoint((item.input, item.input.partition("/")[0]))

    for manifest, job in [*reversed(calls), (earlier, Job(0, [], []))]:
        parts.insert(0, list(filter(stands, manifest.items)))
        inputs.update(job.inputs, job.folders)
        sidecars.update(job.sidecars, (item.sidecar for item in manifest.items))
    exams: dict[tuple[str, str], ExamRecord] = {}
    for manifest in (earlier, *(manifest for manifest, _ in calls)):
        for exam in manifest.exams:
            cells = exams.get(key := (exam.person, exam.visit), exam).contrasts | exam.contrasts
            exams[key] = replace(exam, contrasts=cells)
    joined = {"items": list(itertools.chain(*parts)), "exams": list(exams.values())}
    return calls[-1][0].model_copy(update=joined)


def _read_record(path: Path) -> tuple[Manifest, Job]:
    record = Manifest.read(path)
    if not record.job:
        raise UserError(f"{path} is damaged. Delete it, and run its job again.")
    return record, record.job


def _running_jobs(output_dir: Path) -> list[Path]:
    """Their records. The lock of a job that ended, or was killed, is free, and is removed."""
    running = []
    found = (str(path) for path in output_dir.glob(f"{JOBS_FOLDER}/*.lock*"))
    for path in {Path(name.removesuffix(MARKER_SUFFIX)) for name in found}:
        try:
            locked(path).release()
        except Timeout:
            running.append(path.with_suffix(".json"))
        else:
            path.unlink(missing_ok=True)
    return running


def _acquired(path: Path, output_dir: Path) -> BaseFileLock:
    try:
        return locked(path)
    except Timeout:
        raise _busy(path, output_dir) from None


def _busy(lock: Path, output_dir: Path, what: str = "") -> UserError:
    marker = Path(f"{lock}{MARKER_SUFFIX}")
    return UserError(
        f"Another process is already writing {what}to {output_dir}. Wait for it, or choose another "
        f"output folder.{f' If it was killed, delete {marker}.' if marker.exists() else ''}"
    )
