"""Explanation: the Möbius terms of one prediction."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mobius_explainer import exports, storage
from mobius_explainer.breakdown import (
    DISPLAY_LIMIT,
    LEVEL,
    MAX_DISPLAY,
    Breakdown,
    by_shapley_values,
    by_terms,
)
from mobius_explainer.files import StrPath, write_atomically
from mobius_explainer.table import format_table
from mobius_models.layout import ImageLayout, Layout, TextLayout
from sparse_mobius import Recovery, Spectrum
from sparse_mobius.arrays import Floats, Term
lazy from mobius_explainer.plots.image import plot_image
lazy from mobius_explainer.plots.orders import plot_orders
lazy from mobius_explainer.plots.text import plot_text
lazy from mobius_explainer.plots.waterfall import plot_waterfall
lazy from mobius_explainer.report.page import notebook_frame
lazy from mobius_explainer.report.report import report


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    layout: Layout
    recovery: Recovery
    target: str
    """The label that is explained."""
    scale: str
    """The units of the output, such as "log-odds"."""
    base_value: float
    """The output with nothing kept."""
    prediction: float
    """The output with everything kept."""
    model: str = ""
    """The model's name, where it has one."""
    predicted_label: str = ""
    """The label that the model ranks first on the whole input."""
    weighting: str = "uniform"
    resume: Callable[[Recovery, int, float | None], Recovery] | None = None
    """Goes on from a recovery with more calls, to a target R² if given. None once saved and loaded."""
    _summaries: dict[int, Spectrum] = field(default_factory=dict, init=False)
    _breakdowns: dict[tuple[int, bool], Breakdown] = field(default_factory=dict, init=False)

    @property
    def features(self) -> list[str]:
        return self.layout.labels

    @property
    def spectrum(self) -> Spectrum:
        return self.recovery.spectrum

    @property
    def queries(self) -> int:
        return self.recovery.queries

    @property
    def r2(self) -> float:
        return self.recovery.r2

    @property
    def exact(self) -> bool:
        return self.recovery.exact

    @property
    def white_box(self) -> bool:
        """Whether the fit read the model's insides, or its outputs alone."""
        return self.recovery.white_box

    def summary(self, k: int = 15) -> Spectrum:
        """The constant and at most k terms that best stand for all the terms."""
        _check_whole("k", k, least=0)
        if k not in self._summaries:
            self._summaries[k] = self.spectrum.summary(k)
        return self._summaries[k]

    def summary_intervals(self, k: int = 15, level: float = LEVEL) -> dict[Term, tuple[float, float]]:
        """For each term of `summary(k)`, where its value would lie with unlimited calls."""
        return self.recovery.summary_intervals(self.summary(k), level)

    def shapley_values(self) -> Floats:
        return self.spectrum.shapley()

    def shapley_intervals(self, level: float = LEVEL) -> Floats:
        """(n, 2): the low and high end for each Shapley value."""
        return self.recovery.shapley_intervals(level)

    def breakdown(self, max_display: int = MAX_DISPLAY, *, shapley: bool = False) -> Breakdown:
        """What every view shows: a constant, some terms or Shapley values, and a remainder."""
        _check_whole("max_display", max_display, least=0)
        if max_display > DISPLAY_LIMIT:
            raise ValueError(f"max_display must be at most {DISPLAY_LIMIT}; got {max_display}")
        if (max_display, shapley) not in self._breakdowns:
            self._breakdowns[max_display, shapley] = (by_shapley_values if shapley else by_terms)(
                self, max_display
            )
        return self._breakdowns[max_display, shapley]

    def refine(self, more_calls: int, target_r2: float | None = None) -> Explanation:
        """A new explanation from these calls and up to `more_calls` more, or fewer if `target_r2` is met."""
        _check_whole("more_calls", more_calls, least=1)
        if target_r2 is not None and not 0 < target_r2 <= 1:
            raise ValueError(f"target_r2 must be above 0 and at most 1; got {target_r2!r}")
        if self.resume is None:
            raise ValueError(
                "this explanation has no model to call, as it was loaded or sent from another process: "
                "use explainer.attach(explanation).refine(...)"
            )
        if self.exact or (target_r2 is not None and self.r2 >= target_r2):
            return replace(self)
        return replace(self, recovery=self.resume(self.recovery, int(more_calls), target_r2))

    def table(self, max_display: int = MAX_DISPLAY, *, shapley: bool = False) -> str:
        """What `print` shows."""
        return format_table(self.breakdown(max_display, shapley=shapley), self.model)

    def plot_orders(self, max_display: int = MAX_DISPLAY, ax: Axes | None = None) -> Figure | Axes:
        """The input as a sum of terms, grouped by order. Like every plot: its Figure, or `ax` if given."""
        return plot_orders(self.layout, self.breakdown(max_display), ax)

    def plot_waterfall(
        self, max_display: int = MAX_DISPLAY, ax: Axes | None = None, *, shapley: bool = False
    ) -> Figure | Axes:
        """The steps from the constant, through the terms and the remainder, to the prediction."""
        return plot_waterfall(self.layout, self.breakdown(max_display, shapley=shapley), ax)

    def plot_text(
        self, max_display: int = MAX_DISPLAY, ax: Axes | None = None, *, shapley: bool = False
    ) -> Figure | Axes:
        """The running text, coloured by single words, with arcs for the interactions."""
        if not isinstance(self.layout, TextLayout):
            raise TypeError("plot_text draws a text, and this explains an image: use plot_image")
        return plot_text(self.layout, self.breakdown(max_display, shapley=shapley), ax)

    def plot_image(
        self, max_display: int = MAX_DISPLAY, ax: Axes | None = None, *, shapley: bool = False
    ) -> Figure | Axes:
        """The picture, tinted by single regions, with links between those that interact."""
        if not isinstance(self.layout, ImageLayout):
            raise TypeError("plot_image draws an image, and this explains a text: use plot_text")
        return plot_image(self.layout, self.breakdown(max_display, shapley=shapley), ax)

    def to_html(self, max_display: int = MAX_DISPLAY) -> str:
        """The interactive report: one page that needs no network."""
        return report(self, max_display)

    def to_shap(self, *, pixels: bool = True) -> Any:
        """The Shapley values as a `shap.Explanation`. An image's are by pixel, or else by region."""
        return exports.to_shap(self, pixels)

    def to_shapiq(self, index: str = "k-sii", order: int = 2) -> Any:
        """An index of `Spectrum.interactions`, or "moebius" for the terms, as `shapiq.InteractionValues`."""
        return exports.to_shapiq(self, index, order)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, from which `from_dict` rebuilds all but the link to the model."""
        return storage.encode(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Explanation:
        return cls(**storage.decode(saved, "the record"))

    def save(self, path: StrPath) -> None:
        """Write one line of JSON, whole or not at all."""
        write_atomically(path, json.dumps(self.to_dict(), separators=(",", ":")) + "\n")

    @classmethod
    def load(cls, path: StrPath) -> Explanation:
        return cls(**storage.decode(storage.read_json(path), str(path)))

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return notebook_frame(self.to_html(), "Explanation", self.table())

    def __getstate__(self) -> dict[str, Any]:
        # Sending an explanation to another process must not drag the model or its states along.
        calls = replace(self.recovery.calls, states={})
        return vars(self) | {"resume": None, "recovery": replace(self.recovery, calls=calls)}


def _check_whole(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}")
