"""The few terms that best stand for a spectrum on uniform masks.

Two terms S and T are both kept with probability 2^-|S ∪ T|, so the least squares need no sampling.
"""

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term, row_blocks
from sparse_mobius.terms import TermTable

CANDIDATES = 2048
NEGLIGIBLE = 1e-12


def covariance(left: Masks, right: Masks) -> Floats:
    """The covariance over uniform masks between the indicators of two sets of terms."""
    shared = left.astype(np.float32) @ right.astype(np.float32).T
    left_orders, right_orders = (terms.sum(1, dtype=np.float32) for terms in (left, right))
    apart = -left_orders[:, None] - right_orders
    result: Floats = (np.exp2(apart + shared) - np.exp2(apart)).astype(float)
    return result


def best_terms(table: TermTable, values: Floats, k: int) -> dict[Term, float]:
    """Choose twice k terms greedily, drop the least useful half, and refit with a constant."""
    candidates = _candidates(table, values, k)
    rows, spectrum_rows = candidates.incidence(), table.incidence()
    target = np.zeros(len(rows))
    for block in row_blocks(len(table), 8 * len(rows)):
        target += covariance(rows, spectrum_rows[block]) @ values[block]

    chosen = np.array(_choose_greedily(rows, target, 2 * k), int)
    inverse = np.linalg.inv(covariance(rows[chosen], rows[chosen]))
    fitted = inverse @ target[chosen]
    floor = NEGLIGIBLE * (fitted @ target[chosen])
    while len(chosen):
        loss = fitted**2 / inverse.diagonal()
        worst = loss.argmin()
        if len(chosen) <= k and loss[worst] > floor:
            break
        others = np.arange(len(chosen)) != worst
        inverse = (inverse - np.outer(inverse[worst], inverse[worst]) / inverse[worst, worst])[others][
            :, others
        ]
        chosen = chosen[others]
        fitted = inverse @ target[chosen]

    constant = values @ np.exp2(-table.orders) - fitted @ np.exp2(-candidates.orders[chosen])
    return {(): constant} | {candidates.terms[i]: value for i, value in zip(chosen, fitted, strict=True)}


def _candidates(table: TermTable, values: Floats, k: int) -> TermTable:
    """Every feature in use on its own, and the interactions most likely to matter."""
    singles = [(int(i),) for i in np.flatnonzero(table.spread(np.abs(values)))]
    # A term's value grows with its order where terms cancel, hence a steeper discount than its spread.
    promise = np.abs(values) * np.exp2(-1.5 * table.orders)
    ranked = [i for i in np.argsort(-promise, kind="stable") if table.orders[i] > 1]
    return TermTable(singles + [table.terms[i] for i in ranked[: max(CANDIDATES, 2 * k)]], table.n)


def _choose_greedily(rows: Masks, target: Floats, count: int) -> list[int]:
    """Orthogonal least squares: each step takes the term that lowers the refitted error most."""
    chance = np.exp2(-rows.sum(1, dtype=np.float32))
    variance = (chance * (1 - chance)).astype(float)
    free_variance, residual = variance.copy(), target.copy()
    basis = np.zeros((min(count, len(rows)), len(rows)))
    chosen: list[int] = []
    explained = 0.0
    for step in range(len(basis)):
        usable = free_variance > 1e-6 * variance
        gain = np.divide(residual**2, free_variance, out=np.zeros(len(rows)), where=usable)
        best = int(gain.argmax())
        if gain[best] <= NEGLIGIBLE * explained:
            break
        norm = np.sqrt(free_variance[best])
        basis[step] = (covariance(rows[[best]], rows)[0] - basis[:step, best] @ basis[:step]) / norm
        residual -= basis[step] * residual[best] / norm
        free_variance -= basis[step] ** 2
        explained += gain[best]
        chosen.append(best)
    return chosen
