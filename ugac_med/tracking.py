"""MLflow, written to in the background, so that a slow or lost server costs no training."""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from ugac_med.errors import UserError

logger = logging.getLogger(__name__)

DEFAULT_URI = "sqlite:///mlflow.db"
RETRY_SECONDS = 60

# By default, MLflow would wait for minutes on a server that is gone.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")


class Tracker:
    """One MLflow run. What cannot be sent is kept, and sent when the server is back."""

    def __init__(self, uri: str, experiment: str, name: str, run_id: str | None) -> None:
        try:
            self._client = MlflowClient(uri)
        except Exception as error:  # each kind of store has errors of its own
            raise UserError(
                f"MLflow cannot open the tracking URI ({type(error).__name__}). "
                f"Give --tracking_uri a server's address or a database such as {DEFAULT_URI}."
            ) from error
        self.uri, self.run_id = uri, run_id
        self._worker = ThreadPoolExecutor(1)
        self._pending: deque[Callable[[], object]] = deque([partial(self._start, experiment, name)])
        self._retry_at = 0.0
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
        params = [Param(key, str(value)) for key, value in values.items()]
        self._later(self._client.log_batch, params=params)

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        now = round(1000 * time.time())
        metrics = [Metric(k, v, now, step) for k, v in values.items() if math.isfinite(v)]
        self._later(self._client.log_batch, metrics=metrics)

    def tag(self, key: str, value: str) -> None:
        self._later(self._client.set_tag, key=key, value=value)

    def artifact(self, path: Path, folder: str | None = None) -> None:
        self._later(self._client.log_artifact, local_path=str(path), artifact_path=folder)

    def _later(self, method: Callable[..., object], **arguments: object) -> None:
        self._pending.append(lambda: method(self.run_id, **arguments))
        self._worker.submit(self._send)

    def _send(self) -> None:
        while self._pending and time.monotonic() >= self._retry_at:
            try:
                self._pending[0]()
            except Exception as error:  # whatever befalls the store, the work goes on
                if _is_refusal(error) and self.run_id:
                    logger.warning("MLflow refused a record: %s", error)
                else:
                    if not self._retry_at:
                        logger.warning("MLflow cannot be reached. The work goes on without it.")
                    self._retry_at = time.monotonic() + RETRY_SECONDS
                    return
            self._pending.popleft()

    def _start(self, experiment: str, name: str) -> None:
        try:
            if self.run_id:
                self._client.update_run(self.run_id, status="RUNNING")
                return
        except MlflowException as error:
            if not _is_refusal(error):
                raise
            self.run_id = None  # it was deleted, or this is another store
        if found := self._client.get_experiment_by_name(experiment):
            experiment_id = found.experiment_id
            if found.lifecycle_stage == "deleted":  # its name stays taken
                self._client.restore_experiment(experiment_id)
        else:
            experiment_id = self._client.create_experiment(experiment, self._artifact_location())
        self.run_id = self._client.create_run(experiment_id, run_name=name).info.run_id

    def _artifact_location(self) -> str | None:
        if not self.uri.startswith("sqlite:///"):
            return None
        database = Path(self.uri.removeprefix("sqlite:///")).resolve()
        return (database.parent / "mlartifacts").as_uri()

    def _close(self, status: str) -> None:
        self._later(self._client.set_terminated, status=status)
        self._worker.shutdown()
        if self._pending:
            self._retry_at = time.monotonic()
            self._send()
        if self._pending:
            logger.warning("%d records did not reach MLflow.", len(self._pending))


def _is_refusal(error: Exception) -> bool:
    """The store answered, and would say no again."""
    codes = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST", "INVALID_STATE")
    return isinstance(error, MlflowException) and error.error_code in codes
