"""The running text, tinted by net effect.

A text of one line has its terms drawn under their words. In a longer one, letters mark the words that
interact. A long one is read by sentence, each with its total.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from string import ascii_uppercase

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.passages import Passage, passages
from mobius_explainer.plots.captions import heading, small_print, sum_line
from mobius_explainer.plots.flow import Run, flow
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import NONE, Point, Sheet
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
from mobius_explainer.rows import Row, term_name
from mobius_explainer.wording import count, shortened, typeset
from mobius_models.layout import TextLayout

ROOM, WIDE_ROOM, WIDE_FROM = 680.0, 900.0, 1200
"""A text of more than `WIDE_FROM` characters gets the wider room, and so fits a screen."""
LARGE, MEDIUM, LETTER = 13.0, 11.0, 6.5
FAINT = 0.06
"""A weaker tint than this would not be seen."""
MOST_LETTERS, MOST_LINES = 5, 80
SIDE, STEP, GAUGE = 44.0, 15.0, 56.0


def plot_text(layout: TextLayout, shown: Breakdown, ax: Axes | None) -> Figure | Axes:
    read = sum(end - start for _, start, end in layout.spans)
    return render(lambda sheet: draw_text(sheet, layout, shown), WIDE_ROOM if read > WIDE_FROM else ROOM, ax)


def draw_text(sheet: Sheet, layout: TextLayout, shown: Breakdown) -> None:
    top, parts = heading(sheet, shown, tinted=True), passages(layout)
    if shown.sentences or not _draw_one_line(sheet, parts, shown, top):
        lettered = dict(
            zip(ascii_uppercase[:MOST_LETTERS], filter(lambda t: t.settled, shown.interactions), strict=False)
        )
        running = _RunningText(sheet, shown, lettered)
        if shown.sentences:
            _draw_sentences(sheet, running, shown, top)
        else:
            for place, part in enumerate(parts):
                if place:
                    sheet.line([(0, top + 3), (sheet.room, top + 3)], RULE)
                top = running.draw(running.lines(part, sheet.room, MEDIUM), 0, top + 8 * place, MEDIUM)
        for centre, letter in running.letters:
            sheet.badge(centre, letter, LETTER, sign_color(lettered[letter].value))
        _draw_lettered(sheet, shown, lettered)
    sum_line(sheet, shown)
    small_print(sheet, shown)


class _RunningText:
    def __init__(self, sheet: Sheet, shown: Breakdown, lettered: Mapping[str, Row]) -> None:
        self._sheet, self._tints = sheet, shown.tints
        self.letters: list[tuple[Point, str]] = []
        """Where they go. They are drawn last, so that text copied from a PDF is whole."""
        self._letters: dict[int, list[str]] = {}
        for letter, term in lettered.items():
            for feature in term.features:
                self._letters.setdefault(feature, []).append(letter)
        self._marked = {feature: 0.0 for feature, share in enumerate(self._tints) if abs(share) > FAINT}
        self._marked |= {feature: 1.5 * LETTER * len(letters) for feature, letters in self._letters.items()}

    def lines(self, part: Sequence[Passage], width: float, size: float) -> list[list[Run]]:
        return flow(self._sheet, part, self._marked, width, size)

    def draw(self, lines: list[list[Run]], left: float, top: float, size: float) -> float:
        """Returns the bottom."""
        sheet, height, waiting = self._sheet, size * LEADING, dict(self._letters)
        for line in lines[:MOST_LINES]:
            top += 1.3 * LETTER * any(run.feature in waiting for run in line)
            for run in line:
                if run.feature is not None:
                    edge = MUTED if run.feature in self._letters else NONE
                    sheet.box((left + run.x, top), (run.width, height), tint(self._tints[run.feature]), edge)
                    for place, letter in enumerate(waiting.pop(run.feature, ())):
                        centre = (left + run.x + (1.5 * place + 0.7) * LETTER, top - 0.55 * LETTER)
                        self.letters.append((centre, letter))
                color = MUTED if run.unread else INK
                sheet.text(left + run.middle, top + height / 2, run.text, size, color, "center")
            top += height + 0.12 * size
        cut = [f"… and {count(len(lines) - MOST_LINES, 'more line')}"] * (len(lines) > MOST_LINES)
        return sheet.lines(left, top, cut, BODY, MUTED)


def _draw_one_line(sheet: Sheet, parts: list[list[Passage]], shown: Breakdown, top: float) -> bool:
    """Draws nothing, and returns False, unless the text and its terms' labels fit on one line."""
    singles = {term.features[0]: term for term in shown.terms if len(term.features) == 1}
    marked = dict.fromkeys(range(len(shown.names)), 0.0) | {
        feature: sheet.widest([value_text(term, shown), reach_text(term, shown)], BODY - 1) + 2
        for feature, term in singles.items()
    }
    labels = [f"{value_text(term, shown)} {reach_text(term, shown)}".rstrip() for term in shown.interactions]
    values, notes = (
        sheet.widest(labels, BODY - 1),
        sheet.widest((t.note for t in shown.interactions), BODY - 1),
    )
    whole = [passage for part in parts for passage in [Passage("  |  "), *part]][1:]
    for size in LARGE, MEDIUM:
        if len(lines := flow(sheet, whole, marked, sheet.room - SIDE - values - notes - 16, size)) == 1:
            break
    else:
        return False

    bottom = _RunningText(sheet, shown, {}).draw(lines, SIDE, top, size)
    middles = {run.feature: SIDE + run.middle for run in lines[0]}
    if singles:
        sheet.lines(0, bottom, ["Shapley" if shown.shapley else "alone"], BODY - 1, MUTED)
    for feature, term in singles.items():
        below = sheet.lines(
            middles[feature], bottom, [value_text(term, shown)], BODY - 1, sign_color(term.value), "center"
        )
        sheet.lines(middles[feature], below - 1, [reach_text(term, shown)], SMALL, MUTED, "center")
    y, right = sheet.height + STEP / 2 + 3, SIDE + max(run.x + run.width for run in lines[0]) + 10
    sheet.text(0, y, "together" * bool(labels), BODY - 1, MUTED)
    for feature in {feature for term in shown.interactions for feature in term.features}:
        sheet.line(
            [(middles[feature], y - STEP / 2), (middles[feature], y + STEP * (len(labels) - 0.6))], WASH, 6
        )
    for term, label in zip(shown.interactions, labels, strict=True):
        xs, color = [middles[feature] for feature in term.features], sign_color(term.value)
        weight = 0.7 + 2.3 * abs(term.value / shown.terms[0].value)
        sheet.line([(max(xs), y), (right - 4, y)], WASH)
        sheet.line([(min(xs), y), (max(xs), y)], color, weight, dashed=not term.settled)
        for x in xs:
            sheet.dot((x, y), 2 + weight / 2, color)
        sheet.text(right + values, y, label, BODY - 1, color, "right")
        sheet.text(right + values + 6, y, term.note, BODY - 1)
        y += STEP
    return True


