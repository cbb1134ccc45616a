"""Recovery: a spectrum, the calls behind it, and how far to trust it."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparse_mobius import uncertainty
from sparse_mobius.arrays import Floats, Term
from sparse_mobius.queries import Calls
from sparse_mobius.sampling import all_masks, random_masks
from sparse_mobius.scores import r_squared
from sparse_mobius.spectrum import Spectrum

SCORING_MASKS = 2048


@dataclass(frozen=True, eq=False)
class Recovery:
    spectrum: Spectrum
    r2: float
    """R² on masks that the fit had not seen when it predicted them."""
    exact: bool
    """True only when the table was complete, or fresh masks all agreed."""
    method: str
    message: str
    """Why the solver stopped short, or an empty string."""
    calls: Calls = field(repr=False)
    errors: Floats = field(repr=False)
    """For each call that was held out, the fit's error on it before it was seen; NaN for the others."""
    white_box: bool = False
    """Whether the fit learned from the states of f's units, or from its outputs alone."""

    @property
    def queries(self) -> int:
        """How many masks f was given. None is given twice."""
        return len(self.calls)

    def summary_r2(self, summary: Spectrum) -> float:
        """An estimate of a summary's R² against f: its share of the spectrum, times the spectrum's `r2`."""
        n = self.spectrum.n
        whole = 1 << n <= SCORING_MASKS
        masks = all_masks(n) if whole else random_masks(n, SCORING_MASKS, np.random.default_rng(0))
        return min(self.r2, self.r2 * r_squared(self.spectrum(masks), summary(masks)))

    def summary_intervals(self, summary: Spectrum, level: float = 0.9) -> dict[Term, tuple[float, float]]:
        """For each term of a summary, where its value would lie were the same terms fitted to all of f."""
        _check_level(level)
        reach = np.zeros(len(summary))
        if not self.exact:
            reach = uncertainty.summary_reach(self.spectrum, self.calls, self.errors, summary, level)
        return {k: (v - r, v + r) for (k, v), r in zip(summary.items(), reach.tolist(), strict=True)}

    def shapley_intervals(self, level: float = 0.9) -> Floats:
        """(n, 2): where each of f's Shapley values lies."""
        _check_level(level)
        reach = np.zeros(self.spectrum.n)
        if not self.exact:
            reach = uncertainty.shapley_reach(self.spectrum, self.calls, self.errors, level)
        return self.spectrum.shapley()[:, None] + np.outer(reach, [-1, 1])

    def typical_errors(self) -> Floats:
        """(n + 1,): the spectrum's root mean square error on masks that keep 0, 1, ... n features."""
        if self.exact:
            return np.zeros(self.spectrum.n + 1)
        return uncertainty.errors_by_size(self.spectrum, self.calls, self.errors)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, from which `from_dict` rebuilds this whole."""
        return {
            "n": self.spectrum.n,
            "method": self.method,
            "queries": self.queries,
            "r2": self.r2,
            "exact": self.exact,
            "message": self.message,
            "white_box": self.white_box,
            "terms": [[list(term), value] for term, value in self.spectrum.items()],
            "calls": {
                "masks": b64encode(self.calls.packed.tobytes()).decode(),
                "values": self.calls.values.tolist(),
                "errors": [None if np.isnan(error) else error for error in self.errors.tolist()],
            },
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Recovery:
        n, calls = saved["n"], saved["calls"]
        values = np.array(calls["values"], float)
        packed = np.frombuffer(b64decode(calls["masks"]), np.uint8).reshape(len(values), -(-n // 8))
        return cls(
            spectrum=Spectrum(saved["terms"], n),
            r2=float(saved["r2"]),
            exact=bool(saved["exact"]),
            method=str(saved["method"]),
            message=str(saved["message"]),
            calls=Calls(n, packed, values),
            errors=np.array(calls["errors"], float).reshape(len(values)),
            white_box=bool(saved["white_box"]),
        )


def _check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9; got {level!r}")
