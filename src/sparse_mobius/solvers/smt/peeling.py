"""Step 3: find the singletons, peel their terms off every group, and look again."""

from collections.abc import Iterator

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.solvers.smt.group_testing import Decoder
from sparse_mobius.solvers.smt.hashing import Group, as_numbers

MAX_PASSES = 40


class Peeler:
    """The terms found so far, and the groups' bins with those terms taken out."""

    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.terms: dict[Term, float] = {}
        self._decoders: dict[Group, Decoder] = {}

    def add(self, group: Group) -> None:
        group.subtract(self.terms, self.values())
        self.groups.append(group)

    def values(self) -> Floats:
        return np.fromiter(self.terms.values(), float, len(self.terms))

    def take(self, changes: dict[Term, float], tolerance: float = 0.0) -> None:
        """Move these amounts out of the bins and into the terms."""
        for term in changes:
            old = self.terms.pop(term, 0.0)
            if abs(old + changes[term]) > tolerance:
                self.terms[term] = old + changes[term]
            else:
                changes[term] = -old
        for group in self.groups:
            group.subtract(changes, np.fromiter(changes.values(), float, len(changes)))

    def restart(self) -> None:
        """Put every term back. Early mistakes can prop one another up; more groups now expose them."""
        self.take({term: -value for term, value in self.terms.items()})

    def peel(self, tolerance: float, max_order: int) -> bool:
        """Peel noiseless bins until nothing changes. True if only zerotons are left."""
        withdrawn: set[Term] = set()
        filled = self._filled(tolerance)
        for _ in range(MAX_PASSES):
            changed = False
            for group in self.groups:
                if group not in self._decoders:
                    self._decoders[group] = Decoder(group)
                changes = {}
                for signature, value in sightings(group, tolerance):
                    fitting = [k for k in self._decoders[group](signature, max_order) if k not in withdrawn]
                    # A term taken in error shows as its own negative in the other groups.
                    mistakes = [k for k in fitting if abs(self.terms.get(k, 0) + value) <= tolerance]
                    withdrawn.update(mistakes[:1])
                    fitting = mistakes[:1] or self._plausible(fitting, group, filled)
                    if len(fitting) == 1:
                        changes[fitting[0]] = value
                if changes:
                    self.take(changes, tolerance)
                    changed, filled = True, self._filled(tolerance)
            if not changed:
                break
        return not any(cells.any() for cells in filled)

    def _filled(self, tolerance: float) -> list[Masks]:
        return [np.abs(group.bins) > tolerance for group in self.groups]

    def _plausible(self, terms: list[Term], source: Group, filled: list[Masks]) -> list[Term]:
        """The terms that the other groups bear out best. A term cannot sit in a zeroton, or an empty cell.

        Terms that cancel leave both, so one zeroton among many groups is no veto, and cells only break ties.
        """
        others = [pair for pair in zip(self.groups, filled, strict=True) if pair[0] is not source]
        zerotons, gaps = dict.fromkeys(terms, 0), set()
        for term in terms:
            for group, cells in others:
                positive, j = divmod(group.signature(term), len(cells))
                seen = int.from_bytes(np.packbits(cells[j], bitorder="little").tobytes(), "little")
                zerotons[term] += not seen
                if (seen | positive).bit_count() < cells.shape[1]:
                    gaps.add(term)
        fewest = min([*zerotons.values(), len(others) // 2])
        best = [term for term in terms if zerotons[term] == fewest]
        return best if len(best) == 1 else [term for term in best if term not in gaps]


def sightings(group: Group, tolerance: float) -> Iterator[tuple[int, float]]:
    """The signature and value of each term that can be told apart in its bin.

    In a zeroton every cell is 0. In a singleton every cell is 0 or the term's value, and the zeros are its
    positive tests. The rest are multitons. Of those, one with two terms of values a and b is read too:
    its cells are 0, a, b or a + b.
    """
    rows = np.flatnonzero(np.abs(group.bins[:, 0]) > tolerance)
    cells = group.bins[rows]

    def equal(values: Floats) -> Masks:
        return np.abs(cells - values[:, None]) <= tolerance

    total = cells[:, 0]
    whole = equal(total)
    other = ~whole & (np.abs(cells) > tolerance)
    singleton = ~other.any(1)
    first = cells[np.arange(len(rows)), other.argmax(1)]
    only_first, only_second = equal(first), equal(total - first)
    pair = ~singleton & (other == only_first ^ only_second).all(1)
    for chosen, shown, values in (
        (singleton, whole, total),
        (pair, whole | only_first, first),
        (pair, whole | only_second, total - first),
    ):
        outcomes = as_numbers(~shown[chosen])
        for j, positive, value in zip(rows[chosen].tolist(), outcomes, values[chosen].tolist(), strict=True):
            yield positive << group.bits | j, value
