"""A model may do something far out of line on an empty or a whole input. That says nothing of the rest."""

from dataclasses import replace

import numpy as np

from sparse_mobius.calls import Calls


def tamed(calls: Calls) -> Calls:
    """The calls, with f(nothing) and f(everything) held to within one range of the other values."""
    inner = calls.values[calls.masks.any(1) & ~calls.masks.all(1)]
    if len(inner) < 2 or not (reach := np.ptp(inner)):
        return calls
    return replace(calls, values=calls.values.clip(inner.min() - reach, inner.max() + reach))
