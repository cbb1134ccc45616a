"""What the terms found so far say about the next one: how large it is, and which features it holds."""

import numpy as np

from sparse_mobius.arrays import Floats, Indices
from sparse_mobius.solvers.adaptive.ledger import Ledger

ORDER_MEMORY = 0.98
TRUST_MEMORY = 0.995
AFFINITY = 8.0
"""Each feature that a known term shares with the one being sought makes it this much better a guide."""


def any_order(most: int) -> Floats:
    """A chance for each of 0 to `most` features that favours few, on a geometric grid for speed."""
    chances = np.zeros(most + 1)
    grid = np.minimum(np.round(1.25 ** np.arange(np.log(most + 1) / np.log(1.25) + 1)).astype(int), most)
    chances[grid] = 1 / np.sqrt(grid + 1)
    chances[0] = chances.max()
    chances /= chances.sum()
    return chances


class Prior:
    def __init__(self, ledger: Ledger, max_order: int | None) -> None:
        self._ledger = ledger
        self.orders = any_order(ledger.n)
        """How many recent terms had each order, plus a little for every order."""
        if max_order is not None:
            self.orders[max_order + 1 :] /= 100
        self._trust, self._shares = np.ones(3), np.ones(3)

    def guesses(self, held: Indices, candidates: Indices) -> Floats:
        """(3, candidates): the next feature is any, a popular one, or one that goes with those held."""
        incidence = self._ledger.incidence
        is_held = np.zeros(self._ledger.n, np.float32)
        is_held[held] = 1
        shared = incidence @ is_held
        orders = np.maximum(np.diff(incidence.indptr), 1)
        likeness = AFFINITY ** (shared - shared.max(initial=0)) * (shared > 0) / orders
        counts = [np.ones(len(is_held))] + [
            np.bincount(incidence.indices, np.repeat(weights, np.diff(incidence.indptr)), len(is_held))
            for weights in (np.ones(len(orders)), likeness)
        ]
        guesses = np.array(counts)[:, candidates]
        for guess, fallback in zip(guesses[1:], guesses, strict=False):
            if not guess.any():
                guess[:] = fallback
        normalised: Floats = guesses / guesses.sum(1, keepdims=True)
        return normalised

    def blend(self, guesses: Floats) -> Floats:
        """The guesses, weighted by how well each has done."""
        blended: Floats = self._shares @ guesses
        return blended

    def learn_feature(self, chances: Floats) -> None:
        """`chances` is what each guess gave to the feature that turned up."""
        credit = self._shares * chances
        self._trust = TRUST_MEMORY * self._trust + credit / credit.sum()
        self._shares = self._trust / self._trust.sum() + 0.01

    def learn_order(self, order: int) -> None:
        self.orders *= ORDER_MEMORY
        self.orders[order] += 1
