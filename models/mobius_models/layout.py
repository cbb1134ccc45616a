"""Where an input's features lie: all that is needed to draw them without the model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PUNCTUATION = ".,;:!?\"'()[]…“”‘’«»。、，！？"
"""What can stand around a word without making it another word."""


class Span(NamedTuple):
    """The characters `texts[part][start:end]`."""

    part: int
    start: int
    end: int

    def overlaps(self, other: Span) -> bool:
        return self.part == other.part and self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class TextLayout:
    texts: tuple[str, ...]
    """One text, or a pair, exactly as given."""
    spans: tuple[Span, ...]
    """One for each feature. They do not overlap; text outside them is never hidden."""
    unread: tuple[Span, ...] = ()
    """Text past the model's limit, which it never reads."""
    replacements: tuple[str, ...] = ()
    """With a reference, its words that stand in for each hidden feature.

    A span is then empty where only the reference has words, and a replacement where only the input has.
    """

    @property
    def labels(self) -> list[str]:
        if self.replacements:
            return [" → ".join(self.sides(feature)) for feature in range(len(self.spans))]
        return [self.texts[part][start:end] for part, start, end in self.spans]

    def sides(self, feature: int) -> tuple[str, str]:
        """What the reference and the input have at a place where they differ, for a reader."""
        part, start, end = self.spans[feature]
        return _visible(self.replacements[feature]), _visible(self.texts[part][start:end])


def _visible(words: str) -> str:
    return repr(words) if words.isspace() else words or "(nothing)"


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
