"""Cut a picture into features: superpixels, a grid, attention's parts, or the user's labels."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
lazy from PIL import Image
lazy from skimage.segmentation import slic

from mobius_models.arrays import Floats, Pixels, Regions
from mobius_models.classifier import Options
from mobius_models.layout import ImageLayout
lazy from mobius_models.image.attention import attention_regions

MAX_REGIONS = 1024
SUPERPIXELS = 20
GRID = 7
WORKING_SIDE = 256
"""Superpixels are found on a copy no larger than this."""
LAYOUT_SIDE = 640
"""A larger picture is reduced to this for plots and files."""


@dataclass(frozen=True)
class View:
    """What a model sees of an image."""

    pixels: Pixels
    source_shape: tuple[int, int]
    """The upright image's height and width."""
    follow: Callable[[Any], Any]
    """Takes an array of that shape through the model's resizing and cropping."""
    options: Options
    module: Any = None
    prepared: Any = None
    """The tensor that `module` is given."""


def superpixels(view: View, count: int = SUPERPIXELS) -> Any:
    small = shrunk(view.pixels, WORKING_SIDE)
    side = np.sqrt(small.shape[0] * small.shape[1] / count)
    # Smoothing keeps texture from fraying the borders. Small pieces are kept, not merged across an edge.
    settings = {"compactness": 20, "sigma": side / 18, "min_size_factor": 0.25, "start_label": 0}
    # SLIC starts from a square grid, so it seldom gives as many regions as it is asked for.
    asked, tries = 1.1 * count, {}
    for _ in range(4):
        labels = slic(small, n_segments=max(round(asked), 1), **settings)
        ratio = (labels.max() + 1) / count
        tries[abs(ratio - 1)] = labels
        if min(tries) <= 0.15:
            break
        asked /= ratio
    return resampled(tries[min(tries)], view.pixels.shape[:2])


def grid(view: View) -> Any:
    return resampled(np.arange(GRID * GRID, dtype=np.int32).reshape(GRID, GRID), view.pixels.shape[:2])


def attention(view: View) -> Any:
    parts = attention_regions(shrunk(view.pixels, LAYOUT_SIDE), view.prepared, view.module, view.options)
    return resampled(parts, view.pixels.shape[:2])


SEGMENTERS: dict[str, Callable[[View], Any]] = {
    "superpixels": superpixels,
    "grid": grid,
    "attention": attention,
}


def segment(view: View, features: Any) -> Regions:
    """Each seen pixel's feature. Labels keep their order, and are renumbered from 0."""
    if features is None or (isinstance(features, str) and features in SEGMENTERS):
        labels = SEGMENTERS[features or "superpixels"](view)
    elif isinstance(features, ImageLayout):
        labels = resampled(features.regions, view.pixels.shape[:2])
    elif isinstance(features, Integral) and not isinstance(features, bool):
        _check_count(int(features))
        labels = superpixels(view, int(features))
    else:
        labels = _given(view, features)
    present = np.unique(labels)
    _check_count(len(present))
    if present[0] != 0 or present[-1] != len(present) - 1:
        labels = np.searchsorted(present, labels)
    return np.ascontiguousarray(labels, np.int32)


def _given(view: View, features: Any) -> Any:
    labels = np.asarray(features.cpu() if hasattr(features, "cpu") else features)
    if labels.ndim != 2 or labels.dtype.kind not in "biu":
        got = f"an array of {labels.dtype}, shape {labels.shape}" if labels.ndim else f"{features!r:.60}"
        raise ValueError(
            f"features of an image must be {', '.join(map(repr, SEGMENTERS))}, a number of superpixels, "
            f"or an integer label array of the image's shape; got {got}"
        )
    if labels.shape == view.source_shape:
        return view.follow(labels)
    if labels.shape != view.pixels.shape[:2]:
        raise ValueError(
            f"a label array must have the upright image's shape, {view.source_shape}; got {labels.shape}"
        )
    return labels


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_REGIONS:
        raise ValueError(f"an image can have from 1 to {MAX_REGIONS:,} regions; got {count:,}")


def lay_out(pixels: Pixels, regions: Regions) -> tuple[ImageLayout, Floats]:
    """The layout, and the regions' centres in units of a typical region's side."""
    n = int(regions.max()) + 1
    small = shrunk(pixels, LAYOUT_SIDE)
    reduced = resampled(regions, small.shape[:2])
    if len(np.unique(reduced)) == n:
        pixels, regions = small, reduced
    flat = regions.ravel()
    sums = [np.bincount(flat, axis.ravel()) for axis in np.indices(regions.shape, np.int32)]
    centres = np.stack(sums, axis=1) / np.bincount(flat)[:, None]
    return ImageLayout(pixels, regions), centres / np.sqrt(regions.size / n)


def shrunk(pixels: Pixels, side: int) -> Pixels:
    if max(pixels.shape[:2]) <= side:
        return pixels
    image = Image.fromarray(pixels)
    image.thumbnail((side, side))
    return np.array(image)


def resampled(labels: Any, shape: tuple[int, ...]) -> Any:
    """A label array at another size."""
    rows, columns = (
        ((2 * np.arange(new) + 1) * old) // (2 * new) for old, new in zip(labels.shape, shape, strict=True)
    )
    return labels[rows].take(columns, axis=1)


def check_hide(hide: str | None) -> None:
    if hide not in (None, "mean", "blur"):
        raise ValueError(f'hide must be "mean" or "blur" for an image; got {hide!r}')


def blur_radius(height: int, width: int) -> float:
    """Wide enough that a region loses its shapes."""
    return float(np.sqrt(height * width)) / 16
