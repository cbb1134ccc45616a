"""Masked images for a callable, in the form that the user gave: the same type, range, shape and size."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from PIL import Image
lazy from scipy.ndimage import uniform_filter

from mobius_models.arrays import Masks
from mobius_models.classifier import Options
from mobius_models.image.reading import as_array, bands_last, displayed, read_image, upright
from mobius_models.image.regions import View, blur_radius, check_hide, lay_out, segment

BATCH_PIXELS = 32_000_000
BATCH_IMAGES = 32


class MaskedPictures:
    def __init__(self, x: Any, features: Any, options: Options) -> None:
        check_hide(options.hide)
        self.values, self._restore, pixels = _taken_apart(x)
        """(height, width, bands), in the user's range."""
        self.view = View(pixels, pixels.shape[:2], np.asarray, options)
        self.regions = segment(self.view, features)
        self.layout, self.positions = lay_out(pixels, self.regions)
        self.batch_size = int(np.clip(BATCH_PIXELS // self.regions.size, 1, BATCH_IMAGES))
        # A row of pixels crosses few regions, so a stencil is quickest to make from runs.
        flat = self.regions.ravel()
        starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
        self._run_regions = flat[starts]
        self._run_lengths = np.diff(starts, append=len(flat)) * self.values.shape[2]
        hidden = _blurred(self.values) if options.hide == "blur" else self.values.mean((0, 1), float)
        hidden = hidden if self.values.dtype.kind == "f" else np.rint(hidden)
        self._hidden = np.broadcast_to(hidden.astype(self.values.dtype), self.values.shape).copy()

    def __call__(self, masks: Masks) -> list[Any]:
        stencils = (np.repeat(runs, self._run_lengths) for runs in masks[:, self._run_regions])
        return [
            self._restore(np.where(kept.reshape(self.values.shape), self.values, self._hidden))
            for kept in stencils
        ]


def _taken_apart(x: Any) -> tuple[NDArray[Any], Callable[[NDArray[Any]], Any], NDArray[np.uint8]]:
    """An image's values; the function that gives such values the image's form; and its RGB pixels."""
    if not isinstance(x, Image.Image) and hasattr(x, "ndim"):
        given = as_array(x)
        values, first = bands_last(given)

        def restore(masked: NDArray[Any]) -> Any:
            array = np.ascontiguousarray(masked.transpose(2, 0, 1) if first else masked).reshape(given.shape)
            return x.new_tensor(array) if hasattr(x, "new_tensor") else array

        return np.ascontiguousarray(values), restore, displayed(values, any_range=True)
    # A file has no form of its own, and the colours of a palette cannot be mixed.
    image = upright(x) if isinstance(x, Image.Image) and x.mode not in ("P", "PA", "1") else read_image(x)
    values = np.atleast_3d(np.asarray(image))
    pixels = np.array(image.convert("RGB")) if values.dtype == np.uint8 else displayed(values, any_range=True)
    return values, lambda masked: Image.frombytes(image.mode, image.size, masked.tobytes()), pixels


def _blurred(values: NDArray[Any]) -> NDArray[np.float32]:
    """Three box filters come close to a Gaussian one, at a cost that does not grow with its radius."""
    side = 2 * round(blur_radius(*values.shape[:2]) - 0.5) + 1
    blurred = values.astype(np.float32)
    for _ in range(3):
        blurred = uniform_filter(blurred, (side, side, 1), mode="nearest")
    return blurred
