"""From a recovery to its drawn model."""

from dataclasses import replace
from math import fsum

from sparse_mobius.arrays import Floats
from sparse_mobius.drawn.accuracy import measured
from sparse_mobius.drawn.ends import end_values, through_ends
from sparse_mobius.drawn.fitting import LEAST_RIDGE
from sparse_mobius.drawn.model import Drawn
from sparse_mobius.drawn.sample import Sample, uniform_masks
from sparse_mobius.drawn.selection import LEAST_GAIN, straight_and_bent
from sparse_mobius.drawn.tables import searched_longer
from sparse_mobius.recovery import Recovery
from sparse_mobius.scores import r_squared
from sparse_mobius.spectrum import Spectrum

TRUE_TERMS = 10
GOOD_R2 = 0.9
"""The largest true terms are drawn if they reach this R², and a small table is searched until it does."""
SMALL_TABLE, HOPEFUL_R2 = 8, 0.75
SIGNIFICANCE = 2.0
"""An interaction must explain this many times what one fitted to the recovery's errors would."""
CURVE_COST = 2.5
"""In interactions. A steep curve over two features can mimic their AND, and would hide it."""
SPARED_WORTH = 2
"""Each interaction that a curve spares the reader counts double."""
CLEARLY = 0.2
"""A curve that leaves only this share of the straight fit's error is no mimic."""
WEAK = 0.25
"""The other features are weak if together they have less than this share of the strongest two."""


def draw(recovery: Recovery) -> Drawn:
    """The model that every view shows. It depends on the recovery alone, and calls nothing."""
    spectrum, ends = recovery.spectrum, end_values(recovery)
    largest = _largest_terms(spectrum, ends) if recovery.exact else None
    if largest and not largest.smaller_terms:
        return largest

    cost = LEAST_GAIN + SIGNIFICANCE * min(1 - recovery.r2, 1) / recovery.fitted
    straight, bent = straight_and_bent(Sample(spectrum, ends), cost)
    plain, curved = through_ends(straight, ends), through_ends(bent, ends)
    fit, drawn = (bent, curved) if _curve_helps(plain, curved) else (straight, plain)

    # A curve over only two strong features is their OR, which its true terms show better.
    sizes = sorted(map(abs, drawn.terms.values()), reverse=True)
    only_levels_off = fit.bends and not fit.interactions and sum(sizes[2:]) > WEAK * sum(sizes[:2])
    if largest and largest.r2 >= GOOD_R2 and not only_levels_off:
        return largest
    drawn = measured(drawn, fit, recovery)
    if recovery.exact and spectrum.n <= SMALL_TABLE and HOPEFUL_R2 < drawn.r2 < GOOD_R2:
        return max(drawn, searched_longer(bent, spectrum, ends, GOOD_R2), key=lambda each: each.r2)
    return drawn


def _curve_helps(plain: Drawn, curved: Drawn) -> bool:
    saved = len(plain.terms) - len(curved.terms)
    if saved >= 0 and 1 - curved.r2 + LEAST_RIDGE < CLEARLY * (1 - plain.r2):
        return True
    return curved.r2 - plain.r2 > LEAST_GAIN * (CURVE_COST - max(saved, SPARED_WORTH * saved))


def _largest_terms(spectrum: Spectrum, ends: Floats) -> Drawn:
    ranked = sorted((term for term in spectrum if term), key=lambda term: -abs(spectrum[term]))
    terms = {term: spectrum[term] for term in ranked[:TRUE_TERMS]}
    base_value, prediction = ends.tolist()
    drawn = Drawn(n=spectrum.n, terms=terms, base_value=base_value, prediction=prediction, r2=1.0)
    if len(ranked) <= TRUE_TERMS:
        return drawn
    masks, unit = uniform_masks(spectrum.n), abs(spectrum[ranked[0]])
    return replace(
        drawn,
        r2=r_squared(spectrum(masks) / unit, drawn(masks) / unit),
        smaller_terms=len(ranked) - TRUE_TERMS,
        smaller_total=prediction - base_value - fsum(terms.values()),
    )