def _draw_sentences(sheet: Sheet, running: _RunningText, shown: Breakdown, top: float) -> None:
    """Where there are too many lines, the weakest sentences are summed up instead of written out."""
    totals = [sentence.total for sentence in shown.sentences]
    ends = min(0, *totals), max(0, *totals)
    scale = GAUGE / (ends[1] - ends[0] or 1)
    numbers = max(sheet.widest(map(shown.number, [*ends, sum(totals)])) + 4, sheet.measure("total", SMALL))
    zero, left = numbers + 5 - ends[0] * scale, numbers + GAUGE + 18 + sheet.measure(str(len(totals)), SMALL)
    flowed = [running.lines(sentence.passages, sheet.room - left, BODY) for sentence in shown.sentences]
    ranked = sorted(range(len(totals)), key=lambda index: -abs(totals[index]))
    used = accumulate(len(flowed[index]) for index in ranked)
    written = {ranked[0]} | {index for index, lines in zip(ranked, used, strict=True) if lines <= MOST_LINES}

    start = top = sheet.lines(numbers, top - 3, ["total"], SMALL, MUTED, "right") + 1
    for _, (index, *others) in groupby(range(len(totals)), lambda index: index if index in written else None):
        total, height = sum(totals[each] for each in (index, *others)), BODY * LEADING
        if index in written:
            bottom = running.draw(flowed[index], left, top, BODY)
        else:
            bottom = sheet.lines(left, top, [f"… {count(1 + len(others), 'weaker sentence')}"], BODY, MUTED)
        middle = (top + bottom) / 2 - 0.5
        label = shown.number(total)
        sheet.text(
            numbers, middle, typeset(label), BODY, sign_color(total) if float(label) else MUTED, "right"
        )
        if index in written:
            corner = zero + min(total, 0) * scale, middle - 0.3 * height
            sheet.box(corner, (abs(total) * scale, 0.6 * height), sign_color(total), bend=1)
            sheet.text(left - 6, middle, str(index + 1), SMALL, MUTED, "right")
        sheet.line([(0, bottom + 0.5), (sheet.room, bottom + 0.5)], WASH)
        top = bottom + 2.5
    sheet.line([(zero, start), (zero, top - 2)], RULE, 0.6)


def _draw_lettered(sheet: Sheet, shown: Breakdown, lettered: Mapping[str, Row]) -> None:
    size, top = BODY - 1, sheet.height + 8
    names = [
        f"sentence {feature + 1}" if shown.noun == "sentence" and shown.sentences else shortened(name, 40)
        for feature, name in enumerate(shown.names)
    ]
    left = 16 + sheet.widest(
        (f"{value_text(t, shown)} {reach_text(t, shown)}" for t in lettered.values()), size
    )
    for letter, term in lettered.items():
        color = sign_color(term.value)
        sheet.badge((5, top + size * LEADING / 2), letter, LETTER, color)
        sheet.lines(14, top, [f"{value_text(term, shown)} {reach_text(term, shown)}".rstrip()], size, color)
        text = f"{term_name(term.features, names)} ({term.note})"
        top = sheet.lines(left + 4, top, sheet.wrap(text, sheet.room - left - 4, size), size) + 1
