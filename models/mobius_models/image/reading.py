"""Any of the ways to give an image, as one upright RGB picture."""

from os import PathLike, fspath
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from PIL import Image, ImageOps

from mobius_models.arrays import Pixels

MAX_PIXELS = 120_000_000
BANDS = (1, 3, 4)
MAX_ASPECT = 100
"""A processor scales the short side up, so a thin strip would become enormous."""

ACCEPTED = (
    "a PIL image, the path of an image file (JPEG, PNG, WebP, TIFF...), or an array or tensor of shape "
    "(height, width[, channels]) or (channels, height, width), with 0 to 255 integers or 0 to 1 floats"
)


def is_image(x: Any) -> bool:
    return isinstance(x, Image.Image | PathLike) or getattr(x, "ndim", 0) >= 2


def read_image(x: Any) -> Image.Image:
    if isinstance(x, str | PathLike):
        try:
            with Image.open(x) as opened:
                return _as_rgb(opened)
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            cause = getattr(error, "strerror", None) or error
            raise OSError(f"cannot read the image {fspath(x)!r:.200}: {cause}. Give {ACCEPTED}") from error
    if not is_image(x):
        raise TypeError(f"an image must be {ACCEPTED}; got {x!r:.60}")
    return _as_rgb(x) if isinstance(x, Image.Image) else _from_array(x)


def upright(image: Image.Image) -> Image.Image:
    _check_size(*image.size)
    return ImageOps.exif_transpose(image)


def _as_rgb(image: Image.Image) -> Image.Image:
    image = upright(image)
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these to 8 bits, not scale them
        return _from_array(np.asarray(image))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_array(x: Any) -> Image.Image:
    values = bands_last(as_array(x))[0]
    if values.shape[2] not in BANDS:
        raise ValueError(
            f"an image must be {ACCEPTED}; got shape {tuple(x.shape)}. A function takes any bands"
        )
    return Image.fromarray(displayed(values))


def as_array(x: Any) -> NDArray[Any]:
    if hasattr(x, "detach"):  # a torch tensor
        x = x.detach().cpu()
        x = x.float() if x.is_floating_point() and x.element_size() < 4 else x
    return np.asarray(x)


def bands_last(given: NDArray[Any]) -> tuple[NDArray[Any], bool]:
    """An image as (height, width, bands), and whether its bands came first."""
    array = given[0] if given.ndim == 4 and len(given) == 1 else given
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.dtype.kind not in "biuf":
        raise ValueError(f"an image must be {ACCEPTED}; got shape {given.shape} of {given.dtype}")
    first = array.shape[2] not in BANDS and (len(array) in BANDS or len(array) < array.shape[2])
    array = array.transpose(1, 2, 0) if first else array
    _check_size(array.shape[1], array.shape[0])
    return array, first


def displayed(values: NDArray[Any], any_range: bool = False) -> Pixels:
    """The first three bands, or the first as grey, from 0 to 255. `any_range` stretches unusual ranges."""
    shown = values[..., [0, 1, 2] if values.shape[2] > 2 else [0, 0, 0]]
    if shown.dtype == np.uint8:
        return np.ascontiguousarray(shown)
    low, high = float(shown.min()), float(shown.max())
    if shown.dtype.kind in "bf" and low >= -1e-3 and high <= 1 + 1e-3:
        shown = np.rint(shown * np.float32(255))
    elif shown.dtype.kind == "u" and shown.itemsize == 2:
        # Cameras and scanners keep 10, 12 or 14 bits in 16.
        shown = shown >> next(shift for shift in (0, 2, 4, 6, 8) if high < 256 << shift)
    elif not (low >= 0 and high <= 255 and (shown == np.rint(shown)).all()):
        if not (any_range and np.isfinite([low, high]).all()):
            raise ValueError(
                "an image's values must be integers from 0 to 255 or floats from 0 to 1, not yet normalised; "
                f"got {low:g} to {high:g}"
            )
        shown = np.rint((shown - low) * (255 / (high - low or 1)))
    return np.ascontiguousarray(shown, np.uint8)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS or max(width, height) > MAX_ASPECT * min(width, height):
        raise ValueError(
            f"an image can have from 1 to {MAX_PIXELS:,} pixels, one side being at most {MAX_ASPECT} times "
            f"the other; got {width:,} × {height:,}"
        )
