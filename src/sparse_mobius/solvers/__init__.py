"""A solver says which masks to ask for next, and makes terms from calls. The driver does the rest."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.calls import Calls
from sparse_mobius.spectrum import Spectrum


class Proposal(NamedTuple):
    """Terms that may be all of f."""

    terms: Mapping[Term, float]
    verified: range = range(0)
    """The calls that the solver has itself found to agree with them."""


class Solver(Protocol):
    def search(self) -> Proposal | None:
        """Make calls until terms fit them without residual, or until no more can or should be made."""

    def predict(self, calls: Calls, masks: Masks) -> Floats:
        """f on the masks, from these calls alone."""

    def spectrum(self, calls: Calls, masks: Masks) -> tuple[Spectrum, Floats]:
        """The terms for these calls, and how far they fall short of `predict` on the masks."""
