"""The R² of a fit, from its errors on typical calls that it had not seen."""

from typing import NamedTuple

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.calls import Calls
from sparse_mobius.linear import ridge
from sparse_mobius.scores import rounding

BULK = (0.03, 0.97)
"""The quantiles between which the typical values lie."""
FAR = 2.0
"""A value is rare if it lies this many widths of the bulk outside it."""
GAP = 3.0
"""A value that lies this many times as far out as the one before it was not reached by degrees."""
CAUTION = 1.35
"""How far the log likelihood of a rule's size may fall below the best: a one-sided 95% bound."""
NOTABLE = 0.1
"""Rare values are mentioned where they make this share of the variance."""
BLIND = 1e-3
"""Typical masks that leave less than this share of the variance unexplained may have missed a large term."""
MOST_CALLS = 4096


class Score(NamedTuple):
    r2: float
    standard_error: float = 0.0
    caution: str = ""
    variance: float = 0.0
    """Of f, over typical masks."""


def score(calls: Calls, errors: Floats) -> Score:
    """`errors` has the fit's error on each call that was held out, and NaN for the others."""
    rows = np.union1d(calls.typical[-MOST_CALLS:], np.arange(len(calls))[-MOST_CALLS:])
    rows = np.union1d(rows, np.flatnonzero(calls.sizes % calls.n == 0))
    calls, errors = calls.take(rows), errors[rows]
    held_out, typical = np.isfinite(errors), np.isin(np.arange(len(calls)), calls.typical)
    if np.sum(held_out & typical) < 2:
        return Score(0.0, 0.0, "No calls were left to measure r2, which is given as 0.")

    rare = _is_rare(calls, typical)
    common = typical & ~rare
    squares = errors[held_out & (common if (held_out & common).any() else typical)] ** 2
    # The variance is that of all the typical calls: the few held out would give it far less surely.
    error, variance, caution = squares.mean(), calls.values[common].var(), ""
    if rare.any():
        share = max(rare[typical].mean(), _hidden_share(calls, rare))
        size = np.median((calls.values[rare] - calls.values[common].mean()) ** 2)
        missed = np.mean(errors[rare & held_out] ** 2) if (rare & held_out & typical).any() else size
        error, variance = error + share * missed, variance + share * size
        if share * size > NOTABLE * variance:
            caution = (
                f"A few rare calls decide r2, so this is the cautious figure: {rare.sum():,} of "
                f"{len(calls):,} outputs lie far from the rest, and the fit may not know when they occur."
            )
    if error <= BLIND * variance:
        everything = np.mean(errors[held_out] ** 2), calls.values[held_out].var()
        error, variance = (
            everything if everything[0] * variance >= error * everything[1] else (error, variance)
        )
    if not variance:
        return Score(0.0 if error else 1.0)
    return Score(
        float(1 - error / variance),
        float(squares.std() / len(squares) ** 0.5 / variance),
        caution,
        float(variance),
    )


def _is_rare(calls: Calls, typical: Masks) -> Masks:
    """Values far from the typical ones. Away from the typical masks, f may well get there by degrees."""
    values = calls.values
    low, high = np.quantile(values[typical], BULK)
    reach = FAR * (high - low) + rounding(values)
    far: Masks = (values < low - reach) | (values > high + reach)
    typical = typical & (calls.sizes % calls.n != 0)
    if not (far & ~typical).any():
        return far
    signs = 2.0 * calls.masks - 1
    lean = signs.sum(1) / calls.n**0.5
    design = np.c_[signs, lean * calls.n**0.5, lean**2 * calls.n**0.5]
    design, centred = design - design[~far].mean(0), values - values[~far].mean()
    off_trend = np.abs(centred - design @ ridge(design[~far], centred[~far], calls.n / 4)) > reach
    past_gap = np.zeros(len(calls), bool)
    for beyond in low - values, values - high:
        steps = np.r_[0, np.sort(beyond[beyond > 0])]
        past_gap |= beyond >= steps[1:][steps[1:] > GAP * steps[:-1] + reach].min(initial=np.inf)
    return np.asarray(far & (typical | (off_trend & past_gap)))


def _hidden_share(calls: Calls, rare: Masks) -> float:
    """The most uniform masks on which the rare values can well occur, though none was drawn.

    They are taken to need k features as they are at the nearer end. Then they show on a share s^k of the
    masks that have a share s of their features so, and the calls of all sizes bound k.
    """
    kept = calls.sizes / calls.n
    share, sizes = 0.0, np.arange(1, min(calls.n, 64) + 1)[:, None]
    for alike in kept, 1 - kept:
        if (hits := rare & (alike >= 0.5)).any():
            chance = (alike**sizes).clip(1e-9, 1 - 1e-9)
            likelihood = np.log(np.where(hits, chance, 1 - chance)).sum(1)
            share += 0.5 ** (1 + np.argmax(likelihood >= likelihood.max() - CAUTION))
    return share
