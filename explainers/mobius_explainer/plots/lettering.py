"""Measuring and drawing plain text quickly.

matplotlib lays out and rasterises every glyph of every Text anew, which for a review takes several times
as long as the rest of a plot. Here each character's outline is made once. Being unhinted, it has the same
width at any resolution, so what was measured not to overlap never does.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import TextToPath
from matplotlib.transforms import Affine2D, Bbox
from numpy.typing import NDArray

from mobius_explainer.plots.fonts import Families, families_for

ASCENT, DESCENT = 0.8, 0.24
"""How far letters reach above and below the baseline, in units of the font's size."""
EM = 100
PLAIN: dict[str, Any] = {"style": "normal", "weight": "normal", "stretch": "normal"}
FEATURES: Any = ("-kern", "-liga")
"""With these off, a text in a script that needs no shaping is as wide as its characters."""
UNSHAPED = re.compile(
    "[ -\u02ff\u0370-\u0482\u2010-\u2027\u2070-\u22ff\u3000-\u3029\u3041-\u3096\u30a0-\ud7a3\uff01-\uff9d]*"
)


class Outline(NamedTuple):
    """In units of the font's size."""

    width: float
    vertices: NDArray[np.float64]
    codes: NDArray[np.uint8]


@lru_cache(maxsize=1 << 14)
def text_width(text: str, preferred: Families) -> float:
    return sum(_shape(part, preferred).width for part in _parts(text))


def outline(text: str, preferred: Families) -> Path:
    widths, vertices, codes = zip(*(_shape(part, preferred) for part in _parts(text)), strict=True)
    points = np.concatenate(vertices)
    points[:, 0] += np.repeat(np.cumsum(widths) - widths, list(map(len, codes)))
    return Path(points, np.concatenate(codes))


def _parts(text: str) -> str | list[str]:
    return text if UNSHAPED.fullmatch(text) else [text]


@lru_cache(maxsize=1 << 14)
def _shape(text: str, preferred: Families) -> Outline:
    font = get_font([_font_file(family) for family in families_for(text, preferred)])
    font.set_size(EM, 72)
    # Whichever way the text runs, the spaces around it end up outermost, and tell its width.
    placed, glyphs, _ = TextToPath().get_glyphs_with_font(font, f" {text} ", features=FEATURES)
    left = font.load_char(ord(" ")).linearHoriAdvance / 65536
    vertices = np.concatenate([np.add(glyphs[name][0], (x - left, y)) for name, x, y, _ in placed])
    codes = np.concatenate([glyphs[name][1] for name, *_ in placed]).astype(np.uint8)
    return Outline((placed[-1][1] - left) / EM, vertices / EM, codes)


@lru_cache(maxsize=256)
def _font_file(family: str) -> str:
    return findfont(FontProperties(family=[family], **PLAIN))


class Label(Text):
    """One line of plain text, never TeX. Its size is in its transform's units, so it scales with its Axes."""

    def __init__(self, x: float, y: float, text: str, size: float, preferred: Families, **style: Any) -> None:
        font = FontProperties(family=list(families_for(text, preferred)), size=size, **PLAIN)
        super().__init__(x, y, text, fontproperties=font, usetex=False, parse_math=False, **style)
        self.set_fontfeatures(FEATURES)
        self._size, self._preferred = size, preferred

    def _placement(self) -> tuple[float, float, float]:
        """The start of the baseline, and the font's size, in pixels."""
        matrix = self.get_transform().get_matrix()
        x, y, _ = matrix @ (*self.get_position(), 1)
        return x, y, self._size * matrix[0, 0]

    def get_window_extent(self, renderer: RendererBase | None = None, dpi: float | None = None) -> Bbox:
        x, y, size = self._placement()
        width = text_width(self.get_text(), self._preferred)
        return Bbox.from_extents(x, y - DESCENT * size, x + width * size, y + ASCENT * size)

    def draw(self, renderer: RendererBase) -> None:
        x, y, size = self._placement()
        if not isinstance(renderer, RendererAgg):  # PDF and SVG get real text, which can be searched
            self.get_fontproperties().set_size(size / cast(float, renderer.points_to_pixels(1.0)))
            super().draw(renderer)
        elif self.get_visible() and self.get_text():
            context = renderer.new_gc()
            context.set_linewidth(0)
            context.set_snap(False)
            place = Affine2D.from_values(size, 0, 0, size, x, y)
            color = to_rgba(self.get_color(), self.get_alpha())
            renderer.draw_path(context, outline(self.get_text(), self._preferred), place, color)  # type: ignore[no-untyped-call]
