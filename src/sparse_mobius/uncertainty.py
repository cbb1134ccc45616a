"""Error bars, from the errors that the fit made on calls before it had seen them.

A summary term or a Shapley value is an average of f over masks. The fit's error averages out over the calls
made, as in a survey stratified by the size of the mask, and is only noise on the masks that were asked.
"""

from statistics import NormalDist

import numpy as np

from sparse_mobius.arrays import Floats, Indices
from sparse_mobius.calls import Calls
from sparse_mobius.sampling import log_ways
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.summary import covariance

BANDWIDTH = 0.12
"""Errors are pooled among masks whose kept shares differ by about this much."""
EDGE = 0.15
"""Within this share of an end, through which the fit passes, its squared error falls in proportion."""
SUMMARY_SCALE, SHAPLEY_SCALE = 0.94, 0.9
"""The final fit has more calls than the one whose errors were measured. Set on whole tables of 14 words."""
BORROWED_CALLS = 3.0
"""What the calls of other sizes are worth to a size that has none."""


def errors_by_size(spectrum: Spectrum, calls: Calls, errors: Floats) -> Floats:
    n, sizes = calls.n, calls.sizes
    rows = np.flatnonzero(np.isfinite(errors))
    if not len(rows):  # a solver that ran out of calls before it could test
        rows = np.arange(len(calls))[-512:]
        errors = np.zeros(len(calls))
        errors[rows] = calls.values[rows] - spectrum(calls.masks_at(rows))
    share = np.arange(n + 1) / n
    taper = np.clip(np.minimum(share, 1 - share) / EDGE, 1 / n, 1)
    squares = errors[rows] ** 2 / taper[sizes[rows]]
    # The overall mean counts as one more call of every size.
    total = _smooth(np.bincount(sizes[rows], squares, n + 1), BANDWIDTH * n) + squares.mean()
    count = _smooth(np.bincount(sizes[rows], minlength=n + 1), BANDWIDTH * n) + 1
    typical: Floats = np.sqrt(taper * total / count)
    ends = np.flatnonzero(sizes % n == 0)
    typical[sizes[ends]] = np.abs(calls.values[ends] - spectrum(calls.masks_at(ends)))
    return np.maximum(typical, calls.noise or 0)


def summary_reach(
    spectrum: Spectrum, calls: Calls, errors: Floats, summary: Spectrum, level: float
) -> Floats:
    """Half the width of each summary term's interval."""
    chance = np.exp(log_ways(calls.n) - calls.n * np.log(2))
    unsettled, made = _unsettled(spectrum, calls, errors)
    variance = np.sum(chance**2 * unsettled / (made + BORROWED_CALLS * chance / chance.max() + 1e-300))
    is_constant = summary.table.orders == 0
    rows, means = summary.table.incidence()[~is_constant], np.exp2(-summary.table.orders[~is_constant])
    gram = covariance(rows, rows)
    # A term too large to be kept by any uniform mask is not determined by them at all.
    gram[np.diag_indices_from(gram)] += 1e-9 * gram.diagonal() + 1e-30
    inverse = np.linalg.inv(gram)
    leverage = np.full(len(summary), 1 + means @ inverse @ means)
    leverage[~is_constant] = inverse.diagonal()
    reach: Floats = SUMMARY_SCALE * _quantile(level, errors) * np.sqrt(variance * leverage)
    return reach


def shapley_reach(spectrum: Spectrum, calls: Calls, errors: Floats, level: float) -> Floats:
    """Half the width of each Shapley value's interval."""
    n = calls.n
    unsettled, made = _unsettled(spectrum, calls, errors)
    size = np.arange(1, n)
    variance = np.sum(unsettled[1:-1] / (size * (n - size)) / (made[1:-1] + BORROWED_CALLS))
    # The error lies more with the features that interact.
    table = spectrum.table
    activity = np.sqrt(
        table.spread(spectrum.coefficients**2 * np.exp2(-2.0 * table.orders) * (table.orders > 1))
    )
    share = 0.5 + 0.5 * activity / activity.mean() if activity.any() else np.ones(n)
    reach: Floats = SHAPLEY_SCALE * _quantile(level, errors) * np.sqrt(variance * share)
    return reach


def _unsettled(spectrum: Spectrum, calls: Calls, errors: Floats) -> tuple[Floats, Floats]:
    """For each size: the mean squared error over all its masks, and about how many calls were made."""
    made, width = np.bincount(calls.sizes, minlength=calls.n + 1), calls.n**0.5 / 8
    unasked = np.maximum(1 - made * np.exp(-log_ways(calls.n)), 0)
    noise = (calls.noise or 0) ** 2 * (1 - unasked)
    return errors_by_size(spectrum, calls, errors) ** 2 * unasked + noise, _smooth(made, width) / _smooth(
        made * 0 + 1, width
    )


def _quantile(level: float, errors: Floats) -> float:
    """Student's, to first order. Errors have heavy tails, so three make one degree of freedom."""
    normal = NormalDist().inv_cdf((1 + level) / 2)
    return normal + (normal**3 + normal) / (4 * max(int(np.isfinite(errors).sum()) / 3, 1))


def _smooth(by_size: Floats | Indices, width: float) -> Floats:
    """Sums under a bell of height 1."""
    reach = int(4 * width) + 1
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    return np.asarray(np.convolve(by_size, bell)[reach:-reach], float)
