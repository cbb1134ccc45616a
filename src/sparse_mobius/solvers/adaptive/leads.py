"""Where to look next: the open calls worth a search, and random masks that turn up more."""

from collections.abc import Iterator, Sequence

import numpy as np

from sparse_mobius.arrays import Indices, Masks
from sparse_mobius.sampling import random_masks, sized_masks
from sparse_mobius.solvers.adaptive.ledger import Ledger, Words, as_bits, as_words

RANDOM_TRIES, CHAINS, CHAIN_LENGTH = 512, 256, 4
PLAIN_SETTLED = 0.5
MATCH_SETTLED = 0.08
"""Scouts for matching hold two or three unknown terms: the others are soon found, and peeled off."""


def best_leads(
    ledger: Ledger, busy: Sequence[int], matching: bool, largest: float
) -> Iterator[tuple[Masks, int]]:
    """Masks that hold an unknown term, smallest first, each with an open call that vouches for it.

    Those that hold the mask of a `busy` row, or of an earlier lead, would likely end at the same term.
    """
    rows = np.flatnonzero(ledger.is_open())
    if matching and len(rows):
        rows, words = _intersections(ledger, rows, busy)
        sizes = np.bitwise_count(words).sum(1)
    else:
        rows = rows[ledger.sizes[rows] <= largest]
        words, sizes = ledger.packed[rows], ledger.sizes[rows]
    ranks = np.argsort(sizes, kind="stable")[: min(np.count_nonzero(sizes <= largest), 64 + 16 * len(busy))]
    rows, words = rows[ranks], words[ranks]
    free = (ledger.packed[list(busy)][:, None] & ~words).any(2).all(0)
    while free.any():
        best = int(free.argmax())
        row, mask = int(rows[best]), as_bits(words[best], ledger.n)
        free &= (words[best] & ~words).any(1)
        if not ledger.is_open(row):
            continue
        if matching and ledger.is_clear(np.flatnonzero(mask)):
            mask = ledger.mask(row)  # the residuals were equal by chance
        yield mask, row


def _intersections(ledger: Ledger, rows: Indices, busy: Sequence[int]) -> tuple[Indices, Words]:
    """Calls with the same residual hold the same unknown terms: a row of each group, and what all keep."""
    rows = rows[np.argsort(ledger.residuals[rows])]
    starts = np.flatnonzero(np.diff(ledger.residuals[rows], prepend=-np.inf) > ledger.tolerance)
    words = np.bitwise_and.reduceat(ledger.packed[rows], starts)
    smallest = np.minimum.reduceat(ledger.sizes[rows] * len(ledger) + rows, starts) % len(ledger)
    free = ~np.logical_or.reduceat(np.isin(rows, busy), starts)
    return smallest[free], words[free]


def unshadowing_masks(ledger: Ledger, rng: np.random.Generator) -> Masks:
    """Masks on which a term may show though others cancel it, like the lowest of some overlapping XOR bids.

    A small one shows on random masks that keep most features. A large one needs masks that break the
    known terms by hiding as little as they can: one feature of each.
    """
    terms = ledger.enrolled[ledger.sizes[ledger.enrolled] > 0]
    masks = ledger.mask(rng.choice(terms, CHAINS))
    masks[::2] = True
    drawn = [random_masks(ledger.n, RANDOM_TRIES, rng, rng.uniform(0.6, 0.85, RANDOM_TRIES))]
    for _ in range(CHAIN_LENGTH):
        for mask in masks:
            kept = terms[~(ledger.packed[terms] & ~as_words(mask)).any(1)]
            if len(kept):
                features = np.flatnonzero(ledger.mask(kept[rng.integers(len(kept))]))
                mask[features[rng.integers(len(features))]] = False
        drawn.append(masks.copy())
    return np.concatenate(drawn)


class Scouts:
    """Random masks, of the size at which a set share of them hold no unknown term."""

    def __init__(self, ledger: Ledger, rng: np.random.Generator) -> None:
        self._ledger, self._rng = ledger, rng
        self._reach = float(np.log(max(ledger.n, 2)))
        self._log_odds = -self._reach / 2

    @property
    def keep(self) -> float:
        return float(1 / (1 + np.exp(-self._log_odds)))

    @property
    def largest_lead(self) -> float:
        """A larger mask costs more to shrink than a new one costs to find."""
        return 2 + 1.25 * self.keep * self._ledger.n

    def draw(self, count: int) -> Masks:
        sizes = self.keep * self._ledger.n + self._rng.random(count)
        return sized_masks(self._ledger.n, sizes.astype(np.intp), self._rng)

    def adjust(self, rows: Indices, matching: bool) -> None:
        if len(rows):
            surplus = 1 - self._ledger.is_open(rows).mean() - (MATCH_SETTLED if matching else PLAIN_SETTLED)
            step = surplus * min(0.03 * len(rows), 0.4)
            self._log_odds = float(np.clip(self._log_odds + step, -self._reach, self._reach))
