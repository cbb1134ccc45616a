"""Learn a hypergraph from counts of the edges inside sets of nodes. Its edges are the count's terms."""

from dataclasses import dataclass

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.oracle import SetFunction, checked_values
from sparse_mobius.refit import residuals
from sparse_mobius.request import CALL_CEILING
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.transform import transform


@dataclass(frozen=True)
class Hypergraph:
    edges: dict[Term, int]
    """Each edge, as a sorted tuple of nodes, with its multiplicity."""
    queries: int


def learn_hypergraph(edge_count: SetFunction, n: int, budget: int | None = None, seed: int = 0) -> Hypergraph:
    """Recover every hyperedge with its multiplicity, or raise a ValueError that says why not.

    Args:
        edge_count: takes a (batch, n) boolean array, and counts the edges wholly inside each row's nodes.
        n: the number of nodes.
        budget: the most sets of nodes to ask about.
        seed: the same seed asks the same questions.
    """
    if not callable(edge_count):
        raise TypeError(
            f"edge_count must be a function of a (batch, n) boolean array; got {edge_count!r:.60}"
        )

    def counts(masks: Masks) -> Floats:
        values = checked_values(edge_count(masks), masks, source="edge_count")
        wrong = (values < 0) | (values != np.round(values))
        if wrong.any():
            raise ValueError(
                f"edge_count must give whole numbers, 0 or more; got {values[wrong][0]}. "
                'For weighted edges, use transform(f, n, method="adaptive")'
            )
        return values

    # Any number of edges is sparse enough, so only the calls are limited.
    recovery = transform(counts, n, method="adaptive", budget=budget, sparsity=CALL_CEILING, seed=seed)
    if not recovery.exact:
        raise ValueError(
            f"{recovery.queries:,} queries did not settle the edges: "
            "the budget is too small, or edge_count does not count the edges inside each set"
        )
    edges = {edge: round(count) for edge, count in recovery.spectrum.items()}
    if residuals(Spectrum(edges, n), recovery.calls).any():
        raise ValueError(
            f"edge_count's replies reach {recovery.calls.values.max():.3g}, "
            "too large to tell single edges from rounding"
        )
    for edge, count in edges.items():
        if count < 0:
            raise ValueError(
                f"edge_count must count the edges wholly inside each set; it implies {count} edges on {edge}"
            )
    return Hypergraph(edges, recovery.queries)
