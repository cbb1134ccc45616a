"""Shrink one open mask to a term, a feature at a time, by splitting the odds in half."""

from collections.abc import Generator

import numpy as np

from sparse_mobius.arrays import Floats, Indices, Masks
from sparse_mobius.solvers.adaptive.ledger import Ledger
from sparse_mobius.solvers.adaptive.prior import Prior, any_order

ORDERS_WEIGHED = 24


class Search:
    """`steps` yields the masks to ask for, and is sent their rows. It returns the term's row, or None."""

    def __init__(self, ledger: Ledger, prior: Prior, mask: Masks, row: int, rng: np.random.Generator) -> None:
        self._ledger, self._prior = ledger, prior
        self._held: Indices = np.zeros(0, np.intp)
        self._candidates: Indices = rng.permutation(np.flatnonzero(mask))
        self.row = row
        """The smallest open call that is known to hold the term."""
        self.splits = 0
        self.steps = self._steps()

    def _steps(self) -> Generator[Masks, Indices, int | None]:
        ledger, prior = self._ledger, self._prior
        missing = prior.orders  # the odds that 0, 1, 2, ... more features are needed
        while count := len(self._candidates):
            missing = missing[: count + 1] / (missing[: count + 1].sum() or 1) + 0.01 * any_order(count)
            guesses = prior.guesses(self._held, self._candidates)
            weights = prior.blend(guesses)
            if len(self._held):
                # A feature that is clear along with those held cannot be the only one missing.
                possible = ~ledger.is_clear_with_each(self._held, self._candidates)
                share = weights[possible].sum() / weights.sum()
                weights *= missing[1] * possible + missing[2:].sum() + 1e-6
                missing[1] *= share + 1e-6
            ranks = np.argsort(-weights, kind="stable")
            self._candidates = self._candidates[ranks]
            orders = np.argsort(-missing)[:ORDERS_WEIGHED]
            within = _chances_within(weights[ranks], orders)

            needed = yield from self._bisect(missing[orders] @ within)
            if needed is None:
                return None
            if needed == 0:
                break
            prior.learn_feature(guesses[:, ranks[needed - 1]])
            posterior = np.zeros(count + 1)
            posterior[orders] = missing[orders] * (within[:, needed] - within[:, needed - 1])
            missing = posterior[1:]
            self._held = np.append(self._held, self._candidates[needed - 1])
            self._candidates = self._candidates[: needed - 1]
        return (yield from self._verify())

    def _bisect(self, chances: Floats) -> Generator[Masks, Indices, int | None]:
        """How many of the first candidates it takes to complete a term, given the chance of each count."""
        ledger = self._ledger
        low, high = ledger.longest_clear(self._held, self._candidates[:-1]), len(self._candidates)
        while high - low > 1:
            half = (chances[high] + (chances[low] if low >= 0 else 0)) / 2
            cut = low + 1 + int(np.abs(chances[low + 1 : high] - half).argmin())
            self.splits += 1
            (row,) = yield self._mask(cut)
            if ledger.is_open(row):
                high, self.row = cut, row
            elif ledger.is_open(self.row):
                low = cut
            else:
                return None  # another search got there first
        return high

    def _verify(self) -> Generator[Masks, Indices, int | None]:
        """The features held are a term if their mask is open, and no smaller one is."""
        ledger, held, masks = self._ledger, self._held, self._mask(0)
        if not np.array_equal(masks[0], ledger.mask(self.row)):
            (self.row,) = yield masks
        if ledger.is_wary and len(held) and ledger.is_open(self.row):
            # Where terms cancel, a settled call with more features does not prove a feature needed.
            smaller = masks & (np.arange(ledger.n) != held[:, None])
            if ledger.is_open((yield smaller)).any():
                return None
        return self.row if ledger.is_open(self.row) else None

    def _mask(self, cut: int) -> Masks:
        masks = np.zeros((1, self._ledger.n), bool)
        masks[0, self._held] = masks[0, self._candidates[:cut]] = True
        return masks


def _chances_within(weights: Floats, orders: Indices) -> Floats:
    """(orders, candidates + 1): the chance that so many features all lie among the first 0, 1, ... ranks."""
    ranks = np.arange(1, len(weights) + 1)
    spare = np.maximum(ranks - orders[:, None], 0)
    pull = orders[:, None] * (ranks * weights / np.cumsum(weights))
    chances = np.ones((len(orders), len(weights) + 1))
    chances[:, :-1] = np.cumprod((spare / (spare + pull))[:, ::-1], axis=1)[:, ::-1]
    return chances
