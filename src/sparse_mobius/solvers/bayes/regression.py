"""Weighted least squares on a growing set of parity columns, whose Cholesky factor grows with it."""

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.sampling import log_ways
from sparse_mobius.solvers.bayes.tensors import as_floats, as_tensor, block_slices
from sparse_mobius.terms import TermTable

PARENTS = 384
SIGNIFICANCE = 2.4
RIDGE = 1e-4


class Regression:
    def __init__(self, masks: Masks, labels: Floats, mass: Floats, device: str) -> None:
        """The masks are distinct. Those of each size share that size's `mass`."""
        self.terms: list[Term] = []
        self._masks, self._n, sizes = masks, masks.shape[1], masks.sum(1)
        counts = np.bincount(sizes, minlength=self._n + 1)
        weights = mass[sizes] / counts[sizes]
        weights /= weights.sum()
        self._weights, self._labels = as_tensor(weights, device), as_tensor(labels, device)
        # Among the sizes whose masks are all here, no match is by chance.
        self._chance = as_tensor(np.maximum(1 - counts * np.exp(-log_ways(self._n)), 0.02)[sizes], device)
        self._columns = self._labels.new_zeros(0, len(masks), dtype=torch.int8)
        self._signs = self._parities([(i,) for i in range(self._n)])
        self._factor = self._labels.new_zeros(0, 0, dtype=torch.float64)
        self._moments = self._labels.new_zeros(0, dtype=torch.float64)

    def add(self, terms: list[Term]) -> None:
        new, old = self._parities(terms), len(self.terms)
        self._columns = torch.cat([self._columns, new])
        self.terms += terms
        products = self._products(self._columns, new, self._weights).double()
        across = torch.linalg.solve_triangular(self._factor, products[:old], upper=False)
        rest = products[old:] - across.T @ across
        rest.diagonal().add_(RIDGE)
        self._factor = torch.block_diag(self._factor, torch.linalg.cholesky(rest))
        self._factor[old:, :old] = across.T
        moments = self._products(new, self._labels[None], self._weights)[:, 0]
        self._moments = torch.cat([self._moments, moments.double()])

    def promising(self, count: int, max_order: int) -> list[Term]:
        """Toggle one feature in each large term, and return the results that best match the residual."""
        coefficients = self._solve(self._moments[:, None])[:, 0].float()
        pull = (self._labels - self._fitted(coefficients)) * self._weights
        parents = coefficients.abs().topk(min(PARENTS, len(self.terms))).indices
        match = self._products(self._columns[parents], self._signs, pull).abs().flatten()
        by_chance = max(float(pull.square() @ self._chance) ** 0.5, RIDGE)
        ranked = match.topk(min(int((match > SIGNIFICANCE * by_chance).sum()), 6 * count)).indices.tolist()
        known, origins = set(self.terms), [self.terms[i] for i in parents.tolist()]
        toggled = dict.fromkeys(tuple(sorted({*origins[i // self._n]} ^ {i % self._n})) for i in ranked)
        return [term for term in toggled if term not in known and len(term) <= max_order][:count]

    def through(self, anchors: dict[int, float]) -> Floats:
        """The best coefficients that give these values on the masks that keep 0 or all n features."""
        orders = np.array([len(term) for term in self.terms])
        rows = np.array([(1.0 if size else -1.0) ** orders for size in anchors]).reshape(-1, len(orders))
        sides = torch.cat([self._moments[:, None], torch.from_numpy(rows.T).to(self._moments)], 1)
        solved = as_floats(self._solve(sides))
        free, pulls = solved[:, 0], solved[:, 1:]
        result: Floats = free + pulls @ np.linalg.solve(rows @ pulls, list(anchors.values()) - rows @ free)
        return result

    def fitted(self, coefficients: Floats) -> Floats:
        return as_floats(self._fitted(as_tensor(coefficients, self._labels.device)))

    def _fitted(self, coefficients: Tensor) -> Tensor:
        return torch.cat([coefficients @ self._columns[:, block].float() for block in self._blocks()])

    def _products(self, left: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        """The weighted inner products of two sets of columns, which are widened a block at a time."""
        total = weights.new_zeros(len(left), len(right))
        for block in self._blocks():
            total.addmm_(left[:, block].float(), (right[:, block] * weights[block]).T)
        return total

    def _blocks(self) -> list[slice]:
        return block_slices(len(self._masks), len(self.terms), self._labels.device, least=1024)

    def _solve(self, sides: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(self._factor, sides, upper=False)
        return torch.linalg.solve_triangular(self._factor.T, half, upper=True)  # type: ignore[no-any-return]

    def _parities(self, terms: list[Term]) -> Tensor:
        """(terms, masks) of ±1, a byte each."""
        odd = TermTable(terms, self._n).odd(self._masks).T.view(np.int8)
        return torch.from_numpy(odd).to(self._labels.device).mul_(-2).add_(1)
