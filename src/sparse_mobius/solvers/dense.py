"""The fast Möbius transform of the whole table."""

import numpy as np

from sparse_mobius.arrays import Floats
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import all_masks
from sparse_mobius.solvers import Settings, Solution
from sparse_mobius.spectrum import Spectrum

MAX_FEATURES = 20


def mobius_transform(table: Floats) -> Floats:
    """Transform the last axis, whose length is a power of two and whose indices are masks as bits."""
    result = np.array(table, float, order="C")
    for bit in range(result.shape[-1].bit_length() - 1):
        halves = result.reshape(-1, 2, 1 << bit)
        halves[:, 1] -= halves[:, 0]
    return result


def solve(queries: Queries, settings: Settings) -> Solution:
    n = queries.n
    if n > MAX_FEATURES:
        raise ValueError(f'method="dense" takes at most {MAX_FEATURES} features; got {n}')
    if queries.budget < 1 << n:
        raise ValueError(
            f'budget={queries.budget} is too small: method="dense" needs 2^{n} = {1 << n:,} calls'
        )
    masks = all_masks(n)
    table = queries(masks)
    values = mobius_transform(table)
    # A term of order t sums 2^t rounded values.
    rounding = 16 * np.finfo(float).eps * np.abs(table).max() * np.exp2(masks.sum(1) / 2)
    rows = np.flatnonzero(np.abs(values) > rounding)
    terms = ((np.flatnonzero(masks[row]).tolist(), values[row]) for row in rows)
    return Solution(Spectrum(terms, n), r2=1.0, exact=True)
