"""How a sparse solver ends: its terms are confirmed on fresh masks, or else refitted and scored.

A solver stops with `reserve(queries)` calls left and returns `conclude(...)`. One that can go on after a
failed check calls `confirm(...)` on the way.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.queries import Calls, Queries
from sparse_mobius.sampling import end_masks, probe_masks, random_masks, sized_masks
from sparse_mobius.scores import r_squared, tolerance
from sparse_mobius.solvers import Settings, Solution, dense
from sparse_mobius.solvers.refit import FLOAT32_ROUNDING, least_squares, residuals, rounding
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.terms import TermTable
from sparse_mobius.transform import CALL_CEILING
lazy from sparse_mobius.solvers.bayes import fit_calls

PROBES = 128
FEWEST_PROBES = 16
SMALL_ORDER = 4
"""Random masks keep a term of this many features often enough to test it."""
SCORING_CALLS = 512
BAYES_CALLS = 1024
BAYES_FEATURES = 2048
GOOD_R2 = 0.99
BLIND = 1e-3
"""Masks on which less than this share of the variance shows are taken to see nothing."""


def reserve(queries: Queries) -> int:
    """How many of `queries.remaining` a solver must leave for `conclude`."""
    return min(max(queries.budget // 5, FEWEST_PROBES + 8), SCORING_CALLS + PROBES, queries.budget)


def table_within(queries: Queries, settings: Settings, calls: int) -> bool:
    """Whether the whole table takes at most this many calls. It is no answer for a noisy f."""
    return 1 << queries.n <= min(calls, queries.budget, 1 << dense.MAX_FEATURES) and not settings.noise


def confirm(
    queries: Queries, terms: Mapping[Term, float], settings: Settings, agreed: int = 0, since: int = 0
) -> Solution | None:
    """The exact solution, if the terms agree with every call made and with fresh masks of all sizes.

    Nothing is spent on terms that disagree with a call made; else at most 2 * PROBES + 2 calls are.
    The solver has itself found that the calls from number `since` up to `agreed` agree.
    """
    n = queries.n
    if _is_complete(queries):
        return dense.solve(queries, settings)
    calls = queries.calls()
    error = rounding(calls.values)
    spectrum = Spectrum(terms, n)
    if error > tolerance(calls.values):
        # Each value was read from a few rounded calls; all of them together pin it down.
        spectrum, agreed = least_squares(spectrum, calls), since
    spectrum = Spectrum({term: value for term, value in spectrum.items() if abs(value) > error}, n)
    others = np.r_[:since, agreed : len(calls)]
    unchecked = Calls(n, calls.packed[others], calls.values[others])
    if any(np.abs(block).max() > error for block in residuals(spectrum, unchecked)):
        return None

    rng = np.random.default_rng([settings.seed, len(queries), 1])
    _ask(queries, end_masks(n), 2)
    # Two large terms that cancel show only on masks that hide next to nothing, so those get calls too.
    pools = min(n, PROBES, max(queries.remaining - PROBES, queries.remaining // 2))
    count = min(max(queries.remaining - pools, FEWEST_PROBES), PROBES)
    alone = queries.unseen(_largest_terms(spectrum))[: count // 4]
    probes = _ask(queries, np.r_[alone, probe_masks(n, PROBES * (1 if n > 20 else 8), rng)], count)
    pools = max(min(pools, queries.remaining), 1)
    _ask(queries, rng.permutation(n) % pools != np.arange(pools)[:, None], pools)
    if _is_complete(queries):
        return dense.solve(queries, settings)
    fresh = queries.calls(len(calls))
    error = rounding(np.concatenate([calls.values, fresh.values]))
    if len(probes) < FEWEST_PROBES or np.abs(fresh.values - spectrum(fresh.masks)).max() > error:
        return None
    return Solution(spectrum, r2=1.0, exact=True)


def conclude(queries: Queries, terms: Mapping[Term, float], settings: Settings, reason: str = "") -> Solution:
    """The terms as an exact solution if they are one, else the best refit with its score on fresh masks.

    `reason` is a sentence on why the solver stopped. By default it ran out of calls.
    """
    n = queries.n
    if table_within(queries, settings, 4 * max(len(queries), BAYES_CALLS)):
        return dense.solve(queries, settings)
    _ask(queries, end_masks(n), 2)
    before = len(queries)
    if solution := confirm(queries, terms, settings):
        return solution

    rng = np.random.default_rng([settings.seed, len(queries), 2])
    known = queries.calls()
    # A failed check may have used the last calls. They are as fresh as any, so long as no fit sees them.
    start = len(queries) if queries.remaining >= FEWEST_PROBES else before
    seen = Calls(n, known.packed[:start], known.values[:start])
    test = _Test.draw(queries, start, settings, rng)
    stop = len(queries)

    found = Spectrum(terms, n)
    best = max(_refit(found, seen), found, key=test.score)
    if test.score(best) < GOOD_R2 and n <= BAYES_FEATURES:
        best = max(best, _bayes_fit(queries, seen, settings, rng), key=test.score)

    r2 = test.score(best)
    if r2 > 1 - BLIND:
        # What the fresh masks all missed may still show on a call made.
        r2 = min(r2, r_squared(known.values, known.values - _misfit(best, known)))
    errors = np.full(len(queries), np.nan)
    errors[start:stop] = test.values - best(test.masks)
    return Solution(best, r2, False, _message(queries, reason, len(test.values)), errors)


@dataclass(frozen=True)
class _Test:
    """Held-out calls: probes of all sizes, then `typical` ones drawn from the weighting."""

    masks: Masks
    values: Floats
    typical: Masks

    @classmethod
    def draw(cls, queries: Queries, start: int, settings: Settings, rng: np.random.Generator) -> _Test:
        count = min(reserve(queries), queries.remaining)
        _ask(queries, probe_masks(queries.n, count // 5, rng), count // 5)
        probes = len(queries) - start
        _ask_typical(queries, count - count // 5, settings, rng)
        calls = queries.calls(start)
        return cls(calls.masks, calls.values, np.arange(len(calls)) >= probes)

    def score(self, spectrum: Spectrum) -> float:
        """R² on the typical masks, unless they see nothing of f or of the error: large terms hide there."""
        if len(self.values) < 2:
            return 0.0
        predicted = spectrum(self.masks)
        overall = r_squared(self.values, predicted)
        values = self.values[self.typical]
        if len(values) < 2 or values.var() <= BLIND * self.values.var():
            return overall
        typical = r_squared(values, predicted[self.typical])
        return min(typical, overall) if typical > 1 - BLIND else typical


def _largest_terms(spectrum: Spectrum) -> Masks:
    """As masks. A term S can pass for S with either of two more features, except where both are hidden."""
    terms = [term for term in list(spectrum)[::-1][:PROBES] if len(term) > SMALL_ORDER]
    return TermTable(terms, spectrum.n).incidence()


def _misfit(spectrum: Spectrum, calls: Calls) -> Floats:
    return np.concatenate(list(residuals(spectrum, calls)))


def _refit(spectrum: Spectrum, calls: Calls) -> Spectrum:
    """Least squares, with a constant for the mean of the terms missed where that is more than noise."""
    spectrum = least_squares(spectrum, calls)
    misfit = _misfit(spectrum, calls)
    noise = 4 * misfit.std() / len(calls) ** 0.5 + FLOAT32_ROUNDING * np.abs(calls.values).max()
    if abs(misfit.mean()) <= noise:
        return spectrum
    return least_squares(Spectrum([((), misfit.mean()), *spectrum.items()], calls.n), calls)


def _bayes_fit(queries: Queries, seen: Calls, settings: Settings, rng: np.random.Generator) -> Spectrum:
    """Fit new typical masks, which teach more than a design's, and fill up with the calls made."""
    new = _ask_typical(queries, BAYES_CALLS, settings, rng)
    sizes = np.bitwise_count(seen.packed).sum(1)
    ends = (sizes == 0) | (sizes == seen.n)
    rows = np.argsort(np.where(ends, -1, rng.random(len(seen))))[: BAYES_CALLS + 2 - len(new)]
    masks = np.concatenate([seen.masks_at(rows), new])
    return fit_calls(masks, queries(masks), settings)


