"""A list of terms as arrays, for work on many terms and masks at once."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from sparse_mobius.arrays import Floats, Indices, Masks, Term, row_blocks


class TermTable:
    def __init__(self, terms: Sequence[Term], n: int) -> None:
        self.terms, self.n = terms, n
        self.orders: Indices = np.fromiter(map(len, terms), np.intp, len(terms))
        self._features = np.fromiter(chain.from_iterable(terms), np.intp)
        self._starts = np.cumsum(self.orders) - self.orders

    def __len__(self) -> int:
        return len(self.terms)

    def incidence(self) -> Masks:
        """(terms, n): the features of each term."""
        rows = np.zeros((len(self), self.n), bool)
        rows[np.repeat(np.arange(len(self)), self.orders), self._features] = True
        return rows

    def sparse(self) -> Any:
        """The incidence as a SciPy array."""
        rows = np.append(self._starts, len(self._features))
        return csr_array((np.ones(len(self._features)), self._features, rows), shape=(len(self), self.n))

    def kept(self, masks: Masks) -> Masks:
        """(masks, terms): whether the mask keeps the term whole."""
        return ~self._fold(np.bitwise_or, ~masks).T

    def odd(self, masks: Masks) -> Masks:
        """(masks, terms): whether the mask hides an odd number of the term's features."""
        return self._fold(np.bitwise_xor, ~masks).T

    def total(self, masks: Masks, values: Floats) -> Floats:
        """For each mask, the sum of the values of the terms that it keeps."""
        totals = np.zeros(len(masks))
        for block in row_blocks(len(masks), max(len(self), len(self._features) // 8)):
            totals[block] = np.einsum("mt,t->m", self.kept(masks[block]), values)
        return totals

    def spread(self, values: Floats) -> Floats:
        """For each feature, the sum of the values of the terms that hold it."""
        return np.bincount(self._features, np.repeat(values, self.orders), self.n).astype(float)

    def _fold(self, operation: np.ufunc, bits: Masks) -> Masks:
        # Each feature's column is packed 64 masks to a word, so that one operation serves them all.
        packed = np.zeros((self.n, -(-len(bits) // 64) * 8), np.uint8)
        packed[:, : -(-len(bits) // 8)] = np.packbits(bits.T, axis=1)
        words = packed.view(np.uint64)
        folded = np.zeros((len(self), words.shape[1]), np.uint64)
        for place in range(self.orders.max(initial=0)):
            rows = np.flatnonzero(self.orders > place)
            folded[rows] = operation(folded[rows], words[self._features[self._starts[rows] + place]])
        return np.unpackbits(folded.view(np.uint8), axis=1, count=len(bits)).view(bool)
