"""The fast Möbius transform of the whole table."""

from math import comb

import numpy as np

from sparse_mobius.arrays import Floats, Indices
from sparse_mobius.calls import Calls
from sparse_mobius.sampling import all_masks
from sparse_mobius.spectrum import Spectrum

MEDIAN_OF_NORMAL = 0.6745
FALSE_TERMS = 0.05
"""A bound on the chance that noise alone leaves a term in a noisy table's spectrum."""
FEWEST_FOR_MEDIAN = 16


def mobius_transform(table: Floats) -> Floats:
    """Transform the last axis, whose length is a power of two and whose indices are masks as bits."""
    return _butterflies(table, np.array([[1.0, 0.0], [-1.0, 1.0]]))


def table_spectrum(calls: Calls) -> Spectrum:
    """The terms of calls that hold every mask once."""
    table = _table(calls)
    # A term of order t sums 2^t rounded values.
    rounding = 16 * np.finfo(float).eps * np.abs(table).max() * np.exp2(_orders(calls.n) / 2)
    return _spectrum(mobius_transform(table), rounding, calls.n)


def denoised_spectrum(calls: Calls, noise: float, most_noise: float) -> tuple[Spectrum, float, float]:
    """The terms of a noisy table that stand out, the share of its freedom that they use, and the noise.

    Noise on the Möbius terms grows with their order, but on the Fourier coefficients it is white. So those
    are thresholded. Most of a high order are noise alone, which gives its level, up to `most_noise`.
    """
    n, orders = calls.n, _orders(calls.n)
    fourier = _butterflies(_table(calls), np.array([[0.5, 0.5], [-0.5, 0.5]]))
    heights = np.abs(fourier) * len(fourier) ** 0.5
    if len(high := heights[orders > n / 2]) >= FEWEST_FOR_MEDIAN and most_noise > noise:
        noise = min(float(np.median(high)) / MEDIAN_OF_NORMAL, most_noise) or noise
    thresholds = np.sqrt(2 * np.log([n * comb(n, order) / FALSE_TERMS for order in range(n + 1)]))
    kept = (heights > noise * thresholds[orders]) | (orders == 0)
    terms = _butterflies(fourier * kept, np.array([[1.0, -1.0], [0.0, 2.0]]))
    return _spectrum(terms, np.zeros(1), n), float(kept.mean()), noise


def _butterflies(table: Floats, step: Floats) -> Floats:
    """Apply a 2 × 2 matrix along each bit of the last axis."""
    result = np.array(table, float, order="C")
    for bit in range(result.shape[-1].bit_length() - 1):
        hidden, kept = result.reshape(-1, 2, 1 << bit).transpose(1, 0, 2)
        hidden[:], kept[:] = [first * hidden + second * kept for first, second in step]
    return result


def _table(calls: Calls) -> Floats:
    return calls.values[np.lexsort(calls.masks.T)]


def _orders(n: int) -> Indices:
    return np.bitwise_count(np.arange(1 << n)).astype(np.intp)


def _spectrum(values: Floats, floor: Floats, n: int) -> Spectrum:
    masks, rows = all_masks(n), np.flatnonzero(np.abs(values) > floor)
    return Spectrum(((np.flatnonzero(masks[row]).tolist(), values[row]) for row in rows), n)
