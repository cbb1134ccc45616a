"""Spend the budget in rounds, and measure the fit on calls that it has not seen."""

from dataclasses import dataclass

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import end_masks, random_masks, typical_masks
from sparse_mobius.solvers import Settings, Solution
from sparse_mobius.solvers.bayes.choosing import POOL, most_telling
from sparse_mobius.solvers.bayes.distil import distil
from sparse_mobius.solvers.bayes.process import Process
from sparse_mobius.solvers.bayes.search import exact_terms
from sparse_mobius.solvers.bayes.tensors import check_range
from sparse_mobius.solvers.conclusion import FEWEST_PROBES, confirm

FIRST_ROUND, FIRST_ROUND_A_FEATURE = (48, 128), 3
GROWTH = 1.5
HELD_OUT_SHARE, HELD_OUT = 1 / 6, (8, 512)
NEAR_SHARE, SPREAD_SHARE = 0.015, 0.025
"""Masks that keep 90%, where users try things, and masks of other sizes, on which the error is measured."""
CHOOSING_CALLS_A_FEATURE, CHOOSING_CALLS = 2.0, 1024
"""Choosing pays once the process knows the features a little, and until it costs more than calls do."""
ROUND_STEPS, TEST_STEPS, LAST_STEPS = 10, 16, 28
TWINS = 1024


@dataclass(frozen=True)
class _Test:
    """The last calls, and the errors of the process before it saw them. The last `count` are typical."""

    masks: Masks
    errors: Floats
    count: int
    variance: float
    """Of f, over all the typical calls: a few held-out ones may miss its rare values."""

    def r2(self, errors: Floats) -> float:
        return 1 - float(np.mean(errors[-self.count :] ** 2)) / self.variance if self.variance else 0.0

    def passes(self, target: float) -> bool:
        """By a standard error, since stopping at the first good score would flatter it."""
        margin = np.std(self.errors[-self.count :] ** 2) / (self.variance or 1) / self.count**0.5
        return bool(self.r2(self.errors) - margin >= target)


class Rounds:
    def __init__(self, queries: Queries, settings: Settings) -> None:
        self._queries, self._settings = queries, settings
        self._rng = np.random.default_rng([settings.seed, len(queries)])
        self._process = Process(queries.n, settings, self._rng)
        self._searched = 0
        self._typical_calls: set[int] = set()

    def run(self) -> Solution:
        queries, target = self._queries, self._settings.target_r2
        queries.observe()
        budget = len(queries) + queries.remaining
        while True:
            goal = (
                budget if target is None else _next_stop(max(len(queries), FIRST_ROUND[1] * 2 // 3), budget)
            )
            held_out = int(np.clip(HELD_OUT_SHARE * goal, *HELD_OUT))
            start = goal - held_out - self._share(SPREAD_SHARE, goal)
            if exact := self._teach(start, goal):
                return exact
            test = self._test(start, goal, held_out)
            if target is None or goal == budget or test.passes(target):
                solution = self._solution(test)
                if goal == budget or not solution.message:
                    return solution

    def _teach(self, total: int, goal: int) -> Solution | None:
        """Make calls up to `total`, unless f turns out to be sparse on the way."""
        queries, settings, n = self._queries, self._settings, self._queries.n
        first = min(total, int(np.clip(FIRST_ROUND_A_FEATURE * n, *FIRST_ROUND)))
        made = len(queries)
        near = random_masks(n, self._share(NEAR_SHARE, goal) if made <= 2 else 0, self._rng, 0.9)
        typical = self._typical(max(first - made - 2, 0))
        # In one request, since an f that reduces its states learns how from the first that it is sent.
        self._ask(np.concatenate([end_masks(n), typical, near]), total)
        self._typical_calls.update(range(made + 2, len(queries) - len(near)))
        check_range(queries.calls().values)
        while not (exact := self._exact(goal - total, last=len(queries) >= total)) and len(queries) < total:
            made, end = len(queries), _next_stop(len(queries), total)
            if CHOOSING_CALLS_A_FEATURE * n <= made < CHOOSING_CALLS:
                pool = queries.unseen(self._typical(POOL))
                posterior = self._process.learn(queries.calls(), ROUND_STEPS)
                queries(most_telling(posterior, pool, min(end - made, len(pool) // 4), settings))
            self._ask_typical(end)
        return exact

    def _exact(self, held_out: int, last: bool) -> Solution | None:
        queries, settings = self._queries, self._settings
        if settings.noise or len(queries) <= (1 if last else 2) * self._searched:
            return None
        calls = queries.calls()
        self._searched = len(calls)
        if (terms := exact_terms(calls.masks, calls.values, settings.max_order)) is None:
            return None
        # Were the terms wrong after all, some calls should be left to measure the fit.
        with queries.keeping(min(held_out // 2, max(queries.remaining - FEWEST_PROBES - 2, 0))):
            return confirm(queries, terms, settings)

    def _test(self, start: int, goal: int, held_out: int) -> _Test:
        """Make calls at random up to `goal`, and predict those from `start` on."""
        queries, spread = self._queries, goal - held_out - start
        most, few = self._rng.uniform(0.75, 0.97, spread), self._rng.uniform(0.05, 0.3, spread)
        keep = np.where(np.arange(spread) % 3 < 2, most, few)
        self._ask(random_masks(queries.n, spread, self._rng, keep), goal - held_out)
        self._ask_typical(goal)
        calls = queries.calls()
        masks, values = calls.masks[start:], calls.values[start:]
        errors = values - self._process.predict(calls.first(start), masks, TEST_STEPS)
        typical = sorted(self._typical_calls.union(range(goal - held_out, goal)))
        return _Test(masks, errors, held_out, float(calls.values[typical].var()))

    def _solution(self, test: _Test) -> Solution:
        """Distil, and add what that loses to the errors: it is measured on shuffled twins of the test."""
        calls, target = self._queries.calls(), self._settings.target_r2
        twins = self._rng.permuted(np.tile(test.masks, (-(-TWINS // len(test.masks)), 1)), axis=1)
        spectrum, lost = distil(self._process, calls, LAST_STEPS, self._settings, self._rng, twins)
        errors = np.copysign(
            np.sqrt(test.errors**2 + np.mean(lost.reshape(-1, len(test.masks)) ** 2, 0)), test.errors
        )
        r2 = test.r2(errors)
        short = target is not None and r2 < target
        message = f"The budget of {len(calls):,} calls was spent before r2 reached {target}." if short else ""
        return Solution(
            spectrum, r2, False, message, np.r_[np.full(len(calls) - len(errors), np.nan), errors]
        )

    def _share(self, share: float, goal: int) -> int:
        """How many calls go to masks of other sizes. The Shapley weighting has them anyway."""
        return round(share * goal) if self._settings.weighting == "uniform" else 0

    def _typical(self, count: int) -> Masks:
        return typical_masks(self._queries.n, count, self._settings.weighting, self._rng)

    def _ask_typical(self, total: int) -> None:
        self._typical_calls.update(range(len(self._queries), total))
        while len(self._queries) < total:
            self._ask(self._typical(2 * (total - len(self._queries)) + 64), total)

    def _ask(self, masks: Masks, total: int) -> None:
        """Ask for new masks among these, until `total` calls are made."""
        self._queries(self._queries.unseen(masks)[: max(total - len(self._queries), 0)])


def _next_stop(made: int, last: int) -> int:
    """Half as many calls again, or all that are left if few would remain."""
    return last if GROWTH**1.5 * made > last else int(GROWTH * made)
