"""Spend the budget in rounds, and measure the fit on calls that it has not seen."""

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.queries import Calls, Queries
from sparse_mobius.sampling import end_masks, random_masks, typical_masks
from sparse_mobius.scores import r_squared
from sparse_mobius.solvers import Settings, Solution
from sparse_mobius.solvers.bayes.choosing import POOL, most_telling
from sparse_mobius.solvers.bayes.distil import distil
from sparse_mobius.solvers.bayes.process import Process
from sparse_mobius.solvers.bayes.search import exact_terms
from sparse_mobius.solvers.conclusion import confirm

FIRST_ROUND = 128
GROWTH = 1.5
HELD_OUT_SHARE, HELD_OUT = 1 / 6, (8, 512)
NEAR_SHARE, SPREAD_SHARE = 0.015, 0.025
"""Masks that keep 90%, where users try things, and masks of other sizes, on which the error is measured."""
CHOOSING_CALLS_A_FEATURE, CHOOSING_CALLS = 2.0, 1024
"""Choosing pays once the process knows the features a little, and until it costs more than calls do."""
ROUND_STEPS, TEST_STEPS, LAST_STEPS = 10, 16, 28


class _FoundError(Exception):
    """Ends the rounds early, with an exact solution."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution


class Rounds:
    def __init__(self, queries: Queries, settings: Settings) -> None:
        self._queries, self._settings = queries, settings
        self._rng = np.random.default_rng([settings.seed, len(queries)])
        self._process = Process(queries.n, settings, self._rng)
        self._searched = 0

    def run(self) -> Solution:
        queries, target = self._queries, self._settings.target_r2
        queries.observe()
        queries(queries.unseen(end_masks(queries.n))[: queries.remaining])
        budget = len(queries) + queries.remaining
        goal = budget if target is None else min(max(int(GROWTH * len(queries)), FIRST_ROUND), budget)
        try:
            while True:
                r2, margin, errors = self._spend_and_test(goal)
                if target is None or goal == budget or r2 - margin >= target:
                    break
                goal = budget if GROWTH**1.5 * goal > budget else int(GROWTH * goal)
        except _FoundError as found:
            return found.solution

        calls = queries.calls()
        spectrum = distil(
            lambda masks: self._process.predict(calls, masks, LAST_STEPS), calls, self._settings, self._rng
        )
        short = target is not None and r2 < target
        message = f"The budget of {budget:,} calls was spent before r2 reached {target}." if short else ""
        return Solution(spectrum, r2, False, message, errors)

    def _spend_and_test(self, goal: int) -> tuple[float, float, Floats]:
        """Make calls up to `goal`, the last of them at random. Gives r2 on those, its margin, and the errors."""
        queries = self._queries
        held_out = int(np.clip(HELD_OUT_SHARE * goal, *HELD_OUT))
        spread = round(SPREAD_SHARE * goal) if self._settings.weighting == "uniform" else 0
        start = goal - held_out - spread
        self._teach(start, goal)
        keep = np.where(
            np.arange(spread) % 3 < 2, *self._rng.uniform([[0.75], [0.05]], [[0.97], [0.3]], (2, spread))
        )
        self._ask(random_masks(queries.n, spread, self._rng, keep), goal - held_out)
        self._ask_typical(goal)

        calls = queries.calls()
        values = calls.values[start:]
        predicted = self._process.predict(_first(calls, start), calls.masks[start:], TEST_STEPS)
        errors = np.r_[np.full(start, np.nan), values - predicted]
        values, predicted = values[-held_out:], predicted[-held_out:]
        # Stopping at the first good score would flatter it, so a target must be passed by a standard error.
        margin = np.square(values - predicted).std() / (values.var() or 1) / held_out**0.5
        return r_squared(values, predicted), float(margin), errors

    def _teach(self, total: int, goal: int) -> None:
        queries, n = self._queries, self._queries.n
        if len(queries) < min(total, FIRST_ROUND):
            near = round(NEAR_SHARE * goal) if self._settings.weighting == "uniform" else 0
            self._ask(random_masks(n, near, self._rng, 0.9), total)
            self._ask_typical(min(total, FIRST_ROUND + near))
        while True:
            self._stop_if_sparse(goal - total, last=len(queries) >= total)
            made = len(queries)
            if made >= total:
                return
            end = total if GROWTH**1.5 * made > total else int(GROWTH * made)
            if CHOOSING_CALLS_A_FEATURE * n <= made < CHOOSING_CALLS:
                pool = queries.unseen(typical_masks(n, POOL, self._settings.weighting, self._rng))
                posterior = self._process.learn(queries.calls(), ROUND_STEPS)
                queries(most_telling(posterior, pool, min(end - made, len(pool) // 4), self._process.device))
            self._ask_typical(end)

    def _stop_if_sparse(self, held_out: int, last: bool) -> None:
        queries, settings = self._queries, self._settings
        if settings.noise or len(queries) < (1 if last else 2) * self._searched:
            return
        calls = queries.calls()
        self._searched = len(calls)
        terms = exact_terms(calls.masks, calls.values, settings.max_order)
        if terms is None:
            return
        # Were the terms wrong after all, some calls must be left to measure the fit.
        with queries.keeping(min(held_out // 4, max(queries.remaining - 20, 0))):
            solution = confirm(queries, terms, settings)
        if solution:
            raise _FoundError(solution)

    def _ask_typical(self, total: int) -> None:
        queries = self._queries
        while len(queries) < total:
            self._ask(
                typical_masks(
                    queries.n, 2 * (total - len(queries)) + 64, self._settings.weighting, self._rng
                ),
                total,
            )

    def _ask(self, masks: Masks, total: int) -> None:
        """Ask for new masks among these, until `total` calls are made."""
        self._queries(self._queries.unseen(masks)[: max(total - len(self._queries), 0)])


def _first(calls: Calls, count: int) -> Calls:
    states = {name: each.before(count) for name, each in calls.states.items()}
    return Calls(calls.n, calls.packed[:count], calls.values[:count], states)
