"""The design of each new group, fitted to the terms that are left and to the calls that are left."""

from collections.abc import Mapping
from math import ceil, log2

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.queries import Queries
from sparse_mobius.request import Request
from sparse_mobius.solvers.smt.group_testing import hash_rows, pooled_tests, rows_needed
from sparse_mobius.solvers.smt.hashing import Group, bin_tolerance, noise_gain
from sparse_mobius.solvers.smt.survey import Survey, noise_floor

TRIAL_BITS, MAX_BITS = 11, 15
"""Past 2^TRIAL_BITS bins, H grows only for an f that looks sparse or is said to be."""
MAX_MASK_BYTES = 1 << 28
"""Every call is kept, as n bits."""
FILLED, FILLED_FOR_SINGLETONS = 0.9, 0.7
"""H grows until at most this share of the bins is filled. Noise or equal values hide pairs."""
REDUNDANCY, REDUNDANCY_UNKNOWN_ORDER, REDUNDANCY_NOISY = 1.3, 1.7, 3.5
"""Tests for each bit that it takes to name a term."""


class Planner:
    def __init__(self, queries: Queries, request: Request) -> None:
        self._queries, self._sparsity = queries, request.sparsity
        self._rng = np.random.default_rng(request.seed)
        self.max_order = request.max_order
        self._last_bits = 0
        self.reason = ""
        """Why there was no next group. Empty if the budget ran out."""
        self.rough_noise = request.noise or 0.0
        if request.noise is None:
            bits = min((self._spare() // 16).bit_length(), MAX_BITS)
            self.rough_noise = noise_floor(queries, bits, self._rng)
        self.noise = self.rough_noise
        self.survey = Survey(queries, self._spare() // 8, self._rng)
        self.tolerance = bin_tolerance(queries.calls().values)

    def next_group(self, terms: Mapping[Term, float], left: Floats, stalls: int) -> Group | None:
        """A measured group for what `terms` leave of f, which is `left` on the survey's masks.

        After groups that brought nothing, the next has more bins and more tests, and the hint is dropped.
        """
        n = self._queries.n
        if stalls > 1:
            self.max_order = None
        order = self._order(left, stalls)
        redundancy = REDUNDANCY if self.max_order else REDUNDANCY_UNKNOWN_ORDER
        rows = rows_needed(n, order, (REDUNDANCY_NOISY if self.noise else redundancy) * 1.2 ** min(stalls, 4))
        # One call a feature beats pools that need more, unless noise calls for tests that overlap.
        individual = rows >= n and not (self.noise and order < n / 8)
        pools = hash_rows(n, MAX_BITS + 1, order, self._rng)
        first_test, hashes = np.arange(n)[None] == 0 if individual else pools[:1], pools[1:]

        def width(bits: int) -> int:
            return n if individual else max(rows - bits, bits + 2)

        affordable = [b for b in range(1, len(hashes) + 1) if (1 + width(b)) << b <= self._spare()]
        hashes = self._enough_rows(hashes[: len(affordable)], first_test, terms, stalls)
        if not len(hashes):
            self.reason = self.reason or self._reason(len(affordable))
            return None
        tests = None
        if not individual:
            rest = pooled_tests(
                np.concatenate([hashes, first_test]), width(len(hashes)) - 1, order, self._rng
            )
            tests = np.concatenate([first_test, rest])
        group = Group(hashes, tests)
        self._measure(group)
        self._last_bits = group.bits
        return group

    def _order(self, left: Floats, stalls: int) -> float:
        largest = min(self.max_order or self._queries.n, self._queries.n / 2)
        order = self.survey.order(left, 1.3 * self.noise + self.tolerance)
        if order is None:
            order = largest ** (self._rng.random() if self._last_bits else 1)
        elif self.max_order and not self._last_bits and order > largest / 2:
            order = largest
        elif stalls > 1:
            order *= 2 ** self._rng.uniform(-1, 1)
        return max(min(order, largest), 1)

    def _enough_rows(self, hashes: Masks, test: Masks, terms: Mapping[Term, float], stalls: int) -> Masks:
        """The first rows of H that leave enough zerotons; none if all of them leave none.

        Each step reuses the calls of the last. One test tells a zeroton from terms that cancel.
        """
        expected = ceil(log2(self._sparsity)) - 2 if self._sparsity and not self._last_bits else 0
        values = np.fromiter(terms.values(), float, len(terms))
        singletons_only = self.noise or len(np.unique(np.abs(values))) < len(values) / 2
        target = FILLED_FOR_SINGLETONS if singletons_only else FILLED
        fewest = self._last_bits + 1 if stalls else 2
        filled = 1.0
        for bits in range(max(min(fewest, len(hashes)), 1), len(hashes) + 1):
            sketch = Group(hashes[:bits], test)
            self._measure(sketch)
            sketch.subtract(terms, values)
            floor = self.tolerance + 3.5 * self.noise * noise_gain(bits)
            heights = np.abs(sketch.bins).max(1)
            filled = (heights > floor)[sketch.reachable()].mean()
            # A sparse f has a gap between its terms and nothing. A smooth one has ever more, ever smaller.
            fading = np.sum(heights > 4 * floor) < 0.7 * np.sum(heights > floor)
            if (fading or self.noise) and bits > TRIAL_BITS and not self._sparsity:
                self.reason = "f does not look sparse: small terms fill the bins. Give `sparsity` to go on."
                return hashes[:0]
            if filled <= (target if bits >= expected else target / 2):
                return hashes[:bits]
        # The calls that are left allow no more bins. A crowded group may still help the others along.
        return hashes if filled < 0.98 or (terms and len(hashes) <= TRIAL_BITS) else hashes[:0]

    def _measure(self, group: Group) -> None:
        self.tolerance = max(self.tolerance, bin_tolerance(group.measure(self._queries)))

    def _spare(self) -> int:
        return max(min(self._queries.remaining, self._room()), 0)

    def _room(self) -> int:
        return MAX_MASK_BYTES // ceil(self._queries.n / 8) - len(self._queries)

    def _reason(self, bits: int) -> str:
        if bits == MAX_BITS:
            return f"f is not sparse: its terms fill all {1 << MAX_BITS:,} bins, which is the ceiling."
        if self._spare() == self._room():
            return (
                f"Going on would pass the ceiling of {MAX_MASK_BYTES >> 20} MB of masks: f may not be sparse."
            )
        return ""
