"""The sparse Möbius transform: a set function in, its interactions out."""

from sparse_mobius.queries import Calls
from sparse_mobius.recovery import Recovery
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.transform import fit, transform

__all__ = ["Calls", "Recovery", "Spectrum", "fit", "transform"]
