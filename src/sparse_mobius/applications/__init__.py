"""Uses of the Möbius transform beyond models."""

from sparse_mobius.applications.auctions import Allocation, allocate
from sparse_mobius.applications.hypergraphs import Hypergraph, learn_hypergraph
from sparse_mobius.applications.information import decompose

__all__ = ["Allocation", "Hypergraph", "allocate", "decompose", "learn_hypergraph"]
