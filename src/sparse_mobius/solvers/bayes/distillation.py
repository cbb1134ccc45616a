"""Turn the process into Möbius terms.

It labels many free masks, which are regressed on parity columns. Those are orthogonal under uniform masks,
where AND columns are not, so a greedy search finds the large ones.
"""

from collections import defaultdict
from math import log

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.calls import Calls
from sparse_mobius.request import Request, Weighting
from sparse_mobius.sampling import (
    all_masks,
    distinct_rows,
    end_masks,
    log_ways,
    probe_masks,
    random_masks,
    row_numbers,
    shapley_kernel,
    sized_masks,
)
from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.process import Process, clip_ends
from sparse_mobius.solvers.bayes.regression import Regression
from sparse_mobius.solvers.bayes.tensors import own_modes
from sparse_mobius.spectrum import Spectrum


def distil(
    process: Process,
    calls: Calls,
    steps: int,
    request: Request,
    rng: np.random.Generator,
    checks: Masks,
) -> tuple[Spectrum, Floats]:
    """Terms that follow the process after some more steps, and its predictions for the masks `checks`.

    Real calls stand in place of the process. The terms pass through those that keep nothing or everything.
    """
    n = calls.n
    # More calls, more telling ones and longer inputs leave more to find, and more time to find it in.
    a_call = (constants.TERMS_A_CALL + n / constants.FEATURES_A_FURTHER_TERM) * (2 if calls.units else 1)
    interactions = int(np.clip(len(calls) * a_call, *constants.TERMS))
    pairs_a_term, pairs = constants.PAIRS_A_TERM, constants.PAIRS
    if request.budget == "auto":
        pairs_a_term, pairs = constants.PICTURE_PAIRS_A_TERM, constants.PICTURE_PAIRS
        least, most = constants.PICTURE_TERMS
        interactions = min(interactions, least + constants.PICTURE_TERMS_A_FEATURE * n, most)
    # An outlying whole input gets a term of its own. An outlying empty one takes many terms to reach.
    whole = (calls.values - clip_ends(calls).values) * calls.masks.all(1) * (not request.max_order)
    interactions = max(
        interactions, int(min(constants.TERMS_AN_END * _empty_score(calls), constants.TERMS[1]))
    )
    free = _free_masks(n, int(np.clip(pairs_a_term * (interactions + n), *pairs)), request.weighting, rng)
    pool = np.concatenate([end_masks(n)[1:], calls.masks, free])
    pool = pool == pool[:, :1]  # of a mask and its complement, the one that keeps the first feature
    pool = pool[distinct_rows(pool)]
    masks = np.concatenate([pool, ~pool])
    predicted = process.predict(calls, np.concatenate([masks, checks]), steps)
    rows = row_numbers(calls.masks, masks)
    repeats = np.bincount(rows, minlength=len(masks))
    real = np.bincount(rows, calls.values - whole, len(masks)) / np.maximum(repeats, 1)
    trusted = (repeats > 0) & (not calls.noise)
    trusted[[0, len(pool)]] = repeats[[0, len(pool)]]
    labels = np.where(trusted, real, predicted[: len(masks)]).reshape(2, -1)

    centre, spread = labels.mean(), labels.std() or 1.0
    anchored = bool(repeats[0] or repeats[len(pool)])
    parities = _parities(pool, (labels - centre) / spread, anchored, interactions, request, process.device)
    terms = [(term, spread * value) for term, value in _expand(parities).items()]
    spectrum = Spectrum([((), centre), *terms, (range(n), whole.sum() / max(int(repeats[0]), 1))], n)
    return spectrum, predicted[len(masks) :]


def _empty_score(calls: Calls) -> float:
    """The squared z-score of f(nothing) among the calls of middling size, or 0 if it is not known."""
    middle = calls.values[np.abs(calls.sizes - calls.n / 2) < min(calls.n**0.5, calls.n / 2)]
    if len(middle) < 2 or not middle.var():
        return 0.0
    return float(np.max((calls.values[calls.sizes == 0] - middle.mean()) ** 2, initial=0) / middle.var())


@own_modes()
def _parities(
    pool: Masks, labels: Floats, anchored: bool, interactions: int, request: Request, device: str
) -> dict[Term, float]:
    """The first mask keeps everything."""
    n = pool.shape[1]
    fit = Regression(pool, labels, _mass(n, request.weighting), device)
    for share in constants.PASS_SHARES:
        room = 1 + n + int(share * interactions) - len(fit)
        if not (
            new := fit.promising(room, min(request.max_order or constants.MAX_ORDER, constants.MAX_ORDER))
        ):
            break
        fit.add(new)
    terms, residuals = fit.through(labels[:, 0] if anchored else None)
    if request.weighting == "shapley":
        # An additive fit under Shapley's kernel, through both ends, has the Shapley values of what it fits.
        missed = Regression(pool, residuals, shapley_kernel(n), device).through(np.zeros(2))[0]
        terms |= {term: terms[term] + value for term, value in missed.items()}
    return terms


def _free_masks(n: int, count: int, weighting: Weighting, rng: np.random.Generator) -> Masks:
    if 1 << n <= 2 * count:
        return all_masks(n)
    probes = probe_masks(n, int(constants.PROBE_SHARE * count), rng)
    sized = sized_masks(n, rng.integers(n + 1, size=count // 2 if weighting == "shapley" else 0), rng)
    return np.concatenate([random_masks(n, count - len(probes) - len(sized), rng), sized, probes])


def _mass(n: int, weighting: Weighting) -> Floats:
    """How much each size of mask counts in the fit."""
    others = (
        1 / (n + 1) + shapley_kernel(n) / 2
        if weighting == "shapley"
        else constants.PROBE_WEIGHT * shapley_kernel(n)
    )
    mass: Floats = np.exp(log_ways(n) - n * log(2)) + others
    return mass


def _expand(parities: dict[Term, float]) -> dict[Term, float]:
    """Each sign is 2m - 1, so a parity term spreads over all its subsets."""
    totals: dict[Term, float] = defaultdict(float)
    for term, value in parities.items():
        parts: list[tuple[Term, float]] = [((), value)]
        for feature in term:
            parts = [(s, -part) for s, part in parts] + [((*s, feature), 2 * part) for s, part in parts]
        for subset, part in parts:
            totals[subset] += part
    return totals
