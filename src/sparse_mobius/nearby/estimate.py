"""The best guess of f on any mask, and its standard error.

Uniform masks never come near the whole input, and a confident model has levelled off there. So the spectrum
is corrected by a Gaussian process on its residuals at the nearest calls, the anchors. With `move` for the
spectrum's distance from f(everything), and `share` for the weight of the hidden features, the kernel is

    scale(m) * scale(m') * (1 + OVERLAP * cosine(m, m')²) + SLOPE * move(m) * move(m')
    scale(m)² = SPREAD² * share(m) + move(m)²

where the cosine is between the weighted sets of hidden features. Errors grow with the distance that the
corrected output moves. Their size is calibrated by leaving out each check in turn.
benchmarks/nearby.py measures how true they are.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparse_mobius.arrays import Floats, Masks, as_keys, as_masks, row_blocks
from sparse_mobius.recovery import Recovery

ANCHORS = 32
NEAR, FAR, FAR_SHARE = 4, 7, 1 / 3
"""The correction fades between NEAR hidden features and FAR of them, or that share of all if it is more."""
WEAK_WEIGHT = 0.09
"""What a feature of no effect weighs, where the strongest weighs one more."""
SPREAD, OVERLAP, SLOPE, NUGGET = 3.0, 0.11, 2.4, 0.03
"""The kernel, in units of the typical error on uniform masks. NUGGET is the variance that no masks share."""
PRIOR_CALLS, PRIOR_GAIN, PRIOR_MISS = 0.15, 0.6, 1.5
"""What stands in for the checks where there are few or none, as in the oldest files."""
MARGIN, CEILING, CEILING_BY_CHECKS = 1.25, 1.1, 0.6
"""Errors have heavy tails, hence the margin. They level off at the typical error and that of the checks."""
EXPORTED_CALLS = 4096


class Estimator:
    """Calls made have their real values. The errors are 0 there, or the noise; and everywhere if exact."""

    def __init__(self, recovery: Recovery) -> None:
        self._spectrum, self._calls, self._noise = recovery.spectrum, recovery.calls, recovery.noise
        self._typical = recovery.typical_errors()
        known = [] if recovery.exact else as_keys(recovery.calls.packed).tolist()
        self._known: dict[bytes, float] = dict(zip(known, recovery.calls.values.tolist(), strict=False))
        self._near = (
            None if recovery.exact else _Correction(recovery, float(self._typical[self._calls.n // 2]))
        )

    def __call__(self, masks: ArrayLike) -> tuple[Floats, Floats]:
        """(values, errors) on each row of a (batch, n) array, or on one mask of n."""
        array = np.asarray(masks)
        kept = as_masks(np.atleast_2d(array), self._spectrum.n)
        values, errors = self._spectrum(kept), self._typical[kept.sum(1)]
        if self._near:
            for rows in row_blocks(len(kept), self._spectrum.n + ANCHORS):
                values[rows], errors[rows] = self._near(~kept[rows], values[rows], errors[rows])
        real = np.array([self._known.get(key, np.nan) for key in as_keys(np.packbits(kept, axis=1)).tolist()])
        values, errors = (
            np.where(np.isnan(real), values, real),
            np.maximum(errors * np.isnan(real), self._noise),
        )
        return values.reshape(array.shape[:-1])[()], errors.reshape(array.shape[:-1])[()]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, from which a page's script gives the same. Of very many calls, the nearest."""
        nearest = np.argsort(-self._calls.sizes, kind="stable")[: min(len(self._known), EXPORTED_CALLS)]
        return {
            "terms": [[list(term), value] for term, value in self._spectrum.items()],
            "calls": {self._calls.packed[i].tobytes().hex(): float(self._calls.values[i]) for i in nearest},
            "noise": self._noise,
            "typical": self._typical.tolist(),
            "near": self._near.to_dict() if self._near else None,
        }


