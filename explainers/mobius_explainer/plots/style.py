"""Colours and sizes that all plots share. Sizes are in points."""

from matplotlib.colors import to_rgb

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.rows import Row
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

TITLE, BODY, SMALL = 13.0, 9.5, 7.5
LEADING = 1.35


def sign_color(value: float) -> str:
    return RAISES if value > 0 else LOWERS


def tint(share: float) -> Color:
    """A ground on which ink stays legible, for an effect from −1 to 1."""
    return (*to_rgb(sign_color(share)), 0.58 * abs(share))


def value_text(row: Row, shown: Breakdown) -> str:
    return typeset(shown.marked(row))


def reach_text(row: Row, shown: Breakdown) -> str:
    """The interval as ± its longer side, or nothing for an exact result."""
    if row.interval is None:
        return ""
    return "±" + typeset(shown.number(max(abs(end - row.value) for end in row.interval))[1:])
