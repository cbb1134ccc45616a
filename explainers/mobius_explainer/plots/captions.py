"""The heading and the small print that every plot of an explanation carries."""

from collections.abc import Sequence

from mobius_explainer.breakdown import UNSETTLED_NOTE, Breakdown
from mobius_explainer.plots.sheet import Sheet
from mobius_explainer.plots.style import BODY, LOWERS, MUTED, RAISES, SMALL, TITLE
from mobius_explainer.result import LEVEL
from mobius_explainer.rows import UNSETTLED_MARK
from mobius_explainer.wording import typeset

LEAST_CAPTION = 400.0
WIDEST_NAME = 130.0


def short_names(sheet: Sheet, shown: Breakdown, drawn: Sequence[int]) -> tuple[list[str], dict[str, str]]:
    """Long features, such as sentences, go by a number. The key has each in full, once."""
    long = [feature for feature in drawn if sheet.measure(shown.names[feature]) > WIDEST_NAME]
    tags = {feature: f"[{feature + 1}]" for feature in (drawn if 3 * len(long) > len(drawn) else long)}
    names = [tags.get(feature, name) for feature, name in enumerate(shown.names)]
    return names, {tag: shown.names[feature] for feature, tag in tags.items()}


def draw_key(sheet: Sheet, key: dict[str, str]) -> None:
    size = BODY - 1
    indent, width = sheet.widest(key, size) + 5, max(sheet.width, LEAST_CAPTION)
    top = sheet.height + 8
    for tag, name in key.items():
        sheet.lines(0, top, [tag], size, MUTED)
        top = sheet.lines(indent, top, sheet.wrap(name, width - indent, size), size) + 2


def heading(sheet: Sheet, shown: Breakdown, *, tinted: bool = False) -> float:
    """What the model said and why, and the key to the colours. Returns where the plot may start."""
    top = sheet.paragraph(0, typeset(shown.headline), sheet.room, TITLE) + 2
    top = sheet.paragraph(top, shown.why, sheet.room)
    top = sheet.paragraph(top, shown.flip, sheet.room) + 7
    x = 0.0
    for color, text in zip((RAISES, LOWERS), shown.legend, strict=True):
        sheet.box((x, top + 2), (6, 6), color, bend=1.5)
        sheet.lines(x + 9, top, [text], SMALL, MUTED)
        x += sheet.measure(text, SMALL) + 19
    meaning = f"Values: {shown.quantity}."
    if tinted and not shown.shapley:
        meaning = f"Tint: net effect, with interactions. {meaning}"
    if x + sheet.measure(meaning, SMALL) > sheet.room:
        x, top = 0, sheet.height + 1
    return sheet.lines(x, top, sheet.wrap(meaning, sheet.room - x, SMALL), SMALL, MUTED) + 9


def sum_line(sheet: Sheet, shown: Breakdown) -> None:
    """For plots that have no rows for the base value and the prediction."""
    rows = [shown.rows[0], *(row for row in shown.sums if float(shown.number(row.value)))]
    steps = ", ".join(f"{row.name} {shown.number(row.value)}" for row in rows)
    line = f"Prediction {shown.number(shown.prediction)} = {steps}"
    sheet.paragraph(sheet.height + 10, typeset(line), sheet.room, BODY - 1)


def small_print(sheet: Sheet, shown: Breakdown) -> None:
    """How far to trust what is drawn."""
    drawn = "\n".join(words.text for words in sheet.words)
    notes = [note for note in shown.notes if note != UNSETTLED_NOTE or f" {UNSETTLED_MARK}" in drawn]
    text = " ".join([typeset(shown.trust), f"± gives {LEVEL:.0%} intervals." * ("±" in drawn), *notes])
    sheet.paragraph(sheet.height + 8, text, max(sheet.width, min(LEAST_CAPTION, sheet.room)), SMALL, MUTED)