class _Correction:
    def __init__(self, recovery: Recovery, typical_error: float) -> None:
        spectrum, calls, n = recovery.spectrum, recovery.calls, recovery.calls.n
        self._far = max(FAR, FAR_SHARE * n)
        self._whole = float(np.r_[calls.values[calls.sizes == n], spectrum(np.ones((1, n), bool))][0])
        self._unit = max(typical_error, 1e-6 * float(np.ptp(calls.values))) or 1.0
        effects = np.abs(spectrum.banzhaf())
        weights = WEAK_WEIGHT + effects / (effects.max() or 1)
        self._weights = weights / weights.sum()

        rows = np.flatnonzero((calls.sizes < n) & (n - calls.sizes < self._far))
        # Of equal distances the later call comes first, as it may be a check.
        rows = rows[np.lexsort((-rows, -calls.sizes[rows]))][:ANCHORS]
        self._hidden = ~calls.masks_at(rows)
        self._moves = (spectrum(~self._hidden) - self._whole) / self._unit
        real_moves = (calls.values[rows] - self._whole) / self._unit
        own = NUGGET * self._scales(self._hidden, self._moves) ** 2 + (recovery.noise / self._unit) ** 2
        self._precision = np.linalg.inv(self._kernel(self._hidden, self._moves) + np.diag(own))
        self._dual = self._precision @ (real_moves - self._moves)

        # The spectrum has seen the other anchors, so its errors on them are too small.
        checks = rows >= recovery.fitted
        count, variances = checks.sum(), 1 / self._precision.diagonal()[checks]
        missed, real_moves = self._dual[checks] * variances, real_moves[checks]
        self._floor = float((np.abs(real_moves).sum() + PRIOR_CALLS / 10) / (count + PRIOR_CALLS / 10))
        squares = missed**2 / variances / (np.abs(real_moves - missed) + self._floor) ** 2
        self._gain = MARGIN * float(
            np.sqrt((squares.sum() + PRIOR_CALLS * PRIOR_GAIN**2) / (count + PRIOR_CALLS))
        )
        typical = typical_error / self._unit
        miss = np.sqrt((np.sum(missed**2) + (PRIOR_MISS * typical) ** 2) / (count + 1))
        self._ceiling = float(np.hypot(CEILING * typical, CEILING_BY_CHECKS * miss))

    def __call__(self, hidden: Masks, predicted: Floats, typical: Floats) -> tuple[Floats, Floats]:
        """The spectrum's predictions and their typical errors, both corrected."""
        moves = (predicted - self._whole) / self._unit
        cross = self._kernel(hidden, moves)
        shifts = cross @ self._dual
        prior = (1 + OVERLAP + NUGGET) * self._scales(hidden, moves) ** 2 + SLOPE * moves**2
        variances = np.maximum(prior - np.sum(cross @ self._precision * cross, 1), 0)
        errors = self._gain * np.sqrt(variances) * (np.abs(moves + shifts) + self._floor)
        errors = errors * self._ceiling / np.maximum(np.hypot(errors, self._ceiling), 1e-300)
        fade = np.clip((hidden.sum(1) - NEAR) / (self._far - NEAR), 0, 1)
        errors = np.hypot(np.sqrt(1 - fade) * self._unit * errors, np.sqrt(fade) * typical)
        return predicted + (1 - fade) * self._unit * shifts, errors

    def to_dict(self) -> dict[str, Any]:
        anchors = zip(self._hidden, self._moves.tolist(), self._dual.tolist(), strict=True)
        return {
            "fade": [NEAR, self._far],
            "kernel": [SPREAD, OVERLAP, SLOPE, NUGGET],
            "whole": self._whole,
            "unit": self._unit,
            "weights": self._weights.tolist(),
            "anchors": [[np.flatnonzero(hidden).tolist(), move, dual] for hidden, move, dual in anchors],
            "precision": self._precision.tolist(),
            "gain": self._gain,
            "floor": self._floor,
            "ceiling": self._ceiling,
        }

    def _scales(self, hidden: Masks, moves: Floats) -> Floats:
        shares: Floats = hidden @ self._weights
        return np.sqrt(SPREAD**2 * shares + moves**2)

    def _kernel(self, hidden: Masks, moves: Floats) -> Floats:
        """Between these masks and the anchors."""
        shares = np.outer(hidden @ self._weights, self._hidden @ self._weights)
        squared_cosines = (hidden @ (self._hidden * self._weights).T) ** 2 / np.maximum(shares, 1e-300)
        scales = np.outer(self._scales(hidden, moves), self._scales(self._hidden, self._moves))
        prior: Floats = scales * (1 + OVERLAP * squared_cosines) + SLOPE * np.outer(moves, self._moves)
        return prior
