"""Make a fit pass exactly through f(nothing) and f(everything), in the output's units."""

from dataclasses import replace
from math import fsum

import numpy as np

from sparse_mobius.arrays import Floats
from sparse_mobius.drawn import curve
from sparse_mobius.drawn.fitting import Fit
from sparse_mobius.drawn.model import Drawn
from sparse_mobius.recovery import Recovery
from sparse_mobius.sampling import end_masks

POINTS = 97
"""On the scores that the sample reaches. The curve is stored as points, joined by straight lines."""


def end_values(recovery: Recovery) -> Floats:
    """Real calls where they were made, else the spectrum's values."""
    calls = recovery.calls
    ends = recovery.spectrum(end_masks(calls.n))
    for end, size in enumerate((0, calls.n)):
        if (calls.sizes == size).any():
            ends[end] = calls.values[calls.sizes == size].mean()
    return ends


def through_ends(fit: Fit, ends: Floats) -> Drawn:
    """The fit as a drawn model, whose `r2` is still against the spectrum."""
    sample, values, (base_value, prediction) = fit.sample, fit.values, ends.tolist()
    # A straight fit has all but met the ends. No curve can meet them if their scores are in the wrong order.
    if not fit.bends or np.sign(fsum(values)) != np.sign(prediction - base_value):
        values[: sample.n] += (prediction - base_value - fsum(values)) / sample.n
    terms = dict(zip(sample.terms(fit.interactions), values.tolist(), strict=True))
    drawn = Drawn(n=sample.n, terms=terms, base_value=base_value, prediction=prediction, r2=1.0)
    outputs = drawn(sample.masks)
    if fit.bends:
        points = _points(fit, values, outputs, ends)
        outputs = np.interp(outputs, *points)
        drawn = replace(drawn, curve=tuple(zip(*(each.tolist() for each in points), strict=True)))
    misses = (outputs - sample.centre) / sample.unit - sample.labels
    return replace(drawn, r2=1 - float(np.mean(misses[:-2] ** 2)))


def _points(fit: Fit, values: Floats, reached: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """The curve's scores and outputs. What it misses of an end is made up over the tail that leads there."""
    sample, end_scores = fit.sample, ends[0] + np.array([0, fsum(values)])
    low, high = np.quantile(reached[:-2], sample.quantiles)
    possible = ends[0] + np.array([values.clip(max=0).sum(), values.clip(min=0).sum()])
    spread = np.linspace(reached.min(), reached.max(), POINTS)
    scores = np.unique(np.concatenate([spread, [low, high], possible, end_scores]))
    outputs = curve.bent(fit.shape, fit.scores[-2] + (scores - ends[0]) / fit.unit).outputs
    outputs = sample.centre + sample.unit * outputs
    for score, end in zip(end_scores, ends, strict=True):
        if tail := score - np.clip(score, low, high):
            outputs += (end - np.interp(score, scores, outputs)) * (1 + (scores - score) / tail).clip(0, 1)
    outputs = np.maximum.accumulate(outputs)
    for score, end in zip(end_scores, ends, strict=True):
        outputs = outputs.clip(
            np.where(scores >= score, end, -np.inf), np.where(scores <= score, end, np.inf)
        )
    return scores, outputs
