"""A training's folder: who may write there, what an earlier call left, and the caches."""

import gc
import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import Timeout

from ugac_med import __version__
from ugac_med.compute.ranks import Ranks
from ugac_med.data.cache import Cache
from ugac_med.engines.checkpoint import FORMAT, Checkpoint
from ugac_med.errors import UserError
from ugac_med.io.atomic import locked, remove, remove_partial_files
from ugac_med.store.model_file import FILE_NAME, Model

logger = logging.getLogger(__name__)

CACHE = "ugac-cache"  # no name that a user's own folder would have, since it is removed
ANCHORS = "anchors"


def checkpoint_to_resume(run: Path) -> Checkpoint | None:
    """None until it has made progress: a run that could not start may try other settings."""
    checkpoint = Checkpoint.load(run)
    has_anchors = any((run / CACHE / ANCHORS).glob("round*"))
    return checkpoint if checkpoint and (checkpoint.step or has_anchors) else None


@dataclass(frozen=True)
class RunFolder:
    """`settings` are those that a resume must share with the call before it."""

    path: Path
    settings: dict[str, Any]
    ranks: Ranks

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Changed settings are refused here, so that this need not wait for the scans."""
        with ExitStack() as stack:
            with self.ranks.failing_together():
                if self.ranks.first:
                    self._earlier_checkpoint()
                    stack.enter_context(self._lock())
            yield

    def scans(self, preprocessing: object) -> Cache:
        made_by = json.dumps([__version__, FORMAT, preprocessing]).encode()
        return Cache(self.path / CACHE / hashlib.sha256(made_by).hexdigest()[:16])

    @property
    def anchors(self) -> Cache:
        return Cache(self.path / CACHE / ANCHORS)

    @property
    def pairs(self) -> Cache:
        return Cache(self.path / CACHE / "pairs")

    @property
    def heads(self) -> Cache:
        return Cache(self.path / CACHE / "heads")

    def has_whole_model(self) -> bool:
        try:
            return Model.load(self.path / FILE_NAME).training.get("finished", True)
        except UserError as error:
            logger.warning("%s It is made again from the checkpoint.", error)
            return False

    def checkpoint(self, digests: dict[str, str]) -> Checkpoint:
        """The one to resume from, or a new one."""
        checkpoint = self._earlier_checkpoint()
        with self.ranks.failing_together():
            if checkpoint:
                checkpoint.check_data(digests, self.path)
            elif (self.path / FILE_NAME).exists():
                raise UserError(
                    f"{self.path} holds a model but no checkpoint. Choose another --output_dir."
                )
            elif self.ranks.first:
                for cache in (self.anchors, self.pairs, self.heads):
                    remove(cache.folder)
        if checkpoint and not checkpoint.finished:
            logger.info("The run in %s is resuming from step %d.", self.path, checkpoint.step)
        return checkpoint or Checkpoint(self.settings, digests)

    def remove_caches(self) -> None:
        """No file may be mapped by now, or NFS would keep it."""
        gc.collect()
        self.ranks.gather(None)  # until no rank reads them any more
        if self.ranks.first:
            remove(self.path / CACHE)

    def _earlier_checkpoint(self) -> Checkpoint | None:
        if checkpoint := checkpoint_to_resume(self.path):
            checkpoint.check_settings(self.settings, self.path)
        return checkpoint

    @contextmanager
    def _lock(self) -> Iterator[None]:
        lock = self.path / ".lock"
        try:
            new = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
            self.path.mkdir(parents=True, exist_ok=True)
            held = locked(lock)
            try:
                remove_partial_files(self.path)
                yield
            finally:
                held.release()
                if new and set(self.path.iterdir()) <= {lock}:  # a wrong call leaves nothing
                    with suppress(OSError):
                        lock.unlink(missing_ok=True)
                        for folder in new:
                            folder.rmdir()
        except Timeout as error:
            raise UserError(f"Another training is running in {self.path}. Wait for it.") from error
        except OSError as error:
            raise UserError(
                f"The run in {self.path} cannot be written: {error.strerror}."
            ) from error
