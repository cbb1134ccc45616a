"""What the smt and adaptive methods share: a search for exact terms, and a refit where that stops short."""

from collections.abc import Generator, Mapping

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.calls import Calls
from sparse_mobius.refit import least_squares, residuals
from sparse_mobius.scores import FLOAT32_ROUNDING
from sparse_mobius.solvers import Proposal
from sparse_mobius.spectrum import Spectrum

Search = Generator[Proposal, None, tuple[Mapping[Term, float], str]]
"""It is resumed when a proposal has failed its checks. It ends with the terms so far, and a sentence on why
it stopped, which is empty if the calls ran out."""


class SparseSolver:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._terms: Mapping[Term, float] = {}
        self._refitted = Spectrum({}, 0)
        self.reason = ""

    def search(self) -> Proposal | None:
        try:
            return next(self._search)
        except StopIteration as end:
            self._terms, self.reason = end.value
            return None

    def predict(self, calls: Calls, masks: Masks) -> Floats:
        """Least squares, with a constant for the mean of the terms missed where that is more than noise."""
        spectrum = least_squares(Spectrum(self._terms, calls.n), calls)
        misfit = residuals(spectrum, calls)
        noise = 4 * misfit.std() / len(calls) ** 0.5 + FLOAT32_ROUNDING * np.abs(calls.values).max()
        if abs(misfit.mean()) > noise:
            spectrum = least_squares(Spectrum([((), misfit.mean()), *spectrum.items()], calls.n), calls)
        self._refitted = spectrum
        return spectrum(masks)

    def spectrum(self, calls: Calls, masks: Masks) -> tuple[Spectrum, Floats]:
        """The refit that was scored. The few calls that scored it would hardly change it."""
        return self._refitted, np.zeros(len(masks))
