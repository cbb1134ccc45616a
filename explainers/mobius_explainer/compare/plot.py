"""SHAP's scores beside our terms, on one scale, above the table of how each method did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import to_rgb

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.plots.bars import Bar, Bars
from mobius_explainer.plots.captions import draw_key, heading, short_names, small_print
from mobius_explainer.plots.sheet import Sheet
from mobius_explainer.plots.style import BODY, INK, LEADING, MUTED, RULE, SMALL, sign_color
from mobius_explainer.plots.waterfall import term_bars
from mobius_explainer.rows import Row
from mobius_explainer.wording import typeset
from sparse_mobius.arrays import Floats, Term

ROOM = 640.0
GAP, NAMES = 22.0, 140.0
OPACITIES = (1.0, 0.6)


@dataclass(frozen=True)
class ComparisonPlot:
    shown: Breakdown
    scores: Mapping[str, Floats]
    """For each SHAP method, one score a feature."""
    most: int
    highlighted: Term
    finding: str
    cells: list[list[str]]
    notes: list[str]

    def draw(self, sheet: Sheet) -> None:
        shown, joined = self.shown, self.highlighted
        ranked = np.argsort(-np.abs(list(self.scores.values())).max(0), kind="stable").tolist()
        features = sorted(list(dict.fromkeys([*joined, *ranked]))[: max(self.most, len(joined))])
        names, key = short_names(sheet, shown, sorted({*features, *shown.features}))
        ours = [
            bar._replace(highlighted=bar.row.features == joined)
            for bar in term_bars(shown, shown.terms, names)
        ]
        panels = Bars(sheet, self._score_bars(features, names), NAMES), Bars(sheet, ours, NAMES)
        room = max(sheet.room - GAP - sum(panel.margins for panel in panels), 100)
        scale = room / sum(panel.spread for panel in panels)

        top = heading(sheet, shown)
        some = f", {len(features)} of {len(ranked)}" if len(features) < len(ranked) else ""
        titles = (
            f"SHAP: one score a {shown.noun}{some}",
            f"Möbius: single {shown.noun}s and their interactions",
        )
        left = 3.0
        for panel, title in zip(panels, titles, strict=True):
            sheet.lines(left, top, [title])
            left = max(panel.draw(left, top + 18, scale), left + sheet.measure(title)) + GAP
        draw_key(sheet, key)
        if not key:  # it names its features in full, which for sentences is too long to read
            sheet.paragraph(sheet.height + 10, typeset(self.finding), sheet.room)
        _draw_table(sheet, self.cells)
        sheet.paragraph(sheet.height + 7, " ".join(self.notes), sheet.room, SMALL, MUTED)
        small_print(sheet, shown)

    def _score_bars(self, features: Sequence[int], names: Sequence[str]) -> list[Bar]:
        """Each feature has a bar for each method. The first carries its name."""
        rows = [Row("", float(scores[i]), (i,)) for i in features for scores in self.scores.values()]
        bars, methods = term_bars(self.shown, rows, names), list(self.scores)
        for place, bar in enumerate(bars):
            turn = place % len(methods)
            color = (*to_rgb(sign_color(bar.row.value)), OPACITIES[turn])
            bar = bar._replace(
                aside=methods[turn], color=color, highlighted=bar.row.features[0] in self.highlighted
            )
            bars[place] = bar._replace(row=Row("", bar.row.value), thumbnail=None) if turn else bar
        return bars


def _draw_table(sheet: Sheet, cells: list[list[str]]) -> None:
    top, x, step = sheet.height + 10, 0.0, BODY * LEADING + 2
    for header, *column in zip(*cells, strict=True):
        width = max(sheet.widest(map(typeset, column)), sheet.measure(header, SMALL))
        for place, text in enumerate([header, *map(typeset, column)]):
            size, color = (BODY, INK) if place else (SMALL, MUTED)
            y = top + (place + 0.5) * step
            sheet.text(x + width if x else 0, y, text, size, color, "right" if x else "left")
        x += width + GAP
    sheet.line([(0, top + step - 1), (x - GAP, top + step - 1)], RULE)
