from collections import Counter

import numpy as np
import pytest

from planted import set_function
from sparse_mobius.applications import learn_hypergraph


@pytest.mark.parametrize("seed", range(4))
def test_edges_within_communities_come_back_with_their_multiplicities(seed):
    rng = np.random.default_rng(seed)
    communities = [rng.choice(80, 12, replace=False) for _ in range(6)]
    edges = Counter(
        tuple(sorted(set(rng.choice(communities[i % 6], rng.geometric(0.3)).tolist()))) for i in range(300)
    )
    count, asked = set_function(edges), []

    def edge_count(masks):
        asked.append(len(masks))
        return count(masks).astype(int)

    found = learn_hypergraph(edge_count, 80, seed=seed)
    assert found.edges == edges
    assert {type(multiplicity) for multiplicity in found.edges.values()} == {int}
    assert found.queries == sum(asked) < 20 * len(edges)


@pytest.mark.parametrize("edges", [{}, {(0,): 2}, {tuple(range(30)): 1, (3, 4): 10**7}])
def test_extremes(edges):
    assert learn_hypergraph(set_function(edges), 30).edges == edges


@pytest.mark.parametrize(
    ("edge_count", "cause"),
    [
        (lambda masks: masks[:, 0] / 2, "whole numbers"),
        (lambda masks: -masks.sum(1), "0 or more"),
        (lambda masks: masks[:, 0] | masks[:, 1], r"implies -1 edges on \(0, 1\)"),
        (lambda masks: [1], "edge_count must give one number a mask"),
    ],
)
def test_what_is_not_a_count_is_refused(edge_count, cause):
    with pytest.raises(ValueError, match=cause):
        learn_hypergraph(edge_count, 8)


def test_an_edge_is_never_lost_in_the_rounding_of_huge_counts():
    with pytest.raises(ValueError, match="too large"):
        learn_hypergraph(set_function({(0,): 10**12, (1, 2): 1}), 30)


def test_a_partial_hypergraph_is_never_returned():
    with pytest.raises(ValueError, match="budget is too small"):
        learn_hypergraph(set_function({(i, i + 1): 1 for i in range(29)}), 30, budget=40)
