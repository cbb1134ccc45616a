"""Interaction indices in closed form from Möbius terms.

An index of order k keeps each term of at most k features as it is. A larger term, of t features, gives each
of its subsets of s ≤ k features a share of its value that depends on t, s and k alone.
"""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from itertools import chain, combinations, groupby
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparse_mobius.arrays import Floats, Term, row_blocks
from sparse_mobius.checks import one_of, whole_number

MAX_SHARES = 300_000_000
MAX_INTERACTIONS = 5_000_000

Sets = NDArray[Any]
"""One sorted set of features a row, in the smallest integer type, which sorts fastest."""
Weighted = tuple[Sets, Floats]


def _faith_shap(t: int, s: int, k: int) -> Fraction:
    return Fraction((-1) ** (k - s) * s * comb(k, s) * comb(t - 1, k), (k + s) * comb(t + k - 1, k + s))


def _faith_banzhaf(t: int, s: int, k: int) -> Fraction:
    return Fraction((-1) ** (k - s) * comb(t - s - 1, k - s), 2 ** (t - s))


def _shapley_taylor(t: int, s: int, k: int) -> Fraction:
    return Fraction(s == k, comb(t, k))


def _k_sii(t: int, s: int, k: int) -> Fraction:
    if s == 0:
        return Fraction(0)
    # Each of the subset's supersets of r features has the Shapley interaction 1 / (t - r + 1).
    return sum((_bernoulli(r - s) * comb(t - s, r - s) / (t - r + 1) for r in range(s, k + 1)), Fraction(0))


@cache
def _bernoulli(m: int) -> Fraction:
    if m == 0:
        return Fraction(1)
    return -sum((comb(m + 1, j) * _bernoulli(j) for j in range(m)), Fraction(0)) / (m + 1)


SHARES: dict[str, Callable[[int, int, int], Fraction]] = {
    "faith-shap": _faith_shap,
    "faith-banzhaf": _faith_banzhaf,
    "shapley-taylor": _shapley_taylor,
    "k-sii": _k_sii,
}


def interactions(terms: Mapping[Term, float], n: int, index: str, order: int) -> Iterator[tuple[Term, float]]:
    """The index, as (term, value) pairs. Where a term comes twice, its values add."""
    one_of("index", index.lower() if isinstance(index, str) else index, SHARES)
    share, order, dtype = SHARES[index.lower()], whole_number("order", order, 1), np.min_scalar_type(n)

    large: dict[int, Weighted] = {}
    for t, group in groupby(sorted((term for term in terms if len(term) > order), key=len), len):
        rows = list(group)
        large[t] = np.array(rows, dtype), np.array([terms[term] for term in rows])
    _check_size(large, order)

    yield from ((term, value) for term, value in terms.items() if len(term) <= order)
    for s in range(order + 1 if large else 0):
        found: Weighted = np.empty((0, s), dtype), np.empty(0)
        for t, (sets, values) in large.items():
            weight = float(share(t, s, order))
            if weight and s:
                found = _with_subsets(found, sets, weight * values)
            elif weight:
                yield (), weight * values.sum()
        yield from zip(map(tuple, found[0].tolist()), found[1].tolist(), strict=True)


def _check_size(large: dict[int, Weighted], order: int) -> None:
    if not large:
        return
    features = len(np.unique(np.concatenate([sets.ravel() for sets, _ in large.values()])))
    shares = results = 0
    for s in range(1, order + 1):
        count = sum(len(sets) * comb(t, s) for t, (sets, _) in large.items())
        shares, results = shares + count, results + min(count, comb(features, s))
        if shares > MAX_SHARES or results > MAX_INTERACTIONS:
            raise ValueError(
                f"order={order} is too high for terms of up to {max(large)} features: the limits are "
                f"{MAX_INTERACTIONS:,} interactions, from {MAX_SHARES:,} subsets of the terms"
            )


def _with_subsets(found: Weighted, sets: Sets, values: Floats) -> Weighted:
    """`found`, with each set's value added to each of its subsets of that size."""
    size = found[0].shape[1]
    places = np.fromiter(chain.from_iterable(combinations(range(sets.shape[1]), size)), sets.dtype)
    count = len(places) // size
    for block in row_blocks(len(sets), count):
        subsets = np.concatenate([found[0], sets[block][:, places].reshape(-1, size)])
        shares = np.concatenate([found[1], values[block].repeat(count)])
        ranked = np.lexsort(subsets.T[::-1])
        subsets = subsets[ranked]
        starts = np.flatnonzero(np.r_[True, (subsets[1:] != subsets[:-1]).any(1)])
        found = subsets[starts], np.add.reduceat(shares[ranked], starts)
    return found
