"""Taking an output folder, alone or with the other jobs of an array, without harm to it.

A call on a whole input holds the folder's lock, and writes the manifest. A job, which is a call on
some subjects, holds a lock of its own and writes a record of its own, so that none can replace
another's. The manifest is then made from the records, which stay.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ugac_med.batch.manifest import MANIFEST_FILE, Item, Manifest
from ugac_med.batch.request import Options
from ugac_med.batch.sidecar import hash_text
from ugac_med.errors import UserError, writing_to
from ugac_med.io import bids
from ugac_med.io.atomic import PARTIAL_SUFFIX, remove
from ugac_med.report.store import REPORT_FILE, REPORT_FOLDER

LOCK_FILE = ".ugac-med.lock"
JOBS_FOLDER = ".ugac-med-jobs"
TURN_FILE = "turn"  # in it: jobs begin and end one at a time
KEY_FILE = "pseudonym_key.json"
REGIONS_FILE = "regions.csv"
REPLACED_FOLDER = "replaced_outputs"
NOT_BIDS = (MANIFEST_FILE, "report*", REGIONS_FILE, REPLACED_FOLDER)
RESERVED_NAMES = {
    *(MANIFEST_FILE, KEY_FILE, REGIONS_FILE, REPLACED_FOLDER, LOCK_FILE, JOBS_FOLDER),
    *(REPORT_FILE, REPORT_FOLDER, bids.DESCRIPTION_FILE),
}
UNFINISHED = "Its job stopped before the end. Run that job again: what it had finished is kept."


class WholeFolder:
    """An output folder for one call alone. `held` keeps its locks."""

    def __init__(self, output_dir: Path, options: Options, held: ExitStack) -> None:
        self.path, self._options, self._held = output_dir, options, held

    def claim(self, input_path: Path) -> None:
        """Raises UserError if the folder is busy, or holds what we would spoil."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Give a folder for the outputs.")
        if self.path.resolve() == input_path.resolve():
            raise UserError("The output folder is the input folder. Give another for outputs.")
        self._earlier_batch()
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """A block in which no other call changes what all share, such as the key."""
        yield

    def begin(self, manifest: Manifest, inputs: Sequence[str]) -> None:
        """In a turn. From here on, what earlier calls said of these inputs would be untrue."""
        self.record(manifest)
        for record in list(self.path.glob(f"{JOBS_FOLDER}/*.json")):
            record.unlink()

    def record(self, manifest: Manifest) -> None:
        manifest.write(self.path / MANIFEST_FILE)

    def end(self, manifest: Manifest) -> Manifest | None:
        """In a turn. The folder's manifest, or None if that is left to a job that still runs."""
        self.record(manifest)
        return manifest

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

    _job: dict[str, Any]
    _record: Path
    _own_lock: FileLock

    @contextmanager
    def turn(self) -> Iterator[None]:
        with FileLock(self.path / JOBS_FOLDER / TURN_FILE):
            yield

    def begin(self, manifest: Manifest, inputs: Sequence[str]) -> None:
        # Under neutral names, not even a hash of a subject's label is stored.
        folders = [] if self._options.pseudonymise else self._options.subject_folders
        name = hash_text(json.dumps([folders, list(inputs)]))[:16]
        self._job = {"started": time.time(), "folders": folders, "inputs": list(inputs)}
        self._record = self.path / JOBS_FOLDER / f"{name}.json"
        for running in _running_jobs(self.path):
            if not set(inputs).isdisjoint(_read_record(running)[1]["inputs"]):
                raise UserError(
                    f"Another process is already writing one of these subjects to {self.path}. "
                    "Give each job its own --participant_label."
                )
        self._own_lock = _acquired(self._record.with_suffix(".lock"), self.path)
        self._held.callback(self._own_lock.release)
        # Only now, so that of this job and a whole call, at least one sees the other.
        _acquired(self.path / LOCK_FILE, self.path).release()
        earlier = self._earlier_batch()
        if not earlier or earlier.complete:
            super().record(replace(earlier or replace(manifest, items=[]), complete=False))
        self.record(manifest)

    def record(self, manifest: Manifest) -> None:
        replace(manifest, job=self._job).write(self._record)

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
            if _running_jobs(output_dir):
                raise _busy(output_dir)
            for folder in (output_dir, output_dir / JOBS_FOLDER):
                for leftover in list(folder.glob(f".*{PARTIAL_SUFFIX}")):
                    if leftover.is_file():  # a folder may hold whole outputs
                        remove(leftover)
        yield


def gather_jobs(output_dir: Path) -> Manifest:
    """The manifest, brought up to date with the jobs' records. For an input, the latest counts."""
    earlier = Manifest.read(output_dir / MANIFEST_FILE)
    records = list(map(_read_record, output_dir.glob(f"{JOBS_FOLDER}/*.json")))
    if not records:
        return earlier
    items: list[Item] = []
    covered: set[str] = set()  # inputs, and subjects' folders

    def uncovered(found: list[Item]) -> list[Item]:
        return [i for i in found if covered.isdisjoint((i.input, i.input.partition("/")[0]))]

    for record, job in sorted(records, key=lambda record: -record[1]["started"]):
        listed = {item.input for item in record.items}
        unfinished = [Item(n, "failed", UNFINISHED) for n in job["inputs"] if n not in listed]
        items += uncovered(record.items + unfinished)
        covered.update(job["inputs"], job["folders"])
    items = sorted(items + uncovered(earlier.items), key=lambda item: item.input.split("/"))
    complete = all(item.reason != UNFINISHED for item in items)
    manifest = Manifest(items, complete, earlier.pseudonymised)
    manifest.write(output_dir / MANIFEST_FILE)
    return manifest


def _read_record(path: Path) -> tuple[Manifest, dict[str, Any]]:
    record = Manifest.read(path)
    if not isinstance(record.job, dict) or record.job.keys() != {"started", "folders", "inputs"}:
        raise UserError(f"{path} is damaged. Delete it, and run its job again.")
    return record, record.job


def _running_jobs(output_dir: Path) -> list[Path]:
    """Their records. The lock of a job that ended, or was killed, is free, and is removed."""
    running = []
    for path in list(output_dir.glob(f"{JOBS_FOLDER}/*.lock")):
        try:
            with FileLock(path, timeout=0):
                pass
        except Timeout:
            running.append(path.with_suffix(".json"))
        else:
            path.unlink(missing_ok=True)
    return running


def _acquired(path: Path, output_dir: Path) -> FileLock:
    lock = FileLock(path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise _busy(output_dir) from None
    return lock


def _busy(output_dir: Path) -> UserError:
    return UserError(
        f"Another process is already writing to {output_dir}. "
        "Wait for it, or choose another output folder."
    )
