"""Turn a predictor into Möbius terms.

The predictor labels many free masks, which are regressed on parity columns: products of ±1. Those are
orthogonal under uniform masks, where AND columns are not, so a greedy search finds the large ones.
"""

from collections import defaultdict
from collections.abc import Callable
from math import lgamma, log

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.queries import Calls
from sparse_mobius.sampling import all_masks, distinct_rows, end_masks, probe_masks, typical_masks
from sparse_mobius.solvers import Settings
from sparse_mobius.solvers.bayes.tensors import as_signs, as_tensor, own_modes
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.terms import TermTable

MAX_ORDER = 6
TERMS = (400, 2000)
TERMS_A_CALL = 4
MASKS_A_TERM = 12
GROWTH = (0.15, 0.4, 0.7, 1.0)
"""The share of the interactions that each pass has found by its end."""
PARENTS = 384
SIGNIFICANCE = 2.4
PROBE_SHARE, PROBE_WEIGHT = 0.06, 0.03
"""Under the uniform weighting, masks of all sizes keep the terms sane where users try things."""


@own_modes()
def distil(
    label: Callable[[Masks], Floats], calls: Calls, settings: Settings, rng: np.random.Generator
) -> Spectrum:
    """Terms that follow `label`, and the real calls, and pass through those that keep nothing or all."""
    n, masks, values = calls.n, calls.masks, calls.values
    interactions = int(np.clip(TERMS_A_CALL * len(masks), *TERMS))
    free = _free_masks(n, MASKS_A_TERM * (interactions + n), settings, rng)
    pool = np.concatenate([masks, end_masks(n), free])
    rows = distinct_rows(pool)
    unasked = pool[rows[rows >= len(masks)]]
    labels = np.concatenate([values, label(unasked) if len(unasked) else []])
    pool = np.concatenate([masks, unasked])

    centre, spread = labels.mean(), labels.std() or 1.0
    fit = _Regression(pool, (labels - centre) / spread, _weights(pool, settings), settings.device)
    fit.add([(), *((i,) for i in range(n))])
    for share in GROWTH:
        room = 1 + n + int(share * interactions) - len(fit.terms)
        if not (new := fit.promising(room, min(settings.max_order or MAX_ORDER, MAX_ORDER))):
            break
        fit.add(new)

    sizes = masks.sum(1)
    anchors = {size: values[sizes == size].mean() for size in (0, n) if size in sizes}
    coefficients = spread * fit.through({size: (value - centre) / spread for size, value in anchors.items()})
    coefficients[0] += centre
    return Spectrum(_expand(dict(zip(fit.terms, coefficients.tolist(), strict=True))), n)


def _free_masks(n: int, count: int, settings: Settings, rng: np.random.Generator) -> Masks:
    if 1 << n <= count:
        return all_masks(n)
    probes = probe_masks(n, int(PROBE_SHARE * count), rng)
    return np.concatenate([typical_masks(n, count - len(probes), settings.weighting, rng), probes])


def _weights(masks: Masks, settings: Settings) -> Floats:
    """Each size of mask gets its weight under the weighting, shared among the rows of that size."""
    n, sizes = masks.shape[1], masks.sum(1)
    size = np.arange(n + 1)
    # A fit under Shapley's kernel, through both ends, has the Shapley values of what it fits.
    mass = 1 / np.maximum(size * (n - size), max(n - 1, 1))
    mass /= mass.sum()
    if settings.weighting == "uniform":
        ways = np.array([lgamma(n + 1) - lgamma(s + 1) - lgamma(n - s + 1) for s in size])
        mass = np.exp(ways - n * log(2)) + PROBE_WEIGHT * mass * np.where(2 * size > n, 1.5, 0.5)
    weights: Floats = (mass / np.maximum(np.bincount(sizes, minlength=n + 1), 1))[sizes]
    return weights / weights.sum()


