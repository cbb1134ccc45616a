"""Step 2: the designs of H and D, and the decoders that read a term from its tests."""

from collections.abc import Iterator
from math import ceil, comb, log, log2

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.sampling import sized_masks
from sparse_mobius.solvers.smt.hashing import Group, as_numbers, single_features

SEARCH_STEPS, MAX_FITS = 300, 32
"""A bin whose tests leave more to try than this, or more terms that fit, waits for another group."""


def pool_share(order: float) -> float:
    """The share of the features in a pool that is positive for half of the terms of this order."""
    return float(1 - 0.5 ** (1 / order))


def hash_rows(n: int, count: int, order: float, rng: np.random.Generator) -> Masks:
    """Rows for H. They are independent, so any first b of them spread terms evenly over 2^b bins.

    For uniform terms a pool is one feature, and these are rows of the identity.
    """
    if order > n / 4:
        return single_features(n, count, rng)
    return sized_masks(n, np.full(count, round(n * pool_share(order))), rng)


def rows_needed(n: int, order: float, redundancy: float) -> int:
    """Rows of H and D together: the bits that name a term, t log(n/t), times the redundancy."""
    return ceil(redundancy * log2(comb(n, min(ceil(order), n // 2)))) + 4


def pooled_tests(hashes: Masks, count: int, order: float, rng: np.random.Generator) -> Masks:
    """Rows for D, such that every feature is in nearly the same number of rows of H and D together."""
    bits, n = hashes.shape
    weights = np.floor((bits + count) * pool_share(order) + rng.random(n)).astype(np.intp) - hashes.sum(0)
    return np.ascontiguousarray(sized_masks(count, np.maximum(weights, 1), rng).T)


class Decoder:
    """Lists the terms that give a group's tests exactly the outcomes seen."""

    def __init__(self, group: Group) -> None:
        self._group = group
        rows = [group.hashes, np.zeros((1, group.n), bool), group.tests]
        self._pools = [] if group.individual else as_numbers(np.concatenate(rows))
        self._known: dict[tuple[int, int], list[Term]] = {}

    def __call__(self, signature: int, max_order: int) -> list[Term]:
        """Every term of at most `max_order` features with this signature; none if there are too many."""
        if (signature, max_order) not in self._known:
            self._known[signature, max_order] = self._decode(signature, max_order)
        return self._known[signature, max_order]

    def _decode(self, signature: int, max_order: int) -> list[Term]:
        group = self._group
        if group.individual:
            outcomes = f"{signature >> group.bits + 1:b}"[::-1]
            term = tuple(feature for feature, outcome in enumerate(outcomes) if outcome == "1")
            return [term] if group.signature(term) == signature else []

        suspects = (1 << group.n) - 1
        positive = []
        for row, pool in enumerate(self._pools):
            if signature >> row & 1:
                positive.append((1 << row, pool))
            else:
                suspects &= ~pool
        positive.sort(key=lambda test: (test[1] & suspects).bit_count())

        terms: list[Term] = []
        stack: list[tuple[Term, int, int]] = [((), signature, suspects)]
        for _ in range(SEARCH_STEPS + 4 * len(positive)):
            if not stack:
                return terms
            if len(terms) >= MAX_FITS:
                break
            chosen, unexplained, suspects = stack.pop()
            if unexplained:
                options = suspects & next(pool for row, pool in positive if row & unexplained)
            else:
                # A further suspect would change no outcome, so it may be in the term too.
                terms.append(tuple(sorted(chosen)))
                options = suspects
            spare = max_order - len(chosen)
            for feature in _set_bits(options if spare else 0):
                suspects ^= 1 << feature
                left = unexplained & ~group.columns[feature]
                if spare > 1 or not left:
                    stack.append(((*chosen, feature), left, suspects))
        return []


def decode_noisy(group: Group, bins: Masks, evidence: Floats) -> Masks:
    """(bins, n): the likeliest term in each bin, found greedily.

    `bins` holds the bits of each bin's index, and `evidence` the log-odds that each test of D is positive.
    """
    allowed = ~(~bins @ group.hashes)
    if group.individual:
        return np.asarray(allowed & (evidence > 0))
    rows = np.concatenate([group.hashes, group.tests]).astype(np.float32)
    price = log(group.n)
    # H's outcomes are certain, and the term must explain the positive ones.
    evidence = np.concatenate([2 * price * bins, evidence], axis=1, dtype=np.float32)
    terms = np.zeros_like(allowed)
    for _ in range(2):
        hits = terms @ rows.T
        growing = np.arange(len(terms))
        while len(growing):
            gains = np.where(allowed[growing], (evidence[growing] * (hits[growing] == 0)) @ rows, 0)
            worth = gains.max(1) > price
            growing, features = growing[worth], gains.argmax(1)[worth]
            terms[growing, features] = True
            hits[growing] += rows.T[features]
        # An early choice may have been overtaken by later ones.
        terms &= (evidence * (hits == 1)) @ rows > price
    return np.asarray(terms)


def _set_bits(number: int) -> Iterator[int]:
    while number:
        lowest = number & -number
        yield lowest.bit_length() - 1
        number ^= lowest
