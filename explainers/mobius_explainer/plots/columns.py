"""What stands in each column of the orders plot: the whole sentence, a term's words alone, or a thumbnail."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from mobius_explainer.breakdown import Breakdown, ShownTerm
from mobius_explainer.plots.pictures import Pixels, Thumbnails, fitted_size
from mobius_explainer.plots.sheet import NONE, Point, Sheet
from mobius_explainer.plots.style import (
    BODY,
    INK,
    LEADING,
    MUTED,
    RULE,
    SMALL,
    WASH,
    Color,
    sign_color,
    tint,
)
from mobius_explainer.wording import count
from mobius_models.layout import ImageLayout, Layout, TextLayout

MOST_STACKED = 16
THUMBNAIL = 72.0
LINE = BODY * LEADING
PAD = 3.0


class Face(NamedTuple):
    """The least size that it needs, and how to draw it at a corner with the size that it gets."""

    width: float
    height: float
    draw: Callable[[Point, Point], None]


class Faces(Protocol):
    def whole(self) -> Face: ...
    def empty(self) -> Face: ...
    def term(self, term: ShownTerm) -> Face: ...
    def rest(self) -> Face: ...


def faces_for(sheet: Sheet, layout: Layout, shown: Breakdown) -> Faces:
    if isinstance(layout, ImageLayout):
        return PictureFaces(sheet, layout)
    short = len(shown.names) <= MOST_STACKED
    return SentenceFaces(sheet, layout, shown) if short else WordFaces(sheet, shown)


def _note(sheet: Sheet, lines: list[str], color: Color = MUTED, edge: Color = NONE) -> Face:
    def draw(corner: Point, size: Point) -> None:
        sheet.box(corner, size, WASH, edge, bend=4)
        top = corner[1] + (size[1] - len(lines) * LINE) / 2
        sheet.lines(corner[0] + size[0] / 2, top, lines, BODY, color, "center")

    return Face(sheet.widest(lines) + 4 * PAD, len(lines) * LINE + 2 * PAD, draw)


def _chip(sheet: Sheet, corner: Point, size: Point, term: ShownTerm, shown: Breakdown) -> None:
    if term.settled:
        sheet.box(corner, size, tint(term, shown))
    else:
        sheet.box(corner, size, edge=sign_color(term.value), dashed=True)


class SentenceFaces:
    """Every column has a place for every word."""

    def __init__(self, sheet: Sheet, layout: TextLayout, shown: Breakdown) -> None:
        self._sheet, self._shown = sheet, shown
        self._tops = [PAD + i * (LINE + 3) + 7 * span.part for i, span in enumerate(layout.spans)]

    def whole(self) -> Face:
        return self._stack(INK, edge=MUTED)

    def empty(self) -> Face:
        return self._stack(RULE)

    def term(self, term: ShownTerm) -> Face:
        return self._stack(RULE, term)

    def rest(self) -> Face:
        return _note(self._sheet, ["…"])

    def _stack(self, color: Color, term: ShownTerm | None = None, edge: Color = NONE) -> Face:
        sheet, names = self._sheet, self._shown.names

        def draw(corner: Point, size: Point) -> None:
            (x, y), width = corner, size[0]
            sheet.box(corner, size, WASH, edge, bend=4)
            for index, (name, top) in enumerate(zip(names, self._tops, strict=True)):
                middle = (x + width / 2, y + top + (LINE + 1) / 2)
                if term and index in term.features:
                    _chip(sheet, (x + 2, y + top), (width - 4, LINE + 1), term, self._shown)
                    sheet.text(*middle, name, BODY, INK, "center")
                elif color == INK:
                    sheet.text(*middle, name, BODY, INK, "center")
                else:
                    sheet.line([(middle[0] - 4, middle[1]), (middle[0] + 4, middle[1])], color, 1.2)

        lit = names if color == INK else [names[i] for i in term.features] if term else []
        return Face(sheet.widest(lit) + 3 * PAD + 1, max(self._tops) + LINE + 1 + PAD, draw)


class WordFaces:
    """A column has only its term's words, in the text's order."""

    def __init__(self, sheet: Sheet, shown: Breakdown) -> None:
        self._sheet, self._shown = sheet, shown

    def whole(self) -> Face:
        return _note(self._sheet, ["whole text,", count(len(self._shown.names), "feature")], INK, MUTED)

    def empty(self) -> Face:
        return _note(self._sheet, [])

    def rest(self) -> Face:
        return _note(self._sheet, ["…"])

    def term(self, term: ShownTerm) -> Face:
        sheet, words = self._sheet, [self._shown.names[i] for i in term.features]
        chip, between = LINE + 2, SMALL + 3
        height = len(words) * (chip + between) - between

        def draw(corner: Point, size: Point) -> None:
            sheet.box(corner, size, WASH, bend=4)
            middle = corner[0] + size[0] / 2
            for place, word in enumerate(words):
                top = corner[1] + (size[1] - height) / 2 + place * (chip + between)
                if place:
                    sheet.text(middle, top - between / 2, "×", SMALL, MUTED, "center")
                _chip(sheet, (corner[0] + 2, top), (size[0] - 4, chip), term, self._shown)
                sheet.text(middle, top + chip / 2, word, BODY, INK, "center")

        return Face(sheet.widest(words) + 3 * PAD + 1, height + 2 * PAD, draw)


class PictureFaces:
    def __init__(self, sheet: Sheet, layout: ImageLayout) -> None:
        self._sheet, self._thumbnails, self._size = sheet, Thumbnails(layout), fitted_size(layout, THUMBNAIL)

    def whole(self) -> Face:
        return self._face(self._thumbnails.whole)

    def empty(self) -> Face:
        return self._face(self._thumbnails.empty)

    def term(self, term: ShownTerm) -> Face:
        return self._face(self._thumbnails.lit(term.features, sign_color(term.value)))

    def rest(self) -> Face:
        return _note(self._sheet, ["…"])

    def _face(self, pixels: Pixels) -> Face:
        def draw(corner: Point, size: Point) -> None:
            left, top = (corner[axis] + (size[axis] - self._size[axis]) / 2 for axis in (0, 1))
            self._sheet.picture((left, top), self._size, pixels)

        return Face(*self._size, draw)
