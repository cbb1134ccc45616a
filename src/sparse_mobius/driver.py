"""The one loop: spend the budget, fit, score on unseen calls, check, and stop.

It alone decides `r2` and `exact`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparse_mobius import held_out
from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.calls import Reason
from sparse_mobius.exactness import Checker
from sparse_mobius.noise import MORE_REPEATS, REPEATS, measure_noise
from sparse_mobius.queries import TABLE_FEATURES, Queries
from sparse_mobius.recovery import Recovery
from sparse_mobius.refit import residuals
from sparse_mobius.request import CALL_CEILING, DEFAULT_BUDGET, SPARSE_METHODS, Request
from sparse_mobius.sampling import all_masks, end_masks, probe_masks, typical_masks
from sparse_mobius.scores import r_squared, rounding
from sparse_mobius.solvers import Proposal, Solver, dense
from sparse_mobius.solvers.sparse import SparseSolver
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.stopping import AUTO_TABLE, REFERENCE_MASKS, Stopping
lazy from sparse_mobius.nearby.search import explore
lazy from sparse_mobius.solvers import adaptive, smt
lazy from sparse_mobius.solvers.bayes.solver import BayesSolver
lazy from sparse_mobius.solvers.smt.design import fixed_groups

FEWEST_CALLS = 16
HELD_OUT_SHARE, HELD_OUT = 1 / 6, (8, 512)
"""The typical calls that score a fit."""
OTHER_SIZES_SHARE = 0.025
"""Held-out calls of other sizes, which give the error away from the typical masks."""
NEAR_SHARE, NEAR_CALLS = 1 / 5, 24
"""The checks near the input: a share of a small budget, or this many."""
QUICK_CHECK = 40
"""The calls that terms without residual are checked on, where the user has asked to stop early."""
SPARSE_RESERVE_SHARE, SPARSE_RESERVE = 1 / 5, (24, 1024)
"""What a sparse method leaves for checking and scoring."""
SMALL_TABLE = 128
"""The checks of a sparse method would ask for all of a table this small."""
GOOD_R2, FALLBACK_FEATURES, FALLBACK_CALLS = 0.99, 2048, 1024
"""A sparse method's refit below this R² competes with a bayes fit, on up to so many features and calls."""
TWINS = 1024


class _Fit(NamedTuple):
    spectrum: Spectrum
    errors: Floats
    """For each call so far: the error before the fit had seen it, or NaN."""


