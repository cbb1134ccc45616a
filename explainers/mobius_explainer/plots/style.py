"""Colours and sizes that all plots share. Sizes are in points."""

from matplotlib.colors import to_rgb

from mobius_explainer.breakdown import Breakdown, ShownTerm
from mobius_explainer.wording import typeset

Color = str | tuple[float, float, float, float]

RAISES, LOWERS = "#e8174f", "#0b7fe0"
INK = "ink"
"""The text colour of the user's matplotlib style."""
PAPER = "paper"
"""The figure's own colour."""
MUTED = "#6b7280"
RULE = (0.5, 0.53, 0.58, 0.45)
WASH = (0.5, 0.53, 0.58, 0.09)

TITLE, BODY, SMALL = 11.0, 9.5, 7.5
LEADING = 1.35


def sign_color(value: float) -> str:
    return RAISES if value > 0 else LOWERS


def tint(term: ShownTerm, shown: Breakdown) -> Color:
    """A ground for words, deeper for a larger term, on which ink stays legible."""
    return (*to_rgb(sign_color(term.value)), 0.14 + 0.4 * abs(term.value / shown.terms[0].value))


def value_text(term: ShownTerm, shown: Breakdown) -> str:
    return typeset(shown.marked(term))


def reach_text(term: ShownTerm, shown: Breakdown) -> str:
    """The interval as ± its longer side, or nothing for an exact result."""
    if term.interval is None:
        return ""
    return "±" + typeset(shown.number(max(abs(end - term.value) for end in term.interval))[1:])


def value_and_reach(term: ShownTerm, shown: Breakdown) -> str:
    return f"{value_text(term, shown)} {reach_text(term, shown)}".rstrip()
