"""A run over many rows: check that it may go on from what is stored, then explain the rest."""

import inspect
import json
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing
from itertools import islice
from numbers import Integral
from typing import Any

lazy from tqdm.auto import tqdm

from mobius_explainer.datasets.results import Explanations
from mobius_explainer.datasets.rows import Row, Rows, digest
from mobius_explainer.datasets.store import MAX_ROWS, Manifest, Store, open_store
from mobius_explainer.datasets.workers import Job, explain_on
from mobius_explainer.explanation import Explanation
from mobius_explainer.files import StrPath
from mobius_explainer.wording import count, one_line
from mobius_models.scales import find_target
lazy from mobius_explainer.explainer import MobiusExplainer

IN_FLIGHT = 128
SOLVER_OPTIONS = ("budget", "method", "weighting", "seed", "target_r2", "max_order", "sparsity", "noise")
ELSEWHERE = "choose another folder, or delete this one to start again"


def explain_many(
    explainer: MobiusExplainer,
    inputs: Any,
    *,
    column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    out: StrPath | None = None,
    executor: Executor | None = None,
    in_flight: int = IN_FLIGHT,
    **options: Any,
) -> Explanations:
    """Explain each row as a call of the explainer would. A bad row is recorded, and the rest go on.

    Args:
        inputs: a list of inputs or of dicts; a `datasets.Dataset` or a pandas table; a CSV, TSV, JSON Lines,
            Parquet or text file; a folder of images; or the name of a data set on the Hub.
        column: the one that holds the inputs. By default "text", or else "image".
        pair_column: the second text of a pair.
        label_column: the true labels, for the terms behind wrong predictions.
        split: of a data set that has several.
        limit: only the first so many rows.
        out: a folder that takes each result as it is done, and from which a stopped run goes on.
        executor: a `concurrent.futures.Executor` or a Dask client, whose workers share the rows.
        in_flight: the most rows that the executor holds at once.
        options: `target`, `features`, `budget`, `seed` and the others of a single call.
    """
    for name, value in ("limit", 1 if limit is None else limit), ("in_flight", in_flight):
        if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
            raise ValueError(f"{name} must be a whole number, 1 or more; got {value!r}")
    if executor is not None and hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if not isinstance(executor, Executor | None):
        raise TypeError(f"executor must be a concurrent.futures.Executor; got {executor!r:.60}")
    job = Job(_quiet(explainer), _checked(explainer, options), explainer.describe())
    if isinstance(inputs, Iterator):  # rows are read more than once
        inputs = list(islice(inputs, limit or MAX_ROWS + 1))
    rows = inputs if isinstance(inputs, Rows) else Rows(inputs, column, pair_column, label_column, split)

    with open_store(out) as store:
        _begin(store, job, rows, limit, f"the folder {out}")
        _explain_rest(store, job, rows, executor, in_flight, explainer.progress)
    results = Explanations(store)
    if errors := results.errors:
        row, cause = next(iter(errors.items()))
        failed = f"{len(errors):,} of {count(len(results), 'row')} failed"
        warnings.warn(f"{failed}. Row {row}: {one_line(cause)}", stacklevel=3)
    return results


def _quiet(explainer: MobiusExplainer) -> MobiusExplainer:
    """The same loaded model without a bar for each row. `copy` would load it again."""
    twin = object.__new__(type(explainer))
    vars(twin).update(vars(explainer), progress=False)
    return twin


def _checked(explainer: MobiusExplainer, options: dict[str, Any]) -> dict[str, Any]:
    """All the options of a call. A wrong one is an error now, and not a failure of every row."""
    call = inspect.signature(explainer).bind(None, **options)
    call.apply_defaults()
    complete = dict(list(call.arguments.items())[1:])
    stand_in = MobiusExplainer(lambda texts: [len(text) for text in texts], progress=False)
    stand_in("word", **{name: value for name, value in complete.items() if name in SOLVER_OPTIONS})
    labels = explainer.classifier.labels
    if complete["target"] is not None and labels:
        find_target(complete["target"], labels)
    return complete


def _begin(store: Store, job: Job, rows: Rows, limit: int | None, place: str) -> None:
    """Read all the rows once, before anything is written or spent."""

    def plain(value: Any) -> Any:
        return value.item() if getattr(value, "ndim", None) == 0 else digest(value)

    settings = json.loads(json.dumps(job.model | job.options, default=plain))
    before, last = store.manifest, max(store, default=-1)
    manifest = Manifest(settings, class_names=rows.class_names)
    if last >= 0:
        manifest.labels, manifest.mirrored = before.labels, before.mirrored
        if changed := [name for name in settings if settings[name] != before.settings.get(name)]:
            name = changed[0]
            raise ValueError(
                f"{place} holds a run with other settings, {name}={before.settings.get(name)!r:.200} "
                f"and not {settings[name]!r:.200}: {ELSEWHERE}"
            )

    seen, first, labels = 0, next(iter(store), None), []
    for row in islice(rows, limit and max(limit, last + 1)):
        if (seen := seen + 1) > MAX_ROWS:
            raise ValueError(f"a run takes at most {MAX_ROWS:,} rows: give a limit, or split the input")
        if row.number in store and store.read(row.number).get("input") != row.digest():
            raise ValueError(
                f"{place} holds a run on other input, row {row.number} being different: {ELSEWHERE}"
            )
        if row.number == first and not _same_function(job, store, row):
            raise ValueError(f"{place} holds a run of another model, whose outputs differ: {ELSEWHERE}")
        if limit is None or row.number < limit:
            labels.append(row.label)
            manifest.skipped += [row.number] * (row.x is None)
    if seen <= last:
        raise ValueError(
            f"{place} holds a run on other input, with more than {count(seen, 'row')}: {ELSEWHERE}"
        )
    manifest.rows, manifest.true_labels = len(labels), labels if any(labels) else []

    store.manifest, store.errors = manifest, {}  # rows that failed are tried again
    store.save_manifest()
    store.tidy()


def _same_function(job: Job, store: Store, row: Row) -> bool:
    """A module is known by its weights. A callable has to be asked, since it may hold anything."""
    if job.explainer.classifier.module is not None:
        return True
    try:
        job.explainer.attach(Explanation.from_dict(store.read(row.number)), row.input)
    except ValueError:
        first, second = (job.explainer.oracle(row.input, features=job.options["features"]) for _ in range(2))
        return first.prediction != second.prediction  # a noisy one does not even agree with itself
    return True


def _explain_rest(
    store: Store, job: Job, rows: Rows, executor: Executor | None, in_flight: int, progress: bool
) -> None:
    manifest = store.manifest
    rest = (row for row in islice(rows, manifest.rows) if row.x is not None and row.number not in store)
    if executor is None:
        outcomes = (job.explain(row) for row in rest)
    else:
        outcomes = explain_on(executor, job, rest, in_flight)
    done = sum(row < manifest.rows for row in store) + len(manifest.skipped)
    bar = tqdm(
        desc="Explaining", total=manifest.rows, initial=done, unit=" rows", delay=2, disable=not progress
    )
    with closing(outcomes), bar:
        for outcome in outcomes:
            if outcome.error:
                store.fail(outcome.row, outcome.error)
            else:
                if not manifest.labels:
                    manifest.labels, manifest.mirrored = list(outcome.labels), outcome.mirrored
                    store.save_manifest()
                store.add(outcome.row, outcome.line)
            bar.update()
    store.tidy()
