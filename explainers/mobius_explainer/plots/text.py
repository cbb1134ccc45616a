"""The running text, coloured by single words, with an arc for each interaction.

Arcs keep to lanes above the lines, and to the left margin between lines, so none crosses a word.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mobius_explainer.breakdown import Breakdown, ShownTerm
from mobius_explainer.plots.captions import heading, small_print, sum_line
from mobius_explainer.plots.flow import Run, flow
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import NONE, Point, Sheet
from mobius_explainer.plots.style import (
    BODY,
    INK,
    LEADING,
    MUTED,
    PAPER,
    RULE,
    SMALL,
    sign_color,
    tint,
    value_and_reach,
)
from mobius_models.layout import TextLayout

ROOM = 560.0
LARGE, LARGE_UP_TO = 13.0, 160
SPREADS = (48.0, 32.0, 16.0, 0.0)
LANE, LABELLED_LANE, MARGIN_LANE, LEG, BEND = 5.0, 13.0, 5.0, 5.0, 6.0


@dataclass(eq=False)
class Bridge:
    """The part of an arc that lies above one line."""

    term: ShownTerm
    label: str
    margin: float | None
    """Where it joins the margin, if the term has words on other lines."""
    legs: list[float] = field(default_factory=list)
    rise: float = 0.0
    y: float = 0.0

    @property
    def ends(self) -> Point:
        return min(self.legs) if self.margin is None else self.margin, max(self.legs)


def plot_text(layout: TextLayout, shown: Breakdown, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: draw_text(sheet, layout, shown), ROOM, ax)


def draw_text(sheet: Sheet, layout: TextLayout, shown: Breakdown) -> None:
    size = LARGE if sum(map(len, layout.texts)) <= LARGE_UP_TO else BODY
    singles = {term.features[0]: term for term in shown.terms if len(term.features) == 1}
    links = [term for term in shown.terms if len(term.features) > 1]
    legs = Counter(feature for term in links for feature in term.features)
    values = {
        feature: sheet.measure(value_and_reach(term, shown), SMALL) + 3 for feature, term in singles.items()
    }

    def flowed(spread: float, width: float) -> list[list[Run]]:
        marked = {i: max(legs[i] * LEG + spread * (i in legs), values.get(i, 0)) for i in shown.features}
        return flow(sheet, layout, marked, width, size)

    # A short text spreads out as far as one line allows, so that labels fit between the legs.
    gutter = min(MARGIN_LANE * len(links), sheet.room / 4)
    attempts = (flowed(spread, sheet.room) for spread in (SPREADS if size == LARGE else ()))
    lines = next((lines for lines in attempts if len(lines) == 1), None) or flowed(0, sheet.room - gutter - 5)
    first: dict[int, tuple[int, Run]] = {}
    for number, line in enumerate(lines):
        for run in line:
            if run.feature is not None:
                first.setdefault(run.feature, (number, run))
    bridges = _bridges(lines, first, links, shown, gutter)

    top = heading(sheet, shown)
    for number, line in enumerate(lines):
        top += _stack(sheet, bridges[number])
        for bridge in bridges[number]:
            bridge.y = top - bridge.rise
        if not line:
            sheet.line([(lines[0][0].x, top + 4), (sheet.width, top + 4)], RULE)
        top += _draw_line(sheet, line, top, size, singles, first, shown) if line else 10
    _draw_arcs(sheet, bridges, links, shown)
    sum_line(sheet, shown)
    small_print(sheet, shown)


def _bridges(
    lines: list[list[Run]],
    first: dict[int, tuple[int, Run]],
    links: list[ShownTerm],
    shown: Breakdown,
    gutter: float,
) -> dict[int, list[Bridge]]:
    """For each line, its bridges. Moves the text right, to make room for those that use the margin."""
    rows = {term: sorted({first[feature][0] for feature in term.features}) for term in links}
    far = sorted(
        (term for term in links if len(rows[term]) > 1), key=lambda term: rows[term][0] - rows[term][-1]
    )
    step = min(MARGIN_LANE, gutter / max(len(far), 1))
    for line in lines:
        for run in line:
            run.x += step * len(far) + 5 * bool(far)

    bridges: dict[int, list[Bridge]] = defaultdict(list)
    on_word: dict[int, list[tuple[tuple[bool, float], Bridge]]] = defaultdict(list)
    for term in links:
        for number in rows[term]:
            label = value_and_reach(term, shown) if number == rows[term][0] else ""
            bridge = Bridge(term, label, step * far.index(term) if term in far else None)
            bridges[number].append(bridge)
            here = {
                feature: first[feature][1].middle for feature in term.features if first[feature][0] == number
            }
            stops = [*here.values(), *([] if bridge.margin is None else [bridge.margin])]
            for feature, middle in here.items():
                # Legs are ordered so that nested arcs do not cross: the widest takes the middle of the word.
                away = max(stops, key=lambda stop: abs(stop - middle)) - middle
                on_word[feature].append(((away > 0, -away), bridge))
    for feature, legs in on_word.items():
        run = first[feature][1]
        for place, (_, bridge) in enumerate(sorted(legs, key=lambda leg: leg[0])):
            bridge.legs.append(run.middle + (place - (len(legs) - 1) / 2) * LEG)
    return bridges


def _label_span(sheet: Sheet, bridge: Bridge, others: list[Bridge]) -> Point:
    """Where the label goes: along the bridge, over as few legs of higher ones as can be."""
    width = sheet.measure(bridge.label, SMALL) + 3
    left, right = bridge.ends
    left = max(left, min(bridge.legs) - width - 20)
    legs = [leg for other in others if other.rise > bridge.rise for leg in other.legs]
    middle = (left + right) / 2
    choices = [middle, *(leg + side * (width / 2 + 1) for leg in legs for side in (-1, 1))]
    inside = [x for x in choices if x == middle or left + width / 2 <= x <= right - width / 2]
    best = min(inside, key=lambda x: (sum(abs(leg - x) < width / 2 for leg in legs), abs(x - middle)))
    start = max(best - width / 2, 0.0)
    return start, start + width


def _stack(sheet: Sheet, bridges: list[Bridge]) -> float:
    """Lift each bridge over the shorter ones that it meets. Returns the height that they take."""
    taken: list[tuple[float, float, float]] = []
    for bridge in sorted(bridges, key=lambda bridge: bridge.ends[1] - bridge.ends[0]):
        reach = (*bridge.ends, *(_label_span(sheet, bridge, []) if bridge.label else ()))
        left, right = min(reach), max(reach)
        bridge.rise = max((height for a, b, height in taken if a < right + 2 and left < b + 2), default=7.0)
        taken.append((left, right, bridge.rise + (LABELLED_LANE if bridge.label else LANE)))
    return max((height for _, _, height in taken), default=0.0)


def _draw_line(
    sheet: Sheet,
    line: list[Run],
    top: float,
    size: float,
    singles: dict[int, ShownTerm],
    first: dict[int, tuple[int, Run]],
    shown: Breakdown,
) -> float:
    """Returns the line's height."""
    height, under = size * LEADING, 0.0
    for run in line:
        if run.feature in singles:
            term = singles[run.feature]
            color = sign_color(term.value)
            fill, edge = (tint(term, shown), NONE) if term.settled else (NONE, color)
            sheet.box((run.x, top), (run.width, height), fill, edge, dashed=not term.settled)
            if first[run.feature][1] is run:
                sheet.lines(run.middle, top + height, [value_and_reach(term, shown)], SMALL, color, "center")
                under = SMALL * LEADING
        elif run.feature is not None:
            sheet.box((run.x, top), (run.width, height), edge=RULE)
        sheet.text(run.middle, top + height / 2, run.text, size, MUTED if run.unread else INK, "center")
    return height + under + 1.5


