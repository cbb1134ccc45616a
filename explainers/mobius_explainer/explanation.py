"""Explanation: a Result with its views."""

from typing import Any

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mobius_explainer import exports
from mobius_explainer.breakdown import MAX_DISPLAY, Breakdown, break_down
from mobius_explainer.result import Result
from mobius_explainer.table import format_table
from mobius_models.layout import ImageLayout, TextLayout
lazy from mobius_explainer.plots.image import plot_image
lazy from mobius_explainer.plots.orders import plot_orders
lazy from mobius_explainer.plots.text import plot_text
lazy from mobius_explainer.plots.waterfall import plot_waterfall
lazy from mobius_explainer.report.page import notebook_frame
lazy from mobius_explainer.report.report import report_page


class Explanation(Result):
    def breakdown(self, max_display: int = MAX_DISPLAY, *, shapley: bool = False) -> Breakdown:
        """What every view shows: rows that add up to the prediction, and the words that go with them."""
        return break_down(self, max_display, shapley)

    def table(self, max_display: int = MAX_DISPLAY, *, shapley: bool = False) -> str:
        """What `print` shows."""
        return format_table(self.breakdown(max_display, shapley=shapley))

    def plot_orders(self, max_display: int = MAX_DISPLAY, ax: Axes | None = None) -> Figure | Axes:
        """The input as a sum of terms, grouped by order. Like every plot: its Figure, or `ax` if given."""
        return plot_orders(self.breakdown(max_display), ax)

    def plot_waterfall(
        self, max_display: int = MAX_DISPLAY, ax: Axes | None = None, *, shapley: bool = False
    ) -> Figure | Axes:
        """The steps from the base value, through the terms, to the prediction."""
        return plot_waterfall(self.breakdown(max_display, shapley=shapley), ax)

    def plot_text(
        self, max_display: int = MAX_DISPLAY, ax: Axes | None = None, *, shapley: bool = False
    ) -> Figure | Axes:
        """The running text, tinted by net effect, and the words that interact."""
        if not isinstance(self.layout, TextLayout):
            raise TypeError("plot_text draws a text, and this explains an image: use plot_image")
        return plot_text(self.layout, self.breakdown(max_display, shapley=shapley), ax)

    def plot_image(
        self, max_display: int = MAX_DISPLAY, ax: Axes | None = None, *, shapley: bool = False
    ) -> Figure | Axes:
        """The photo, tinted by net effect, and the regions that interact."""
        if not isinstance(self.layout, ImageLayout):
            raise TypeError("plot_image draws an image, and this explains a text: use plot_text")
        return plot_image(self.layout, self.breakdown(max_display, shapley=shapley), ax)

    def to_html(self, max_display: int = MAX_DISPLAY) -> str:
        """The interactive report: one page that needs no network."""
        return report_page(self, max_display)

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
