"""Drawn: the few terms that a person reads, as one value with its own R²."""

from dataclasses import dataclass, field
from functools import cached_property
from math import fsum
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sparse_mobius.arrays import Floats, Term
from sparse_mobius.spectrum import Spectrum

type Kind = Literal["reverse", "overlap", "reinforce", "only together"]

NOTHING_ALONE = 0.2
"""Parts whose effects are below this share of their interaction do next to nothing alone."""


@dataclass(frozen=True, kw_only=True)
class Drawn:
    """curve(base_value + the terms that a mask keeps).

    base_value + sum(terms.values()) + levelling_off + smaller_total is the prediction.
    """

    n: int
    terms: dict[Term, float]
    """Every feature and a few interactions, or the largest true terms. There is no constant."""
    base_value: float
    """f(nothing)."""
    prediction: float
    """f(everything)."""
    r2: float
    """Against f, on uniform masks."""
    intervals: dict[Term, tuple[float, float]] = field(default_factory=dict, repr=False)
    """For each term, the 90% interval of its value after unlimited calls. Empty if the result is exact."""
    curve: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    """The (score, output) points that the curve joins, rising. Empty where it is straight."""
    smaller_terms: int = 0
    """How many true terms are left out, where the largest true terms are drawn."""
    smaller_total: float = 0.0

    @property
    def levelling_off(self) -> float:
        """What the curve adds to the score of the whole input."""
        return self.prediction - self.base_value - fsum(self.terms.values()) if self.curve else 0.0

    def __call__(self, masks: ArrayLike) -> Floats:
        """The output on each row of a (batch, n) array, or on one mask of n."""
        score = self._score(masks)
        return np.interp(score, *np.transpose(self.curve)) if self.curve else score

    def kind(self, term: Term) -> Kind:
        """How an interaction's features act together, against how they act apart.

        Apart, they give the sum of all the smaller terms within it.
        """
        whole = tuple(sorted(term))
        if len(whole) < 2 or whole not in self.terms:
            raise ValueError(f"term must be one of the drawn interactions; got {term}")
        value = self.terms[whole]
        parts = [each for part, each in self.terms.items() if set(part) < set(whole)]
        if max(map(abs, parts), default=0) <= NOTHING_ALONE * abs(value):
            return "only together"
        apart = fsum(parts)
        way, together = np.sign(apart + value), abs(apart + value)
        singles = [way * self.terms.get((i,), 0.0) for i in whole]
        # Where any one of three would do, their term is on their side: it gives back what the pairs took.
        if way * value <= 0 or (min(singles) > NOTHING_ALONE * together and together < sum(singles)):
            return "overlap"
        return "reverse" if way * apart < 0 else "reinforce"

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, from which `from_dict` rebuilds this whole."""
        return {
            "n": self.n,
            "terms": [[list(term), value] for term, value in self.terms.items()],
            "base_value": self.base_value,
            "prediction": self.prediction,
            "r2": self.r2,
            "intervals": [[list(term), *ends] for term, ends in self.intervals.items()],
            "curve": [list(point) for point in self.curve],
            "smaller_terms": self.smaller_terms,
            "smaller_total": self.smaller_total,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Drawn:
        return cls(
            n=int(saved["n"]),
            terms={tuple(term): float(value) for term, value in saved["terms"]},
            base_value=float(saved["base_value"]),
            prediction=float(saved["prediction"]),
            r2=float(saved["r2"]),
            intervals={tuple(term): (float(low), float(high)) for term, low, high in saved["intervals"]},
            curve=tuple((float(score), float(output)) for score, output in saved["curve"]),
            smaller_terms=int(saved["smaller_terms"]),
            smaller_total=float(saved["smaller_total"]),
        )

    @cached_property
    def _score(self) -> Spectrum:
        return Spectrum({(): self.base_value} | self.terms, self.n)
