"""The photo, the same tinted by net effect, and the few sets of regions that interact."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.plots.captions import heading, small_print, sum_line
from mobius_explainer.plots.pictures import Pixels, Thumbnails, blended, fitted_size, grey, rgb
from mobius_explainer.plots.render import render
from mobius_explainer.plots.sheet import Point, Sheet
from mobius_explainer.plots.style import BODY, MUTED, SMALL, reach_text, sign_color, value_text
from mobius_explainer.regions import anchor, edges, resized
from mobius_models.layout import ImageLayout
from sparse_mobius.arrays import Floats

ROOM, GAP = 520.0, 8.0
SIDE_PIXELS = 560
MOST_PAIRS = 4
MOST_NUMBERED = 36
"""With more regions than this, only those of the listed terms show their numbers."""


def plot_image(layout: ImageLayout, shown: Breakdown, ax: Axes | None) -> Figure | Axes:
    return render(lambda sheet: draw_image(sheet, layout, shown), ROOM, ax)


def draw_image(sheet: Sheet, layout: ImageLayout, shown: Breakdown) -> None:
    top, large = heading(sheet, shown, tinted=True), resized(layout, SIDE_PIXELS)
    size = fitted_size(layout.pixels, (sheet.room - GAP) / 2)
    corner = (size[0] + GAP, top)
    sheet.picture((0, top), size, large.pixels)
    sheet.picture(corner, size, _tinted(large, shown.tints))
    n = len(shown.names)
    _draw_numbers(sheet, layout, range(n) if n <= MOST_NUMBERED else shown.features, corner, size)
    _draw_interactions(sheet, layout, shown)
    sum_line(sheet, shown)
    small_print(sheet, shown)


def _tinted(layout: ImageLayout, tints: Floats) -> Pixels:
    """The photo's own colours are muted, so that its reds and blues are not taken for effects."""
    colors = np.array([rgb(sign_color(share)) for share in tints])
    muted = blended(blended(layout.pixels, grey(layout.pixels), 0.78), 255.0, 0.22)
    pixels = blended(muted, colors[layout.regions], 0.62 * np.abs(tints)[layout.regions, None])
    return blended(pixels, 255.0, 0.6 * edges(layout.regions)[..., None])


def _draw_numbers(
    sheet: Sheet, layout: ImageLayout, regions: Iterable[int], corner: Point, size: Point
) -> None:
    points: list[Point] = []
    for region in regions:
        x, y = np.add(corner, np.clip(np.multiply(anchor(layout, region), size), 8, np.subtract(size, 6)))
        while any(abs(x - a) < 19 and abs(y - b) < 11 for a, b in points):
            y += 2  # regions smaller than their numbers
        points.append((x, y))
        sheet.badge((x, y), str(region), SMALL, (1.0, 1.0, 1.0, 0.85), "black")


def _draw_interactions(sheet: Sheet, layout: ImageLayout, shown: Breakdown) -> None:
    terms = [term for term in shown.interactions if term.settled][:MOST_PAIRS]
    if not terms:
        return
    top = sheet.paragraph(sheet.height + GAP, "Regions that interact", sheet.room, BODY - 1, MUTED) + 2
    side, thumbnails = (sheet.room + GAP) / MOST_PAIRS - GAP, Thumbnails(layout, 200)
    size = fitted_size(layout.pixels, side)
    for place, term in enumerate(terms):
        left, color = place * (side + GAP), sign_color(term.value)
        sheet.picture((left, top), size, thumbnails.lit(term.features, color))
        name = f"{' × '.join(map(str, term.features))} ({term.kind})"
        below = sheet.lines(left, top + size[1] + 3, sheet.wrap(name, side, BODY - 1), BODY - 1)
        value = f"{value_text(term, shown)} {reach_text(term, shown)}"
        sheet.lines(left, below, sheet.wrap(value, side, BODY - 1), BODY - 1, color)
