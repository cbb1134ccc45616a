"""Winner determination: the bundles of greatest total value, as an integer program over Möbius terms."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
lazy from scipy import optimize, sparse
lazy from scipy.cluster.hierarchy import DisjointSet

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.recovery import Recovery
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.terms import TermTable

FEW_BUNDLES, BUNDLES_A_TERM = 1024, 4
"""Linked terms are listed as bids on whole bundles, which gives far tighter bounds, within either limit."""
MOST_ASKED = 20_000
OPTIMAL, ROUGH = 1e-9, 0.02
"""The relative gap at which the solver stops: with exact valuations, and without."""
TOP_VALUE = 1e4
"""Values are scaled to this, since the solver's tolerances are absolute."""


def best_bundles(valuations: Sequence[Recovery], time_limit: float | None) -> tuple[Masks, float]:
    """(bidders, goods): who wins what; and how much more welfare the program could have found, at most.

    A valuation that was not learned exactly bids only on bundles that it was asked about.
    """
    n_goods = valuations[0].spectrum.n
    program = _Program(n_goods)
    for bidder, learned in enumerate(valuations):
        if not learned.exact:
            rows = np.argsort(np.bitwise_count(learned.calls.packed).sum(1), kind="stable")[:MOST_ASKED]
            program.add_bids(bidder, learned.calls.masks_at(rows), learned.calls.values[rows])
            continue
        for part in _independent_parts(learned.spectrum):
            bundles = _unions(part)
            if bundles is None:
                program.add_terms(bidder, part)
            else:
                program.add_bids(bidder, bundles, part(bundles))
    chosen, slack = program.solve(time_limit, OPTIMAL if all(v.exact for v in valuations) else ROUGH)
    won = np.zeros((len(valuations), n_goods), bool)
    for variable in np.flatnonzero(chosen):
        bidder, goods = program.awards[variable]
        won[bidder, goods] = True
    return won, slack


def _independent_parts(valuation: Spectrum) -> Iterator[Spectrum]:
    """The terms, less the constant, in groups that share no good. The valuation is the groups' sum."""
    linked = DisjointSet({good for term in valuation for good in term})
    for term in valuation:
        for good in term[1:]:
            linked.merge(term[0], good)
    parts: dict[int, list[tuple[Iterable[int], float]]] = {}
    for term, value in valuation.items():
        if term:
            parts.setdefault(linked[term[0]], []).append((term, value))
    return (Spectrum(terms, valuation.n) for terms in parts.values())


def _unions(part: Spectrum) -> Masks | None:
    """Every union of positive terms, or None if there are too many. No other bundle is worth winning."""
    unions: set[frozenset[int]] = {frozenset()}
    for term, value in part.items():
        if value > 0 and frozenset(term) not in unions:
            unions |= {union.union(term) for union in unions}
            if len(unions) > max(FEW_BUNDLES, BUNDLES_A_TERM * len(part)):
                return None
    return TermTable(sorted((tuple(sorted(union)) for union in unions), key=len), part.n).incidence()


class _Program:
    """Variables of 0 or 1. Each has a value, and may award goods to a bidder; no good is awarded twice."""

    def __init__(self, n_goods: int) -> None:
        self.awards: list[tuple[int, list[int]]] = []
        self._values: list[float] = []
        self._rows: list[dict[int, int]] = [{} for _ in range(n_goods)]
        self._limits = [1] * n_goods
        self._bids: dict[int, set[int]] = {}
        """For each variable that is a whole bid, the rows that it fills."""

    def add_bids(self, bidder: int, bundles: Masks, values: Floats) -> None:
        """At most one of these bundles, which are in order of size from the empty one."""
        margin = OPTIMAL * np.abs(values).max()
        packed = np.packbits(bundles, axis=1).T.copy()
        bids = []
        for row in range(1, len(bundles)):
            inside = ~(packed[:, :row] & ~packed[:, row, None]).any(0)
            if values[row] > values[:row][inside].max() + margin:  # else a part of it is as good
                goods = np.flatnonzero(bundles[row]).tolist()
                bids.append(self._variable(values[row] - values[0], bidder, goods))
                self._bids[bids[-1]] = {len(self._rows), *goods}
        self._at_most(1, dict.fromkeys(bids, 1))

    def add_terms(self, bidder: int, part: Spectrum) -> None:
        """A variable for each good, and one for each term that is the AND of its goods."""
        goods = sorted({good for term in part for good in term})
        wins = {good: self._variable(part.get((good,), 0.0), bidder, [good]) for good in goods}
        for term, value in part.items():
            if len(term) > 1:
                whole = self._variable(value, bidder, [])
                if value > 0:
                    for good in term:
                        self._at_most(0, {whole: 1, wins[good]: -1})
                else:
                    self._at_most(len(term) - 1, {whole: -1} | {wins[good]: 1 for good in term})

    def solve(self, time_limit: float | None, gap: float) -> tuple[Masks, float]:
        values = np.array(self._values)
        if not (values > 0).any():
            return np.zeros(len(values), bool), 0.0
        entries = [(row, *entry) for row, entries in enumerate(self._rows) for entry in entries.items()]
        rows, columns, weights = np.array(entries, np.int32).T
        matrix = sparse.csr_array((weights, (rows, columns)), shape=(len(self._rows), len(values)))
        scale = TOP_VALUE / np.abs(values).max()
        result = optimize.milp(
            -scale * values,
            integrality=1,
            bounds=optimize.Bounds(0, 1),
            constraints=optimize.LinearConstraint(matrix, ub=self._limits),
            options={"mip_rel_gap": gap, "time_limit": np.inf if time_limit is None else time_limit},
        )
        if result.success:
            return result.x > 0.5, 0.0
        found = [self._greedy()] + ([] if result.x is None else [result.x > 0.5])
        chosen = max(found, key=lambda chosen: values[chosen].sum())
        bound = values.clip(0).sum()
        if result.mip_dual_bound is not None:
            bound = min(bound, -result.mip_dual_bound / scale)
        return chosen, max(float(bound - values[chosen].sum()), 0.0)

    def _greedy(self) -> Masks:
        """Bids by value for the root of their size, for when the time runs out before the solver has any."""
        chosen = np.zeros(len(self._values), bool)
        filled: set[int] = set()
        for bid in sorted(self._bids, key=lambda bid: -self._values[bid] / len(self._bids[bid]) ** 0.5):
            if filled.isdisjoint(self._bids[bid]):
                filled |= self._bids[bid]
                chosen[bid] = True
        return chosen

    def _variable(self, value: float, bidder: int, goods: list[int]) -> int:
        for good in goods:
            self._rows[good][len(self._values)] = 1
        self._values.append(value)
        self.awards.append((bidder, goods))
        return len(self._values) - 1

    def _at_most(self, limit: int, weights: dict[int, int]) -> None:
        self._rows.append(weights)
        self._limits.append(limit)