def _ask_typical(queries: Queries, count: int, settings: Settings, rng: np.random.Generator) -> Masks:
    n, count = queries.n, min(count, queries.remaining)
    drawn = count * (1 if n > 20 else 8)  # few features repeat their masks
    if settings.weighting == "shapley":
        return _ask(queries, sized_masks(n, rng.integers(n + 1, size=drawn), rng), count)
    return _ask(queries, random_masks(n, drawn, rng), count)


def _ask(queries: Queries, masks: Masks, count: int) -> Masks:
    """Ask for the first `count` unseen masks, or as many as the budget allows, and return those."""
    new = queries.unseen(masks)[: min(count, queries.remaining)]
    queries(new)
    return new


def _is_complete(queries: Queries) -> bool:
    return queries.n <= dense.MAX_FEATURES and len(queries) == 1 << queries.n <= queries.budget


def _message(queries: Queries, reason: str, held_out: int) -> str:
    if not reason and queries.budget == CALL_CEILING:
        reason = f"Going on would pass the ceiling of {CALL_CEILING:,} calls: f may not be sparse."
    elif not reason:
        reason = f"The budget of {queries.budget:,} calls was too small to find and confirm every term."
    if held_out < 2:
        return f"{reason} No calls were left to measure r2, which is given as 0."
    return f"{reason} This is the best refit; r2 is measured on {held_out:,} fresh masks."
