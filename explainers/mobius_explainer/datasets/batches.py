"""Short rows share a function's batches, since each batch has a fixed cost, such as a round trip."""

from collections.abc import Generator, Iterable
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mobius_explainer.attempt import Attempt
from mobius_explainer.datasets.rows import Row
from mobius_explainer.datasets.workers import Job, Outcome
from mobius_explainer.paid import Paid
from mobius_models.callables import CallableClassifier, CallableText
from mobius_models.text.strings import MaskedStrings
from sparse_mobius.request import SPARSE_METHODS
from sparse_mobius.sampling import all_masks
from sparse_mobius.stopping import AUTO_TABLE

BATCH = MaskedStrings.batch_size
GROWTH = 4
"""A batch holds at most one row for every so many seen, so that the first results come at once."""
SHORT_CHARACTERS = 1000


class _Table(NamedTuple):
    """A row that will ask for every mask, so that its inputs are known beforehand."""

    row: Row
    attempt: Attempt
    masked: CallableText
    inputs: dict[bytes, Any]
    """By key. The whole input is the last."""


def explain_here(job: Job, rows: Iterable[Row]) -> Generator[Outcome]:
    """Outcomes in order. Rows share batches only if the function gives in one what it gives alone."""
    request, group, sharing = job.request, list[_Table](), None
    possible = isinstance(job.model.classifier, CallableClassifier) and request.method not in SPARSE_METHODS
    try:
        for seen, row in enumerate(chain(rows, [None])):
            table = _table(job, row) if row and possible and sharing is not False else None
            size = sum(len(each.inputs) for each in [*group, table] if each)
            if table is None or size > BATCH or len(group) >= seen // GROWTH:
                if len(group) > 1 and sharing is not False:
                    with suppress(Exception):  # alone, the row that is to blame fails by itself
                        sharing = _pay(group, trusted=bool(sharing))
                while group:
                    yield job.explain(*group.pop(0)[:2])
            if table:
                group.append(table)
            elif row:
                yield job.explain(row)
    finally:
        for each in group:
            each.attempt.save()


def _table(job: Job, row: Row) -> _Table | None:
    with suppress(Exception):
        attempt = job.attempt(row)
        request = attempt.request
        short = isinstance(attempt.x, str | tuple) and len("".join(attempt.x)) <= SHORT_CHARACTERS
        if short and request.against is None and not attempt.has_failed():
            masked = job.model.classifier_for(request).mask(attempt.x, request.features)
            n = len(masked.layout.labels)
            if isinstance(masked, CallableText) and 1 << n <= min(AUTO_TABLE, request.most_calls):
                masks = all_masks(n)
                return _Table(
                    row, attempt, masked, dict(zip(masked.keys(masks), masked.inputs(masks), strict=True))
                )
    return None


def _pay(group: list[_Table], trusted: bool) -> bool:
    """Make the rows' calls in one batch. Until `trusted`, one input also goes alone, and must agree."""
    score, inputs = group[0].masked.score, {key: x for table in group for key, x in table.inputs.items()}
    whole = next(reversed(group[0].inputs))
    alone = None if trusted else score([inputs[whole]])[0]
    replies: Paid = dict(zip(inputs, score(list(inputs.values())), strict=True))
    agrees = alone is None or np.array_equal(alone, replies[whole])
    for table in group:
        keys = list(table.inputs) if agrees else list(table.inputs)[1:-1]  # then the two ends go alone
        table.attempt.paid[0].update((key, replies[key]) for key in keys if np.isfinite(replies[key]).all())
    return agrees
