"""Sheet: what a plot consists of, measured in points from the top left, before matplotlib draws it."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.path import Path
from numpy.typing import NDArray

from mobius_explainer.plots.fonts import preferred_families
from mobius_explainer.plots.lettering import ASCENT, DESCENT, text_width
from mobius_explainer.plots.style import BODY, INK, LEADING, Color

Point = tuple[float, float]
Align = Literal["left", "center", "right"]
NONE = (0.0, 0.0, 0.0, 0.0)


class Words(NamedTuple):
    x: float
    baseline: float
    text: str
    size: float
    color: Color


class Shape(NamedTuple):
    path: Path
    fill: Color
    edge: Color
    weight: float
    dashed: bool


class Picture(NamedTuple):
    pixels: NDArray[np.uint8]
    extent: tuple[float, float, float, float]


class Sheet:
    """Pictures lie lowest, then shapes in the order given, then words. It grows to hold what is put on it."""

    def __init__(self, room: float) -> None:
        self.room = room
        """The width that the plot should keep within."""
        self.width = self.height = 0.0
        self.families = preferred_families()
        self.words: list[Words] = []
        self.shapes: list[Shape] = []
        self.pictures: list[Picture] = []
        self.x_axis: Point | None = None
        """The offset and slope from points to the Axes' data, where the plot has a value axis."""

    def measure(self, text: str, size: float = BODY) -> float:
        return text_width(text, self.families) * size

    def wrap(self, text: str, width: float, size: float = BODY) -> list[str]:
        """Lines that fit the width. Nothing is cut short: a word too long for a line goes on in the next."""
        parts = [part for word in text.split() for part in self.split_word(word, width, size)]
        space = self.measure(" ", size)
        return list(map(" ".join, break_lines(parts, lambda part: (space, self.measure(part, size)), width)))

    def split_word(self, word: str, width: float, size: float = BODY) -> list[str]:
        if self.measure(word, size) <= width + 1e-6:
            return [word]
        parts, used = [""], 0.0
        for letter in re.findall(r".[\u0300-\u036f₀-₉]*", word):
            used += self.measure(letter, size)
            if used > width and parts[-1]:
                parts.append("")
                used = self.measure(letter, size)
            parts[-1] += letter
        return parts

    def widest(self, texts: Iterable[str], size: float = BODY) -> float:
        return max((self.measure(text, size) for text in texts), default=0.0)

    def text(
        self,
        x: float,
        middle: float,
        text: str,
        size: float = BODY,
        color: Color = INK,
        align: Align = "left",
    ) -> None:
        if text:
            width = self.measure(text, size)
            left = x - width * {"left": 0, "center": 0.5, "right": 1}[align]
            self.words.append(Words(left, middle + (ASCENT - DESCENT) / 2 * size, text, size, color))
            self._grow(left + width, middle + size * LEADING / 2)

    def lines(
        self,
        x: float,
        top: float,
        lines: Sequence[str],
        size: float = BODY,
        color: Color = INK,
        align: Align = "left",
    ) -> float:
        """Lines, one under another. Returns their bottom."""
        for place, line in enumerate(lines):
            self.text(x, top + (place + 0.5) * size * LEADING, line, size, color, align)
        return top + len(lines) * size * LEADING

    def paragraph(self, top: float, text: str, width: float, size: float = BODY, color: Color = INK) -> float:
        return self.lines(0, top, self.wrap(text, width, size), size, color)

    def shape(
        self, path: Path, fill: Color = NONE, edge: Color = NONE, weight: float = 0.8, dashed: bool = False
    ) -> None:
        self.shapes.append(Shape(path, fill, edge, weight, dashed))
        self._grow(*np.asarray(path.vertices).max(0))

    def line(
        self,
        points: Sequence[Point],
        color: Color,
        weight: float = 0.8,
        dashed: bool = False,
        bend: float = 0,
    ) -> None:
        self.shape(rounded(points, bend), NONE, color, weight, dashed)

    def box(
        self,
        corner: Point,
        size: Point,
        fill: Color = NONE,
        edge: Color = NONE,
        dashed: bool = False,
        bend: float = 2.5,
    ) -> None:
        (x, y), (width, height) = corner, size
        start = (x + width / 2, y)
        corners = [start, (x + width, y), (x + width, y + height), (x, y + height), (x, y), start]
        self.shape(rounded(corners, bend), fill, edge, dashed=dashed)

    def dot(self, centre: Point, radius: float, fill: Color, edge: Color = NONE) -> None:
        self.shape(Path.circle(centre, radius), fill, edge)

    def badge(self, centre: Point, text: str, size: float, fill: Color, ink: Color = "white") -> None:
        """A few characters on a round ground, legible over anything."""
        height = 1.4 * size
        width = max(self.measure(text, size) + size / 2, height)
        self.box((centre[0] - width / 2, centre[1] - height / 2), (width, height), fill, bend=height / 2)
        self.text(*centre, text, size, ink, "center")

    def picture(self, corner: Point, size: Point, pixels: NDArray[np.uint8]) -> None:
        (x, y), (width, height) = corner, size
        self.pictures.append(Picture(pixels, (x, x + width, y + height, y)))
        self._grow(x + width, y + height)

    def _grow(self, x: float, y: float) -> None:
        self.width, self.height = max(self.width, x), max(self.height, y)


def break_lines[T](items: Iterable[T], size: Callable[[T], Point], room: float) -> list[list[T]]:
    """Fill one line after another. `size` gives the gap before an item, and its width."""
    lines: list[list[T]] = []
    used = 0.0
    for item in items:
        gap, width = size(item)
        used += gap + width
        if not lines or used > room + 1e-6:
            lines.append([])
            used = width
        lines[-1].append(item)
    return lines


def rounded(points: Sequence[Point], bend: float) -> Path:
    """A line through the points, whose corners are curves of up to this radius."""
    if not bend:
        return Path(points)

    def toward(corner: Point, other: Point) -> Point:
        dx, dy = other[0] - corner[0], other[1] - corner[1]
        share = min(0.5, bend / (abs(dx) + abs(dy) or 1))
        return corner[0] + share * dx, corner[1] + share * dy

    vertices = [points[0]]
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        vertices += [toward(corner, before), corner, toward(corner, after)]
    codes = [Path.MOVETO, *[Path.LINETO, Path.CURVE3, Path.CURVE3] * (len(points) - 2), Path.LINETO]
    return Path([*vertices, points[-1]], codes)
