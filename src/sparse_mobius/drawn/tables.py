"""A longer search, for a small whole table that the usual one draws poorly."""

from dataclasses import replace

import numpy as np
lazy from scipy.optimize import isotonic_regression

from sparse_mobius.arrays import Floats
from sparse_mobius.drawn.ends import through_ends
from sparse_mobius.drawn.fitting import Fit
from sparse_mobius.drawn.model import Drawn
from sparse_mobius.drawn.selection import LEAST_GAIN, MOST_INTERACTIONS, with_interactions
from sparse_mobius.sampling import all_masks
from sparse_mobius.scores import r_squared
from sparse_mobius.spectrum import Spectrum

TRIES, REPLACED = 100, 3
END_WEIGHT = 0.05
PINNED = 1e12


def searched_longer(fit: Fit, spectrum: Spectrum, ends: Floats, goal: float) -> Drawn:
    """Iterated local search: replace a few interactions at random and choose again, until R² is `goal`."""
    rng, candidates = np.random.default_rng(0), fit.sample.candidates
    values, rounds = spectrum(all_masks(spectrum.n)), ((MOST_INTERACTIONS, END_WEIGHT),) * 2
    best = _with_best_curve(through_ends(fit, ends), values)
    for _ in range(TRIES):
        if best.r2 >= goal:
            break
        kept = [fit.interactions[i] for i in rng.permutation(len(fit.interactions))[REPLACED:]]
        new = [candidates[i] for i in rng.permutation(len(candidates))[:REPLACED]]
        start = fit.with_terms(tuple(dict.fromkeys(kept + new))[:MOST_INTERACTIONS])
        tried = with_interactions(start, LEAST_GAIN, rounds).bounded()
        drawn = _with_best_curve(through_ends(tried, ends), values)
        if drawn.r2 > best.r2:
            best, fit = drawn, tried
    return best


def _with_best_curve(drawn: Drawn, values: Floats) -> Drawn:
    """Isotonic regression, through both ends. With every mask known, it cannot overfit."""
    masks, weights = all_masks(drawn.n), np.ones(len(values))
    weights[[0, -1]] = PINNED
    scores, rows = np.unique(replace(drawn, curve=())(masks), return_inverse=True)
    totals = np.bincount(rows, weights)
    outputs = isotonic_regression(np.bincount(rows, weights * values) / totals, weights=totals).x
    curve = tuple(zip(scores.tolist(), outputs.tolist(), strict=True))
    return replace(drawn, curve=curve, r2=r_squared(values, outputs[rows]))
