"""Step 1: subsample f by H, so that its terms alias into 2^b bins, once for each test in D.

All arithmetic on masks is Boolean. A row of H or D is a pool of features, positive for the terms that
hold one of them.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparse_mobius.arrays import Floats, Indices, Masks, Term, row_blocks
from sparse_mobius.queries import Queries
from sparse_mobius.scores import rounding, tolerance
from sparse_mobius.solvers.dense import mobius_transform


class Group:
    """One H and one D, and the bins that they give.

    `bins[j, 0]` is the sum of the terms k with Hk = j, bit i of j standing for row i of H.
    `bins[j, 1 + d]` is the sum of those among them that share no feature with row d of D.
    """

    def __init__(self, hashes: Masks, tests: Masks | None = None) -> None:
        """`hashes` is H, and `tests` is D. Without it, each feature is tested on its own."""
        self.bits, self.n = hashes.shape
        self.individual = tests is None
        self.hashes = hashes
        # The identity as a view of one row, since n by n may be large.
        identity = sliding_window_view(np.arange(1 - self.n, self.n) == 0, self.n)[::-1]
        self.tests = identity if tests is None else tests
        self.bins: Floats = np.zeros((1 << self.bits, 1 + len(self.tests)))
        self.columns: list[int] = []
        """For each feature, the rows that hold it as the bits of a number: H's, the empty test, D's."""
        for block in row_blocks(self.n, len(self.tests)):
            above = hashes[:, block]
            rows = np.concatenate([above, np.zeros((1, above.shape[1]), bool), self.tests[:, block]])
            self.columns += as_numbers(rows.T)

    def masks(self) -> Masks:
        """All that `measure` asks about."""
        tests = np.concatenate([np.zeros((1, self.n), bool), self.tests])
        return np.asarray(~tests[:, None] & _kept(self.hashes)).reshape(-1, self.n)

    def measure(self, queries: Queries) -> Floats:
        """Fill the bins from f, and return the calls' values."""
        values = subsample(queries, self.hashes, self.tests)
        values = np.concatenate([subsample(queries, self.hashes), values])
        self.bins = np.ascontiguousarray(mobius_transform(values).T)
        return values

    def signature(self, term: Term) -> int:
        """The rows that are positive for a term, in the bits of `columns`. The lowest are its bin."""
        return reduce(or_, map(self.columns.__getitem__, term), 0)

    def locate(self, terms: Iterable[Term]) -> tuple[Indices, Masks]:
        """Each term's bin, and the cells of that bin in which it shows."""
        bits = as_bits([self.signature(term) for term in terms], self.bits + self.bins.shape[1])
        return bits[:, : self.bits] @ (1 << np.arange(self.bits)), ~bits[:, self.bits :]

    def reachable(self) -> Masks:
        """For each bin, whether any term at all hashes to it. Where H's rows overlap much, not all do."""
        closure = np.zeros(len(self.bins), np.intp)
        own = (1 << np.arange(self.bits)) @ self.hashes
        closure[own] = own
        for bit in range(self.bits):
            halves = closure.reshape(-1, 2, 1 << bit)
            halves[:, 1] |= halves[:, 0]
        return np.asarray(closure == np.arange(len(closure)))

    def subtract(self, terms: Iterable[Term], values: Floats) -> None:
        """Peel terms off the bins."""
        self.subtract_at(*self.locate(terms), values)

    def subtract_at(self, bins: Indices, shown: Masks, values: Floats) -> None:
        np.subtract.at(self.bins, bins, shown * values[:, None])


def subsample(queries: Queries, hashes: Masks, tests: Masks | None = None) -> Floats:
    """f on NOT(Hᵀ·NOT ℓ OR d): a row for each test d, by default the empty one, and a column for each ℓ."""
    bits, n = hashes.shape
    tests = np.zeros((1, n), bool) if tests is None else tests
    # Only as many of H's rows are expanded at once as keep the masks in modest memory.
    low = min(bits, next(row_blocks(1, n)).stop.bit_length() - 1)
    inner, outer = _kept(hashes[:low]), _kept(hashes[low:])
    values = np.empty((len(tests), len(outer), len(inner)))
    for place, kept in enumerate(outer):
        for block in row_blocks(len(tests), inner.size):
            rest = kept & ~tests[block]
            masks = (rest[:, None] & inner).reshape(-1, n)
            values[block, place] = queries(masks).reshape(len(rest), -1)
    return values.reshape(len(tests), -1)


def single_features(n: int, count: int, rng: np.random.Generator) -> Masks:
    """Random rows of the identity, at most n."""
    return np.asarray(rng.permutation(n)[:count, None] == np.arange(n))


def bin_tolerance(values: Floats) -> float:
    """The size below which a bin of these calls is empty. Rounding to float32 adds up in a bin."""
    error = rounding(values.ravel())
    return error if error <= tolerance(values) else 8 * error


def noise_gain(bits: int) -> Floats:
    """How many times noisier each bin is than a call: bin j adds up 2^|j| of them."""
    gain: Floats = np.sqrt(2.0) ** np.bitwise_count(np.arange(1 << bits)).astype(float)
    return gain


def as_numbers(rows: Masks) -> list[int]:
    """Each row as one number, its first entry being the lowest bit."""
    packed = np.packbits(rows, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in packed]


def as_bits(numbers: Sequence[int], width: int) -> Masks:
    size = -(-width // 8)
    packed = np.frombuffer(b"".join(number.to_bytes(size, "little") for number in numbers), np.uint8)
    return np.unpackbits(packed.reshape(-1, size), axis=1, count=width, bitorder="little").view(bool)


def _kept(hashes: Masks) -> Masks:
    """For each ℓ, the mask that hides the rows at which ℓ is 0."""
    masks = np.ones((1, hashes.shape[1]), bool)
    for row in hashes:
        masks = np.concatenate([masks & ~row, masks])
    return masks
