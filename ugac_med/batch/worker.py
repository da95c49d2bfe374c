"""Doing jobs so that nothing waits: one scan is translated, the next read and the last written."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from tqdm import tqdm

from ugac_med.batch.job import Job
from ugac_med.batch.ledger import DISK_FULL, Ledger
from ugac_med.batch.model import BatchModel, BatchResult
from ugac_med.batch.reporting import Reporter
from ugac_med.volume import Volume


@dataclass(frozen=True)
class Worker:
    """Each step records its own failure, and then gives None."""

    model: BatchModel
    ledger: Ledger
    reporter: Reporter | None

    def run(self, jobs: Sequence[Job], *, progress: bool) -> None:
        """The model runs in the calling thread, which has its GPU and gets Ctrl-C."""
        if not jobs:
            return
        noun = jobs[0].place.medium.noun
        with ThreadPoolExecutor(2) as threads:
            reading = threads.submit(self._read, jobs[0])
            writing: Future[None] | None = None
            for index, job in enumerate(tqdm(jobs, "Translating", unit=noun, disable=not progress)):
                source = reading.result()
                if index + 1 < len(jobs):
                    reading = threads.submit(self._read, jobs[index + 1])
                if source and (result := self._translate(job, source)):
                    if writing:
                        writing.result()  # else a slow disk would fill the memory
                    writing = threads.submit(self._write, job, source, result)
                    del result
            if writing:
                writing.result()

    def _read(self, job: Job) -> Volume | None:
        """None also for a scan that an earlier call finished."""
        with self.ledger.failing_alone(job.position, job.scan):
            if sidecar := job.finished_earlier(self.model):
                self.ledger.resumed.add(job.position)
                item = self.ledger.done(job, sidecar)
                if self.reporter:
                    self.reporter.add_earlier(item, sidecar, job.scan)
            elif self.ledger.disk_is_full:
                self.ledger.fail(job.position, DISK_FULL)
            else:
                return job.scan.read()
        return None

    def _translate(self, job: Job, source: Volume) -> BatchResult | None:
        with self.ledger.failing_alone(job.position, job.scan):
            return self.model.translate_volume(source)
        return None

    def _write(self, job: Job, source: Volume, result: BatchResult) -> None:
        if self.ledger.disk_is_full:  # writing begins by removing an earlier call's outputs
            self.ledger.fail(job.position, DISK_FULL)
            return
        with self.ledger.failing_alone(job.position, job.scan):
            sidecar, volumes = job.write(self.model, source, result)
            item = self.ledger.done(job, sidecar)
            if self.reporter:
                self.reporter.add_new(item, sidecar, volumes)
