"""The masks that a drawn model is fitted on, labelled by the spectrum, and its columns on them."""

from collections.abc import Sequence

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term, row_blocks
from sparse_mobius.sampling import all_masks, end_masks, random_masks
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.terms import TermTable

MASKS = 4096
STRONG = 64
"""This many features get a value of their own in the fit. The values of the others keep the proportions of
their Banzhaf values, which a curve leaves unchanged for small effects (Stein's lemma)."""
CANDIDATES = 64
END_WEIGHT = 10.0
"""Of each end, against 1 for all the other masks together."""


class Sample:
    """Uniform masks, then the two ends. Labels have mean 0 and variance 1 on the uniform masks."""

    def __init__(self, spectrum: Spectrum, ends: Floats) -> None:
        n = self.n = spectrum.n
        free = uniform_masks(n)
        labels = np.r_[spectrum(free), ends]
        largest = np.abs(labels).max() or 1.0  # squares must neither overflow nor vanish
        self.centre = float(largest * np.mean(labels[:-2] / largest))
        spread = max(np.std(labels[:-2] / largest), 1e-3 * np.ptp(labels / largest))
        self.unit = float(largest * (spread or 1.0))
        self.labels = (labels - self.centre) / self.unit
        self.weights = np.r_[np.full(len(free), 1 / len(free)), END_WEIGHT, END_WEIGHT]

        banzhaf, ranked = spectrum.banzhaf() / self.unit, _ranked_interactions(spectrum)
        first = [i for term in ranked[: STRONG // 4] for i in term]
        by_size = np.argsort(-np.abs(banzhaf), kind="stable").tolist()
        self.strong = np.sort(list(dict.fromkeys(first[: STRONG // 2] + by_size))[:STRONG])
        place = {feature: i for i, feature in enumerate(self.strong.tolist())}
        within = (term for term in ranked if all(i in place for i in term))
        self.candidates = [tuple(place[i] for i in term) for term in within][:CANDIDATES]
        """The spectrum's largest interactions. Here a term lists places in `strong`, not features."""

        weak = np.ones(n, bool)
        weak[self.strong] = False
        shared = np.linalg.qr(np.c_[np.ones(n), banzhaf][weak])[0]
        self.loadings = np.zeros((n, len(self.strong) + shared.shape[1]))
        """(n, parameters): each feature's value from the parameters of the single features."""
        self.loadings[self.strong, np.arange(len(self.strong))] = 1
        self.loadings[weak, len(self.strong) :] = shared
        masks = np.r_[free, end_masks(n)]
        self.masks: Masks = masks[:, self.strong]
        pooled = [(masks[block][:, weak] - 0.5) @ shared for block in row_blocks(len(masks), n)]
        self._additive = np.r_[np.ones((1, len(masks))), self.masks.T - 0.5, np.concatenate(pooled).T]

    def kept(self, interactions: Sequence[Term]) -> Masks:
        """(interactions, masks)."""
        return TermTable(interactions, len(self.strong)).kept(self.masks).T

    def columns(self, interactions: Sequence[Term]) -> Floats:
        """(parameters, masks): the constant, the single features, then the interactions."""
        return np.concatenate([self._additive, self.kept(interactions)])

    def terms(self, interactions: Sequence[Term], weights: Floats) -> dict[Term, float]:
        """The terms that the weights of `columns` stand for, less the constant, in the labels' units."""
        singles, others = np.split(weights[1:], [self.loadings.shape[1]])
        features = [tuple(self.strong[list(term)].tolist()) for term in interactions]
        terms = [*((i,) for i in range(self.n)), *features]
        return dict(zip(terms, np.r_[self.loadings @ singles, others].tolist(), strict=True))


def uniform_masks(n: int) -> Masks:
    if 1 << n <= MASKS:
        return all_masks(n)
    half = random_masks(n, MASKS // 2, np.random.default_rng(0))
    return np.r_[half, ~half]


def _ranked_interactions(spectrum: Spectrum) -> list[Term]:
    table = spectrum.table
    ranked = np.argsort(-np.abs(spectrum.coefficients) * np.exp2(-1.5 * table.orders), kind="stable")
    return [table.terms[i] for i in ranked[table.orders[ranked] > 1][: 4 * CANDIDATES]]