class _Regression:
    """Weighted least squares on a growing set of parity columns, whose Cholesky factor grows with it."""

    def __init__(self, masks: Masks, labels: Floats, weights: Floats, device: str) -> None:
        self.terms: list[Term] = []
        self._masks, self._signs = masks, as_signs(masks, device)
        self._effective_rows = 1 / np.square(weights).sum()
        self._roots = as_tensor(np.sqrt(weights), device)
        self._labels = as_tensor(labels, device) * self._roots
        self._columns: list[Tensor] = []
        self._factor = self._labels.new_zeros(0, 0, dtype=torch.float64)
        self._moments = self._labels.new_zeros(0, dtype=torch.float64)

    def add(self, terms: list[Term]) -> None:
        new, old = self._parities(terms), len(self.terms)
        self._columns.append(new)
        self.terms += terms
        products = torch.cat([columns @ new.T for columns in self._columns]).double()
        across = torch.linalg.solve_triangular(self._factor, products[:old], upper=False)
        rest = products[old:] - across.T @ across
        rest.diagonal().add_(1e-4)
        self._factor = torch.block_diag(self._factor, torch.linalg.cholesky(rest))  # type: ignore[no-untyped-call]
        self._factor[old:, :old] = across.T
        self._moments = torch.cat([self._moments, (new @ self._labels).double()])

    def promising(self, count: int, max_order: int) -> list[Term]:
        """Toggle one feature in each large term, and return the results that best match the residual."""
        coefficients = self._solve(self._moments[:, None])[:, 0].float()
        parts = torch.split(coefficients, [len(columns) for columns in self._columns])
        residual = self._labels - sum(
            part @ columns for part, columns in zip(parts, self._columns, strict=True)
        )
        parents = [
            self.terms[i] for i in coefficients.abs().topk(min(PARENTS, len(self.terms))).indices.tolist()
        ]
        match = (self._parities(parents) @ (self._signs * residual[:, None])).abs().flatten()
        # Where the rows are the whole table, no match is by chance.
        sampled = max(1 - len(self._masks) * 2.0 ** -self._masks.shape[1], 0.05)
        chance = max(float(residual.norm()) * (sampled / self._effective_rows) ** 0.5, 1e-5)
        ranked = match.topk(min(int((match > SIGNIFICANCE * chance).sum()), 6 * count)).indices.tolist()
        known, n = set(self.terms), self._masks.shape[1]
        toggled = dict.fromkeys(tuple(sorted({*parents[i // n]} ^ {i % n})) for i in ranked)
        return [term for term in toggled if term not in known and len(term) <= max_order][:count]

    def through(self, anchors: dict[int, float]) -> Floats:
        """The best coefficients that give these values on the masks that keep 0 or all n features."""
        orders = np.array([len(term) for term in self.terms])
        rows = np.array([(1.0 if size else -1.0) ** orders for size in anchors]).reshape(
            len(anchors), len(orders)
        )
        sides = torch.cat([self._moments[:, None], torch.from_numpy(rows.T).to(self._moments)], 1)
        solved = self._solve(sides).cpu().numpy()
        free, pulls = solved[:, 0], solved[:, 1:]
        result: Floats = free + pulls @ np.linalg.solve(rows @ pulls, list(anchors.values()) - rows @ free)
        return result

    def _solve(self, sides: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(self._factor, sides, upper=False)
        return torch.linalg.solve_triangular(self._factor.T, half, upper=True)  # type: ignore[no-any-return]

    def _parities(self, terms: list[Term]) -> Tensor:
        """(terms, masks), each mask scaled by the root of its weight."""
        odd = torch.from_numpy(TermTable(terms, self._masks.shape[1]).odd(self._masks).T).to(
            self._roots.device
        )
        return torch.addcmul(self._roots, odd, self._roots, value=-2)


def _expand(parities: dict[Term, float]) -> dict[Term, float]:
    """Each sign is 2m - 1, so a parity term spreads over all its subsets."""
    totals: dict[Term, float] = defaultdict(float)
    for term, value in parities.items():
        parts: list[tuple[Term, float]] = [((), value)]
        for feature in term:
            parts = [(subset, -part) for subset, part in parts] + [
                ((*s, feature), 2 * part) for s, part in parts
            ]
        for subset, part in parts:
            totals[subset] += part
    return totals
