"""The heading and the small print that every plot of an explanation carries."""

from collections.abc import Sequence
from dataclasses import replace

from mobius_explainer.breakdown import LEVEL, Breakdown, term_name
from mobius_explainer.plots.sheet import Sheet
from mobius_explainer.plots.style import BODY, LOWERS, MUTED, RAISES, SMALL, TITLE
from mobius_explainer.wording import typeset

LEAST_CAPTION = 300.0
WIDEST_NAME = 120.0


def with_short_names(
    sheet: Sheet, shown: Breakdown, drawn: Sequence[int]
) -> tuple[Breakdown, dict[str, str]]:
    """Long features, such as sentences, go by a number. The key has each in full, once."""
    long = [feature for feature in drawn if sheet.measure(shown.names[feature]) > WIDEST_NAME]
    tags = {feature: f"[{feature + 1}]" for feature in (drawn if 3 * len(long) > len(drawn) else long)}
    names = [tags.get(feature, name) for feature, name in enumerate(shown.names)]
    terms = [replace(term, name=term_name(term.features, names)) for term in shown.terms]
    return replace(shown, names=names, terms=terms), {
        tag: shown.names[feature] for feature, tag in tags.items()
    }


def draw_key(sheet: Sheet, key: dict[str, str]) -> None:
    size = BODY - 1
    indent, width = sheet.widest(key, size) + 5, max(sheet.width, LEAST_CAPTION)
    top = sheet.height + 8
    for tag, name in key.items():
        sheet.lines(0, top, [tag], size, MUTED)
        top = sheet.lines(indent, top, sheet.wrap(name, width - indent, size), size) + 2


def heading(sheet: Sheet, shown: Breakdown) -> float:
    """What is explained, and the key to the colours. Returns where the plot may start."""
    bottom = sheet.paragraph(0, shown.quantity, sheet.room - 110, TITLE)
    x = sheet.width + 14
    for color, word in (RAISES, "raises"), (LOWERS, "lowers"):
        sheet.box((x, 5), (6, 6), color, bend=1.5)
        sheet.text(x + 9, 8, word, SMALL, MUTED)
        x += sheet.measure(word, SMALL) + 18
    return bottom + 9


def sum_line(sheet: Sheet, shown: Breakdown) -> None:
    """For plots that have no place of their own for the constant and the remainder."""
    parts = [(shown.constant_name, shown.constant), ("terms", sum(term.value for term in shown.terms))]
    parts += [("remainder", shown.remainder)] * bool(shown.remainder)
    line = ", ".join(f"{name} {typeset(shown.number(value))}" for name, value in parts)
    line = f"Prediction {typeset(shown.number(shown.prediction))} = {line}"
    sheet.paragraph(sheet.height + 10, line, sheet.room, BODY - 1)


def small_print(sheet: Sheet, shown: Breakdown) -> None:
    """How far to trust what is drawn."""
    sentences = [shown.trust]
    if any(term.interval for term in shown.terms):
        sentences.append(f"± gives {LEVEL:.0%} intervals.")
    width = max(sheet.width, LEAST_CAPTION)
    top = sheet.paragraph(sheet.height + 7, " ".join(sentences), width, SMALL, MUTED)
    sheet.paragraph(top, " ".join(shown.notes), width, SMALL, MUTED)
