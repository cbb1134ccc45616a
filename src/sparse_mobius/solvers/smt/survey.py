"""What a design needs to know, read from f itself: the order of its terms, and the noise of a call."""

from collections.abc import Mapping

import numpy as np

from sparse_mobius.arrays import Floats, Term
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import random_masks
from sparse_mobius.solvers.dense import MEDIAN_OF_NORMAL, mobius_transform
from sparse_mobius.solvers.smt.hashing import bin_tolerance, noise_gain, single_features, subsample
from sparse_mobius.spectrum import Spectrum

MASKS_A_RATE = 48
NOISE_BITS = 8
"""Fewer bins than 2^this cannot tell noise from many terms."""


class Survey:
    """Calls at a few keep rates. Terms of order t make f vary most at the rate that keeps half of them."""

    def __init__(self, queries: Queries, calls: int, rng: np.random.Generator) -> None:
        n = queries.n
        self._orders = np.geomspace(1, max(n / 2, 1), 40)
        self._rates = 0.5 ** (1 / np.geomspace(0.5, n, n.bit_length() + 1))
        count = min(MASKS_A_RATE, calls // len(self._rates))
        self._masks = random_masks(n, count * len(self._rates), rng, self._rates.repeat(count))
        self._values = queries(self._masks)

    def unexplained(self, terms: Mapping[Term, float]) -> Floats:
        """(rates, masks): f minus the terms."""
        left = self._values - Spectrum(terms, self._masks.shape[1])(self._masks)
        return left.reshape(len(self._rates), -1)

    def is_noise(self, left: Floats, noise: float, closely: bool) -> bool:
        """Whether noise accounts for what is unexplained at each rate and, if asked, closely over all."""
        # A mask drawn twice has the same noise both times.
        distinct = np.zeros(left.shape, bool)
        distinct.flat[np.unique(np.packbits(self._masks, axis=1), axis=0, return_index=True)[1]] = True
        energy, counts = np.sum((left / noise) ** 2, 1, where=distinct), distinct.sum(1)
        at_each_rate = (np.sqrt(energy) <= np.sqrt(counts) + 4).all()
        return bool(at_each_rate and not (closely and energy.sum() > 1.2 * counts.sum()))

    def order(self, left: Floats, floor: float) -> float | None:
        """The typical order of what is unexplained, if anything varies by more than the floor."""
        if left.shape[1] < 2 or left.std(1).max() <= floor:
            return None
        spreads = np.sqrt(np.maximum(left.var(1) - floor**2, 0))
        kept = self._rates ** self._orders[:, None]
        curves = np.sqrt(kept * (1 - kept))
        return float(self._orders[np.argmax(curves @ spreads / np.linalg.norm(curves, axis=1))])


def noise_floor(queries: Queries, max_bits: int, rng: np.random.Generator) -> float:
    """A rough standard deviation of a call, or 0 if no noise shows in 2^max_bits bins.

    More bins thin the terms out until some bin is empty, but they never thin out noise.
    """
    hashes = single_features(queries.n, max_bits, rng)
    floors = []
    for bits in range(1, len(hashes) + 1):
        values = subsample(queries, hashes[:bits])[0]
        bins = np.abs(mobius_transform(values))
        if bits > 3 and np.mean(bins <= bin_tolerance(values)) >= 0.25:
            break
        floors.append(np.median(bins / noise_gain(bits)) / MEDIAN_OF_NORMAL)
        if bits >= NOISE_BITS and floors[-1] > 0.65 * floors[-3]:
            return float(floors[-1])
    return 0.0
