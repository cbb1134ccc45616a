"""Notice a noisy f by asking masks again."""

import numpy as np
lazy from scipy.special import chdtri

from sparse_mobius.calls import Reason
from sparse_mobius.queries import Queries

REPEATS = 2
MORE_REPEATS = 16
"""Where noise shows in a whole table that leaves budget over, these measure it."""
BATCH_ROUNDING = 64 * float(np.finfo(np.float32).eps)
"""A float32 model rounds otherwise in another batch, by up to this share of its values."""
RANGE_SHARES = (1e-4, 1e-2)
"""Of f's range. A repeat that differs by less than the first is not noise; past the second, it is."""
DOUBT = 1e-3


def measure_noise(queries: Queries, more: int = 0) -> tuple[float, float]:
    """The standard deviation of a call, and the most that it can well be. Both are 0 without noise.

    The masks asked again are the whole input and one with some features hidden.
    """
    calls = queries.calls()
    # Checks come first, since only they are never rough.
    lopsided = np.abs(calls.sizes - calls.n / 2)
    ranked = np.lexsort([lopsided, calls.reasons != Reason.CHECK, calls.sizes != calls.n])
    rows = np.resize(ranked, REPEATS + max(more, 0))

    def differences(some: slice) -> list[float]:
        return list(queries.again(calls.masks_at(rows[some])) - calls.values[rows[some]])

    gaps, bounds = differences(slice(REPEATS)), np.ptp(calls.values) * np.array(RANGE_SHARES)
    if np.abs(gaps).max() <= np.clip(BATCH_ROUNDING * np.abs(calls.values).max(), *bounds):
        return 0.0, 0.0
    for start in range(REPEATS, len(rows), len(calls)):  # one batch must not hold a mask twice
        gaps += differences(slice(start, start + len(calls)))
    noise = float(np.sqrt(np.mean(np.square(gaps)) / 2))
    return noise, noise * float(np.sqrt(len(gaps) / chdtri(len(gaps), 1 - DOUBT)))
