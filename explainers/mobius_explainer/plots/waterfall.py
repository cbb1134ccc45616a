"""From the base value, through the terms, to the prediction."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mobius_explainer.breakdown import OPENING, Breakdown
from mobius_explainer.plots.bars import Bar, Bars
from mobius_explainer.plots.captions import draw_key, heading, short_names, small_print
from mobius_explainer.plots.pictures import Thumbnails
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import Sheet
from mobius_explainer.plots.style import INK, MUTED, RULE, SMALL, WASH, reach_text, sign_color, value_text
from mobius_explainer.rows import Row, term_name
from mobius_explainer.wording import shortened, typeset
from mobius_models.layout import ImageLayout

ROOM = 520.0


def plot_waterfall(shown: Breakdown, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: draw_waterfall(sheet, shown), ROOM, ax)


def term_bars(shown: Breakdown, terms: Sequence[Row], names: Sequence[str]) -> list[Bar]:
    thumbnails = Thumbnails(shown.layout) if isinstance(shown.layout, ImageLayout) else None

    def named(term: Row) -> Row:
        first = term.features[0]
        if len(term.features) == 1 and names[first] != shown.names[first]:
            return replace(term, name=f"{names[first]} {shortened(shown.names[first], OPENING)}", note="")
        return replace(term, name=term_name(term.features, names))

    return [
        Bar(
            named(term),
            value_text(term, shown),
            reach_text(term, shown),
            thumbnail=thumbnails.lit(term.features, sign_color(term.value)) if thumbnails else None,
        )
        for term in terms
    ]


def draw_waterfall(sheet: Sheet, shown: Breakdown) -> None:
    names, key = short_names(sheet, shown, shown.features)
    steps = term_bars(shown, shown.terms, names)
    steps += [Bar(row, value_text(row, shown), color=MUTED) for row in shown.rest]
    starts = accumulate((step.row.value for step in steps), initial=shown.base_value)
    steps = [step._replace(start=start) for step, start in zip(steps, starts, strict=False)]
    first, last = (Bar(row, value_text(row, shown), "", None, INK) for row in (shown.rows[0], shown.rows[-1]))
    bars = Bars(sheet, [first, *steps, last], 0.38 * sheet.room, steps=True)

    top, scale = heading(sheet, shown), max(sheet.room - bars.margins, 80) / bars.spread
    zero = bars.zero(0, scale)
    sheet.x_axis = (-zero / scale, 1 / scale)
    _draw_axis(sheet, bars, zero, scale, top)
    bars.draw(0, top, scale)
    if not {f"{tag} {name}" for tag, name in key.items()} <= {step.row.name for step in steps}:
        draw_key(sheet, key)
    small_print(sheet, shown)


def _draw_axis(sheet: Sheet, bars: Bars, zero: float, scale: float, top: float) -> None:
    low, high, bottom = bars.low - 4 / scale, bars.low + bars.spread + 4 / scale, top + bars.height + 2
    sheet.line([(zero + low * scale, bottom), (zero + high * scale, bottom)], MUTED)
    for bins in range(8, 0, -1):  # as many ticks as have room for their labels
        ticks = [t for t in MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high) if low <= t <= high]
        labels = [typeset(f"{tick:z.10g}") for tick in ticks]
        if len(ticks) < 2 or sheet.widest(labels, SMALL) + 14 <= (ticks[1] - ticks[0]) * scale:
            break
    for tick, label in zip(ticks, labels, strict=True):
        x = zero + tick * scale
        sheet.line([(x, top), (x, bottom)], WASH if tick else RULE)
        sheet.line([(x, bottom), (x, bottom + 3)], MUTED)
        sheet.lines(x, bottom + 4, [label], SMALL, MUTED, "center")
