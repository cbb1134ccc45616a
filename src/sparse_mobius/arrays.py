"""The engine's array types, and the check that turns a user's masks into one of them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

Masks = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Term = tuple[int, ...]

CELLS_AT_ONCE = 1 << 21


def as_masks(masks: ArrayLike, n: int | None = None) -> Masks:
    """A (batch, n) boolean array, from booleans or from zeros and ones."""
    array = np.asarray(masks)
    if array.ndim != 2 or n not in (None, array.shape[1]):
        raise ValueError(f"masks must have shape (batch, {'n' if n is None else n}); got {array.shape}")
    if array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise ValueError("masks must hold only booleans, or zeros and ones")
    return array.astype(bool, copy=False)


def as_keys(packed: NDArray[np.uint8]) -> NDArray[np.void]:
    """Each row of bytes as one item, which sorts and compares."""
    return np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows`, small enough that a block of this width stays in modest memory."""
    step = max(1, CELLS_AT_ONCE // max(width, 1))
    return (slice(start, start + step) for start in range(0, rows, step))
