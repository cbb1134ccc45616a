"""A list of named bars with their values, for the waterfall, the comparison and the findings."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.path import Path

from mobius_explainer.plots.pictures import Pixels, fitted_size
from mobius_explainer.plots.sheet import NONE, Sheet
from mobius_explainer.plots.style import BODY, INK, LEADING, MUTED, PAPER, SMALL, Color, sign_color
from mobius_explainer.rows import Row

THICKNESS, LEAST_ROW, THUMBNAIL, GAP = 11.0, 17.0, 38.0, 9.0
HIGHLIGHT = (0.98, 0.75, 0.1, 0.2)


class Bar(NamedTuple):
    row: Row
    label: str
    """The value, as it is written."""
    aside: str = ""
    """Small print after that."""
    start: float | None = 0.0
    """None for a level, which is drawn as a dot."""
    color: Color | None = None
    """By default, that of the value's sign."""
    thumbnail: Pixels | None = None
    highlighted: bool = False

    @property
    def end(self) -> float:
        return (self.start or 0.0) + self.row.value

    @property
    def whisker(self) -> list[float]:
        return [(self.start or 0.0) + end for end in self.row.interval or ()]


class Bars:
    """Measured first, so that the caller can choose a scale, or share one among several lists."""

    def __init__(self, sheet: Sheet, bars: Sequence[Bar], names_room: float, *, steps: bool = False) -> None:
        """With `steps`, each bar is an arrow that goes on from the one before, and zero need not show."""
        self._sheet, self._bars, self._steps = sheet, bars, steps
        self._lines = [sheet.wrap(bar.row.name, names_room) for bar in bars]
        notes = sheet.widest((bar.row.note for bar in bars), SMALL)
        self._names = max([notes, *map(sheet.widest, self._lines)])
        pictures = [fitted_size(bar.thumbnail, THUMBNAIL)[0] for bar in bars if bar.thumbnail is not None]
        self._indent = self._names + GAP + (pictures[0] + GAP if pictures else 0)
        self._labels = sheet.widest(bar.label for bar in bars)
        asides = sheet.widest((bar.aside for bar in bars), SMALL)
        self.margins = self._indent + GAP + self._labels + (asides + 5 if asides else 0)
        """The width of all but the bars."""
        levels = [level for bar in bars for level in (bar.end, *bar.whisker)] + [0.0] * (not steps)
        self.spread = max(levels) - min(levels) or abs(levels[0]) or 1.0
        self.low = min(levels)
        self._heights = list(map(self._height, bars, self._lines, strict=True))
        self.height = sum(self._heights)

    def zero(self, left: float, scale: float) -> float:
        return left + self._indent - self.low * scale

    def draw(self, left: float, top: float, scale: float) -> float:
        """`scale` is the points that a value of 1 takes. Returns the right edge."""
        sheet, zero = self._sheet, self.zero(left, scale)
        labels_end = left + self._indent + self.spread * scale + GAP + self._labels
        right = left + self.margins + self.spread * scale
        if not self._steps:
            sheet.line([(zero, top), (zero, top + self.height)], MUTED, 0.6)
        for bar, lines, height in zip(self._bars, self._lines, self._heights, strict=True):
            middle, color = top + height / 2, bar.color or sign_color(bar.row.value)
            if bar.highlighted:
                sheet.box((left - 3, top), (right - left + 6, height), HIGHLIGHT, bend=0)
            if self._steps and bar is not self._bars[0]:
                x = zero + (bar.end if bar.start is None else bar.start) * scale
                sheet.line([(x, top), (x, middle)], MUTED, 0.6)
            if self._steps and bar is not self._bars[-1]:
                sheet.line([(zero + bar.end * scale, y) for y in (middle, top + height)], MUTED, 0.6)
            self._draw_name(bar, lines, left + self._names, middle)
            self._draw_bar(bar, color, zero, scale, middle)
            sheet.text(labels_end, middle, bar.label, BODY, color, "right")
            sheet.text(labels_end + 5, middle, bar.aside, SMALL, MUTED)
            top += height
        return right

    def _height(self, bar: Bar, lines: list[str]) -> float:
        picture = 0 if bar.thumbnail is None else fitted_size(bar.thumbnail, THUMBNAIL)[1] + 3
        return max(LEAST_ROW, _text_height(bar, lines) + 4, picture)

    def _draw_name(self, bar: Bar, lines: list[str], right: float, middle: float) -> None:
        color = MUTED if self._steps and not bar.row.features and bar is not self._bars[-1] else INK
        bottom = self._sheet.lines(right, middle - _text_height(bar, lines) / 2, lines, BODY, color, "right")
        self._sheet.lines(right, bottom - 1, [bar.row.note], SMALL, MUTED, "right")
        if bar.thumbnail is not None:
            size = fitted_size(bar.thumbnail, THUMBNAIL)
            self._sheet.picture((right + GAP, middle - size[1] / 2), size, bar.thumbnail)

    def _draw_bar(self, bar: Bar, color: Color, zero: float, scale: float, middle: float) -> None:
        sheet, end = self._sheet, zero + bar.end * scale
        if bar.start is None:
            sheet.dot((end, middle), 3, INK)
            return
        start, top, bottom = zero + bar.start * scale, middle - THICKNESS / 2, middle + THICKNESS / 2
        neck = end - self._steps * max(-4.0, min(4.0, end - start))
        points = [(start, top), (neck, top), (end, middle), (neck, bottom), (start, bottom), (start, top)]
        fill, edge = (color, NONE) if bar.row.settled else (PAPER, color)
        sheet.shape(Path(points, closed=True), fill, edge, dashed=not bar.row.settled)
        if ends := [zero + level * scale for level in bar.whisker]:
            sheet.line([(ends[0], middle), (ends[1], middle)], INK, 0.7)
            for cap in ends:
                sheet.line([(cap, middle - 2), (cap, middle + 2)], INK, 0.7)


def _text_height(bar: Bar, lines: list[str]) -> float:
    return len(lines) * BODY * LEADING + (SMALL * LEADING - 1) * bool(bar.row.note)
