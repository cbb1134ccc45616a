"""Temporary: a low-order ridge fit, so that the rest can be built while the real solver is written."""

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import end_masks, random_masks
from sparse_mobius.scores import r_squared
from sparse_mobius.solvers import Settings, Solution
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.terms import TermTable


def fit_calls(masks: Masks, values: Floats, settings: Settings) -> Spectrum:
    n = masks.shape[1]
    terms = [(), *((i,) for i in range(n)), *((i, j) for i in range(n) for j in range(i + 1, min(i + 3, n)))]
    terms += [(i, i + 1, i + 2) for i in range(n - 2)]
    ends = (masks.all(1) | ~masks.any(1)) * 1e4 + 1
    a = TermTable(terms, n).kept(masks) * ends[:, None]
    return Spectrum(
        zip(terms, np.linalg.solve(a.T @ a + np.eye(len(terms)), a.T @ (values * ends)), strict=True), n
    )


def solve(queries: Queries, settings: Settings) -> Solution:
    rng = np.random.default_rng([settings.seed, len(queries)])
    queries(end_masks(queries.n))
    queries(queries.unseen(random_masks(queries.n, 4 * queries.remaining, rng))[: queries.remaining])
    calls = queries.calls()
    cut = len(calls) * 4 // 5
    early = fit_calls(calls.masks[:cut], calls.values[:cut], settings)(calls.masks)
    errors = np.where(np.arange(len(calls)) < cut, np.nan, calls.values - early)
    r2 = r_squared(calls.values[cut:], early[cut:])
    return Solution(fit_calls(calls.masks, calls.values, settings), r2, False, errors=errors)
