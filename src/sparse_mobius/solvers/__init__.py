"""One method a module, each with `solve(queries, settings) -> Solution`."""

from dataclasses import dataclass
from typing import Literal

from sparse_mobius.arrays import Floats
from sparse_mobius.spectrum import Spectrum

Weighting = Literal["uniform", "shapley"]


@dataclass(frozen=True)
class Settings:
    """What the user knows of f and wants of the fit; `transform` describes each field."""

    max_order: int | None = None
    sparsity: int | None = None
    noise: float | None = None
    weighting: Weighting = "uniform"
    positions: Floats | None = None
    target_r2: float | None = None
    seed: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class Solution:
    spectrum: Spectrum
    r2: float
    exact: bool
    message: str = ""
    """Why the solver stopped short, if it did."""
    errors: Floats | None = None
    """For each call that was held out, the fit's error on it before it was seen; NaN for the others."""
