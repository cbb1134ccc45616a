"""Explanation: the Möbius terms of one prediction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mobius_models.layout import Layout
from sparse_mobius import Recovery, Spectrum


@dataclass(frozen=True, eq=False)
class Explanation:
    layout: Layout
    recovery: Recovery
    target: str
    """The label that is explained."""
    scale: str
    """The units of the output, such as "log-odds"."""
    base_value: float
    """The output with nothing kept."""
    prediction: float
    """The output with everything kept."""
    model: str = ""
    """The model's name, where it has one."""
    predicted_label: str = ""
    """The label that the model ranks first on the whole input."""
    weighting: str = "uniform"
    white_box: bool = False
    """Whether the fit read the model's insides, or its outputs alone."""
    resume: Callable[[Recovery, int, float | None], Recovery] | None = field(default=None, repr=False)
    """Goes on from a recovery with more calls, to a target R² if given. None once saved and loaded."""

    @property
    def features(self) -> list[str]:
        return self.layout.labels

    @property
    def spectrum(self) -> Spectrum:
        return self.recovery.spectrum

    @property
    def queries(self) -> int:
        return self.recovery.queries

    @property
    def r2(self) -> float:
        return self.recovery.r2

    @property
    def exact(self) -> bool:
        return self.recovery.exact

    def summary(self, k: int = 15) -> Spectrum:
        return self.spectrum.summary(k)

    def shapley_values(self) -> NDArray[np.float64]:
        return self.spectrum.shapley()
