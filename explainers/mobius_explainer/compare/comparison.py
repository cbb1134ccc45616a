"""Comparison: what each method found for one input, and how well it did."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mobius_explainer.breakdown import MAX_DISPLAY
from mobius_explainer.compare.baselines import BASELINES
from mobius_explainer.compare.judge import MOSTLY_KEPT
from mobius_explainer.explanation import Explanation
from mobius_explainer.rows import Row
from mobius_explainer.table import aligned, paragraphs
from mobius_explainer.wording import count, number_format, r2_text
from sparse_mobius import Spectrum
from sparse_mobius.arrays import Floats
lazy from mobius_explainer.compare.plot import ROOM, ComparisonPlot
lazy from mobius_explainer.plots.render import render


@dataclass(frozen=True, eq=False)
class MethodResult:
    name: str
    spectrum: Spectrum
    """What it predicts with. For SHAP, the base value and one score a feature."""
    calls: int
    """The masks that it asked about, nothing and everything among them."""
    seconds: float
    """Its calls and its fit."""
    r2_uniform: float
    r2_near: float
    """On masks that keep most features."""
    falls: dict[int, float]
    """For each count of features, how far the output falls without those that it chooses."""
    shapley_error: float | None
    """Σ(φ̂ − φ)² / Σφ², where the exact Shapley values φ are known."""

    @property
    def scores(self) -> Floats:
        """One for each feature: SHAP's own, or the Shapley values of our terms."""
        return self.spectrum.shapley()

    @property
    def fall(self) -> float:
        return fmean(self.falls.values())

    def to_dict(self) -> dict[str, Any]:
        figures = "calls", "seconds", "r2_uniform", "r2_near", "fall", "shapley_error"
        lists = {"falls": list(map(list, self.falls.items())), "scores": self.scores.tolist()}
        return {figure: getattr(self, figure) for figure in figures} | lists


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    explanation: Explanation
    """Ours. With both weightings, the uniform one."""
    results: dict[str, MethodResult]
    budget: int
    evaluation_calls: int
    """The further calls that judged the methods, which count toward none of them."""
    exact_shapley: Floats | None
    drawn: MethodResult | None = None
    """The few terms of ours that the picture shows, judged like a method."""

    @property
    def baselines(self) -> list[MethodResult]:
        return [self.results[name] for name in BASELINES]

    def cells(self) -> list[list[str]]:
        """The table's header and rows."""
        ours, *others = self.results.values()
        results = [ours, *filter(None, [self.drawn]), *others]
        fall_format = number_format(max(abs(result.fall) for result in results))
        columns = {
            "method": [result.name for result in results],
            "calls": [f"{result.calls:,}" for result in results],
            "seconds": [f"{result.seconds:.2f}" for result in results],
            "R² uniform": [r2_text(result.r2_uniform) for result in results],
            f"R² {MOSTLY_KEPT:.0%} kept": [r2_text(result.r2_near) for result in results],
            "fall": [format(result.fall, fall_format).lstrip("+") for result in results],
        }
        if self.exact_shapley is not None:
            errors = (result.shapley_error for result in results)
            columns["Shapley error"] = ["n/a" if error is None else f"{error:.2g}" for error in errors]
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]

    def notes(self) -> list[str]:
        """What the columns mean."""
        *fewer, most = self.baselines[0].falls
        removed = f"{', '.join(map(str, fewer))} and {most}" if fewer else most
        masks = "fresh masks" if self.exact_shapley is None else "masks, from the whole table"
        shapley = (
            "Shapley error: Σ(error²) / Σ(exact value²). Partition aims at Owen values, which differ."
            if self.exact_shapley is not None
            else f"Exact Shapley values would take 2^{self.explanation.spectrum.n} calls."
        )
        return [
            f"R² in the table: on the same {masks}. SHAP predicts its base value plus the kept features' "
            "scores, and does not aim at R².",
            *["Drawn: only the few terms of ours that the picture shows."] * bool(self.drawn),
            f"Fall: the output's mean drop without the method's chosen {removed} "
            f"feature{'s' * (most > 1)}; higher is better.",
            shapley,
            *["Ours also read the model's inner states; white_box=False keeps it to the outputs, like SHAP."]
            * self.explanation.white_box,
            f"Judging took {count(self.evaluation_calls, 'more call')}, shared by all.",
        ]

    def largest_interaction(self, max_display: int = MAX_DISPLAY) -> Row | None:
        """Of the terms shown that the calls settle."""
        terms = self.explanation.breakdown(max_display).interactions
        return next((term for term in terms if term.settled), None)

    def finding(self, max_display: int = MAX_DISPLAY) -> str:
        """What one score a feature leaves out."""
        term, shown = self.largest_interaction(max_display), self.explanation.breakdown(max_display)
        if term is None:
            return "No interaction stands out among the terms shown."
        scores, singles = self.baselines[0].scores, {each.features: each.value for each in shown.terms}
        shares = ", ".join(f"{shown.names[i]} {shown.number(scores[i])}" for i in term.features)
        alone = [f"{shown.names[i]} {shown.number(singles[i,])}" for i in term.features if (i,) in singles]
        return (
            f"The largest interaction is {term.name}, {shown.number(term.value)} ({term.note})"
            + (f", on top of the single terms {', '.join(alone)}" if alone else "")
            + f". SHAP has no score for it: Partition folds it into {shares}."
        )

    def table(self, max_display: int = MAX_DISPLAY) -> str:
        """What `print` shows."""
        shown = self.explanation.breakdown(max_display)
        header, *rows = aligned(self.cells(), words=0)
        budget = f"Each method may make {count(self.budget, 'call')}."
        blocks = (
            paragraphs(shown.headline, shown.why, shown.flip),
            paragraphs(shown.quantity + f", by {shown.model}" * bool(shown.model), budget),
            [header, "-" * len(header), *rows],
            paragraphs(self.finding(max_display)),
            paragraphs(*self.notes()),
        )
        return "\n\n".join(map("\n".join, blocks))

    def plot(self, max_display: int = MAX_DISPLAY, ax: Axes | None = None) -> Figure | Axes:
        """SHAP's scores beside our terms, on one scale, above the table."""
        largest = self.largest_interaction(max_display)
        plot = ComparisonPlot(
            shown=self.explanation.breakdown(max_display),
            scores={result.name: result.scores for result in self.baselines},
            most=max_display,
            highlighted=largest.features if largest else (),
            finding=self.finding(max_display),
            cells=self.cells(),
            notes=self.notes(),
        )
        return render(plot.draw, ROOM, ax)

    def to_dict(self) -> dict[str, Any]:
        """The figures, as plain JSON values. `explanation.to_dict()` has our terms."""
        return {
            "features": self.explanation.features,
            "target": self.explanation.target,
            "scale": self.explanation.scale,
            "white_box": self.explanation.white_box,
            "budget": self.budget,
            "evaluation_calls": self.evaluation_calls,
            "exact_shapley": None if self.exact_shapley is None else self.exact_shapley.tolist(),
            "methods": {name: result.to_dict() for name, result in self.results.items()},
            "drawn": self.drawn and self.drawn.to_dict(),
        }

    def __repr__(self) -> str:
        return self.table()
