"""The sparse Möbius transform: hash the terms into bins, identify the singletons by group tests, and peel.

Groups are added one at a time, each sized for the terms that are left, until every bin is a zeroton.
"""

import numpy as np

from sparse_mobius.arrays import Floats
from sparse_mobius.queries import Queries
from sparse_mobius.solvers import Settings, Solution
from sparse_mobius.solvers.conclusion import PROBES, conclude, confirm
from sparse_mobius.solvers.smt.hashing import noise_gain
from sparse_mobius.solvers.smt.noisy import above_noise, call_noise, peel_noisy
from sparse_mobius.solvers.smt.peeling import Peeler
from sparse_mobius.solvers.smt.planning import Planner

MAX_GROUPS = 200
PATIENCE, PATIENCE_NOISY = 8, 4
"""How many groups in a row may bring next to no new terms."""
WASTED_CALLS = 200_000
"""How many calls they may take."""


def solve(queries: Queries, settings: Settings) -> Solution:
    if 1 << queries.n <= min(queries.budget, PROBES):
        return conclude(queries, {}, settings)  # the final check alone would ask for the whole table
    planner, peeler = Planner(queries, settings), Peeler()
    # Calls in a group agree with the terms once its bins are empty. Only the others need a look.
    since = len(queries)
    left = planner.survey.unexplained({})
    stalls = wasted = most = 0
    least = float(np.linalg.norm(left))
    reason = "Peeling stalled: f is not sparse, or its terms are too alike to hash apart."
    patience = PATIENCE_NOISY if planner.noise else PATIENCE
    while stalls < patience and wasted < WASTED_CALLS and len(peeler.groups) < MAX_GROUPS:
        start = len(queries)
        group = planner.next_group(peeler.terms, left, stalls)
        if group is None:
            reason = planner.reason
            break
        peeler.add(group)
        emptied = _peel(peeler, planner, settings)
        left = planner.survey.unexplained(peeler.terms)
        if emptied and planner.noise and _is_noise(left, planner.noise):
            reason = f"f is noisy, or not sparse: about {planner.noise:.2g} of each call is unexplained."
            break
        if emptied and not planner.noise:
            if solution := confirm(queries, peeler.terms, settings, len(queries), since):
                return solution
            since = len(queries)

        misfit = float(np.linalg.norm(left))
        progress = len(peeler.terms) - most > 0.01 * len(group.bins) or misfit < 0.9 * least
        stalls, wasted = (0, 0) if progress else (stalls + 1, wasted + len(queries) - start)
        most, least = max(most, len(peeler.terms)), min(least, misfit)
    terms = above_noise(peeler.terms, queries.calls(), planner.noise) if planner.noise else peeler.terms
    return conclude(queries, terms, settings, reason)


def _peel(peeler: Peeler, planner: Planner, settings: Settings) -> bool:
    if not planner.noise:
        return peeler.peel(planner.tolerance, planner.max_order or peeler.groups[0].n)
    if not settings.noise:
        peel_noisy(peeler, lambda group: planner.noise * noise_gain(group.bits))
        planner.noise = call_noise(peeler.groups, planner.noise)
    return peel_noisy(peeler, lambda group: planner.noise * noise_gain(group.bits))


def _is_noise(left: Floats, noise: float) -> bool:
    return bool(np.linalg.norm(left, axis=1).max() <= noise * (left.shape[1] ** 0.5 + 4))
