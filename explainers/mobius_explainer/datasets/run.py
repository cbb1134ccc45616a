"""A run over many rows: check that it may go on from what is stored, then explain the rest."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

lazy from tqdm.auto import tqdm

from mobius_explainer.attempt import QUIET_SECONDS, OtherModelError, announcements
from mobius_explainer.base import BaseExplainer
from mobius_explainer.datasets.batches import explain_here
from mobius_explainer.datasets.results import Explanations
from mobius_explainer.datasets.resume import resumed
from mobius_explainer.datasets.rows import Rows
from mobius_explainer.datasets.store import FILES, MAX_ROWS, Manifest, Store, open_folder
from mobius_explainer.datasets.workers import Job, explain_on
from mobius_explainer.files import StrPath, check_not_inputs
from mobius_explainer.paid import PaidCalls
from mobius_explainer.request import Request
from mobius_explainer.wording import count, one_line
from mobius_models.scales import find_targets
from sparse_mobius.checks import whole_number

IN_FLIGHT = 128
TRIAL_ROWS = 8
OUTAGE_ROWS = 3
"""A server that fails so many rows running would fail them all, each after its retries."""


def as_rows(inputs: Any, limit: int | None, *columns: str | None) -> Rows:
    """`columns` are those of the inputs, pairs and labels, the split, and the references."""
    if isinstance(inputs, Iterator):  # rows are read more than once
        inputs = list(islice(inputs, limit or MAX_ROWS + 1))
    return inputs if isinstance(inputs, Rows) else Rows(inputs, *columns[:4], reference_column=columns[4])


@dataclass
class Run:
    model: BaseExplainer
    request: Request
    given: frozenset[str]
    """The fields of the request that the user set. A folder of version 1 supplies the others."""
    limit: int | None
    executor: Any
    in_flight: int = IN_FLIGHT
    draws: bool = False
    """Whether every row's drawn model is sure to be wanted, as it is for the findings."""

    def __post_init__(self) -> None:
        if self.limit is not None:
            whole_number("limit", self.limit, 1)
        whole_number("in_flight", self.in_flight, 1)
        if hasattr(self.executor, "get_executor"):
            self.executor = self.executor.get_executor(pure=False)
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise TypeError(f"executor must be a concurrent.futures.Executor; got {self.executor!r:.60}")

    def into(self, out: StrPath, rows: Rows) -> Explanations:
        folder = Path(out).expanduser()
        job = self._job(PaidCalls(folder), rows)
        check_not_inputs([folder / name for name in FILES], rows.paths())
        with open_folder(folder) as store:
            try:
                job, manifest = resumed(store, job, self.given, rows, self.limit)
            except OtherModelError as error:
                advice = "choose another folder, or delete this one to start again"
                raise OtherModelError(f"the folder {out} holds {error}: {advice}") from None
            return self._finish(store, job, manifest, rows)

    def in_memory(self, rows: Rows) -> Explanations:
        """A run that is stopped stays with the explainer, for the next try on the same rows."""
        job, store = self._job(self.model.paid_calls, rows), vars(self.model).get("_stopped", Store())
        try:
            job, manifest = resumed(store, job, self.given, rows, self.limit)
        except OtherModelError:
            job, manifest = resumed(store := Store(), job, self.given, rows, self.limit)
        try:
            results = self._finish(store, job, manifest, rows)
        except BaseException:
            vars(self.model)["_stopped"] = store
            raise
        vars(self.model).pop("_stopped", None)
        return results

    def _job(self, store: PaidCalls, rows: Rows) -> Job:
        """A wrong option is one error here, and not a failure of every row."""
        request = self.request
        labels = self.model.classifier_for(request).labels
        if request.target is not None and labels:
            find_targets(request.target, labels)
        job = Job(self.model, request, store, None, self.model.describe(), self.draws)
        refusal = None
        for row in islice((row for row in rows if row.x is not None), TRIAL_ROWS):
            if request.reference is not None and row.reference is not None:
                raise ValueError("give reference= for all the rows, or a column of references, but not both")
            with suppress(ValueError, OSError):  # a row that cannot be read says nothing of the options
                attempt = job.attempt(row)
                if (error := _cannot_cut(self.model, attempt.x, attempt.request)) is None:
                    return job
                features_fail = not _cannot_cut(
                    self.model, attempt.x, replace(attempt.request, features=None)
                )
                texts_fail = isinstance(attempt.x, str) and _cannot_cut(
                    self.model, "any text", Request(answer=request.answer)
                )
                if features_fail or texts_fail:
                    refusal = refusal or error
        if refusal:
            raise refusal
        return job

    def _finish(self, store: Store, job: Job, manifest: Manifest, rows: Rows) -> Explanations:
        served, failed_before, outage = announcements(job.model, job.request, 1), store.errors, 0
        store.manifest, store.errors = manifest, {}  # rows that failed are tried again
        store.save_manifest()
        store.tidy()
        done = sum(row < manifest.rows for row in store) + len(manifest.skipped)
        rest = (row for row in islice(rows, manifest.rows) if row.x is not None and row.number not in store)
        if self.executor is None:
            outcomes = explain_here(job, rest)
        else:
            outcomes = explain_on(self.executor, job, rest, self.in_flight)
        bar = tqdm(
            desc="Explaining",
            total=manifest.rows,
            initial=done,
            unit=" rows",
            delay=QUIET_SECONDS,
            disable=not self.model.progress,
        )
        usage = Counter[str]()
        with closing(outcomes), bar:
            for outcome in outcomes:
                if outcome.error:
                    store.fail(outcome.row, outcome.error)
                    outage += outcome.error.startswith("OSError") and outcome.row not in failed_before
                    if served and outage == OUTAGE_ROWS:
                        raise OSError(f"stopped after {outage} rows in a row failed. {outcome.error}")
                else:
                    outage = 0
                    usage.update(outcome.usage)
                    if not manifest.labels:
                        manifest.labels, manifest.mirrored = list(outcome.labels), outcome.mirrored
                        store.save_manifest()
                    store.add(outcome.row, outcome.line)
                bar.update()
        store.tidy()
        if usage:
            used = ", ".join(f"{number:,} {kind}" for kind, number in usage.items())
            print(f"The explained rows used {used}.", file=sys.stderr)

        results = Explanations(store)
        if errors := results.errors:
            row, cause = next(iter(errors.items()))
            failed = f"{len(errors):,} of {count(len(results), 'row')} failed"
            warnings.warn(f"{failed}. Row {row}: {one_line(cause)}", stacklevel=4)
        return results


def _cannot_cut(model: BaseExplainer, x: Any, request: Request) -> Exception | None:
    """Why an input cannot be cut into features, if so. The model is not called, even for an answer."""
    try:
        model.classifier_for(replace(request, answer=request.answer and "any")).mask(x, request.features)
    except Exception as error:
        return error
    return None
