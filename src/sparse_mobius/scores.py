"""How well predictions match calls."""

import numpy as np

from sparse_mobius.arrays import Floats

RELATIVE_TOLERANCE = 1e-9
OFFSET = 1e3
"""Values this many times larger than their range get a tolerance up to this many times tighter."""


def r_squared(values: Floats, predicted: Floats) -> float:
    """The share of the values' variance that is predicted. Of constant values, all or none is."""
    if agree(values, predicted):
        return 1.0
    variance = values.var()
    return float(1 - np.mean((values - predicted) ** 2) / variance) if variance > 0 else 0.0


def tolerance(values: Floats) -> float:
    """The size of rounding error in a function that takes these values. An offset must not hide the rest."""
    largest, spread = (float(np.abs(values).max()), float(np.ptp(values))) if values.size else (0.0, 0.0)
    return RELATIVE_TOLERANCE * min(largest, largest / OFFSET + OFFSET * spread)


def agree(values: Floats, predicted: Floats) -> bool:
    return bool(np.abs(values - predicted).max(initial=0) <= tolerance(values))
