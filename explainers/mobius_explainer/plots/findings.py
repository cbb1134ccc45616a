"""What a model has learned: the mean effects of the terms that recur, and the share of each order."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mobius_explainer.overview import Overview, Recurring
from mobius_explainer.plots.bars import Bar, Bars
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import Sheet
from mobius_explainer.plots.style import BODY, MUTED, RULE, SMALL, TITLE
from mobius_explainer.rows import Row
from mobius_explainer.wording import typeset

ROOM, GAP, LEAST_BARS = 460.0, 10.0, 60.0
NAMES = 0.36
"""The most of the width that names take."""


def plot_findings(found: Overview, max_display: int, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: _draw(sheet, found, max_display), ROOM, ax)


def _draw(sheet: Sheet, found: Overview, max_display: int) -> None:
    def bar(term: Recurring) -> Bar:
        row = Row(term.name, term.mean, note=typeset(found.note(term)))
        return Bar(row, typeset(found.number(term.mean)), term.tally)

    sheet.paragraph(0, found.title, sheet.room, TITLE)
    sheet.paragraph(sheet.height + 2, f"Mean effects. {found.direction}", sheet.room, BODY, MUTED)
    lists = {
        section.title: Bars(sheet, list(map(bar, section.terms)), NAMES * sheet.room)
        for section in found.sections(max_display)
    }
    if lists:
        _draw_on_one_axis(sheet, lists)
    if shares := [Bar(Row(name, share), f"{share:.0%}", color=MUTED) for name, share in found.shares.items()]:
        bars = Bars(sheet, shares, NAMES * sheet.room)
        bars.draw(0, _subheading(sheet, "Share of the effects"), (sheet.room - bars.margins) / bars.spread)
    remarks = [f"{found.flip_verdict}."] * bool(found.flips) + [f"{found.verdict}."] * bool(found.labelled)
    sheet.paragraph(
        sheet.height + GAP, " ".join(found.absences + remarks + found.notes), sheet.room, SMALL, MUTED
    )


def _draw_on_one_axis(sheet: Sheet, lists: dict[str, Bars]) -> None:
    names = max(bars.zero(0, 0) for bars in lists.values())
    numbers = max(bars.margins - bars.zero(0, 0) for bars in lists.values())
    low = min(bars.low for bars in lists.values())
    high = max(bars.low + bars.spread for bars in lists.values())
    scale = max(sheet.room - names - numbers, LEAST_BARS) / (high - low)
    for title, bars in lists.items():
        bars.draw(names - low * scale - bars.zero(0, scale), _subheading(sheet, title), scale)


def _subheading(sheet: Sheet, text: str) -> float:
    top = sheet.paragraph(sheet.height + GAP, text, sheet.room, BODY - 1, MUTED) + 1
    sheet.line([(0, top), (sheet.room, top)], RULE, 0.6)
    return top + 3
