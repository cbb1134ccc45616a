"""Weighted least squares on a growing set of parity columns: products of ±1.

Each mask comes with its complement, on which a term of odd order changes sign and one of even order does
not. So the two kinds are fitted apart, each on half the rows, at a quarter of the cost.
"""

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.sampling import log_ways
from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.tensors import as_floats, as_tensor, block_slices
from sparse_mobius.terms import TermTable


class Regression:
    def __init__(self, masks: Masks, labels: Floats, mass: Floats, device: str) -> None:
        """`labels` are (2, masks): on the masks, which are distinct, and on their complements.

        The masks of each size share that size's `mass`. The fit starts with the constant and single features.
        """
        self._n = n = masks.shape[1]
        sizes = np.minimum(masks.sum(1), n - masks.sum(1))
        counts = np.bincount(np.r_[sizes, n - sizes], minlength=n + 1)
        weights = mass[sizes] / counts[sizes]
        # Among the sizes whose masks are all here, no match is by chance.
        self._chance = as_tensor(
            np.maximum(1 - counts * np.exp(-log_ways(n)), constants.LEAST_CHANCE)[sizes], device
        )
        shares = as_tensor(weights / weights.sum(), device)
        self._halves = [_Half(masks, as_tensor(part, device), shares) for part in _even_and_odd(labels)]
        self.add([(), *((i,) for i in range(n))])

    def __len__(self) -> int:
        return sum(len(half.terms) for half in self._halves)

    def add(self, terms: list[Term]) -> None:
        for oddness, half in enumerate(self._halves):
            half.add([term for term in terms if len(term) % 2 == oddness])

    def promising(self, count: int, max_order: int) -> list[Term]:
        """Toggle one feature in each large term, and return the results that best match the residual."""
        signs, coefficients = self._halves[1].columns[: self._n], [half.solve() for half in self._halves]
        parents: list[Term] = []
        matches = []
        for source, (half, other) in enumerate([self._halves, self._halves[::-1]]):
            weighted = other.residual(coefficients[1 - source]) * other.weights
            rows = coefficients[source].abs().topk(min(constants.PARENTS, len(half.terms))).indices
            noise = max(float(weighted**2 @ self._chance) ** 0.5, constants.PARITY_PENALTY)
            matches.append(_products(half.columns[rows], signs, weighted).abs() / noise)
            parents += [half.terms[row] for row in rows.tolist()]
        match = torch.cat(matches).flatten()
        significant = int((match > constants.PARITY_SIGNIFICANCE).sum())
        scores, places = match.square().topk(min(significant, constants.CANDIDATES_A_TERM * count))
        toggled = (tuple(sorted({*parents[i // self._n]} ^ {i % self._n})) for i in places.tolist())
        # There are many more terms of a higher order, so more of them match by chance.
        worth = {
            term: z2 - constants.ORDER_COST * len(term)
            for term, z2 in zip(toggled, scores.tolist(), strict=True)
        }
        known = {term for half in self._halves for term in half.terms}
        new = (term for term in worth if term not in known and len(term) <= max_order)
        return sorted(new, key=worth.__getitem__, reverse=True)[:count]

    def through(self, ends: Floats | None) -> tuple[dict[Term, float], Floats]:
        """The best terms that give these values with everything and nothing kept, and their residuals."""
        totals = (None, None) if ends is None else _even_and_odd(ends)
        terms: dict[Term, float] = {}
        residuals = []
        for half, total in zip(self._halves, totals, strict=True):
            coefficients = half.solve(total)
            terms.update(zip(half.terms, coefficients.tolist(), strict=True))
            residuals.append(as_floats(half.residual(coefficients)))
        return terms, 2 * _even_and_odd(np.array(residuals))


class _Half:
    """The terms of even or of odd order. The Cholesky factor grows with them."""

    def __init__(self, masks: Masks, labels: Tensor, weights: Tensor) -> None:
        self.terms: list[Term] = []
        self.columns = labels.new_zeros(0, len(masks), dtype=torch.int8)
        self.weights, self._masks, self._labels = weights, masks, labels
        self._factor = labels.new_zeros(0, 0, dtype=torch.float64)
        self._moments = labels.new_zeros(0, dtype=torch.float64)

    def add(self, terms: list[Term]) -> None:
        if not terms:
            return
        odd = TermTable(terms, self._masks.shape[1]).odd(self._masks).T.view(np.int8)
        new, old = torch.from_numpy(odd).to(self._labels.device).mul_(-2).add_(1), len(self.terms)
        self.columns = torch.cat([self.columns, new])
        self.terms += terms
        products = _products(self.columns, new, self.weights).double()
        across = torch.linalg.solve_triangular(self._factor, products[:old], upper=False)
        rest = products[old:] - across.T @ across
        rest.diagonal().add_(constants.PARITY_PENALTY)
        self._factor = torch.block_diag(self._factor, torch.linalg.cholesky(rest))
        self._factor[old:, :old] = across.T
        moments = _products(new, self._labels[None], self.weights)[:, 0]
        self._moments = torch.cat([self._moments, moments.double()])

    def solve(self, total: float | None = None) -> Tensor:
        """The best coefficients, or the best that add up to `total`."""
        sides = torch.stack([self._moments, torch.ones_like(self._moments)], 1)
        sides = torch.linalg.solve_triangular(self._factor, sides, upper=False)
        solved: Tensor = torch.linalg.solve_triangular(self._factor.T, sides, upper=True)
        free, direction = solved.unbind(1)
        return free if total is None else free + direction * (total - free.sum()) / direction.sum()

    def residual(self, coefficients: Tensor) -> Tensor:
        fitted = [coefficients.float() @ self.columns[:, block].float() for block in _blocks(self.columns)]
        return self._labels - torch.cat(fitted)


def _even_and_odd(pair: Floats) -> Floats:
    halves: Floats = np.array([pair[0] + pair[1], pair[0] - pair[1]]) / 2
    return halves


def _products(left: Tensor, right: Tensor, weights: Tensor) -> Tensor:
    """The weighted inner products of two sets of columns, which are kept a byte a number until used."""
    total = weights.new_zeros(len(left), len(right))
    for block in _blocks(left):
        total.addmm_(left[:, block].float(), (right[:, block] * weights[block]).T)
    return total


def _blocks(columns: Tensor) -> list[slice]:
    return block_slices(columns.shape[1], len(columns), columns.device, least=512)
