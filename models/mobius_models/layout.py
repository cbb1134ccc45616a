"""Where an input's features lie: all that is needed to draw them without the model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Span(NamedTuple):
    """The characters `texts[part][start:end]`."""

    part: int
    start: int
    end: int


@dataclass(frozen=True)
class TextLayout:
    texts: tuple[str, ...]
    """One text, or a pair, exactly as given."""
    spans: tuple[Span, ...]
    """One for each feature. They do not overlap; text outside them is never hidden."""
    unread: tuple[Span, ...] = ()
    """Text past the model's limit, which it never reads."""

    @property
    def labels(self) -> list[str]:
        return [self.texts[part][start:end] for part, start, end in self.spans]


@dataclass(frozen=True, eq=False)
class ImageLayout:
    pixels: NDArray[np.uint8]
    """(height, width, 3): the picture as the model sees it, upright and cropped, before normalisation."""
    regions: NDArray[np.int32]
    """(height, width): each pixel's feature, from 0 to n - 1."""

    @property
    def labels(self) -> list[str]:
        return [f"region {index}" for index in range(self.regions.max() + 1)]


Layout = TextLayout | ImageLayout
