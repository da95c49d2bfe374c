"""MLflow, written to in the background, so that no trouble of its store costs any training."""

import itertools
import logging
import math
import os
import re
import shutil
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import unquote

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from urllib3.exceptions import HTTPError

from ugac_med.errors import UserError
from ugac_med.io.atomic import atomic_path, locked
from ugac_med.text import printable

logger = logging.getLogger(__name__)

DEFAULT_URI = "sqlite:///mlflow.db"
RETRY_SECONDS = 60
MAX_CAUSE = 300  # characters: a proxy answers with a whole page
PASSWORD = re.compile(r"://[^/:\s]*:(\S+)@|(?:password|pwd|token)=([^&;\s]+)", re.IGNORECASE)
NO_SUCH_RUN = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST", "INVALID_STATE")

# By default, MLflow would wait for minutes on a server that is gone.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
# At the end of a run it would print the server's address, with any password in it.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# It logs a traceback for each error of a database, and then raises the error too.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)


class _Record(NamedTuple):
    kind: str
    send: Callable[[], object]


class Tracker:
    """One MLflow run. What a store refuses is dropped; what an outage holds up is sent later."""

    def __init__(self, uri: str, experiment: str, name: str, run_id: str | None) -> None:
        self.uri, self.run_id, self._experiment = uri, run_id, experiment
        self._worker = ThreadPoolExecutor(1)
        self._pending = deque([_Record("the run", partial(self._start, name))])
        self._has_run = False
        self._retry_at = 0.0
        self._said: set[str] = set()
        self._send()  # at once, so that the first checkpoint knows the run

    @classmethod
    @contextmanager
    def open(
        cls, uri: str | None, experiment: str, name: str, run_id: str | None = None
    ) -> Iterator["Tracker"]:
        """Go on with the run `run_id` if the store has it, and end it with its true status."""
        uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or DEFAULT_URI
        tracker = cls(uri, experiment, name, run_id)
        status = "FAILED"
        try:
            yield tracker
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            tracker._close(status)

    def params(self, values: Mapping[str, object]) -> None:
        params = [Param(_name(key), str(value)) for key, value in values.items()]
        self._later("parameters", "log_batch", params=params)

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        now = round(1000 * time.time())
        metrics = [Metric(_name(k), v, now, step) for k, v in values.items() if math.isfinite(v)]
        self._later("metrics", "log_batch", metrics=metrics)

    def tag(self, key: str, value: str) -> None:
        self._later("a tag", "set_tag", key=_name(key), value=value)

    def artifact(self, path: Path, folder: str | None = None) -> None:
        self._later("an artifact", "log_artifact", local_path=str(path), artifact_path=folder)

    @cached_property
    def _client(self) -> MlflowClient:
        if self._database:
            _create_whole(self._database)
        try:
            return MlflowClient(self.uri)
        except MlflowException as error:
            if "unsupported URI" not in str(error):  # its class differs between MLflow's versions
                raise
            raise UserError(
                "MLflow knows no such kind of tracking URI. "
                f"Give --tracking_uri a server's address or a database such as {DEFAULT_URI}."
            ) from None

    @property
    def _database(self) -> Path | None:
        path = re.match(r"sqlite:///(?!:memory:|file:)([^?]+)", self.uri)
        return Path(unquote(path[1])).resolve() if path else None

    def _later(self, kind: str, method: str, **arguments: object) -> None:
        def send() -> None:
            if self._has_run:
                getattr(self._client, method)(self.run_id, **arguments)

        self._pending.append(_Record(kind, send))
        self._worker.submit(self._send)

    def _send(self) -> None:
        while self._pending and time.monotonic() >= self._retry_at:
            if self._settle(self._pending[0]):
                self._pending.popleft()
            else:
                self._retry_at = time.monotonic() + RETRY_SECONDS

    def _settle(self, record: _Record) -> bool:
        """Whether it was sent, or dropped for good. Whatever befalls the store, the work goes on.

        An upload that is too large may look like a lost connection, and an unwritable folder like
        a server that is down. So it is an outage only if the store answers nothing else either.
        """
        for is_last_try in (False, True):
            try:
                record.send()
                break
            except UserError:
                raise
            except Exception as error:  # each kind of store has errors of its own
                failure = error
            cause = self._cause(failure)
            is_locked = "database is locked" in cause
            if is_locked or not self._answers():
                state = "is busy" if is_locked else "cannot be reached"
                later = "The work goes on, and its records are sent if MLflow comes back."
                self._say(state, f"MLflow {state} ({cause}). {later}")
                return False
            if is_last_try:
                lost = "without it" if self._has_run else "with nothing tracked"
                message = f"MLflow refused {record.kind} ({cause}). The work goes on {lost}."
                self._say(record.kind + type(failure).__name__, message)
        return True

    def _answers(self) -> bool:
        """A refusal is an answer too."""
        try:
            self._client.get_experiment_by_name(self._experiment)
        except Exception as error:
            status = error.get_http_status_code() if isinstance(error, MlflowException) else 500
            is_local = self.uri.startswith(("sqlite:", "file:")) or "://" not in self.uri
            return is_local or isinstance(error, ImportError) or (status < 500 and status != 429)
        return True

    def _cause(self, error: Exception) -> str:
        text = str(error)
        if "filesystem tracking backend" in text:
            return f"it keeps no more runs in folders: use a database such as {DEFAULT_URI}"
        root = _root(error)
        if isinstance(root, OSError | sqlite3.Error | ImportError | HTTPError):
            text = str(root)
        for password in filter(None, itertools.chain(*PASSWORD.findall(self.uri))):
            text = text.replace(password, "***").replace(unquote(password), "***")
        return printable(" ".join(text.split())[:MAX_CAUSE]) or type(error).__name__

    def _say(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            logger.warning(message)

    def _start(self, name: str) -> None:
        if not self._resume():
            self.run_id = self._client.create_run(self._experiment_id(), run_name=name).info.run_id
        self._has_run = True

    def _resume(self) -> bool:
        try:
            if self.run_id:
                self._client.update_run(self.run_id, status="RUNNING")
        except MlflowException as error:
            if error.error_code not in NO_SUCH_RUN:
                raise
            self.run_id = None  # it was deleted, or this is another store
        return bool(self.run_id)

    def _experiment_id(self) -> str:
        """A deleted experiment keeps its name. To restore it would bring back all its runs."""
        name, number = self._experiment, 1
        while (found := self._client.get_experiment_by_name(name)) and (
            found.lifecycle_stage == "deleted"
        ):
            number += 1
            name = f"{self._experiment}-{number}"
        if number > 1:
            deleted = f"MLflow's experiment {self._experiment} was deleted"
            self._say("deleted", f"{deleted}, so this run goes to {name}.")
        if found:
            return found.experiment_id
        artifacts = (self._database.parent / "mlartifacts").as_uri() if self._database else None
        return self._client.create_experiment(name, artifacts)

    def _close(self, status: str) -> None:
        self._later("the run's status", "set_terminated", status=status)
        self._worker.submit(setattr, self, "_retry_at", 0.0)
        self._worker.submit(self._send)
        self._worker.shutdown()
        if self._pending:
            logger.warning("%d records did not reach MLflow.", len(self._pending))


def _create_whole(database: Path) -> None:
    """MLflow makes its tables one by one, so two starts at once, or Ctrl-C, would break it."""
    database.parent.mkdir(parents=True, exist_ok=True)
    if not (database.exists() and database.stat().st_size):
        lock = locked(database.with_name(f".{database.name}.lock"), wait=True)
        with ExitStack() as stack, TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            stack.callback(lock.release)
            if not (database.exists() and database.stat().st_size):
                MlflowClient(f"sqlite:///{folder}/new.db").search_experiments()
                with atomic_path(database) as temporary:
                    shutil.copyfile(Path(folder, "new.db"), temporary)
    with closing(sqlite3.connect(database)):  # MLflow would try an unreadable one for 100 s
        pass


def _root(error: BaseException) -> BaseException:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return error


def _name(key: str) -> str:
    """MLflow takes no +, which joins the inputs of a direction."""
    return key.replace("+", "_and_")
