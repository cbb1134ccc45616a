"""The tests that every method's result is put to, on model calls that they all share."""

from collections.abc import Callable
from math import ceil

import numpy as np

from sparse_mobius import Spectrum, fit
from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import all_masks, random_masks, sized_masks
from sparse_mobius.scores import agree, r_squared

MOSTLY_KEPT = 0.9
REMOVED_SHARES = (0.05, 0.1, 0.2, 0.3)
BEAM = 8


class Judge:
    def __init__(self, queries: Queries, test_masks: int, exact: bool, seed: int) -> None:
        """With `exact`, it asks for the whole table. Masks are drawn without regard to what a method saw."""
        n, self._queries = queries.n, queries
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1, 0)))  # not a solver's stream
        self.shapley = fit(all_masks(n), queries(all_masks(n))).shapley() if exact else None
        self.uniform = all_masks(n) if exact else random_masks(n, test_masks, rng)
        self.near = sized_masks(n, np.minimum(rng.binomial(n, MOSTLY_KEPT, test_masks), n - 1), rng)
        self.removed = sorted({ceil(round(share * n, 6)) for share in REMOVED_SHARES})

    def r2(self, predict: Callable[[Masks], Floats], masks: Masks) -> float:
        return r_squared(self._queries(masks), predict(masks))

    def falls(self, spectrum: Spectrum) -> dict[int, float]:
        """For each count of features, how far the output falls without those that the spectrum chooses."""
        masks = best_removals(spectrum, self.removed[-1])[[0, *self.removed]]
        whole, *rest = self._queries(masks).tolist()
        return {count: whole - value for count, value in zip(self.removed, rest, strict=True)}

    def shapley_error(self, values: Floats) -> float | None:
        """Σ(φ̂ − φ)² / Σφ², or None where the true values are unknown or all zero."""
        if self.shapley is None:
            return None
        if agree(self.shapley, values):
            return 0.0
        size = np.square(self.shapley).sum()
        return float(np.square(values - self.shapley).sum() / size) if size else None


def best_removals(spectrum: Spectrum, most: int) -> Masks:
    """Row k hides the k features whose loss lowers the spectrum most, as far as a beam search can tell.

    For one score a feature, those are the k highest.
    """
    table, beam = spectrum.table, np.ones((1, spectrum.n), bool)
    best = [beam[0]]
    for _ in range(most):
        alive = table.kept(beam) * spectrum.coefficients
        after = np.where(beam, [values.sum() - table.spread(values) for values in alive], np.inf)
        lowest = after.argsort(axis=None, kind="stable")[: min(BEAM * BEAM, beam.sum())]
        rows, features = np.unravel_index(lowest, after.shape)
        candidates = beam[rows]
        candidates[np.arange(len(rows)), features] = False
        beam = np.array(list({mask.tobytes(): mask for mask in candidates}.values())[:BEAM])
        best.append(beam[0])
    return np.array(best)
