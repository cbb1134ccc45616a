"""Which interactions to draw: orthogonal least squares with swaps, on the linearised curve."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sparse_mobius.arrays import Floats, Term
from sparse_mobius.drawn.fitting import FIRM, LAST_STEPS, Fit, additive_fit
from sparse_mobius.drawn.sample import Sample

MOST_INTERACTIONS = 10
LEAST_GAIN = 1e-3
"""An interaction must explain this share of the variance. Lesser ones only patch the curve's shape."""
BENT_ROUNDS = ((4, 0.0), (MOST_INTERACTIONS, 0.02), (MOST_INTERACTIONS, 0.2))
"""How many interactions each round may hold, and the weight of each end. The curve changes as terms are
added, so few come at once. A firm hold on the ends from the start would bend it into a poor local optimum."""
STRAIGHT_ROUNDS = ((MOST_INTERACTIONS, FIRM),) * 2
FIRST_STEPS, STEPS = 2, 3
PROPOSALS, PARENTS = 20, 10
LOYALTY = 1.02
"""A term is swapped only for one that gains this many times as much."""


def straight_and_bent(sample: Sample, cost: float) -> tuple[Fit, Fit]:
    """The best fit without a curve, and the best with one. Each interaction lowers the loss by `cost`."""
    additive = additive_fit(sample)
    # A curve over two features can mimic their interaction, and no small step leads away from that.
    starts = additive, with_interactions(additive, cost, [(1, 0.0)])
    bent = _best([start.bent() for start in starts], cost)
    bent = with_interactions(bent, cost, BENT_ROUNDS).settled()
    return with_interactions(additive, cost, STRAIGHT_ROUNDS), _merged(bent, cost)


def _merged(fit: Fit, cost: float) -> Fit:
    """Fold terms into a smaller one that they hold, where the curve can do their work.

    A pair that overrides every other word is one large term under a flat curve. The penalty on large values
    would rather spread it over the pair and its triples, so here the error alone decides.
    """
    for part in sorted(fit.interactions, key=len):
        weights, own = fit.interaction_weights, fit.interaction_weights.get(part, 0)
        wholes = [term for term, weight in weights.items() if set(part) < set(term) and weight * own > 0]
        if wholes:
            own += max((weights[term] for term in wholes), key=abs)
            rest = tuple(term for term in weights if term not in wholes)
            merged = fit.with_terms(rest, {part: own}).improved(LAST_STEPS).bounded()
            fit = merged if merged.error < fit.error + cost * len(wholes) else fit
    return fit


def with_interactions(fit: Fit, cost: float, rounds: Sequence[tuple[int, float]]) -> Fit:
    """Each round chooses on the linearised fit, and refits."""
    for room, end_weight in rounds:
        fit = fit.held(end_weight).improved(FIRST_STEPS)
        found = [*fit.interactions, *fit.sample.candidates, *_proposals(fit)]
        chosen = _choose(
            fit, [term for term in dict.fromkeys(found) if len(term) <= fit.sample.order], room, cost
        )
        if set(chosen) != set(fit.interactions):
            # Linearised, a term that leads to where the curve is flat looks useless. The true loss decides.
            fit = _best([fit, fit.with_terms(chosen).improved(STEPS)], cost)
    return fit


def _best(fits: list[Fit], cost: float) -> Fit:
    return min(fits, key=lambda fit: fit.loss + cost * len(fit.interactions))


def _proposals(fit: Fit) -> list[Term]:
    """The pairs that follow the residual best, and terms one feature away from those or the ones held."""
    pairs = _extensions(fit, [(i,) for i in range(len(fit.sample.strong))])
    parts = [part for term in fit.interactions if len(term) > 2 for part in combinations(term, len(term) - 1)]
    return pairs + parts + _extensions(fit, [*fit.interactions, *pairs[:PARENTS]])


def _extensions(fit: Fit, parents: list[Term]) -> list[Term]:
    """The best terms that add one feature to a parent."""
    sample, rows = fit.sample, slice(-2)
    bits, slopes = sample.bits[:, rows].T.astype(np.float32), fit.curve.slopes[rows].astype(np.float32)
    columns = sample.kept(parents)[:, rows] * slopes
    gains = ((columns * fit.residuals[rows].astype(np.float32)) @ bits) ** 2 / (columns**2 @ bits + 1e-9)
    for row, parent in enumerate(parents):
        gains[row, parent] = 0
    best = zip(*np.unravel_index(np.argsort(-gains, axis=None)[: 2 * PROPOSALS], gains.shape), strict=True)
    terms = (tuple(sorted((*parents[row], int(place)))) for row, place in best if gains[row, place] > 0)
    return list(dict.fromkeys(terms))[:PROPOSALS]


def _choose(fit: Fit, candidates: list[Term], room: int, cost: float) -> tuple[Term, ...]:
    """The candidates start with the interactions held."""
    gram, target = _reduced_problem(fit, candidates)
    chosen = list(range(len(fit.interactions)))
    for _ in range(min(room, len(candidates)) - len(chosen)):
        gains = _gains(gram, target, chosen)
        if gains.max() < cost:
            break
        chosen.append(int(gains.argmax()))
    for _ in range(2 * len(chosen)):
        if chosen:
            left_out = chosen.pop(0)
            gains = _gains(gram, target, chosen)
            gains[left_out] *= LOYALTY
            chosen += [int(gains.argmax())] * bool(gains.max() >= cost)
    return tuple(candidates[i] for i in chosen)


def _reduced_problem(fit: Fit, candidates: list[Term]) -> tuple[Floats, Floats]:
    """The candidates' normal equations, with the curve and the single features solved for."""
    matrix, descent = fit.normal_equations
    held = len(fit.interactions)
    fixed = len(matrix) - held
    columns = fit.sample.kept(candidates) * fit.weighted_slopes
    cross = (fit.jacobian[:fixed] @ columns.T).astype(float)
    solved = np.linalg.solve(matrix[:fixed, :fixed], cross)
    gram = columns @ columns.T - cross.T @ solved
    target = columns @ (fit.roots * fit.residuals).astype(np.float32) - solved.T @ descent[:fixed]
    target += gram[:, :held] @ fit.weights[len(fit.weights) - held :]
    return gram + max(fit.ridge, 1e-5) * np.eye(len(gram)), target


def _gains(gram: Floats, target: Floats, chosen: list[int]) -> Floats:
    """How far each candidate would lower the loss, were it added to the chosen and all refitted."""
    solved = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen])
    unexplained = gram.diagonal() - np.sum(gram[chosen] * solved, 0)
    gains: Floats = (target - target[chosen] @ solved) ** 2 / np.maximum(unexplained, 1e-6)
    gains[chosen] = 0
    return gains
