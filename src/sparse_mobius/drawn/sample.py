"""The masks that a drawn model is fitted on, their labels, and its columns on them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparse_mobius.arrays import Floats, Masks, Term, row_blocks
from sparse_mobius.sampling import all_masks, end_masks, random_masks
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.summary import ranked_interactions

type Floats32 = NDArray[np.float32]

MASKS = 4096
STRONG = 64
"""This many features get a value of their own in the fit, and may interact. The others keep the proportions
of their Banzhaf values, which a curve changes little where effects are small."""
CANDIDATES = 48
FLAT = 1e-5
"""Labels whose spread is below this share of their range vary at the ends alone."""
TAIL, TAIL_DISTANCE = 0.01, 4.0
"""The share of the uniform masks in each tail. It is less where an end lies farther out than this many
standard deviations, since the masks in a tail are drawn towards that end."""
FAR, FARTHEST, CLEARANCE = 6.0, 22.0, 4.0
"""Between these distances, the gap that an end must keep from the typical labels grows to this."""


class Sample:
    """Uniform masks labelled by the spectrum, then the two ends.

    Labels have mean 0 and variance 1 on the uniform masks. An interaction lists places in `strong`.
    """

    def __init__(self, spectrum: Spectrum, ends: Floats) -> None:
        n = self.n = spectrum.n
        self.masks = np.concatenate([uniform_masks(n), end_masks(n)])
        labels = np.concatenate([spectrum(self.masks[:-2]), ends])
        self.centre, self.unit = _centre_and_unit(labels)
        self.labels = (labels - self.centre) / self.unit

        distances = np.maximum([-self.labels[-2:].min(), self.labels[-2:].max()], TAIL_DISTANCE)
        low, high = TAIL * (TAIL_DISTANCE / distances) ** 4
        self.quantiles = np.array([low, 1 - high])
        """Between these, a label or a score is typical."""
        gaps = np.interp(distances, [FAR, FARTHEST], [0, CLEARANCE])
        self.extremes = np.quantile(self.labels[:-2], self.quantiles) + gaps * [-1, 1]
        """A fit need follow an end no farther out than these."""

        self.order = int(spectrum.table.orders.max(initial=0))
        """No interaction is larger than the spectrum's largest, which keeps to a `max_order`."""
        rows = ranked_interactions(spectrum.table, spectrum.coefficients)[:CANDIDATES]
        ranked, banzhaf = [spectrum.table.terms[row] for row in rows], spectrum.banzhaf() / self.unit
        self.strong = _strong_features(ranked, banzhaf)
        place = {feature: i for i, feature in enumerate(self.strong)}
        self.candidates = [tuple(place[i] for i in term) for term in ranked if place.keys() >= set(term)]
        """The spectrum's largest interactions."""
        self.bits: Masks = np.ascontiguousarray(self.masks.T[self.strong])
        """(strong, masks)."""

        weak = ~np.isin(np.arange(n), self.strong)
        pooled = np.zeros((n, min(n - len(self.strong), 2)))
        pooled[weak] = np.linalg.qr(np.c_[np.ones(n), banzhaf][weak])[0]
        self.loadings = np.c_[np.arange(n)[:, None] == self.strong, pooled]
        """(n, parameters): each feature's value, from the parameters of the single features."""
        totals = np.concatenate([(self.masks[block] - 0.5) @ pooled for block in row_blocks(len(labels), n)])
        self._additive = np.vstack([np.ones(len(labels)), self.bits - 0.5, totals.T], dtype=np.float32)

    def kept(self, interactions: Sequence[Term]) -> Masks:
        """(interactions, masks)."""
        kept = [self.bits[list(term)].all(0) for term in interactions]
        return np.array(kept, bool).reshape(-1, len(self.labels))

    def columns(self, interactions: Sequence[Term]) -> Floats32:
        """(parameters, masks): the constant, the single features, then the interactions."""
        return np.concatenate([self._additive, self.kept(interactions)])

    def terms(self, interactions: Sequence[Term]) -> list[Term]:
        """Every feature, then the interactions by their features."""
        named = (tuple(self.strong[place] for place in term) for term in interactions)
        return [*((i,) for i in range(self.n)), *named]

    def values(self, weights: Floats) -> Floats:
        """The values of `terms`, from the weights of `columns`."""
        singles, interactions = np.split(weights[1:], [self.loadings.shape[1]])
        return np.concatenate([self.loadings @ singles, interactions])


def uniform_masks(n: int) -> Masks:
    """The whole table, or a fixed draw in which each mask has its complement."""
    if 1 << n <= MASKS:
        return all_masks(n)
    half = random_masks(n, MASKS // 2, np.random.default_rng(0))
    return np.concatenate([half, ~half])


def _centre_and_unit(labels: Floats) -> tuple[float, float]:
    largest = np.abs(labels).max() or 1.0  # squares must neither overflow nor vanish
    scaled = labels / largest
    spread, reach = scaled[:-2].std(), np.ptp(scaled)
    return float(largest * scaled[:-2].mean()), float(
        largest * (spread if spread > FLAT * reach else reach or 1)
    )


def _strong_features(interactions: list[Term], banzhaf: Floats) -> list[int]:
    """Those of the largest interactions, which may have no mean effect, then those of the largest effects."""
    interacting = list(dict.fromkeys(i for term in interactions for i in term))[: STRONG // 2]
    by_size = np.argsort(-np.abs(banzhaf), kind="stable").tolist()
    return sorted(list(dict.fromkeys(interacting + by_size))[:STRONG])
