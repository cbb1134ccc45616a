"""Spectrum: the non-zero Möbius terms of a set function."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from math import isfinite
from operator import index

import numpy as np
from numpy.typing import ArrayLike

from sparse_mobius import indices
from sparse_mobius.arrays import Floats, Term, as_masks
from sparse_mobius.checks import whole_number
from sparse_mobius.summary import best_terms
from sparse_mobius.terms import TermTable


class Spectrum(Mapping[Term, float]):
    """A mapping from terms to their values F(k). Called on masks, it is f(m) = Σ F(k) over k ⊆ m.

    A term is a sorted tuple of feature indices, `()` being the constant. Terms are listed by order.
    """

    def __init__(self, terms: Mapping[Term, float] | Iterable[tuple[Iterable[int], float]], n: int) -> None:
        self.n = index(n)
        totals: dict[Term, float] = {}
        for features, value in terms.items() if isinstance(terms, Mapping) else terms:
            term = tuple(sorted(set(map(index, features))))
            if term and not (term[0] >= 0 and term[-1] < n):
                raise ValueError(f"a term's features must be from 0 to {n - 1}; got {term}")
            if not isfinite(value):
                raise ValueError(f"a term's value must be finite; got {value} for {term}")
            totals[term] = totals.get(term, 0.0) + float(value)
        self._terms = {term: totals[term] for term in sorted(sorted(totals), key=len) if totals[term]}

    def __getitem__(self, term: Term) -> float:
        return self._terms[term]

    def __iter__(self) -> Iterator[Term]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)

    def __repr__(self) -> str:
        largest = sorted(self._terms.items(), key=lambda item: -abs(item[1]))[:6]
        shown = ", ".join(f"{term}: {value:.4g}" for term, value in largest)
        rest = f", ... {len(self) - len(largest)} more" if len(self) > len(largest) else ""
        return f"Spectrum({{{shown}{rest}}}, n={self.n})"

    def __call__(self, masks: ArrayLike) -> Floats:
        """The function's value on each row of a (batch, n) array, or on one mask of n."""
        array = np.asarray(masks)
        values = self.table.total(as_masks(np.atleast_2d(array), self.n), self.coefficients)
        return values.reshape(array.shape[:-1])[()]

    @cached_property
    def table(self) -> TermTable:
        """The terms as arrays, in the mapping's order."""
        return TermTable(list(self._terms), self.n)

    @cached_property
    def coefficients(self) -> Floats:
        """The values as an array, in the mapping's order."""
        return np.fromiter(self._terms.values(), float, len(self))

    def summary(self, k: int = 15) -> Spectrum:
        """The constant and at most k terms that best fit this function on uniform masks, by least squares.

        Their values are not the F(k) of the same terms, and the constant is not f(nothing).
        """
        k = whole_number("k", k, 0)
        if len(self) - (() in self) <= k:
            return self
        return Spectrum(best_terms(self.table, self.coefficients, k), self.n)

    def shapley(self) -> Floats:
        """Each feature's Shapley value: every term is shared equally among its features."""
        return self.table.spread(self.coefficients / np.maximum(self.table.orders, 1))

    def banzhaf(self) -> Floats:
        """Each feature's Banzhaf value: its mean effect over uniform masks."""
        return self.table.spread(self.coefficients * np.exp2(1.0 - self.table.orders))

    def interactions(self, index: str, order: int = 2) -> Spectrum:
        """An interaction index's non-zero values, for sets of at most `order` features and for `()`.

        `index` is "faith-shap", "faith-banzhaf", "shapley-taylor" or "k-sii".
        """
        return Spectrum(indices.interactions(self._terms, self.n, index, order), self.n)
