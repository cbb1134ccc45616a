"""How well predictions match calls."""

import numpy as np

from sparse_mobius.arrays import Floats

RELATIVE_TOLERANCE = 1e-9


def r_squared(values: Floats, predicted: Floats) -> float:
    """The share of the values' variance that is predicted. Of constant values, all or none is."""
    if agree(values, predicted):
        return 1.0
    variance = values.var()
    return float(1 - np.mean((values - predicted) ** 2) / variance) if variance > 0 else 0.0


def tolerance(values: Floats) -> float:
    """The size of rounding error in a function that takes these values."""
    return RELATIVE_TOLERANCE * float(np.abs(values).max(initial=0))


def agree(values: Floats, predicted: Floats) -> bool:
    return bool(np.abs(values - predicted).max(initial=0) <= tolerance(values))
