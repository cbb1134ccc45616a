"""The input, "=", and one column a term, grouped by order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import copysign

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.plots.captions import draw_key, heading, short_names, small_print
from mobius_explainer.plots.pictures import Pixels, Thumbnails, fitted_size
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import NONE, Point, Sheet, break_lines
from mobius_explainer.plots.style import (
    BODY,
    INK,
    LEADING,
    MUTED,
    RULE,
    SMALL,
    WASH,
    reach_text,
    sign_color,
    tint,
    value_text,
)
from mobius_explainer.rows import Row
from mobius_explainer.wording import count
from mobius_models.layout import ImageLayout

ROOM = 780.0
GAP, GROUP_GAP, EQUALS, PAD = 4.0, 11.0, 24.0, 3.0
SLOT, THUMBNAIL, LEAST_WIDTH = BODY * LEADING + 3, 72.0, 42.0
MOST_STACKED = 16
"""With more words than this, a column holds only its term's words."""
ORDERS = ("0th order", "1st order", "2nd order", "3rd order and higher")


@dataclass
class Column:
    row: Row
    face: Sequence[str] | Pixels
    """A thumbnail, or words from the top down. An empty word stands for one that is not in the term."""
    group: str = ""
    gap: float = GAP
    width: float = 0.0
    x: float = 0.0


def plot_orders(shown: Breakdown, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: draw_orders(sheet, shown), ROOM, ax)


def draw_orders(sheet: Sheet, shown: Breakdown) -> None:
    n = len(shown.names)
    names, key = short_names(sheet, shown, range(n) if n <= MOST_STACKED else shown.features)
    whole, *columns = _columns(shown, names)
    for before, column in zip([whole, whole, *columns], [whole, *columns], strict=False):
        column.gap = GAP if before.group == column.group else GROUP_GAP
        labels = sheet.measure(value_text(column.row, shown)), sheet.widest(_under(column.row, shown), SMALL)
        column.width = max(_face_size(sheet, column)[0], max(labels) + 2, LEAST_WIDTH)

    top, left = heading(sheet, shown), whole.width + EQUALS
    for place, line in enumerate(_balanced_lines(columns, sheet.room - left)):
        x = left - line[0].gap
        for column in line:
            column.x = x + column.gap
            x = column.x + column.width
        drawn = line if place else [whole, *line]
        height = max(_face_size(sheet, column)[1] for column in drawn)
        sheet.text(left - EQUALS / 2, top + height / 2, "+" if place else "=", 14, align="center")
        for column in drawn:
            _draw_column(sheet, column, shown, top, height)
        bottom = sheet.height + 1
        for group, members in groupby(line, lambda column: column.group):
            if group:
                _draw_bracket(sheet, list(members), bottom)
        top = sheet.height + 12
    draw_key(sheet, key)
    small_print(sheet, shown)


def _columns(shown: Breakdown, names: list[str]) -> list[Column]:
    """The prediction, and then what it is the sum of."""
    thumbnails = Thumbnails(shown.layout) if isinstance(shown.layout, ImageLayout) else None

    def column(row: Row) -> Column:
        face: Sequence[str] | Pixels = [names[feature] for feature in row.features]
        if thumbnails:
            face = thumbnails.lit(row.features, sign_color(row.value))
        elif len(names) <= MOST_STACKED:
            face = [name * (feature in row.features) for feature, name in enumerate(names)]
        return Column(row, face, ORDERS[min(len(row.features), 3)])

    words = names if len(names) <= MOST_STACKED else ["all", count(len(names), shown.noun)]
    return [
        Column(shown.rows[-1], thumbnails.whole if thumbnails else words),
        *map(column, [shown.rows[0], *sorted(shown.terms, key=lambda term: len(term.features))]),
        *(Column(row, ["…"]) for row in shown.rest),
    ]


def _under(row: Row, shown: Breakdown) -> list[str]:
    """The small print under a value."""
    if row.features:
        numbers = " × ".join(map(str, row.features)) * (shown.noun == "region" and len(row.features) < 5)
        return list(filter(None, [reach_text(row, shown), numbers, row.kind]))
    return row.name.rsplit(" ", 1) if row in shown.rest else [row.name]


def _face_size(sheet: Sheet, column: Column) -> Point:
    if isinstance(column.face, Sequence):
        return sheet.widest(column.face) + 3 * PAD + 1, len(column.face) * SLOT + PAD
    return fitted_size(column.face, THUMBNAIL)


def _balanced_lines(columns: list[Column], room: float) -> list[list[Column]]:
    """As few lines as fit, of about equal length."""

    def lines(room: float) -> list[list[Column]]:
        return break_lines(columns, lambda column: (column.gap, column.width), room)

    fewest = len(lines(room))
    while room > 0 and len(lines(room - 20)) == fewest:
        room -= 20
    return lines(room)


def _draw_column(sheet: Sheet, column: Column, shown: Breakdown, top: float, height: float) -> None:
    row, middle, size = column.row, column.x + column.width / 2, _face_size(sheet, column)
    color, start = sign_color(row.value) if row.features else INK, top + (height - size[1]) / 2
    if isinstance(column.face, Sequence):
        sheet.box((column.x, top), (column.width, height), WASH, NONE if column.x else MUTED, bend=4)
        for place, word in enumerate(column.face):
            y = start + PAD / 2 + (place + 0.5) * SLOT
            if not word:
                sheet.line([(middle - 4, y), (middle + 4, y)], RULE, 1.2)
            elif row.features:
                share = row.value / abs(shown.terms[0].value)
                fill = tint(0.75 * share + copysign(0.25, share))
                fill, edge = (fill, NONE) if row.settled else (NONE, color)
                corner, chip = (column.x + 2, y - SLOT / 2 + 1), (column.width - 4, SLOT - 2)
                sheet.box(corner, chip, fill, edge, dashed=not row.settled)
            sheet.text(middle, y, word, align="center")
    else:
        sheet.picture((middle - size[0] / 2, start), size, column.face)
    bottom = sheet.lines(middle, top + height + 3, [value_text(row, shown)], BODY, color, "center")
    sheet.lines(middle, bottom - 1, _under(row, shown), SMALL, MUTED, "center")


def _draw_bracket(sheet: Sheet, members: list[Column], top: float) -> None:
    left, right = members[0].x, members[-1].x + members[-1].width
    sheet.line([(left, top), (left, top + 5), (right, top + 5), (right, top)], MUTED, bend=3)
    lines = sheet.wrap(members[0].group, right - left + GAP, BODY - 1)
    sheet.lines((left + right) / 2, top + 8, lines, BODY - 1, INK, "center")
