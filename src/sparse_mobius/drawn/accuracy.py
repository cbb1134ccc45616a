"""How far to trust a fitted drawn model: its R² against f, and intervals for its values.

The constants were set on whole tables of 14 and 16 features and on recorded calls, by benchmarks/drawn.py.
"""

from dataclasses import replace

import numpy as np

from sparse_mobius.arrays import Floats
from sparse_mobius.drawn.fitting import Fit
from sparse_mobius.drawn.model import Drawn
from sparse_mobius.recovery import Recovery

OPTIMISM = 1.25
"""The error on new masks exceeds that on the fitted calls by this share of it, for each term a call."""
SEEN_WORTH = 40
"""The error on the fitted calls, so corrected, is as sure as that on this many held-out calls."""
MOST_TERMS_A_CALL = 2
"""Many more terms than this fit any calls, so the error on those says ever less."""
MOST_CALLS = 2048
REACH = 1.4
"""Half the width of a 90% interval, in standard errors. They count the whole misfit as noise, hence less
than the normal 1.64."""
FEW_HELD_OUT = 6
"""With this many held-out calls the error itself is so unsure that intervals are twice as wide."""


def measured(drawn: Drawn, fit: Fit, recovery: Recovery) -> Drawn:
    """With its R² against f, where it came with that against the spectrum, and with intervals."""
    if recovery.exact:
        return drawn
    r2, variance = _r2_and_variance(drawn, fit.sample.unit, recovery)
    unasked = 1.0 if recovery.noise else max(1 - recovery.fitted * 0.5**drawn.n, 0)
    widening = 1 + (FEW_HELD_OUT / max(int(np.isfinite(recovery.errors).sum()), FEW_HELD_OUT)) ** 2
    reach = (
        widening * REACH * np.sqrt((1 - r2) * variance * unasked / recovery.fitted) * _standard_errors(fit)
    )
    intervals = {
        term: (value - each, value + each)
        for (term, value), each in zip(drawn.terms.items(), reach.tolist(), strict=True)
    }
    return replace(drawn, r2=r2, intervals=intervals if reach.any() else {})


def _r2_and_variance(drawn: Drawn, unit: float, recovery: Recovery) -> tuple[float, float]:
    """The variance is f's, over the spectrum's.

    A small budget holds out a handful of calls, so the recovery's R² is blended with Akaike's final
    prediction error on the calls that were fitted.
    """
    calls, n = recovery.calls, drawn.n
    r2 = recovery.r2 - max(recovery.r2, 0) * (1 - drawn.r2)
    sizes = calls.sizes[: recovery.fitted]
    rows = np.flatnonzero((np.abs(sizes - n / 2) <= 1.5 * n**0.5) & (sizes % n > 0))[-MOST_CALLS:]
    values = calls.values[rows] / unit
    if len(rows) < SEEN_WORTH / 4 or not values.var():
        return r2, 1.0
    error = np.mean((values - drawn(calls.masks_at(rows)) / unit) ** 2) / values.var()
    seen = 1 - min(error * (1 + OPTIMISM * len(drawn.terms) / recovery.fitted), 1)
    worth = SEEN_WORTH * min(MOST_TERMS_A_CALL * recovery.fitted / len(drawn.terms), 1) ** 2
    share = worth / (worth + np.isfinite(recovery.errors).sum())
    blended = float(r2 + share * (seen - r2))
    # A recovery that cautions its reader may know of rare outputs that these calls do not show.
    return min(blended, recovery.r2) if recovery.message else blended, max(float(values.var()), 1.0)


def _standard_errors(fit: Fit) -> Floats:
    """Of each value, from one call whose error has unit variance: the sandwich estimate."""
    sample, slopes = fit.sample, fit.curve.slopes[:-2] ** 2
    # Calls are harder to predict where the curve is steep.
    rows = fit.jacobian[:, :-2] * np.sqrt((1 + slopes / slopes.mean()) / 2).astype(np.float32)
    inverse = np.linalg.inv(fit.normal_equations[0])[len(fit.shape) + 1 :]
    variances = np.sum(inverse @ (rows @ rows.T) * inverse, 1).clip(min=0)
    strong, interactions = variances[: len(sample.strong)], variances[sample.loadings.shape[1] :]
    singles = np.full(sample.n, strong.min())  # a weak feature is known as well as one in no interaction
    singles[sample.strong] = strong
    return fit.unit * np.sqrt(np.concatenate([singles, interactions]))
