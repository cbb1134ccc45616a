"""The picture, tinted by single regions, with links between the regions that interact."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.plots.captions import heading, small_print, sum_line
from mobius_explainer.plots.pictures import Pixels, faded, fitted_size, rgb
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import Point, Sheet
from mobius_explainer.plots.style import BODY, LEADING, MUTED, SMALL, reach_text, sign_color, value_text
from mobius_explainer.regions import anchor, edges, resized
from mobius_models.layout import ImageLayout

ROOM = 500.0
SIDE, SIDE_PIXELS = 290.0, 448
BOW = 0.18
BADGE = 12.0


def plot_image(layout: ImageLayout, shown: Breakdown, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: draw_image(sheet, layout, shown), ROOM, ax)


def draw_image(sheet: Sheet, layout: ImageLayout, shown: Breakdown) -> None:
    top = heading(sheet, shown)
    width, height = fitted_size(layout, SIDE)
    sheet.picture((0, top), (width, height), _overlay(resized(layout, SIDE_PIXELS), shown))

    points: dict[int, Point] = {}
    for region in shown.features:
        x, y = anchor(layout, region)
        x, y = max(x * width, BADGE), top + y * height
        while any(abs(x - a) < 1.6 * BADGE and abs(y - b) < BADGE for a, b in points.values()):
            y += 2  # regions smaller than their numbers
        points[region] = x, y
    for term in reversed(shown.terms):
        weight = 1.2 + 2.6 * abs(term.value / shown.terms[0].value)
        strokes = _strokes([points[region] for region in term.features])
        for color, extra in ("white", 1.6), (sign_color(term.value), 0):
            for stroke in strokes:
                sheet.line(stroke, color, weight + extra, dashed=not (term.settled or extra), bend=SIDE)
    for region, (x, y) in points.items():
        badge = max(sheet.measure(str(region), SMALL) + 4, BADGE)
        sheet.box((x - badge / 2, y - BADGE / 2), (badge, BADGE), "white", MUTED, bend=BADGE / 2)
        sheet.text(x, y, str(region), SMALL, "black", "center")
    _draw_key(sheet, shown, width + 16, top)
    sum_line(sheet, shown)
    small_print(sheet, shown)


def _overlay(layout: ImageLayout, shown: Breakdown) -> Pixels:
    """A grey picture, so that its own reds and blues are not taken for effects."""
    pixels = faded(layout.pixels, 0.2)
    singles = [term for term in shown.terms if len(term.features) == 1]
    for term in singles:
        inside = layout.regions == term.features[0]
        depth = 0.2 + 0.45 * abs(term.value / shown.terms[0].value)
        pixels[inside] = pixels[inside] + depth * (rgb(sign_color(term.value)) - pixels[inside])
    used = np.isin(layout.regions, shown.features)
    pixels[edges(np.where(used, layout.regions, -1))] = 255
    return pixels


def _strokes(points: list[Point]) -> list[list[Point]]:
    """A pair is joined by a bow, which clears the regions between them; more meet at a hub."""
    if len(points) == 1:
        return []
    (x0, y0), (x1, y1) = points[0], points[-1]
    x, y = np.mean(points, axis=0)
    if len(points) == 2:
        return [[points[0], (x + BOW * (y1 - y0), y - BOW * (x1 - x0)), points[1]]]
    return [[point, (x - BOW * (y1 - y0) / 2, y + BOW * (x1 - x0) / 2)] for point in points]


def _draw_key(sheet: Sheet, shown: Breakdown, left: float, top: float) -> None:
    names = [sheet.wrap(" × ".join(map(str, term.features)), 110) for term in shown.terms]
    values = left + max([sheet.measure("regions", SMALL), *map(sheet.widest, names)]) + 12
    if names:
        top = sheet.lines(left, top, ["regions"], SMALL, MUTED) + 3
    for term, lines in zip(shown.terms, names, strict=True):
        middle, value = top + BODY * LEADING / 2, value_text(term, shown)
        sheet.text(values, middle, value, BODY, sign_color(term.value))
        sheet.text(values + sheet.measure(value) + 4, middle, reach_text(term, shown), SMALL, MUTED)
        top = sheet.lines(left, top, lines) + 3
