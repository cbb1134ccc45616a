"""The drawn model: f ≈ curve(constant + a value for every feature + a few interactions)."""

from sparse_mobius.drawn.draw import draw
from sparse_mobius.drawn.model import Drawn, Kind

__all__ = ["Drawn", "Kind", "draw"]
