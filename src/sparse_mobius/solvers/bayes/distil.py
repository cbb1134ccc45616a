"""Turn a predictor into Möbius terms.

The predictor labels many free masks, which are regressed on parity columns: products of ±1. Those are
orthogonal under uniform masks, where AND columns are not, so a greedy search finds the large ones.
"""

from collections import defaultdict
from math import log

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.queries import Calls
from sparse_mobius.sampling import all_masks, distinct_rows, end_masks, log_ways, probe_masks, typical_masks
from sparse_mobius.solvers import Settings, Weighting
from sparse_mobius.solvers.bayes.process import Process
from sparse_mobius.solvers.bayes.regression import Regression
from sparse_mobius.solvers.bayes.tensors import own_modes
from sparse_mobius.spectrum import Spectrum

MAX_ORDER = 6
TERMS = (400, 3200)
MASKS_A_TERM = 12
GROWTH = (0.15, 0.4, 0.7, 1.0)
"""The share of the interactions that each pass has found by its end."""
PROBE_SHARE, PROBE_WEIGHT = 0.06, 0.03
"""Under the uniform weighting, masks of all sizes keep the terms sane where users try things."""


def distil(
    process: Process, calls: Calls, steps: int, settings: Settings, rng: np.random.Generator, checks: Masks
) -> tuple[Spectrum, Floats]:
    """Terms that follow the process after some more steps, and what they miss of it on the masks `checks`."""
    n, masks = calls.n, calls.masks
    # More calls and longer inputs leave more to find, and more time to find it in.
    interactions = int(np.clip(len(calls) * (2 + n / 15), *TERMS))
    pool = np.concatenate(
        [masks, end_masks(n), _free_masks(n, MASKS_A_TERM * (interactions + n), settings, rng)]
    )
    rows = distinct_rows(pool)
    unasked = pool[rows[rows >= len(masks)]]
    predicted = process.predict(calls, np.concatenate([unasked, checks]), steps)
    labels = np.concatenate([calls.values, predicted[: len(unasked)]])
    spectrum = _regress(np.concatenate([masks, unasked]), labels, len(calls), interactions, settings)
    return spectrum, predicted[len(unasked) :] - spectrum(checks)


@own_modes()
def _regress(pool: Masks, labels: Floats, real: int, interactions: int, settings: Settings) -> Spectrum:
    """The first labels are `real` calls. The terms pass through those of them that keep nothing or all."""
    n = pool.shape[1]
    centre, spread = labels.mean(), labels.std() or 1.0
    labels, sizes = (labels - centre) / spread, pool[:real].sum(1)
    anchors = {size: labels[:real][sizes == size].mean() for size in (0, n) if size in sizes}
    additive = [(), *((i,) for i in range(n))]
    fit = Regression(pool, labels, _mass(n, settings.weighting), settings.device)
    fit.add(additive)
    for share in GROWTH:
        room = len(additive) + int(share * interactions) - len(fit.terms)
        if not (new := fit.promising(room, min(settings.max_order or MAX_ORDER, MAX_ORDER))):
            break
        fit.add(new)
    coefficients = fit.through(anchors)

    if settings.weighting == "shapley":
        # An additive fit under Shapley's kernel, through both ends, has the Shapley values of what it fits.
        missed = Regression(pool, labels - fit.fitted(coefficients), _shapley_kernel(n), settings.device)
        missed.add(additive)
        coefficients[: len(additive)] += missed.through(dict.fromkeys(anchors, 0.0))
    coefficients *= spread
    coefficients[0] += centre
    return Spectrum(_expand(dict(zip(fit.terms, coefficients.tolist(), strict=True))), n)


def _free_masks(n: int, count: int, settings: Settings, rng: np.random.Generator) -> Masks:
    if 1 << n <= count:
        return all_masks(n)
    probes = probe_masks(n, int(PROBE_SHARE * count), rng)
    return np.concatenate([typical_masks(n, count - len(probes), settings.weighting, rng), probes])


def _mass(n: int, weighting: Weighting) -> Floats:
    """How much each size of mask counts in the fit."""
    uniform: Floats = np.exp(log_ways(n) - n * log(2))
    if weighting == "shapley":
        return np.asarray(uniform + 1 / (n + 1) + _shapley_kernel(n) / 2)
    mostly_kept = np.where(2 * np.arange(n + 1) > n, 1.5, 0.5)
    return np.asarray(uniform + PROBE_WEIGHT * _shapley_kernel(n) * mostly_kept)


def _shapley_kernel(n: int) -> Floats:
    size = np.arange(n + 1)
    mass: Floats = 1 / np.maximum(size * (n - size), max(n - 1, 1))
    return mass / mass.sum()


def _expand(parities: dict[Term, float]) -> dict[Term, float]:
    """Each sign is 2m - 1, so a parity term spreads over all its subsets."""
    totals: dict[Term, float] = defaultdict(float)
    for term, value in parities.items():
        parts: list[tuple[Term, float]] = [((), value)]
        for feature in term:
            parts = [(subset, -part) for subset, part in parts] + [
                ((*s, feature), 2 * part) for s, part in parts
            ]
        for subset, part in parts:
            totals[subset] += part
    return totals
