"""What a model has learned: the share of each order, and the mean effects of the terms that recur."""

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from mobius_explainer.datasets.findings import Findings, Section
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import Sheet
from mobius_explainer.plots.style import BODY, LEADING, MUTED, RULE, SMALL, TITLE, sign_color
from mobius_explainer.wording import count, one_line, typeset

ROOM = 460.0
BAR, ROW, GAP = 9.0, 15.0, 10.0
NAMES, NUMBERS = 0.34, 88.0
"""The share of the width that names take, and the points that a mean and a count take."""


def plot_findings(findings: Findings, max_display: int, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: draw_findings(sheet, findings, max_display), ROOM, ax)


def draw_findings(sheet: Sheet, findings: Findings, max_display: int) -> None:
    sheet.paragraph(0, findings.title, sheet.room, TITLE)
    if findings.order_shares:
        _draw_shares(sheet, findings.order_shares)
    sections = findings.sections(max_display)
    means = [0.0, *(term.mean for section in sections for term in section.terms)]
    for section in sections:
        _draw_section(sheet, findings, section, min(means), max(means))
    remarks = ["No interaction recurs."] * (not findings.interactions)
    remarks += [f"{findings.verdict}."] * bool(findings.labelled)
    remarks += ["Bars are mean effects: red raises the label, blue lowers it."] * bool(sections)
    sheet.paragraph(sheet.height + GAP, " ".join(remarks + findings.notes), sheet.room, SMALL, MUTED)


def _subheading(sheet: Sheet, text: str) -> float:
    top = sheet.paragraph(sheet.height + GAP, text, sheet.room, BODY - 1, MUTED) + 1
    sheet.line([(0, top), (sheet.room, top)], RULE, 0.6)
    return top + 3


def _draw_shares(sheet: Sheet, shares: dict[int, float]) -> None:
    top, left = _subheading(sheet, "Share of each order"), NAMES * sheet.room + GAP
    length = (sheet.room - NUMBERS - GAP - left) / max(shares.values())
    for place, (order, share) in enumerate(shares.items()):
        middle = top + (place + 0.5) * ROW
        sheet.text(left - GAP, middle, f"order {order}", align="right")
        sheet.box((left, middle - BAR / 2), (share * length, BAR), (*to_rgb(MUTED), 0.7), bend=1.5)
        sheet.text(left + share * length + 5, middle, f"{share:.0%}")


def _draw_section(sheet: Sheet, findings: Findings, section: Section, low: float, high: float) -> None:
    start = top = _subheading(sheet, section.title)
    numbers = max(NUMBERS, sheet.widest(map(findings.number, (low, high))) + 52)
    left, right = NAMES * sheet.room + GAP, sheet.room - numbers - GAP
    scale = (right - left) / (high - low or 1.0)
    zero = left - low * scale
    for term in section.terms:
        name = term.name + ("" if section.target else f" → {one_line(term.toward)}")
        lines = sheet.wrap(name, left - GAP)
        height = max(ROW, len(lines) * BODY * LEADING + 2)
        middle, color = top + height / 2, sign_color(term.mean)
        sheet.lines(left - GAP, middle - len(lines) * BODY * LEADING / 2, lines, align="right")
        corner = (zero + min(term.mean, 0) * scale, middle - BAR / 2)
        sheet.box(corner, (abs(term.mean) * scale, BAR), color, bend=1.5)
        sheet.text(right + GAP, middle, typeset(findings.number(term.mean)), color=color)
        sheet.text(sheet.room, middle, count(term.rows, "row"), SMALL, MUTED, "right")
        top += height
    sheet.line([(zero, start), (zero, top)], MUTED, 0.6)
