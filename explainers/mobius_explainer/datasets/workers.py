"""Explaining rows, here or on an executor's workers, each of which is sent the model once."""

import json
import os
import sys
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from threading import Lock
from typing import Any, NamedTuple, cast
from uuid import uuid4

lazy import cloudpickle

from mobius_explainer.datasets.rows import ImageFile, Row
from mobius_models import Oracle
lazy from mobius_explainer.explainer import MobiusExplainer

PAYLOAD_BYTES = 1 << 29
"""About how much may be under way in copies of a model that is sent as an object, and not by name."""
JOBS_KEPT = 2


class Outcome(NamedTuple):
    row: int
    line: bytes = b""
    error: str = ""
    labels: tuple[str, ...] = ()
    mirrored: bool = False


@dataclass(frozen=True)
class Job:
    explainer: MobiusExplainer
    options: dict[str, Any]
    """The same for every row, seed included: a result depends on neither its place nor its worker."""
    model: dict[str, Any]
    """How the explainer describes itself where the run began."""
    process: int = field(default_factory=os.getpid)

    def explain(self, row: Row) -> Outcome:
        row = row.loaded()
        try:
            explanation = self.explainer(row.input, **self.options)
            file = {"file": row.x.name} if isinstance(row.x, ImageFile) and row.x.name else {}
            record = {"row": row.number, **file, "input": row.digest(), **explanation.to_dict()}
        except Exception as error:  # a user's model may raise anything
            return Outcome(row.number, error=f"{type(error).__name__}: {error}")
        f: Oracle = cast(Any, explanation.resume).f
        rivals = f.readout.kind in ("softmax", "distribution") and f.scale in ("log-odds", "probability")
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        return Outcome(row.number, line, labels=tuple(f.labels), mirrored=rivals and len(f.labels) == 2)


_begun: dict[str, Job] = {}
"""The jobs that this process began, which its threads and forks need not be sent."""
_received: dict[str, Job] = {}
_receiving = Lock()


def explain_on(executor: Executor, job: Job, rows: Iterable[Row], in_flight: int) -> Generator[Outcome]:
    """Outcomes as they come.

    An Executor cannot address one worker. So a row goes without the job, and a worker that lacks the job
    hands it back, to be sent again with it. That also serves workers that join or restart later.
    """
    key, fresh = uuid4().hex, (row.loaded() for row in rows)
    running: dict[Future[Outcome | None], tuple[Row, bool]] = {}
    handed_back: deque[Row] = deque()

    @cache
    def payload() -> bytes:
        try:
            return bytes(cloudpickle.dumps(job))
        except Exception as error:
            raise TypeError(f"the model cannot be sent to workers ({error}): give it by name") from error

    def submit(row: Row, with_job: bool) -> None:
        # Dask takes equal arguments for one task, and would answer a second try as it did the first.
        task = partial(_work, key, row, payload() if with_job else None)
        running[executor.submit(_call, task, uuid4().hex)] = row, with_job

    _begun[key] = job
    try:
        while True:
            for row in islice(fresh, in_flight - len(running) - len(handed_back)):
                submit(row, with_job=False)
            if handed_back:
                room = max(PAYLOAD_BYTES // len(payload()), 2) - sum(sent for _, sent in running.values())
                for _ in range(min(room, len(handed_back))):
                    submit(handed_back.popleft(), with_job=True)
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                row, with_job = running.pop(future)
                if (outcome := _outcome(future, row)) is None:
                    handed_back.append(row)
                    continue
                yield outcome
                while with_job and handed_back:  # one more worker may have the job now
                    submit(handed_back.popleft(), with_job=False)
    finally:
        for future in running:
            future.cancel()
        del _begun[key]


def _outcome(future: Future[Outcome | None], row: Row) -> Outcome | None:
    # Dask tries a killed worker's rows elsewhere, and gives up on one that was on several as they died.
    if type(future.exception()).__name__ == "KilledWorker":
        return Outcome(row.number, error="each worker that tried this row died, perhaps out of memory")
    return future.result()


def _call(task: partial[Outcome | None], _attempt: str) -> Outcome | None:
    return task()


def _work(key: str, row: Row, payload: bytes | None) -> Outcome | None:
    if job := _begun.get(key):
        if job.process != os.getpid() and "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)  # a fork hangs on the threads that it did not inherit
        return job.explain(row)
    with _receiving:
        if key not in _received and payload is not None:
            for stale in list(_received)[: 1 - JOBS_KEPT]:
                del _received[stale]
            _received[key] = _unpack(payload)
        job = _received.get(key)
    return None if job is None else job.explain(row)


def _unpack(payload: bytes) -> Job:
    job: Job = cloudpickle.loads(payload)
    if job.explainer.describe() != job.model:  # which loads the model, so that a failure is not a row's
        raise ValueError(f"a worker has another version of the model {job.explainer.name!r}, or of Python")
    return job
