"""The few logits that decide a class's log-odds."""

import numpy as np

from mobius_models.arrays import Floats, Indices
from mobius_models.scales import log_total

RIVALS = 100


class Rivals:
    """The target, then the classes that were likeliest in the first logits seen, which fix the choice."""

    def __init__(self, target: int) -> None:
        self._target = target
        self._columns: Indices | None = None

    def columns(self, logits: Floats) -> Indices:
        if self._columns is None:
            others = np.delete(np.arange(logits.shape[1]), self._target)
            chance = np.exp(logits[:, others] - log_total(logits[:, others])).mean(0)
            self._columns = np.r_[self._target, others[np.argsort(-chance, kind="stable")[:RIVALS]]]
        return self._columns

    def rest(self, logits: Floats) -> Floats:
        """(batch, 1): all the other classes as one. It has no column where there are none."""
        others = np.delete(logits, self.columns(logits), axis=1)
        return log_total(others) if others.shape[1] else others

    def reduced(self, logits: Floats) -> Floats:
        """Fewer columns with the same log-odds, that of the first."""
        return np.hstack([logits[:, self.columns(logits)], self.rest(logits)])
