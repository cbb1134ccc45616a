"""Explanation: a Result with its views."""

from dataclasses import dataclass, field
from typing import Any

from sparse_mobius.checks import whole_number
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mobius_explainer import exports
from mobius_explainer.breakdown import (
    DISPLAY_LIMIT,
    MAX_DISPLAY,
    Breakdown,
    by_shapley_values,
    by_terms,
)
from mobius_explainer.result import Result
from mobius_explainer.table import format_table
from mobius_models.layout import ImageLayout, TextLayout
lazy from mobius_explainer.plots.image import plot_image
lazy from mobius_explainer.plots.orders import plot_orders
lazy from mobius_explainer.plots.text import plot_text
lazy from mobius_explainer.plots.waterfall import plot_waterfall
lazy from mobius_explainer.report.page import notebook_frame
lazy from mobius_explainer.report.report import report


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    _breakdowns: dict[tuple[int, bool], Breakdown] = field(default_factory=dict, init=False)

    def breakdown(self, max_display: int = MAX_DISPLAY, *, shapley: bool = False) -> Breakdown:
        """What every view shows: a constant, some terms or Shapley values, and a remainder."""
        whole_number("max_display", max_display, 0, DISPLAY_LIMIT)
        if (max_display, shapley) not in self._breakdowns:
            self._breakdowns[max_display, shapley] = (by_shapley_values if shapley else by_terms)(
                self, max_display
            )
        return self._breakdowns[max_display, shapley]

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

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return notebook_frame(self.to_html(), "Explanation", self.table())
