"""Which interactions to draw."""

import numpy as np

from sparse_mobius.arrays import Floats, Term
from sparse_mobius.drawn.fitting import Fit

MOST_INTERACTIONS = 10
ROOM = (2, 5, 8, 10, 10)


def with_interactions(fit: Fit, cost: float) -> Fit:
    for room in ROOM:
        chosen = _choose(fit, fit.sample.candidates, room, cost)
        if set(chosen) == set(fit.interactions):
            break
        fit = fit.holding(chosen).improved(4)
    return fit.improved(20)


def _choose(fit: Fit, candidates: list[Term], room: int, cost: float) -> tuple[Term, ...]:
    terms = list(dict.fromkeys([*fit.interactions, *candidates]))
    root, fixed = np.sqrt(fit.sample.weights), len(fit.parameters) - len(fit.interactions)
    columns = fit.sample.kept(terms) * (fit.slopes * root)
    cross = fit.jacobian[:fixed] @ columns.T
    solved = np.linalg.solve(fit.hessian[:fixed, :fixed], cross)
    gram = columns @ columns.T - cross.T @ solved
    held = len(fit.interactions)
    target = (
        columns @ (root * fit.residuals)
        - solved.T @ fit.descent[:fixed]
        + gram[:, :held] @ fit.parameters[fixed:]
    )
    gram += (fit.ridge + 1e-8) * np.eye(len(terms))
    chosen = list(range(held))
    while len(chosen) < min(room, len(terms)):
        gains = _gains(gram, target, chosen)
        if gains.max() < cost:
            break
        chosen.append(int(gains.argmax()))
    return tuple(terms[i] for i in chosen)


def _gains(gram: Floats, target: Floats, chosen: list[int]) -> Floats:
    solved = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen])
    free = gram.diagonal() - np.sum(gram[chosen] * solved, 0)
    gains: Floats = (target - target[chosen] @ solved) ** 2 / np.maximum(free, 1e-9)
    gains[chosen] = 0
    return gains
