"""An image and its regions, at the size of a plot."""

import numpy as np
from matplotlib.colors import to_rgb
from numpy.typing import NDArray

from mobius_explainer.plots.sheet import Point
from mobius_explainer.regions import edges, resized
from mobius_models.layout import ImageLayout
from sparse_mobius.arrays import Term

Pixels = NDArray[np.uint8]
THUMBNAIL_PIXELS = 160


def fitted_size(layout: ImageLayout, side: float) -> Point:
    height, width = layout.regions.shape
    return side * width / max(height, width), side * height / max(height, width)


def faded(pixels: Pixels, strength: float) -> Pixels:
    """Grey, and lighter as `strength` goes from 0 to 1."""
    grey = pixels @ np.array([0.3, 0.59, 0.11], np.float32)
    return np.asarray(grey + strength * (245 - grey), np.uint8)[..., None].repeat(3, axis=2)


def rgb(color: str) -> NDArray[np.float64]:
    return np.array([255 * share for share in to_rgb(color)])


class Thumbnails:
    def __init__(self, layout: ImageLayout) -> None:
        self._layout = resized(layout, THUMBNAIL_PIXELS)
        self.whole = self._layout.pixels
        self.empty = faded(self.whole, 0.72)

    def lit(self, features: Term, color: str) -> Pixels:
        """The picture with only these regions lit, each outlined."""
        regions = np.where(np.isin(self._layout.regions, features), self._layout.regions, -1)
        pixels = np.where(regions[..., None] >= 0, self.whole, self.empty)
        pixels[edges(regions)] = rgb(color)
        return pixels
