"""Set functions with a known transform, evaluated without the engine."""

import numpy as np


def random_terms(n, count, max_order, rng):
    """Distinct terms of 1 to `max_order` features, with values from ±[1, 2]."""
    terms = {}
    while len(terms) < count:
        term = tuple(sorted(rng.choice(n, rng.integers(1, max_order + 1), replace=False).tolist()))
        terms[term] = rng.choice([-1, 1]) * rng.uniform(1, 2)
    return terms


def set_function(terms):
    def f(masks):
        columns = np.ascontiguousarray(masks.T)
        return sum(
            (value * columns[list(term)].all(0) for term, value in terms.items()), np.zeros(len(masks))
        )

    return f
