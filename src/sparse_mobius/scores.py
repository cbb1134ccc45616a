"""How well predictions match calls."""

import numpy as np

from sparse_mobius.arrays import Floats

RELATIVE_TOLERANCE = 1e-9
OFFSET = 1e3
"""Values this many times larger than their range get a tolerance up to this many times tighter."""
FLOAT32_ROUNDING = 8 * float(np.finfo(np.float32).eps)
FLOAT32_SHARE = 1e-4
"""Rounding is never taken to be more than this share of the range, however large an offset."""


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


def rounding(values: Floats) -> float:
    """The size of rounding error in these values: larger where f works in float32."""
    largest = float(np.abs(values).max(initial=0))
    if largest > float(np.finfo(np.float32).max) or (values != values.astype(np.float32)).any():
        return tolerance(values)
    # Counts, halves and the like are float32 numbers too, but nothing was rounded to get them.
    steps = np.ldexp(values, 24 - np.frexp(largest)[1])
    counts = largest < 1 << 24 and not (values % 1).any()
    if counts or not (steps % 4).any():
        return tolerance(values)
    return max(min(FLOAT32_ROUNDING * largest, FLOAT32_SHARE * float(np.ptp(values))), tolerance(values))


def agree(values: Floats, predicted: Floats) -> bool:
    return bool(np.abs(values - predicted).max(initial=0) <= tolerance(values))
