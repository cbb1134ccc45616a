"""Any of the ways to give an image, as one upright RGB picture."""

from os import PathLike, fspath
from typing import Any

import numpy as np
from PIL import Image, ImageOps

MAX_PIXELS = 120_000_000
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
                return _upright(opened)
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            cause = getattr(error, "strerror", None) or error
            raise OSError(f"cannot read the image {fspath(x)!r:.200}: {cause}. Give {ACCEPTED}") from error
    if not is_image(x):
        raise TypeError(f"an image must be {ACCEPTED}; got {x!r:.60}")
    return _upright(x) if isinstance(x, Image.Image) else _from_array(x)


def _upright(image: Image.Image) -> Image.Image:
    _check_size(*image.size)
    image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these to 8 bits, not scale them
        return _from_array(np.asarray(image))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_array(x: Any) -> Image.Image:
    if hasattr(x, "detach"):  # a torch tensor
        x = x.detach().cpu()
        x = x.float() if x.is_floating_point() else x
    given = np.asarray(x)
    array = given[0] if given.ndim == 4 and len(given) == 1 else given
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim == 3 and array.shape[-1] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[-1] not in (1, 3, 4) or array.dtype.kind not in "biuf":
        raise ValueError(f"an image must be {ACCEPTED}; got shape {given.shape} of {given.dtype}")
    _check_size(array.shape[1], array.shape[0])
    array = _as_bytes(array[..., :3])
    return Image.fromarray(array) if array.shape[-1] == 3 else Image.fromarray(array[..., 0]).convert("RGB")


def _as_bytes(array: Any) -> Any:
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    if array.dtype.kind in "bf" and low >= -1e-3 and high <= 1 + 1e-3:
        return np.rint(array * np.float32(255)).astype(np.uint8)
    if array.dtype.kind == "u" and array.itemsize == 2:
        return (array >> 8).astype(np.uint8)
    if low >= 0 and high <= 255 and (array == np.rint(array)).all():
        return array.astype(np.uint8)
    raise ValueError(
        "an image's values must be integers from 0 to 255 or floats from 0 to 1, not yet normalised; "
        f"got {low:g} to {high:g}"
    )


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS or max(width, height) > MAX_ASPECT * min(width, height):
        raise ValueError(
            f"an image can have from 1 to {MAX_PIXELS:,} pixels, one side being at most {MAX_ASPECT} times "
            f"the other; got {width:,} × {height:,}"
        )
