"""The last calls of an explanation: they look for the flip and the sufficient set, and check near the input.

Each round, beam searches on the surrogate propose edits smaller than the best so far, and the batch with the
largest expected improvement is asked. Calls that the search has no use for go near the input.
"""

from collections.abc import Iterator

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.calls import Calls, Reason
from sparse_mobius.nearby.edits import Goal, goals
from sparse_mobius.nearby.surrogate import Surrogate
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import distinct_rows
from sparse_mobius.spectrum import Spectrum

ROUNDS = 6
NEAR_SHARE = 1 / 3
"""This share of the calls goes near the input in any case, but no more than this share of the features."""
STRONGEST, MOST_HIDDEN = 8, 4
"""Readers hide up to four features, often among the eight strongest."""
TRAINING_CALLS = 160
BEAM_WIDTH, BEAM_CELLS = (2, 16), 14_000
"""The beam is as wide as keeps its width times the number of terms and features under BEAM_CELLS."""
STRIDE = 5
"""After this many features, a beam takes two a step, then three, and so on."""
SHORTLIST, DRAWS = 48, 256
"""Expected improvements are estimated for so many masks a goal, from so many joint draws."""
DEGREES_OF_FREEDOM = 3
"""The surrogate's errors are drawn from Student's t: a search picks the masks on which it errs most."""
FIRST_EDIT, FLIP_WEIGHT = 2.0, 1.5
"""Finding any edit counts as shrinking one by the factor exp(FIRST_EDIT). The flip is what views show."""
SUPPORT_SHARES = (0.7, 0.95)
"""Where no call has changed the label, two tries hide these shares of the effects that favour it."""
LEAST_GAIN = 0.002
"""A call expected to gain less is better spent near the input."""


def explore(queries: Queries, spectrum: Spectrum, count: int, rng: np.random.Generator) -> None:
    """Make `count` more calls, or as many as the budget and the masks near the input allow."""
    end = len(queries) + min(count, queries.remaining)
    calls = queries.calls()
    effects = spectrum.banzhaf()
    if end > len(queries) and (wanted := goals(calls)):
        near = queries.unseen(near_masks(effects, count, rng))
        reserved = int(NEAR_SHARE * min(end - len(queries), calls.n))
        _search(queries, spectrum, wanted, near[:reserved], end, rng)
    queries.some_of(near_masks(effects, 8 * (end - len(queries)), rng), Reason.CHECK, end - len(queries))
    _confirm_edits(queries)


def _confirm_edits(queries: Queries) -> None:
    """An edit that the search did not better may be a rough call, whose label rounding could have changed."""
    precise: set[int | None] = {None}
    while rows := {goal.best_call(queries.calls()) for goal in goals(queries.calls())} - precise:
        queries.make_precise(np.array(list(rows)))
        precise |= rows


def near_masks(effects: Floats, count: int, rng: np.random.Generator) -> Masks:
    """Masks that readers try: the strongest few hidden, then `count` at random, half among the strongest."""
    n, order = len(effects), np.argsort(-np.abs(effects), kind="stable")
    hidden = [order[:size] for size in range(1, MOST_HIDDEN + 1)]
    for draw in range(count):
        among = order[:STRONGEST] if draw % 2 else order
        hidden.append(rng.choice(among, min(int(rng.integers(1, MOST_HIDDEN + 1)), n), replace=False))
    masks = np.ones((len(hidden), n), bool)
    for mask, features in zip(masks, hidden, strict=True):
        mask[features] = False
    return masks[distinct_rows(masks)]


