"""Explaining rows, here or on an executor's workers, each of which is sent the model once."""

import json
import os
import sys
from collections import Counter, deque
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, as_completed, wait
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice
from threading import Lock
from typing import Any, NamedTuple
from uuid import uuid4

lazy import cloudpickle

from mobius_explainer.attempt import Attempt
from mobius_explainer.base import BaseExplainer
from mobius_explainer.datasets.rows import ImageFile, Row
from mobius_explainer.paid import PaidCalls
from mobius_explainer.request import Request

PAYLOAD_BYTES = 1 << 29
"""About how much may be under way in copies of a model that is sent as an object, and not by name."""
JOBS_KEPT = 2
SETTLING_ROWS = 4


class Outcome(NamedTuple):
    row: int
    line: bytes = b""
    error: str = ""
    labels: tuple[str, ...] = ()
    mirrored: bool = False
    usage: Counter[str] | None = None


@dataclass(frozen=True)
class Job:
    model: BaseExplainer
    request: Request
    """The same for every row, seed included: a result depends on neither its place nor its worker."""
    store: PaidCalls
    scale: str | None
    description: dict[str, Any]
    """How the model described itself where the run began."""
    draws: bool
    process: int = field(default_factory=os.getpid)

    def attempt(self, row: Row) -> Attempt:
        x, request = row.input, self.request
        if row.reference is not None:
            request = replace(
                request, reference=(row.reference, x[1]) if isinstance(x, tuple) else row.reference
            )
        return Attempt(self.model, x, request, self.store, quiet=True, scale=self.scale)

    def explain(self, row: Row, attempt: Attempt | None = None) -> Outcome:
        row = row.loaded()
        file = {"file": row.x.name} if isinstance(row.x, ImageFile) and row.x.name else {}
        try:
            attempt = attempt or self.attempt(row)
            with attempt.paying():
                result = attempt.fit()
                # Drawing adds little to a fit, but takes ten times as long as a cheap model's whole table.
                saved = result.to_dict(drawn=self.draws or not result.exact)
        except Exception as error:  # a user's model may raise anything
            return Outcome(row.number, error=f"{type(error).__name__}: {error}")
        record = {"row": row.number, **file, "input": row.digest(), **saved}
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        return Outcome(
            row.number,
            line,
            labels=tuple(attempt.f.labels),
            mirrored=attempt.f.mirrored,
            usage=attempt.usage(),
        )


_jobs: dict[str, Job] = {}
"""Those that this process began, which its threads and forks need not be sent."""
_received: dict[str, Job] = {}
_receiving = Lock()


def explain_on(executor: Executor, job: Job, rows: Iterable[Row], in_flight: int) -> Generator[Outcome]:
    """Outcomes as they come.

    An Executor cannot address one worker, and the model may be too large to go with every row. So a worker
    that lacks the job hands its row back, to be sent again with it. That also serves one that restarts.
    """
    key, fresh = uuid4().hex, (row.loaded() for row in rows)
    if job.model.classifier.kind is None:  # its first outputs settle what they mean, for every worker
        for row in islice(fresh, SETTLING_ROWS):
            yield (first := job.explain(row))
            if not first.error:
                break
    running: dict[Future[Outcome | None], tuple[Row, bool]] = {}
    handed_back: deque[Row] = deque()

    @cache
    def payload() -> bytes:
        try:
            return bytes(cloudpickle.dumps((job, job.model.classifier.meaning)))
        except Exception as error:
            raise TypeError(f"the model cannot be sent to workers ({error}): give it by name") from error

    def submit(row: Row, with_job: bool) -> None:
        # Dask takes equal arguments for one task, and would answer a second try as it did the first.
        task = partial(_work, key, row, payload() if with_job else None)
        running[executor.submit(task, uuid4().hex)] = row, with_job

    _jobs[key] = job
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
                # Dask tries a killed worker's rows elsewhere, and gives up on one that several died with.
                if type(future.exception()).__name__ == "KilledWorker":
                    yield Outcome(
                        row.number, error="each worker that tried this row died, perhaps out of memory"
                    )
                elif (outcome := future.result()) is None:
                    handed_back.append(row)
                else:
                    yield outcome
                    while with_job and handed_back:  # one more worker may have the job now
                        submit(handed_back.popleft(), with_job=False)
    except KeyboardInterrupt:  # rows that cannot be called back are being paid for
        for future in as_completed([future for future in running if not future.cancel()]):
            if future.exception() is None and (outcome := future.result()):
                yield outcome
        raise
    finally:
        for future in running:
            future.cancel()
        del _jobs[key]


def _work(key: str, row: Row, payload: bytes | None, _try: str) -> Outcome | None:
    if job := _jobs.get(key):
        if job.process != os.getpid() and "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)  # a fork hangs on the threads that it did not inherit
        return job.explain(row)
    with _receiving:
        if key not in _received and payload is not None:
            for stale in list(_received)[: 1 - JOBS_KEPT]:
                del _received[stale]
            sent, meaning = cloudpickle.loads(payload)
            # This loads the model, so that a failure is not a row's. A function is the one that was sent.
            if sent.model.classifier.module is not None and sent.model.describe() != sent.description:
                raise ValueError(f"a worker has another version of the model {sent.model.name!r}")
            sent.model.classifier.meaning = meaning
            _received[key] = sent
        job = _received.get(key)
    return None if job is None else job.explain(row)
