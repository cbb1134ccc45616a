"""The sparse Möbius transform: hash the terms into bins, identify the singletons by group tests, and peel.

Given the number of terms and their order, the groups are fixed in advance. Otherwise, or if those do not
suffice, groups are added one at a time, each sized for the terms that are left, until all bins are zerotons.
"""

import numpy as np

from sparse_mobius.arrays import Floats, Term
from sparse_mobius.queries import Queries
from sparse_mobius.request import Request
from sparse_mobius.solvers import Proposal
from sparse_mobius.solvers.smt.hashing import Group, bin_tolerance, noise_gain
from sparse_mobius.solvers.smt.noisy import above_noise, call_noise, peel_noisy
from sparse_mobius.solvers.smt.peeling import Peeler
from sparse_mobius.solvers.smt.planning import MAX_BITS, Planner
from sparse_mobius.solvers.sparse import Search

MAX_GROUPS, MAX_NOISY_GROUPS = 200, 14
FEW_BITS, MANY_BITS = 5, 8
MAX_LARGE_GROUPS = 5
"""What is left of a sparse f shrinks. One whose noise is really small terms fills large groups for ever."""
FAIR_YIELD, FAIR_YIELD_AT_CEILING = 0.05, 0.15
"""New terms for each bin of a group, below which the group is wasted."""
PATIENCE = 8
"""How many groups in a row may be wasted."""
RESTARTS = (3, 6)
"""After this many, peeling starts afresh."""
WASTED_CALLS, WASTED_CALLS_A_TERM = 100_000, 50
"""How many calls wasted groups may take: this many, or more for an f with many terms."""


def propose(queries: Queries, request: Request, fixed: list[Group]) -> Search:
    peeler, tolerance = Peeler(), 0.0
    for each in fixed:
        tolerance = max(tolerance, bin_tolerance(each.measure(queries)))
        peeler.add(each)
    if fixed and peeler.peel(tolerance, request.max_order or queries.n):
        yield Proposal(peeler.terms)
    planner = Planner(queries, request)
    left = planner.survey.unexplained(peeler.terms)
    progress = _Progress(left, request.sparsity or 0, MAX_NOISY_GROUPS if planner.noise else MAX_GROUPS)
    # Calls in a group agree with the terms once its bins are empty. Only the others need a look.
    since = len(queries)
    reason = "Peeling stalled: f is not sparse, or its terms are too alike to hash apart."
    while progress.goes_on() and (request.noise or not queries.table_within(4 * len(queries))):
        group = planner.next_group(peeler.terms, left, progress.stalls)
        if group is None:
            reason = planner.reason
            break
        peeler.add(group)
        if progress.stalls in RESTARTS and not planner.noise:
            peeler.restart()
        if planner.noise:
            if (terms := _peel_to_noise(queries, peeler, planner, request)) is not None:
                reason = f"f is noisy, or not sparse: about {planner.noise:.2g} of each call is unexplained."
                return terms, reason
            large = sum(group.bits >= MANY_BITS for group in peeler.groups)
            if large > MAX_LARGE_GROUPS and not (request.noise or request.sparsity):
                break
        elif peeler.peel(planner.tolerance, planner.max_order or queries.n):
            yield Proposal(peeler.terms, verified=range(since, len(queries)))
            since = len(queries)
        left = planner.survey.unexplained(peeler.terms)
        progress.note(group, len(peeler.terms), left)
    terms = above_noise(peeler.terms, queries.calls(), planner.noise) if planner.noise else peeler.terms
    return terms, reason


def _peel_to_noise(
    queries: Queries, peeler: Peeler, planner: Planner, request: Request
) -> dict[Term, float] | None:
    """Peel noisy bins, and return the refitted terms if they leave nothing but noise."""
    if not request.noise:
        planner.noise = call_noise(peeler.groups, planner.rough_noise)
    noise = planner.noise
    emptied = peel_noisy(peeler, lambda group: noise * noise_gain(group.bits))
    left = planner.survey.unexplained(peeler.terms)
    nearly_done = emptied or peeler.groups[-1].bits <= FEW_BITS
    if not (nearly_done and left.size and np.mean(left**2) < (5 * noise) ** 2):
        return None
    terms = above_noise(peeler.terms, queries.calls(), noise)
    # Many small errors in the values can keep bins loud, which the refit mends.
    done = planner.survey.is_noise(planner.survey.unexplained(terms), noise, closely=not emptied)
    return terms if done else None


class _Progress:
    """Tells peeling that gets somewhere from peeling that only spends calls."""

    def __init__(self, left: Floats, sparsity: int, groups: int) -> None:
        self.stalls = self._wasted = self._most = 0
        self._sparsity, self._groups_left = sparsity, groups
        self._first = self._least = self._variation(left)

    def note(self, group: Group, terms: int, left: Floats) -> None:
        variation = self._variation(left)
        fair = FAIR_YIELD if group.bits < MAX_BITS else FAIR_YIELD_AT_CEILING
        # A dense f yields terms too, but few for its bins, and taking them out leaves more than before.
        if terms - self._most > fair * len(group.bins) and variation <= 1.5 * self._first:
            self.stalls = self._wasted = 0
        else:
            self.stalls = 0 if variation < 0.9 * self._least else self.stalls + 1
            self._wasted += group.bins.size
        self._most, self._least = max(self._most, terms), min(self._least, variation)
        self._groups_left -= 1

    def goes_on(self) -> bool:
        allowance = max(WASTED_CALLS, WASTED_CALLS_A_TERM * max(self._sparsity, self._most))
        return self.stalls < PATIENCE and self._wasted < allowance and self._groups_left > 0

    @staticmethod
    def _variation(left: Floats) -> float:
        return float(np.linalg.norm(np.diff(left)))
