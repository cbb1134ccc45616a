"""The geometry of an image's regions, for the plots and the report."""

import numpy as np
from numpy.typing import NDArray
lazy from contourpy import contour_generator
lazy from PIL import Image

from mobius_models.layout import ImageLayout

PLACES = (
    ("top left", "top", "top right"),
    ("left", "centre", "right"),
    ("bottom left", "bottom", "bottom right"),
)


def resized(layout: ImageLayout, side: int) -> ImageLayout:
    """With its longer side this long. A region may be too small to survive."""
    height, width = layout.regions.shape
    size = tuple(max(1, round(length * side / max(height, width))) for length in (width, height))
    pixels = Image.fromarray(layout.pixels).resize(
        (size[0], size[1]), Image.Resampling.BILINEAR, reducing_gap=2
    )
    regions = Image.fromarray(layout.regions.astype(np.int32, copy=False))
    return ImageLayout(np.asarray(pixels), np.asarray(regions.resize(pixels.size, Image.Resampling.NEAREST)))


def edges(regions: NDArray[np.int32]) -> NDArray[np.bool_]:
    """The pixels that have a neighbour in another region."""
    around = np.pad(regions, 1, mode="edge")
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    found: NDArray[np.bool_] = np.logical_or.reduce([regions != other for other in neighbours])
    return found


def outlines(layout: ImageLayout, region: int) -> list[NDArray[np.float64]]:
    """The closed (x, y) lines around a region's parts and holes."""
    inside, left, top = _cropped(layout, region)
    traced = contour_generator(z=np.pad(inside, 1), line_type="Separate").lines(0.5)
    loops = [np.asarray(line)[:-1] + np.array([left - 0.5, top - 0.5]) for line in traced]
    return [loop[(np.roll(loop, 1, 0) + np.roll(loop, -1, 0) != 2 * loop).any(1)] for loop in loops]


def anchor(layout: ImageLayout, region: int) -> tuple[float, float]:
    """A point well inside a region, as shares of the width and height. Its centre may lie outside it."""
    height, width = layout.regions.shape
    core, left, top = _cropped(layout, region)
    if not core.any():
        return 0.5, 0.5
    step = 1 + int(np.sqrt(core.sum())) // 40
    while True:  # peel the region until its thickest part is left
        around = np.pad(core, step)
        inner = core & around[: -2 * step, step:-step] & around[2 * step :, step:-step]
        inner &= around[step:-step, : -2 * step] & around[step:-step, 2 * step :]
        if not inner.any():
            break
        core = inner
    points = np.argwhere(core)
    row, column = points[np.square(points - points.mean(0)).sum(1).argmin()]
    return float(left + column + 0.5) / width, float(top + row + 0.5) / height


def places(layout: ImageLayout) -> list[str]:
    """Where each region lies, such as "top left", for a reader who does not have the picture."""
    flat = layout.regions.ravel()
    sizes = np.maximum(np.bincount(flat), 1)
    rows, columns = (
        (3 * np.bincount(flat, axis.ravel() + 0.5) / sizes / length).astype(int)
        for axis, length in zip(np.indices(layout.regions.shape), layout.regions.shape, strict=True)
    )
    return [PLACES[row][column] for row, column in zip(rows, columns, strict=True)]


def _cropped(layout: ImageLayout, region: int) -> tuple[NDArray[np.bool_], int, int]:
    """A region's pixels within its bounding box, and the box's left and top."""
    inside = layout.regions == region
    rows, columns = np.flatnonzero(inside.any(1)), np.flatnonzero(inside.any(0))
    if not len(rows):
        return inside[:1, :1], 0, 0
    return inside[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], int(columns[0]), int(rows[0])