def _search(
    queries: Queries,
    spectrum: Spectrum,
    wanted: list[Goal],
    opening: Masks,
    end: int,
    rng: np.random.Generator,
) -> None:
    """`wanted` is the flip, then the sufficient set. The `opening` masks join the first batch."""
    calls = queries.calls()
    known = np.flatnonzero(np.isfinite(_leads(calls)))
    # Small edits lie near the two ends.
    rows = known[np.argsort(-np.abs(calls.sizes[known] - calls.n / 2), kind="stable")[:TRAINING_CALLS]]
    surrogate = Surrogate(spectrum, calls.masks_at(rows), calls.values[rows], _leads(calls)[rows])
    if wanted[0].best_call(calls) is None:
        opening = queries.unseen(np.r_[opening, _without_support(surrogate.effects)])[: end - len(queries)]
    width = int(np.clip(BEAM_CELLS // (len(spectrum) + calls.n), *BEAM_WIDTH))
    for rounds_left in range(ROUNDS, 0, -1):
        start = len(queries)
        size = -(-(end - start - len(opening)) // rounds_left)
        options = [_options(queries, calls, surrogate, goal, width, rng) for goal in wanted]
        batch = np.concatenate([opening, *_best_batch(options, size)])
        if not len(batch):
            return
        queries.some_of(batch, Reason.CHECK)
        calls, opening = queries.calls(), opening[:0]
        if len(queries) >= end:
            return
        new = start + np.flatnonzero(np.isfinite(_leads(calls)[start:]))
        surrogate.learn(calls.masks_at(new), _leads(calls)[new])


def _without_support(effects: Floats) -> Masks:
    """Hide most of what speaks for the label. A fit that has never seen the label change predicts no flip."""
    order = np.argsort(-effects, kind="stable")
    support = np.cumsum(np.maximum(effects[order], 0))
    sizes = np.searchsorted(support, np.multiply(SUPPORT_SHARES, support[-1])) + 1
    return np.argsort(order) >= sizes[:, None]


def _leads(calls: Calls) -> Floats:
    assert calls.decisions is not None
    return calls.decisions[:, 2]


def _options(
    queries: Queries, calls: Calls, surrogate: Surrogate, goal: Goal, width: int, rng: np.random.Generator
) -> tuple[Masks, Floats]:
    """Masks worth asking, and (masks, DRAWS): how much each improves on the best, in draws of the lead."""
    n, row = calls.n, goal.best_call(calls)
    best = np.ones((1, n), bool) if row is None else goal.edited(calls.masks_at(slice(row, row + 1)))
    size = int(best.sum())
    steps = list(_beam(surrogate, goal, np.zeros((1, n), bool), size - 1, width))
    if size > 1:
        # One feature is added before pruning, so that it can take the place of two.
        larger = [edits for edits, _ in _beam(surrogate, goal, best, min(size + 1, n), width // 2)]
        steps += _beam(surrogate, goal, best, size // 2, width)
        steps += _beam(surrogate, goal, larger[0], max(size - 2, 1), width) if larger else []
    if not steps:
        return best[:0], np.zeros((0, DRAWS))
    edits, margins = map(np.concatenate, zip(*steps, strict=True))
    masks = goal.edited(edits)
    rows = distinct_rows(masks)
    fresh = {mask.tobytes() for mask in queries.unseen(masks[rows])}
    rows = rows[(edits[rows].sum(1) < size) & [mask.tobytes() in fresh for mask in masks[rows]]]
    # The root favours the sure step, so that the search ends at the very smallest edit.
    gains = np.sqrt(np.log((size + 1) / (edits[rows].sum(1) + 1)) + FIRST_EDIT * (row is None))
    gains *= FLIP_WEIGHT if goal.hides else 1
    chances = (1 + np.tanh(0.85 * margins[rows] / surrogate.deviations(masks[rows]))) / 2  # ≈ the normal's
    shortlist = np.argsort(-gains * chances, kind="stable")[:SHORTLIST]
    rows, gains = rows[shortlist], gains[shortlist]
    errors = np.linalg.cholesky(surrogate.covariance(masks[rows])) @ rng.standard_normal((len(rows), DRAWS))
    errors /= np.sqrt(rng.chisquare(DEGREES_OF_FREEDOM, DRAWS) / DEGREES_OF_FREEDOM)
    return masks[rows], gains[:, None] * (margins[rows, None] + errors > 0)


def _beam(
    surrogate: Surrogate, goal: Goal, edits: Masks, last: int, width: int
) -> Iterator[tuple[Masks, Floats]]:
    """Grow or shrink edits to `last` features. Each step yields the best of its size, and their margins."""
    first = size = int(edits[0].sum())
    grows = last > first
    leads, changes = surrogate.predict(goal.edited(edits))
    while size != last and last >= 0:
        margins = np.where(edits == grows, -np.inf, goal.margin(leads[:, None] + changes))
        stride = min(1 + abs(size - first) // STRIDE, abs(last - size))
        if stride == 1:
            cells = np.argsort(-margins, axis=None, kind="stable")[: 2 * width]
            parents, toggled = np.divmod(cells[np.isfinite(margins.flat[cells])], surrogate.n)
            edits, toggled = edits[parents], toggled[:, None]
        else:
            edits, toggled = edits.copy(), np.argsort(-margins, axis=1, kind="stable")[:, :stride]
        np.put_along_axis(edits, toggled, grows, axis=1)
        edits = edits[distinct_rows(edits)[:width]]
        size += stride if grows else -stride
        leads, changes = surrogate.predict(goal.edited(edits))
        yield edits, goal.margin(leads)


def _best_batch(options: list[tuple[Masks, Floats]], size: int) -> Iterator[Masks]:
    """Greedily, the masks that add most to the expected improvement of the whole batch."""
    masks, gains = map(np.concatenate, zip(*options, strict=True))
    goal = np.repeat(np.arange(len(options)), [len(each) for each, _ in options])
    for _ in range(min(size, len(masks))):
        row = gains.mean(1).argmax()
        if gains[row].mean() < LEAST_GAIN:
            return
        yield masks[row : row + 1]
        gains[goal == goal[row]] = np.maximum(gains[goal == goal[row]] - gains[row], 0)
