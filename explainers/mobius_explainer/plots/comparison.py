"""SHAP's scores beside our terms, on one scale, above the table of how each method did."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from mobius_explainer.breakdown import LEVEL, UNSETTLED_MARK, Breakdown
from mobius_explainer.plots.captions import draw_key, heading, small_print, with_short_names
from mobius_explainer.plots.pictures import Thumbnails, fitted_size
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import NONE, Point, Sheet
from mobius_explainer.plots.style import BODY, INK, LEADING, MUTED, RULE, SMALL, sign_color
from mobius_explainer.wording import typeset
from mobius_models.layout import ImageLayout
from sparse_mobius.arrays import Term
lazy from mobius_explainer.compare import Comparison

ROOM = 580.0
BAR, ROW, THUMBNAIL, GAP, NAME = 11.0, 20.0, 34.0, 8.0, 130.0
HIGHLIGHT = (0.98, 0.75, 0.1, 0.2)
OPACITIES = (1.0, 0.45)


class Row(NamedTuple):
    features: Term
    name: str
    values: Sequence[float]
    """One for each method."""
    highlighted: bool
    interval: Sequence[float] = ()
    settled: bool = True


def plot_comparison(comparison: Comparison, max_display: int, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: draw_comparison(sheet, comparison, max_display), ROOM, ax)


def draw_comparison(sheet: Sheet, comparison: Comparison, max_display: int) -> None:
    shown, layout = comparison.explanation.breakdown(max_display), comparison.explanation.layout
    hidden = comparison.largest_interaction(max_display)
    joined = hidden.features if hidden else ()
    scores = np.array([result.scores for result in comparison.baselines]).T
    ranked = np.argsort(-np.abs(scores).max(1), kind="stable").tolist()
    features = sorted(list(dict.fromkeys([*joined, *ranked]))[: max(max_display, len(joined))])
    shown, key = with_short_names(sheet, shown, sorted({*features, *shown.features}))

    theirs = [Row((i,), shown.names[i], scores[i].tolist(), i in joined) for i in features]
    ours = [
        Row(t.features, t.name, [t.value], t.features == joined, t.interval or (), t.settled)
        for t in shown.terms
    ]
    panels = _Panels(sheet, shown, layout if isinstance(layout, ImageLayout) else None, theirs, ours)
    top = heading(sheet, shown)
    some = f", {len(features)} of {len(scores)}" if len(features) < len(scores) else ""
    sheet.lines(0, top, [f"SHAP: one score a feature{some}"])
    x = 0.0
    for result, opacity in zip(comparison.baselines, OPACITIES, strict=True):
        sheet.box((x, top + 16), (12, 5), (*to_rgb(MUTED), opacity), bend=1)
        sheet.text(x + 15, top + 18.5, result.name, SMALL, MUTED)
        x += sheet.measure(result.name, SMALL) + 25
    left = max(panels.draw(theirs, 0, top + 28), x) + 3 * GAP
    sheet.lines(left, top, ["Möbius: single features and their interactions"])
    sheet.text(left, top + 18.5, f'weighting="{comparison.explanation.weighting}"', SMALL, MUTED)
    panels.draw(ours, left, top + 28)

    draw_key(sheet, key)
    if not key:  # it names its features in full, which for sentences is too long to read
        sheet.paragraph(sheet.height + 10, _signed(comparison.finding(max_display)), sheet.room)
    _draw_table(sheet, comparison.cells())
    sheet.paragraph(sheet.height + 7, " ".join(comparison.notes()), sheet.room, SMALL, MUTED)
    lines = [f"Black lines are {LEVEL:.0%} intervals."] * any(row.interval for row in ours)
    small_print(sheet, replace(shown, terms=[], notes=[*lines, *shown.notes]))


class _Panels:
    """Lists of named bars that share a scale."""

    def __init__(self, sheet: Sheet, shown: Breakdown, image: ImageLayout | None, *panels: list[Row]) -> None:
        self.sheet, self.shown = sheet, shown
        self.thumbnails = Thumbnails(image) if image else None
        self.thumbnail: Point = fitted_size(image, THUMBNAIL) if image else (0.0, 0.0)
        self.label = sheet.widest(
            (self._label(r, v) for rows in panels for r in rows for v in r.values), SMALL
        )
        taken = sum(self._names(rows)[1] + self.thumbnail[0] + self.label + 5 * GAP for rows in panels)
        spread = sum(high - low for low, high in map(_limits, panels))
        self.scale = max(sheet.room - taken, 100) / (spread or 1)

    def draw(self, rows: list[Row], left: float, top: float) -> float:
        """Returns the panel's right edge."""
        sheet, (names, width), (low, high) = self.sheet, self._names(rows), _limits(rows)
        names_end = left + GAP / 2 + width
        zero = names_end + GAP + (self.thumbnail[0] + GAP if self.thumbnails else 0) - low * self.scale
        right, start = zero + high * self.scale + GAP + self.label + GAP / 2, top
        for row, lines in zip(rows, names, strict=True):
            height = max(ROW, len(lines) * BODY * LEADING + 5, self.thumbnail[1] + 3)
            middle = top + height / 2
            if row.highlighted:  # pictures lie under shapes, so a thumbnail is left out of the band
                gap = (names_end + GAP / 2, names_end + 1.5 * GAP + self.thumbnail[0])
                for a, b in [(left, gap[0]), (gap[1], right)] if self.thumbnails else [(left, right)]:
                    sheet.box((a, top + 0.5), (b - a, height - 1), HIGHLIGHT)
            sheet.lines(names_end, middle - len(lines) * BODY * LEADING / 2, lines, BODY, INK, "right")
            if self.thumbnails:
                pixels = self.thumbnails.lit(row.features, sign_color(row.values[0]))
                sheet.picture((names_end + GAP, middle - self.thumbnail[1] / 2), self.thumbnail, pixels)
            self._draw_bars(row, zero, right - GAP / 2, middle)
            top += height
        sheet.line([(zero, start), (zero, top)], MUTED, 0.6)
        return right

    def _draw_bars(self, row: Row, zero: float, right: float, middle: float) -> None:
        thickness = BAR if len(row.values) == 1 else 0.65 * BAR
        for place, (value, opacity) in enumerate(zip(row.values, OPACITIES, strict=False)):
            y, color = middle + (place - (len(row.values) - 1) / 2) * (SMALL + 1), sign_color(value)
            fill, edge = ((*to_rgb(color), opacity), NONE) if row.settled else (NONE, color)
            corner = zero + min(value, 0) * self.scale, y - thickness / 2
            self.sheet.box(corner, (abs(value) * self.scale, thickness), fill, edge, not row.settled, bend=0)
            self.sheet.text(right, y, self._label(row, value), SMALL, color, "right")
        if row.interval:
            self.sheet.line([(zero + end * self.scale, middle) for end in row.interval], INK, 0.7)

    def _label(self, row: Row, value: float) -> str:
        return typeset(self.shown.number(value)) + ("" if row.settled else f" {UNSETTLED_MARK}")

    def _names(self, rows: list[Row]) -> tuple[list[list[str]], float]:
        """Each row's lines, and the width of the widest."""
        names = [row.name.replace("region ", "") if self.thumbnails else row.name for row in rows]
        lines = [self.sheet.wrap(name, NAME) for name in names]
        return lines, max(map(self.sheet.widest, lines), default=0.0)


def _limits(rows: list[Row]) -> Point:
    ends = [0.0, *(end for row in rows for end in (*row.values, *row.interval))]
    return min(ends), max(ends)


def _signed(text: str) -> str:
    """Minus signs for numbers, and hyphens in words as they are."""
    return re.sub(r"(?<= )-(?=\d)", "−", text)


def _draw_table(sheet: Sheet, cells: list[list[str]]) -> None:
    top, x, step = sheet.height + 10, 0.0, BODY * LEADING + 2
    for header, *column in zip(*cells, strict=True):
        width = max(sheet.widest(map(typeset, column)), sheet.measure(header, SMALL))
        for place, text in enumerate([header, *map(typeset, column)]):
            size, color = (BODY, INK) if place else (SMALL, MUTED)
            y = top + (place + 0.5) * step
            sheet.text(x + width if x else 0, y, text, size, color, "right" if x else "left")
        x += width + 2.5 * GAP
    sheet.line([(0, top + step - 1), (x - 2.5 * GAP, top + step - 1)], RULE)
