"""Every call made, and its residual: what the terms found so far leave unexplained."""

from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparse_mobius.arrays import Floats, Indices, Masks, Term, row_blocks
from sparse_mobius.queries import Queries
from sparse_mobius.scores import rounding

Words = NDArray[np.uint64]

FEW_TERMS = 8


def as_words(bits: Masks) -> Words:
    """The last axis, packed 64 to a word."""
    packed = np.zeros((*bits.shape[:-1], -(-bits.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-bits.shape[-1] // 8)] = np.packbits(bits, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def as_bits(words: Words, count: int) -> Masks:
    return np.unpackbits(words.view(np.uint8), axis=-1, count=count, bitorder="little").view(bool)


class Ledger:
    """Calls are rows, in the order made. One with a residual is *open*; the others are *settled*."""

    def __init__(self, queries: Queries) -> None:
        self.queries, self.n = queries, queries.n
        self.terms: dict[Term, float] = {}
        self.cancels = False
        """Whether a settled call has turned out to hold unknown terms, which cancelled."""
        self.enrolled: Indices = np.zeros(0, np.intp)
        """The row of each term's own mask."""
        self.tolerance = 0.0
        self.values, self.residuals = np.zeros(0), np.zeros(0)
        self.sizes: Indices = np.zeros(0, np.intp)
        self.packed: Words = np.zeros((64, -(-self.n // 64)), np.uint64)
        self._keeps: Words = np.zeros((self.n, 1), np.uint64)
        """For each feature, one bit a row: whether that call keeps it."""
        self._rows: dict[bytes, int] = {}
        self._settled: Words | None = None
        self._incidence = sparse.csr_array((0, self.n), dtype=np.float32)
        self._coefficients: Floats | None = None
        self.catch_up()

    def __len__(self) -> int:
        return len(self.values)

    def ask(self, masks: Masks) -> Indices:
        """The row of each mask, from one batch of calls for those that are new."""
        values = self.queries(masks)
        words = as_words(masks)
        rows = np.array([self._rows.setdefault(row.tobytes(), len(self._rows)) for row in words], np.intp)
        if len(self._rows) > len(self):
            distinct, first = np.unique(rows, return_index=True)
            new = first[distinct >= len(self)]
            self._append(masks[new], words[new], values[new])
        return rows

    def catch_up(self) -> None:
        """Enter the calls that were made without the ledger."""
        calls = self.queries.calls()
        for block in row_blocks(len(calls), self.n):
            self.ask(np.unpackbits(calls.packed[block], axis=1, count=self.n).view(bool))

    def enrol(self, rows: Indices) -> None:
        """Take the open calls among these as terms, smallest first. Every term's own call ends up settled."""
        while len(rows):
            for row in rows[np.argsort(self.sizes[rows], kind="stable")]:
                if self.is_open(row):
                    self._settle(row)
            rows = self.enrolled[self.is_open(self.enrolled)]

    def mask(self, rows: Indices | int) -> Masks:
        return as_bits(self.packed[rows], self.n)

    def nests(self, row: int, others: Indices) -> Masks:
        """For each of the others, whether it lies inside this row's mask, or the other way round."""
        shared = np.bitwise_count(self.packed[others] & self.packed[row]).sum(1)
        return np.asarray(shared == np.minimum(self.sizes[others], self.sizes[row]))

    def is_open(self, rows: Indices | int | slice = slice(None)) -> Masks:
        return np.abs(self.residuals[rows]) > self.tolerance

    @property
    def settled(self) -> Words:
        """One bit a row."""
        if self._settled is None:
            self._settled = as_words(~self.is_open())
        return self._settled

    @property
    def is_wary(self) -> bool:
        """Whether terms cancel, or too few are known to rule that out."""
        return self.cancels or len(self.terms) < FEW_TERMS

    def is_clear(self, features: Indices) -> bool:
        """Whether a settled call that keeps these features shows that no unknown term lies among them."""
        return bool(self._witnesses(features).any())

    def is_clear_with_each(self, features: Indices, extras: Indices) -> Masks:
        witnesses = self._witnesses(features)
        words = np.flatnonzero(witnesses)
        return np.asarray((self._keeps[np.ix_(extras, words)] & witnesses[words]).any(1))

    def longest_clear(self, features: Indices, extras: Indices) -> int:
        """How many of the first `extras` are clear along with the features; -1 if not even those are."""
        witnesses = self._witnesses(features)
        if not witnesses.any():
            return -1 if len(features) else 0  # the constant is always known
        for count, extra in enumerate(extras):
            witnesses &= self._keeps[extra, : len(witnesses)]
            if not np.count_nonzero(witnesses):
                return count
        return len(extras)

    @property
    def incidence(self) -> sparse.csr_array:
        """(terms, n): the features of each term."""
        known = self._incidence
        if len(self.terms) > known.shape[0]:
            new = list(self.terms)[known.shape[0] :]
            features = np.concatenate([known.indices, np.fromiter(chain.from_iterable(new), np.int32)])
            ends = np.concatenate([known.indptr, known.nnz + np.cumsum([len(term) for term in new])])
            ones = np.ones(len(features), np.float32)
            self._incidence = sparse.csr_array((ones, features, ends), shape=(len(self.terms), self.n))
        return self._incidence

    def _settle(self, row: int) -> None:
        features = np.flatnonzero(self.mask(row))
        term, change = tuple(features.tolist()), float(self.residuals[row])
        holders = self._holders(features)
        if term not in self.terms:
            self.enrolled = np.append(self.enrolled, row)
            self.cancels |= bool(term and (holders & self.settled).any())
        self.residuals[as_bits(holders, len(self))] -= change
        # A term that drops to zero keeps its place, so that the incidence matrix only ever grows.
        value = self.terms.get(term, 0.0) + change
        self.terms[term] = value if abs(value) > self.tolerance else 0.0
        self._settled = self._coefficients = None

    def _predict(self, masks: Masks) -> Floats:
        if self._coefficients is None:
            self._coefficients = np.fromiter(self.terms.values(), float, len(self.terms))
        predicted = np.zeros(len(masks))
        for block in row_blocks(len(masks), len(self.terms)):
            hidden = self.incidence @ (~masks[block]).T.astype(np.float32, order="C")
            predicted[block] = np.einsum("t,tm->m", self._coefficients, hidden == 0)
        return predicted

    def _witnesses(self, features: Indices) -> Words:
        """Where terms cancel, a settled call proves nothing about its parts."""
        return np.zeros(0, np.uint64) if self.is_wary else self._holders(features) & self.settled

    def _holders(self, features: Indices) -> Words:
        if not len(features):
            return as_words(np.ones(len(self), bool))
        holders: Words = np.bitwise_and.reduce(self._keeps[features, : -(-len(self) // 64)])
        return holders

    def _append(self, masks: Masks, words: Words, values: Floats) -> None:
        start, stop = len(self), len(self) + len(masks)
        while stop > len(self.packed):
            self.packed = np.concatenate([self.packed, np.zeros_like(self.packed)])
            self._keeps = np.concatenate([self._keeps, np.zeros_like(self._keeps)], axis=1)
        self.packed[start:stop] = words
        bits = np.zeros((self.n, start % 64 + len(masks)), bool)
        bits[:, start % 64 :] = masks.T
        self._keeps[:, start // 64 : -(-stop // 64)] |= as_words(bits)
        self.values = np.concatenate([self.values, values])
        self.sizes = np.concatenate([self.sizes, masks.sum(1)])
        self.residuals = np.concatenate([self.residuals, values - self._predict(masks)])
        self._settled = None
        if stop.bit_length() > start.bit_length() or np.abs(values).max() > np.abs(self.values[:start]).max():
            self.tolerance = rounding(self.values)
