"""The input, "=", and one column a term, grouped by order."""

from dataclasses import dataclass
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mobius_explainer.breakdown import Breakdown, ShownTerm
from mobius_explainer.plots.captions import draw_key, heading, small_print, with_short_names
from mobius_explainer.plots.columns import MOST_STACKED, Face, faces_for
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import Sheet
from mobius_explainer.plots.style import (
    BODY,
    INK,
    LEADING,
    MUTED,
    SMALL,
    Color,
    reach_text,
    sign_color,
    value_text,
)
from mobius_explainer.wording import typeset
from mobius_models.layout import Layout

ROOM = 760.0
GAP, GROUP_GAP, EQUALS = 4.0, 11.0, 24.0
ORDERS = ("0th order", "1st order", "2nd order", "3rd order and higher")


@dataclass
class Column:
    face: Face
    value: str
    under: str
    group: str
    color: Color = INK
    width: float = 0.0
    x: float = 0.0


def plot_orders(layout: Layout, shown: Breakdown, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: draw_orders(sheet, layout, shown), ROOM, ax)


def draw_orders(sheet: Sheet, layout: Layout, shown: Breakdown) -> None:
    n = len(shown.names)
    shown, key = with_short_names(sheet, shown, range(n) if n <= MOST_STACKED else shown.features)
    faces = faces_for(sheet, layout, shown)

    def term_column(term: ShownTerm) -> Column:
        group, color = ORDERS[min(len(term.features), 3)], sign_color(term.value)
        return Column(faces.term(term), value_text(term, shown), reach_text(term, shown), group, color)

    whole = Column(faces.whole(), typeset(shown.number(shown.prediction)), "prediction", "")
    columns = [Column(faces.empty(), typeset(shown.number(shown.constant)), shown.constant_name, ORDERS[0])]
    columns += map(term_column, sorted(shown.terms, key=lambda term: len(term.features)))
    if shown.remainder:
        columns.append(Column(faces.rest(), typeset(shown.number(shown.remainder)), "remainder", "", MUTED))
    for column in whole, *columns:
        labels = max(sheet.measure(column.value), sheet.measure(column.under, SMALL))
        column.width = max(column.face.width, labels + 2, 42 if column.group else 0)

    top = heading(sheet, shown)
    for place, row in enumerate(_balanced_rows(columns, whole.width + EQUALS, sheet.room)):
        drawn = row if place else [whole, *row]
        height = max(column.face.height for column in drawn)
        sheet.text(whole.width + EQUALS / 2, top + height / 2, "+" if place else "=", 14, align="center")
        bottom = max(_draw_column(sheet, column, top, height) for column in drawn)
        for group, members in groupby(row, lambda column: column.group):
            if group:
                _draw_bracket(sheet, list(members), bottom + 1)
        top = sheet.height + 12
    draw_key(sheet, key)
    small_print(sheet, shown)


def _balanced_rows(columns: list[Column], left: float, right: float) -> list[list[Column]]:
    """As few rows as fit, of about equal length."""
    fewest = len(_rows(columns, left, right))
    while right > left and len(_rows(columns, left, right - 20)) == fewest:
        right -= 20
    return _rows(columns, left, right)


def _rows(columns: list[Column], left: float, right: float) -> list[list[Column]]:
    rows: list[list[Column]] = []
    for before, column in zip([None, *columns], columns, strict=False):
        if before:
            column.x = before.x + before.width + (GAP if before.group == column.group else GROUP_GAP)
        if not before or column.x + column.width > right:
            column.x = left
            rows.append([])
        rows[-1].append(column)
    return rows


def _draw_column(sheet: Sheet, column: Column, top: float, height: float) -> float:
    column.face.draw((column.x, top), (column.width, height))
    middle = column.x + column.width / 2
    bottom = sheet.lines(middle, top + height + 3, [column.value], BODY, column.color, "center")
    sheet.lines(middle, bottom - 1, [column.under], SMALL, MUTED, "center")
    return bottom + SMALL * LEADING


def _draw_bracket(sheet: Sheet, members: list[Column], top: float) -> None:
    left, right = members[0].x, members[-1].x + members[-1].width
    sheet.line([(left, top), (left, top + 5), (right, top + 5), (right, top)], MUTED, bend=3)
    lines = sheet.wrap(members[0].group, right - left + GAP, BODY - 1)
    sheet.lines((left + right) / 2, top + 8, lines, BODY - 1, INK, "center")
