"""A prediction of the label's lead on any mask, which learns from each new call.

    lead(m) = intercept + slope * spectrum(m) + residual(m)

The line is fitted to the calls, since f need not be the lead. The residual is a Gaussian process with the
kernel exp(-Σ weight[i] * [m[i] != m'[i]]), in which strong features weigh more.
"""

from itertools import chain

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.linear import ridge
from sparse_mobius.spectrum import Spectrum

TOTAL_WEIGHT = 4.0
"""The kernel between a mask and its complement is exp(-TOTAL_WEIGHT)."""
WEAK_WEIGHT = 0.15
"""What a feature of no effect weighs, where the strongest weighs one more."""
NOISE_VARIANCE = 1e-3


class Surrogate:
    def __init__(self, spectrum: Spectrum, masks: Masks, values: Floats, leads: Floats) -> None:
        """From calls on which f and the lead are both known."""
        self.n = n = spectrum.n
        self._spectrum = spectrum
        centred = values - values.mean()
        self._slope = float(centred @ leads / (centred @ centred)) if np.ptp(values) else 0.0
        self._intercept = leads.mean() - self._slope * values.mean()

        table = spectrum.table
        self._features = np.fromiter(chain.from_iterable(spectrum), np.intp)
        self._orders = table.orders[table.orders > 0]
        self._starts = np.cumsum(self._orders) - self._orders
        self._coefficients = self._slope * spectrum.coefficients[table.orders > 0]

        unexplained = leads - self._intercept - self._slope * values
        others = ridge(masks - masks.mean(0), unexplained, n / 8)
        self.effects: Floats = self._slope * spectrum.banzhaf() + others
        """What keeping each feature adds to the lead on average."""
        strength = WEAK_WEIGHT + np.abs(self.effects) / (np.abs(self.effects).max() or 1)
        self._weights = TOTAL_WEIGHT * strength / strength.sum()

        self._masks, self._residuals = np.zeros((0, n)), np.zeros(0)
        self.learn(masks, leads)
        deviations = leads - leads.mean()
        self._variance = float(deviations @ self._precision @ deviations) / len(leads) or 1e-18

    def learn(self, masks: Masks, leads: Floats) -> None:
        residuals = leads - self._intercept - self._slope * self._spectrum(masks)
        self._masks, self._residuals = np.r_[self._masks, masks], np.r_[self._residuals, residuals]
        gram = self._kernel(self._masks, self._masks)
        self._precision = np.linalg.inv(gram + NOISE_VARIANCE * np.eye(len(gram)))
        self._dual = self._precision @ self._residuals

    def predict(self, masks: Masks) -> tuple[Floats, Floats]:
        """The lead on each mask, and (masks, n): how it changes when one feature is toggled."""
        hidden = ~masks[:, self._features]
        missing = np.add.reduceat(hidden, self._starts, axis=1, dtype=np.int32)
        leads = (
            self._intercept + self._slope * self._spectrum.get((), 0) + (missing == 0) @ self._coefficients
        )
        # Toggling a feature toggles the terms whose other features are all kept.
        rows, entries = np.divmod(
            np.flatnonzero(missing.repeat(self._orders, axis=1) == hidden), hidden.shape[1]
        )
        sizes = self._coefficients.repeat(self._orders)[entries]
        slopes = np.bincount(rows * self.n + self._features[entries], sizes, masks.size).reshape(masks.shape)

        shares = self._kernel(masks, self._masks) * self._dual
        total, keeping = shares.sum(1, keepdims=True), shares @ self._masks
        agreeing = np.where(masks, keeping, total - keeping)
        corrections = agreeing * np.expm1(-self._weights) + (total - agreeing) * np.expm1(self._weights)
        return leads + total[:, 0], np.where(masks, -slopes, slopes) + corrections

    def deviations(self, masks: Masks) -> Floats:
        cross = self._kernel(masks, self._masks)
        explained: Floats = np.sum(cross @ self._precision * cross, 1)
        return np.sqrt(self._variance * (1 + NOISE_VARIANCE - explained))

    def covariance(self, masks: Masks) -> Floats:
        cross = self._kernel(masks, self._masks)
        prior = self._kernel(masks, masks) + NOISE_VARIANCE * np.eye(len(masks))
        posterior: Floats = self._variance * (prior - cross @ self._precision @ cross.T)
        return posterior

    def _kernel(self, left: Masks | Floats, right: Masks | Floats) -> Floats:
        weighted = left * self._weights
        distances: Floats = weighted.sum(1)[:, None] - 2 * weighted @ right.T + right @ self._weights
        return np.exp(-distances)