def _draw_arcs(
    sheet: Sheet, bridges: dict[int, list[Bridge]], links: list[ShownTerm], shown: Breakdown
) -> None:
    for term in links:
        parts = [bridge for number in sorted(bridges) for bridge in bridges[number] if bridge.term is term]
        weight = 0.7 + 1.5 * abs(term.value / shown.terms[0].value)
        for points in _strokes(parts):
            sheet.line(points, sign_color(term.value), weight, not term.settled, BEND)
        for bridge in parts:  # a dot tells a leg that joins from one that only crosses
            joins = set(bridge.legs) - set(bridge.ends)
            for x in joins if bridge in (parts[0], parts[-1]) else {*joins, bridge.ends[0]}:
                sheet.dot((x, bridge.y), 1.2 + weight / 2, sign_color(term.value))
    for row in bridges.values():
        for bridge in (bridge for bridge in row if bridge.label):
            left, right = _label_span(sheet, bridge, row)
            sheet.box((left, bridge.y - 10.5), (right - left, 9), PAPER, bend=1)
            sheet.text(
                (left + right) / 2, bridge.y - 6, bridge.label, SMALL, sign_color(bridge.term.value), "center"
            )


def _strokes(parts: list[Bridge]) -> list[list[Point]]:
    def leg(bridge: Bridge, x: float) -> list[Point]:
        return [(x, bridge.y + bridge.rise), (x, bridge.y)]

    def from_last_leg(bridge: Bridge) -> list[Point]:
        return [*leg(bridge, bridge.ends[1]), (bridge.ends[0], bridge.y)]

    head, *rest = parts
    if not rest:
        strokes = [leg(head, head.ends[0]) + leg(head, head.ends[1])[::-1]]
    else:
        strokes = [from_last_leg(head) + from_last_leg(rest[-1])[::-1], *map(from_last_leg, rest[:-1])]
    return strokes + [leg(bridge, x) for bridge in parts for x in bridge.legs if x not in bridge.ends]
