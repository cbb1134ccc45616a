"""An image and its regions, at the size of a plot."""

import numpy as np
from matplotlib.colors import to_rgb
from numpy.typing import NDArray

from mobius_explainer.plots.sheet import Point
from mobius_explainer.regions import edges, resized
from mobius_models.layout import ImageLayout
from sparse_mobius.arrays import Term

Pixels = NDArray[np.uint8]


def fitted_size(pixels: Pixels, side: float) -> Point:
    height, width, _ = pixels.shape
    return side * width / max(height, width), side * height / max(height, width)


def blended(
    pixels: Pixels, other: NDArray[np.floating] | float, share: NDArray[np.floating] | float
) -> Pixels:
    return np.asarray(pixels + share * (other - pixels.astype(float)), np.uint8)


def grey(pixels: Pixels) -> NDArray[np.float64]:
    return np.asarray(pixels @ np.array([[0.3], [0.59], [0.11]]), float)


def rgb(color: str) -> NDArray[np.float64]:
    return np.array([255 * share for share in to_rgb(color)])


class Thumbnails:
    def __init__(self, layout: ImageLayout, side: int = 160) -> None:
        self._layout = resized(layout, side)
        self.whole = self._layout.pixels
        self.empty = blended(blended(self.whole, grey(self.whole), 1.0), 245.0, 0.62)

    def lit(self, features: Term, color: str) -> Pixels:
        """The picture with only these regions in colour, each outlined."""
        regions = np.where(np.isin(self._layout.regions, features), self._layout.regions, -1)
        pixels = np.where(regions[..., None] >= 0, self.whole, self.empty)
        pixels[edges(regions)] = rgb(color)
        return pixels
