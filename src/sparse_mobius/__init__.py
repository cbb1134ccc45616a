"""The sparse Möbius transform: a set function in, its interactions out."""

from sparse_mobius.calls import Calls, Reason
from sparse_mobius.recovery import Recovery
from sparse_mobius.request import Request
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.transform import fit, recover, transform

__all__ = ["Calls", "Reason", "Recovery", "Request", "Spectrum", "fit", "recover", "transform"]
