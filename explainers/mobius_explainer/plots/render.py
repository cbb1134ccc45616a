"""From a Sheet to a matplotlib Figure of its own size, or into the user's Axes."""

from collections.abc import Callable

import matplotlib
import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D

from mobius_explainer.plots.fonts import warn_of_missing
from mobius_explainer.plots.lettering import Label
from mobius_explainer.plots.sheet import Sheet
from mobius_explainer.plots.style import INK, PAPER, Color

MARGIN = 8.0
LEAST_ROOM = 320.0
MOST_ZOOM, LEGIBLE_ZOOM = 1.25, 0.85
MOST_INCHES = 90.0
"""A larger plot is scaled down to this. 300 rows of single words fit."""


class ShownOnce(Figure):
    def _repr_html_(self) -> None:
        # A notebook shows a cell's value, and then every open figure: this one would appear twice.
        if "inline" in matplotlib.get_backend():
            plt.close(self)


def render(draw: Callable[[Sheet], None], room: float, ax: Axes | None) -> Figure | Axes:
    """Lay a plot out within `room` points of width, or to suit the shape of `ax`, and draw it."""

    def laid_out(width: float) -> Sheet:
        sheet = Sheet(width)
        draw(sheet)
        return sheet

    if ax is None:
        sheet = laid_out(room)
        width, height = sheet.width + 2 * MARGIN, sheet.height + 2 * MARGIN
        inch = max(72, width / MOST_INCHES, height / MOST_INCHES)
        figure = plt.figure(figsize=(width / inch, height / inch), layout="none", FigureClass=ShownOnce)
        _paint(sheet, figure.add_axes((0, 0, 1, 1)), width, height)
        return figure
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}")

    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    width, height = (length * 72 / ax.figure.dpi for length in box.size)

    def zoom(sheet: Sheet) -> float:
        return float(min(width / (sheet.width + 2 * MARGIN), height / (sheet.height + 2 * MARGIN), MOST_ZOOM))

    rooms = (max(width - 2 * MARGIN, LEAST_ROOM) * stretch for stretch in (1, 1.15, 1.4, 1.8, 2.4))
    # Of the layouts that are legible, the widest breaks fewest lines.
    sheet = max(map(laid_out, rooms), key=lambda sheet: (min(zoom(sheet), LEGIBLE_ZOOM), sheet.room))
    _paint(sheet, ax, width / zoom(sheet), height / zoom(sheet))
    return ax


def _paint(sheet: Sheet, ax: Axes, width: float, height: float) -> None:
    """The Axes stands for `width` by `height` points, whatever size it ends up with."""
    left = (width - sheet.width) / 2
    zoom = ax.bbox.width * 72 / ax.figure.dpi / width
    to_axes = Affine2D().translate(left, MARGIN).scale(1 / width, -1 / height).translate(0, 1)
    place = to_axes + ax.transAxes
    themed: dict[Color, Color] = {INK: matplotlib.rcParams["text.color"], PAPER: ax.figure.get_facecolor()}  # type: ignore[dict-item]

    def resolve(color: Color) -> Color:
        return themed.get(color, color)

    for pixels, extent in sheet.pictures:
        image = AxesImage(ax, extent=extent, origin="upper", interpolation="auto", transform=place)
        image.set_data(pixels)
        ax.add_image(image)
    shapes = PathCollection(
        [shape.path for shape in sheet.shapes],
        facecolors=[resolve(shape.fill) for shape in sheet.shapes],
        edgecolors=[resolve(shape.edge) for shape in sheet.shapes],
        linewidths=[shape.weight * zoom for shape in sheet.shapes],
        linestyles=[(0, (2.5, 1.5)) if shape.dashed else "solid" for shape in sheet.shapes] or "solid",
        transform=place,
        snap=False,
    )
    ax.add_collection(shapes, autolim=False)
    for x, y, text, size, color in sheet.words:
        ax.add_artist(
            Label(x, y, text, size, sheet.families, color=resolve(color), transform=place, clip_on=False)
        )
    warn_of_missing((words.text for words in sheet.words), sheet.families)

    offset, slope = sheet.x_axis or (0.0, 1.0)
    ax.set(xlim=(offset - slope * left, offset + slope * (width - left)), ylim=(height - MARGIN, -MARGIN))
    ax.set_box_aspect(height / width)
    ax.set_axis_off()
