"""The few terms that best stand for a spectrum on uniform masks.

Two terms S and T are both kept with probability 2^-|S ∪ T|, so the least squares need no sampling.
"""

import numpy as np

from sparse_mobius.arrays import Floats, Indices, Masks, Term, row_blocks
from sparse_mobius.terms import TermTable

CANDIDATES = 2048
NEGLIGIBLE = 1e-12
EXAGGERATION = 3.0
"""One AND term can stand for two single effects, and so fake an interaction. A term is taken only if it
would get the sign of its features' mean interaction, and at most this many times its size."""


def covariance(left: Masks, right: Masks) -> Floats:
    """The covariance over uniform masks between the indicators of two sets of terms."""
    shared = left.astype(float) @ right.astype(float).T
    apart = -left.sum(1)[:, None] - right.sum(1)
    result: Floats = np.exp2(apart + shared) - np.exp2(apart)
    return result


def best_terms(table: TermTable, values: Floats, k: int) -> dict[Term, float]:
    """Choose twice k terms greedily, drop the least useful half, and fit them with a constant."""
    # Squares of the values must neither overflow nor vanish. A power of two rounds nothing.
    unit = np.exp2(np.frexp(np.abs(values).max())[1] - 1.0)
    values = values / unit
    candidates = _candidates(table, values, k)
    target, interaction = _moments(candidates, table, values)
    chosen = np.array(_choose_greedily(candidates, target, interaction, 2 * k), int)
    chosen = chosen[_prune(candidates.incidence()[chosen], target[chosen], interaction[chosen], k)]
    rows = candidates.incidence()[chosen]
    fitted = np.linalg.solve(covariance(rows, rows), target[chosen])
    constant = values @ np.exp2(-table.orders) - fitted @ np.exp2(-candidates.orders[chosen])
    floor = 1e-9 * np.abs(fitted).max(initial=0)
    terms = {
        candidates.terms[i]: value for i, value in zip(chosen, fitted, strict=True) if abs(value) > floor
    }
    return {term: unit * value for term, value in ({(): constant} | terms).items()}


def ranked_interactions(table: TermTable, values: Floats) -> Indices:
    """The rows of the table's interactions, the most likely to matter first."""
    # A term's value grows with its order where terms cancel, hence a steeper discount than its spread.
    ranked = np.argsort(-np.abs(values) * np.exp2(-1.5 * table.orders), kind="stable")
    return ranked[table.orders[ranked] > 1]


def _candidates(table: TermTable, values: Floats, k: int) -> TermTable:
    """Every feature in use on its own, and the interactions most likely to matter."""
    singles = [(int(i),) for i in np.flatnonzero(table.spread(np.abs(values)))]
    ranked = ranked_interactions(table, values)[: max(CANDIDATES, 2 * k)]
    return TermTable(singles + [table.terms[i] for i in ranked], table.n)


def _moments(candidates: TermTable, table: TermTable, values: Floats) -> tuple[Floats, Floats]:
    """Each candidate's covariance with the function, and its Banzhaf interaction.

    Only the terms that overlap it add to the first, and only those that hold it to the second.
    """
    rows, others, means = candidates.sparse().T.tocsr(), table.sparse(), values * np.exp2(-table.orders)
    overlapping, holding = np.zeros((2, len(candidates)))
    for block in row_blocks(len(table), len(candidates) // 4):
        shared = others[block] @ rows
        counts = shared.data
        shared.data = np.exp2(np.minimum(counts, 1000)) - 1
        overlapping += means[block] @ shared
        shared.data = (counts == candidates.orders[shared.indices]).astype(float)
        holding += means[block] @ shared
    return overlapping * np.exp2(-candidates.orders), holding * np.exp2(np.minimum(candidates.orders, 1000))


def _choose_greedily(candidates: TermTable, target: Floats, interaction: Floats, count: int) -> list[int]:
    """Orthogonal least squares: each step takes the term that lowers the refitted error most."""
    rows, orders = candidates.sparse(), candidates.orders
    chance = np.exp2(-orders)
    variance = chance * (1 - chance)
    free_variance, residual, trusted = variance.copy(), target.copy(), orders == 1
    basis = np.zeros((min(count, len(candidates)), len(candidates)))
    chosen: list[int] = []
    explained = 0.0
    for step in range(len(basis)):
        value = np.divide(
            residual, free_variance, out=np.zeros_like(target), where=free_variance > 1e-6 * variance
        )
        gain = value * residual * (trusted | _is_fair(value, interaction))
        best = int(gain.argmax())
        if gain[best] <= NEGLIGIBLE * explained:
            break
        shared = rows @ rows[[best]].toarray()[0]
        together = np.exp2(shared - orders - orders[best]) - chance * chance[best]
        norm = np.sqrt(free_variance[best])
        basis[step] = (together - basis[:step, best] @ basis[:step]) / norm
        residual -= basis[step] * residual[best] / norm
        free_variance -= basis[step] ** 2
        trusted |= shared == orders  # a part of a true interaction
        explained += gain[best]
        chosen.append(best)
    return chosen


def _prune(rows: Masks, target: Floats, interaction: Floats, count: int) -> Indices:
    """Drop terms one at a time: the one missed least, of those whose loss leaves the most others fair."""
    kept, inverse = np.arange(len(rows)), np.linalg.inv(covariance(rows, rows))
    orders = rows.sum(1)
    within = (rows.astype(float) @ rows.T == orders[:, None]) & (orders[:, None] < orders)
    while len(kept) > count:
        fitted = inverse @ target[kept]
        without = fitted[:, None] - inverse * (fitted / inverse.diagonal())  # a column for each loss
        parts = within[np.ix_(kept, kept)]
        trusted = (
            (orders[kept, None] == 1) | (parts.sum(1, keepdims=True) > parts) | np.eye(len(kept), dtype=bool)
        )
        unfair = np.sum(~(trusted | _is_fair(without, interaction[kept, None])), axis=0)
        worst = np.lexsort([fitted**2 / inverse.diagonal(), unfair])[0]
        others = np.arange(len(kept)) != worst
        inverse = inverse - np.outer(inverse[worst], inverse[worst] / inverse[worst, worst])
        inverse = inverse[np.ix_(others, others)]
        kept = kept[others]
    return kept


def _is_fair(value: Floats, interaction: Floats) -> Masks:
    return value**2 <= EXAGGERATION * value * interaction