class Driver:
    def __init__(
        self, queries: Queries, request: Request, positions: Floats | None, device: str, near_input: bool
    ) -> None:
        self._queries, self._request, self._positions, self._device = queries, request, positions, device
        self._rng = np.random.default_rng([request.seed, len(queries)])
        self._method = request.method
        self._near_calls = min(int(NEAR_SHARE * queries.remaining), NEAR_CALLS) * near_input
        uniform = request.weighting == "uniform"
        self._checker = Checker(queries, self._rng, Reason.TYPICAL if uniform else Reason.CHECK)
        if request.noise is not None:
            queries.noise = request.noise

    def run(self) -> Recovery:
        queries, request, n = self._queries, self._request, self._queries.n
        if request.method in SPARSE_METHODS:
            return self._run_sparse()
        if request.method == "dense":
            _check_table(queries)
        most = AUTO_TABLE if request.budget == "auto" and request.method != "dense" else queries.budget
        if queries.table_within(most):
            self._method = "bayes" if request.method == "bayes" else "dense"
            return self._whole_table()
        if queries.budget < FEWEST_CALLS:
            least = min(FEWEST_CALLS, 1 << n)
            raise ValueError(
                f"budget={queries.budget} is too small: {n} features need at least {least} calls"
            )
        self._method = "bayes"
        queries.start_fitting()
        return self._run_rounds(BayesSolver(queries, request, self._positions, self._device, self._rng))

    def _run_rounds(self, solver: Solver) -> Recovery:
        queries, stopping = (
            self._queries,
            Stopping(self._request, self._queries.n, len(self._queries), self._last_call()),
        )
        reference = self._typical(REFERENCE_MASKS * stopping.watches_picture)
        while True:
            goal = stopping.next_goal()
            count = int(np.clip(HELD_OUT_SHARE * goal, *HELD_OUT))
            others = round(OTHER_SIZES_SHARE * goal) * (self._request.weighting == "uniform")
            if recovery := self._search(solver, goal - count - others):
                return recovery
            errors, picture = self._test(solver, goal, count, others, reference)
            if stopping.is_due(held_out.score(queries.calls(), errors), picture):
                fit = self._fit(solver, errors)
                if stopping.accepts(self._score(fit).r2):
                    return self._conclude(fit, stopping.caution, stopping.reason)

    def _run_sparse(self) -> Recovery:
        queries, request, n = self._queries, self._request, self._queries.n
        if queries.table_within(SMALL_TABLE):
            return self._whole_table()
        reserve = int(np.clip(SPARSE_RESERVE_SHARE * queries.budget, *SPARSE_RESERVE))
        room = self._last_call() - len(queries) - SPARSE_RESERVE[1]
        if groups := fixed_groups(n, request, room) if request.method == "smt" else []:
            design = [(group.masks(), Reason.CHOSEN) for group in groups]
            queries.at_once([(end_masks(n), Reason.CHECK), *self._checker.masks_ahead(), *design])
        queries.some_of(end_masks(n), Reason.CHECK)
        solver = SparseSolver(
            smt.propose(queries, request, groups)
            if request.method == "smt"
            else adaptive.propose(queries, request)
        )
        if recovery := self._search(solver, self._last_call() - reserve):
            return recovery
        if queries.table_within(4 * max(len(queries), DEFAULT_BUDGET)) and not request.noise:
            return self._whole_table()

        count = min(reserve * 4 // 5, HELD_OUT[1])

        def scored(each: Solver, calls: int) -> _Fit:
            goal = min(len(queries) + calls + count // 4, self._last_call())
            return self._fit(each, self._test(each, goal, count, count // 4, self._typical(0))[0])

        fit = scored(solver, count)
        if self._score(fit).r2 < GOOD_R2 and n <= FALLBACK_FEATURES and len(queries) > count + FEWEST_CALLS:
            rival = BayesSolver(queries, request, self._positions, self._device, self._rng, FALLBACK_CALLS)
            fit = max(fit, scored(rival, FALLBACK_CALLS), key=lambda each: self._score(each).r2)
        return self._conclude(fit, f"{solver.reason or _out_of_calls(request)} This is the best refit.")

    def _search(self, solver: Solver, total: int) -> Recovery | None:
        """Let the solver make calls up to `total`. Terms that pass their checks on the way end the run."""
        while True:
            with self._queries.up_to(total):
                proposal = solver.search()
            if proposal is None:
                return None
            if recovery := self._confirm(proposal):
                return recovery

    def _confirm(self, proposal: Proposal) -> Recovery | None:
        queries, request = self._queries, self._request
        if (spectrum := self._checker.agreeing_spectrum(proposal)) is None:
            return None
        made, last = len(queries), queries.budget - self._near_calls
        early = request.method not in SPARSE_METHODS and (request.budget == "auto" or request.target_r2)
        with queries.up_to(min(made + QUICK_CHECK, last) if early else last):
            agreed = self._checker.check(spectrum)
        if queries.table_within(len(queries)):
            return self._whole_table()
        if agreed is None or (len(queries) == made and agreed < self._checker.needed):
            return None
        self._explore(spectrum)
        calls = queries.calls()
        if np.abs(residuals(spectrum, calls.take(np.arange(made, len(calls))))).max(initial=0) > rounding(
            calls.values
        ):
            return None
        exact, errors = agreed >= self._checker.needed, np.where(np.arange(len(calls)) < made, np.nan, 0)
        message = "" if exact else self._checker.shortfall(agreed)
        stopped = "Stopped because a few terms explain every call." * (request.budget == "auto")
        return Recovery(spectrum, 1.0, exact, self._method, message, calls, errors, stopped=stopped)

    def _whole_table(self) -> Recovery:
        queries = self._queries
        if self._request.method not in SPARSE_METHODS:
            queries.make_precise()
        queries(all_masks(queries.n))
        calls = queries.calls()
        spectrum, errors = dense.table_spectrum(calls), np.full(len(calls), np.nan)
        noise = most_noise = queries.noise
        # Noise leaves no term at zero, so a table with many such needs no call twice.
        if noise is None and 2 * len(spectrum) > len(calls):
            noise, most_noise = measure_noise(
                queries, min(queries.budget - len(queries) - REPEATS, MORE_REPEATS)
            )
        if not (noise and most_noise):
            return Recovery(spectrum, 1.0, True, self._method, "", calls, errors)
        spectrum, leverage, queries.noise = dense.denoised_spectrum(calls, noise, most_noise)
        # Each call's error had it been left out, which is never less than the noise.
        errors = residuals(spectrum, calls) / max(1 - leverage, 1 / len(calls))
        size = np.sqrt(np.mean(errors**2))
        errors = errors if size > queries.noise else np.copysign(queries.noise, errors)
        r2 = r_squared(calls.values, calls.values - errors)
        calls = replace(queries.calls(), reasons=np.full(len(calls), Reason.TYPICAL, np.uint8))
        return Recovery(spectrum, r2, False, self._method, _noisy(queries.noise), calls, errors)

    def _test(self, solver: Solver, goal: int, count: int, others: int, more: Masks) -> tuple[Floats, Floats]:
        """Make calls at random up to `goal`. Those of other sizes and the last `count` typical are held out.

        Returns the error on each call, NaN unless it was held out, and the predictions for `more` masks.
        """
        queries, made = self._queries, len(self._queries)
        others = min(others, (goal - made) // 5)
        other_rows = made + np.arange(
            len(queries.some_of(probe_masks(queries.n, max(others, 0), self._rng), Reason.CHOSEN)[0])
        )
        queries.fill(goal, self._typical)
        calls = queries.calls()
        rows = np.union1d(other_rows, calls.typical[-min(count, len(calls) - 2) :])
        seen = calls.take(np.delete(np.arange(len(calls)), rows))
        predicted = solver.predict(seen, np.concatenate([calls.masks_at(rows), more]))
        errors = np.full(len(calls), np.nan)
        errors[rows] = calls.values[rows] - predicted[: len(rows)]
        return errors, predicted[len(rows) :]

    def _fit(self, solver: Solver, errors: Floats) -> _Fit:
        """The terms. What they lose of the solver's predictions is added to the errors."""
        queries = self._queries
        if queries.noise is None and queries.budget - len(queries) >= REPEATS:
            queries.noise = measure_noise(queries)[0]
        calls, rows = queries.calls(), np.flatnonzero(np.isfinite(errors))
        # The terms have seen the masks that were held out, so the loss is measured on shuffled twins.
        copies = -(-TWINS // max(len(rows), 1))
        twins = self._rng.permuted(np.tile(calls.masks_at(rows), (copies, 1)), axis=1)
        spectrum, lost = solver.spectrum(calls, twins)
        errors = errors.copy()
        errors[rows] = np.copysign(
            np.sqrt(errors[rows] ** 2 + np.mean(lost.reshape(copies, -1) ** 2, 0)), errors[rows]
        )
        return _Fit(spectrum, errors)

    def _score(self, fit: _Fit) -> held_out.Score:
        return held_out.score(self._queries.calls(), self._padded(fit.errors))

    def _conclude(self, fit: _Fit, message: str, stopped: str = "") -> Recovery:
        unfitted = self._explore(fit.spectrum)
        calls, score = self._queries.calls(), self._score(fit)
        message = " ".join(filter(None, [message, _noisy(calls.noise), score.caution]))
        errors, white_box = self._padded(fit.errors), calls.units is not None
        return Recovery(
            fit.spectrum, score.r2, False, self._method, message, calls, errors, white_box, stopped, unfitted
        )

    def _explore(self, spectrum: Spectrum) -> int:
        """Make the checks near the input, and count them."""
        made = len(self._queries)
        # A run that has stopped early makes fewer, in proportion.
        if count := min(self._near_calls, self._queries.remaining, -(-made // 4) + 1):
            explore(self._queries, spectrum, count, self._rng)
        return len(self._queries) - made

    def _last_call(self) -> int:
        """Where the calls that are fitted end."""
        queries = self._queries
        repeats = REPEATS * (queries.noise is None and queries.budget > len(queries) + REPEATS)
        return min(queries.budget - repeats - self._near_calls, 1 << queries.n)

    def _typical(self, count: int) -> Masks:
        return typical_masks(self._queries.n, count, self._request.weighting, self._rng)

    def _padded(self, errors: Floats) -> Floats:
        return np.r_[errors, np.full(len(self._queries) - len(errors), np.nan)]


def _check_table(queries: Queries) -> None:
    n = queries.n
    if n > TABLE_FEATURES:
        raise ValueError(f'method="dense" takes at most {TABLE_FEATURES} features; got {n}')
    if queries.budget < 1 << n:
        raise ValueError(
            f'budget={queries.budget} is too small: method="dense" needs 2^{n} = {1 << n:,} calls'
        )


def _noisy(noise: float | None) -> str:
    return f"The output is noisy: it varies by about {noise:.2g} on the same input." if noise else ""


def _out_of_calls(request: Request) -> str:
    if request.most_calls == CALL_CEILING:
        return f"Going on would pass the ceiling of {CALL_CEILING:,} calls: f may not be sparse."
    return f"The budget of {request.most_calls:,} calls was too small to find and confirm every term."
