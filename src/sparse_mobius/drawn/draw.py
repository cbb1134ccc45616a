"""From a recovery to its drawn model."""

from dataclasses import replace
from math import fsum

import numpy as np

from sparse_mobius.arrays import Floats
from sparse_mobius.drawn import curve
from sparse_mobius.drawn.fitting import Fit, additive
from sparse_mobius.drawn.model import Drawn
from sparse_mobius.drawn.sample import Sample, uniform_masks
from sparse_mobius.drawn.selection import with_interactions
from sparse_mobius.recovery import Recovery
from sparse_mobius.sampling import end_masks
from sparse_mobius.scores import r_squared
from sparse_mobius.spectrum import Spectrum

TRUE_TERMS, TRUE_R2 = 10, 0.9
LEAST_GAIN = 1e-3
MARGIN = 0.9


def draw(recovery: Recovery) -> Drawn:
    """The model that every view shows. It depends on the recovery alone, and calls nothing."""
    spectrum, ends = recovery.spectrum, _ends(recovery)
    if recovery.exact and (largest := _largest_terms(spectrum, ends)).r2 >= TRUE_R2:
        return largest
    sample = Sample(spectrum, ends)
    start = additive(sample)
    straight, bent = (with_interactions(fit, LEAST_GAIN) for fit in (start, start.bent().improved(10)))
    fit = bent if bent.error + LEAST_GAIN < MARGIN * straight.error else straight
    drawn = _through_ends(fit, ends)
    if recovery.exact:
        return drawn
    noise = max(1 - recovery.r2, 0) / recovery.queries / np.mean(fit.slopes**2)
    reach = {term: 1.645 * sample.unit * float(np.sqrt(noise * 4 ** len(term))) for term in drawn.terms}
    intervals = {term: (value - reach[term], value + reach[term]) for term, value in drawn.terms.items()}
    return replace(drawn, r2=min(recovery.r2, recovery.r2 * drawn.r2), intervals=intervals)


def _ends(recovery: Recovery) -> Floats:
    """f(nothing) and f(everything): real calls where they were made, else the spectrum's values."""
    calls = recovery.calls
    ends, sizes = recovery.spectrum(end_masks(calls.n)), np.bitwise_count(calls.packed).sum(1)
    for end, size in enumerate((0, calls.n)):
        if (sizes == size).any():
            ends[end] = calls.values[sizes == size].mean()
    return ends


def _largest_terms(spectrum: Spectrum, ends: Floats) -> Drawn:
    ranked = sorted((term for term in spectrum if term), key=lambda term: -abs(spectrum[term]))
    terms = {term: spectrum[term] for term in ranked[:TRUE_TERMS]}
    base_value, prediction = ends.tolist()
    drawn = Drawn(n=spectrum.n, terms=terms, base_value=base_value, prediction=prediction, r2=1.0)
    if len(ranked) <= TRUE_TERMS:
        return drawn
    masks = uniform_masks(spectrum.n)
    return replace(
        drawn,
        r2=r_squared(spectrum(masks), drawn(masks)),
        smaller_terms=len(ranked) - TRUE_TERMS,
        smaller_total=prediction - base_value - fsum(terms.values()),
    )


def _through_ends(fit: Fit, ends: Floats) -> Drawn:
    sample = fit.sample
    terms = sample.terms(fit.interactions, fit.weights)
    base_value, prediction = ends.tolist()
    first, last = sample.labels[-2:]
    points: tuple[tuple[float, float], ...] = ()
    if fit.bends:
        reach = 4 * sum(map(abs, terms.values())) + 4 * np.abs(fit.scores).max()
        scores = np.sinh(np.linspace(-1, 1, 129) * np.arcsinh(reach))
        outputs = curve.evaluate(fit.shape, scores)[0]
        first, last = np.interp([first, last], outputs, scores)
        scores, outputs = base_value + sample.unit * (scores - first), sample.centre + sample.unit * outputs
        points = tuple(zip(scores.tolist(), outputs.tolist(), strict=True))
    share = float(last - first - fsum(terms.values())) / sample.n
    terms = {term: sample.unit * (value + share * (len(term) == 1)) for term, value in terms.items()}
    r2 = 1 - fit.error
    return Drawn(n=sample.n, terms=terms, base_value=base_value, prediction=prediction, r2=r2, curve=points)
