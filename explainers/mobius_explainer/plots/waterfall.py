"""From the constant, through the terms and the remainder, to the prediction."""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from mobius_explainer.breakdown import Breakdown, ShownTerm
from mobius_explainer.plots.captions import draw_key, heading, small_print, with_short_names
from mobius_explainer.plots.pictures import Pixels, Thumbnails, fitted_size
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import NONE, Sheet
from mobius_explainer.plots.style import (
    BODY,
    INK,
    LEADING,
    MUTED,
    PAPER,
    RULE,
    SMALL,
    WASH,
    Color,
    reach_text,
    sign_color,
    value_text,
)
from mobius_explainer.wording import typeset
from mobius_models.layout import ImageLayout, Layout

ROOM = 500.0
BAR, ROW, THUMBNAIL, GAP = 11.0, 18.0, 42.0, 10.0


class Row(NamedTuple):
    name: str
    value: str
    start: float | None
    """None for the constant and the prediction, which are levels and not steps."""
    end: float
    color: Color = INK
    term: ShownTerm | None = None
    thumbnail: Pixels | None = None

    @property
    def whisker(self) -> tuple[float, ...]:
        interval = self.term.interval if self.term else None
        return tuple((self.start or 0.0) + end for end in interval or ())


def plot_waterfall(layout: Layout, shown: Breakdown, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: draw_waterfall(sheet, layout, shown), ROOM, ax)


def draw_waterfall(sheet: Sheet, layout: Layout, shown: Breakdown) -> None:
    shown, key = with_short_names(sheet, shown, shown.features)
    thumbnails = Thumbnails(layout) if isinstance(layout, ImageLayout) else None
    thumbnail = fitted_size(layout, THUMBNAIL) if isinstance(layout, ImageLayout) else (0.0, 0.0)
    rows = _rows(shown, thumbnails)
    names = [sheet.wrap(row.name, 0.36 * sheet.room - thumbnail[0]) for row in rows]
    names_end = max(map(sheet.widest, names))
    reaches = sheet.widest((reach_text(term, shown) for term in shown.terms), SMALL)
    left = names_end + GAP + (thumbnail[0] + GAP if thumbnails else 0)
    values_start = sheet.room - sheet.widest(row.value for row in rows) - (reaches + 4 if reaches else 0)
    right = max(values_start - GAP, left + 80)
    values_start = right + GAP

    levels = [level for row in rows for level in (row.end, *row.whisker)]
    spread = max(levels) - min(levels) or abs(levels[0]) or 1.0
    low, high = min(levels) - 0.04 * spread, max(levels) + 0.04 * spread
    slope = (high - low) / (right - left)
    sheet.x_axis = (low - slope * left, slope)

    def x(level: float) -> float:
        return left + (level - low) / slope

    heights = [
        max(ROW, len(lines) * BODY * LEADING + 5, 0 if row.thumbnail is None else thumbnail[1] + 3)
        for row, lines in zip(rows, names, strict=True)
    ]
    tops = list(accumulate(heights, initial=heading(sheet, shown)))
    middles = [top + height / 2 for top, height in zip(tops, heights, strict=False)]
    _draw_axis(sheet, (low, high), x, tops[0], tops[-1] + 2)
    for row, middle, below in zip(rows, middles, middles[1:], strict=False):
        sheet.line([(x(row.end), middle), (x(row.end), below)], MUTED, 0.6)
    for row, lines, middle in zip(rows, names, middles, strict=True):
        name_color = INK if row.term or row is rows[-1] else MUTED
        sheet.lines(names_end, middle - len(lines) * BODY * LEADING / 2, lines, BODY, name_color, "right")
        if row.thumbnail is not None:
            sheet.picture((names_end + GAP, middle - thumbnail[1] / 2), thumbnail, row.thumbnail)
        _draw_step(sheet, row, x, middle)
        sheet.text(values_start, middle, row.value, BODY, row.color)
        if row.term:
            sheet.text(
                values_start + sheet.measure(row.value) + 4, middle, reach_text(row.term, shown), SMALL, MUTED
            )
    draw_key(sheet, key)
    small_print(sheet, shown)


def _rows(shown: Breakdown, thumbnails: Thumbnails | None) -> list[Row]:
    rows = [Row(shown.constant_name, typeset(shown.number(shown.constant)), None, shown.constant)]
    for term in shown.terms:
        start, color = rows[-1].end, sign_color(term.value)
        thumbnail = thumbnails.lit(term.features, color) if thumbnails else None
        rows.append(
            Row(term.name, value_text(term, shown), start, start + term.value, color, term, thumbnail)
        )
    if shown.remainder:
        start = rows[-1].end
        rows.append(Row("remainder", typeset(shown.number(shown.remainder)), start, shown.prediction, MUTED))
    whole = thumbnails.whole if thumbnails else None
    prediction = typeset(shown.number(shown.prediction))
    return [*rows, Row("prediction", prediction, None, shown.prediction, thumbnail=whole)]


def _draw_step(sheet: Sheet, row: Row, x: Callable[[float], float], middle: float) -> None:
    end = x(row.end)
    if row.start is None:
        sheet.dot((end, middle), 3, INK)
        return
    start, top, bottom = x(row.start), middle - BAR / 2, middle + BAR / 2
    neck = end - max(-4.0, min(4.0, end - start))
    arrow = Path(
        [(start, top), (neck, top), (end, middle), (neck, bottom), (start, bottom), (start, top)], closed=True
    )
    settled = row.term is None or row.term.settled
    sheet.shape(arrow, row.color if settled else PAPER, NONE if settled else row.color, dashed=not settled)
    if row.whisker:
        ends = [x(level) for level in row.whisker]
        sheet.line([(ends[0], middle), (ends[1], middle)], INK, 0.7)
        for cap in ends:
            sheet.line([(cap, middle - 2), (cap, middle + 2)], INK, 0.7)


def _draw_axis(
    sheet: Sheet, limits: tuple[float, float], x: Callable[[float], float], top: float, bottom: float
) -> None:
    low, high = limits
    sheet.line([(x(low), bottom), (x(high), bottom)], MUTED)
    for bins in range(8, 0, -1):  # as many ticks as have room for their labels
        ticks = [
            tick
            for tick in MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high)
            if low <= tick <= high
        ]
        labels = [typeset(f"{tick:z.10g}") for tick in ticks]
        if len(ticks) < 2 or sheet.widest(labels, SMALL) + 14 <= x(ticks[1]) - x(ticks[0]):
            break
    for tick, label in zip(ticks, labels, strict=True):
        sheet.line([(x(tick), top), (x(tick), bottom)], WASH if tick else RULE)
        sheet.line([(x(tick), bottom), (x(tick), bottom + 3)], MUTED)
        sheet.lines(x(tick), bottom + 4, [label], SMALL, MUTED, "center")
