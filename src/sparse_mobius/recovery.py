"""Recovery: a spectrum, the calls behind it, and how far to trust it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparse_mobius import uncertainty
from sparse_mobius.arrays import Floats, Term
from sparse_mobius.calls import Calls, Reason, with_nulls
from sparse_mobius.checks import whole_number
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
    """True only when the table was complete, or the terms passed the checks of `sparse_mobius.exactness`."""
    method: str
    message: str
    """What a reader should know before trusting the result, or an empty string."""
    calls: Calls = field(repr=False)
    errors: Floats = field(repr=False)
    """For each call that was held out, the fit's error on it before it was seen; NaN for the others."""
    white_box: bool = False
    """Whether the fit learned from the states of f's units, or from its outputs alone."""
    stopped: str = ""
    """Why spending stopped, where the budget was "auto"."""
    unfitted: int = 0
    """How many of the last calls came after the fit: the checks near the input."""

    @property
    def fitted(self) -> int:
        """How many of the first calls the spectrum has seen."""
        return len(self.calls) - self.unfitted

    @property
    def noise(self) -> float:
        """The standard deviation of a call, or 0 if no noise was noticed."""
        return self.calls.noise or 0.0

    @property
    def queries(self) -> int:
        """How many distinct masks f was given."""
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
            "stopped": self.stopped,
            "unfitted": self.unfitted,
            "terms": [[list(term), value] for term, value in self.spectrum.items()],
            "calls": self.calls.to_dict() | {"errors": with_nulls(self.errors)},
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Recovery:
        if "reasons" not in saved["calls"]:
            saved = _from_version_1(saved)
        calls = Calls.from_dict(saved["calls"], saved["n"])
        return cls(
            spectrum=Spectrum(saved["terms"], calls.n),
            r2=float(saved["r2"]),
            exact=bool(saved["exact"]),
            method=str(saved["method"]),
            message=str(saved["message"]),
            calls=calls,
            errors=np.array(saved["calls"]["errors"], float).reshape(len(calls)),
            white_box=bool(saved["white_box"]),
            stopped=str(saved["stopped"]),
            unfitted=whole_number("unfitted", saved["unfitted"], 0, len(calls)),
        )


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """It has no reasons. Of the calls that it held out, at most the first fifth were not typical."""
    held_out = np.flatnonzero(np.isfinite(np.array(saved["calls"]["errors"], float)))
    reasons = np.full(len(saved["calls"]["values"]), Reason.CHOSEN)
    reasons[held_out[-(-len(held_out) // 5) :]] = Reason.TYPICAL
    weighting = saved.get("weighting", "uniform")
    calls = saved["calls"] | {"reasons": reasons, "decisions": None, "weighting": weighting, "noise": None}
    return saved | {"calls": calls, "stopped": "", "unfitted": 0}


def _check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9; got {level!r}")
