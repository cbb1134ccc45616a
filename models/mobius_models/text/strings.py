"""Masked texts as strings, for a callable."""

from itertools import compress
from typing import Any

import numpy as np

from mobius_models.arrays import Masks
from mobius_models.layout import Span, TextLayout
from mobius_models.text.features import as_texts, check_count, reading_order, split, trimmed


class MaskedStrings:
    batch_size = 256

    def __init__(self, x: Any, features: Any, hide: str | None) -> None:
        texts = as_texts(x)
        if isinstance(features, str) and features == "tokens":
            raise ValueError(
                'features="tokens" needs a tokenizer; a callable takes "words", "sentences" or spans'
            )
        spans = split(texts, features)
        check_count(spans)
        self.layout, self.positions = TextLayout(texts, tuple(spans)), reading_order(spans)
        placeholder = {None: "", "drop": "", "mask": "[MASK]"}.get(hide, hide or "")
        self._parts = [_Part(text, part, spans, placeholder) for part, text in enumerate(texts)]

    def __call__(self, masks: Masks) -> list[Any]:
        """Strings, or pairs of them."""
        parts = [part(masks) for part in self._parts]
        return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))


class _Part:
    """One text as a row of pieces, features and fixed text, each with the white space before it."""

    def __init__(self, text: str, part: int, spans: list[Span], placeholder: str) -> None:
        pieces, at = [], 0
        own = sorted((span.start, span.end, i) for i, span in enumerate(spans) if span.part == part)
        for start, end, feature in own:
            pieces += [(*trimmed(text, at, start), -1), (start, end, feature)]
            at = end
        pieces = [piece for piece in [*pieces, (*trimmed(text, at, len(text)), -1)] if piece[0] < piece[1]]
        starts, ends, features = zip(*pieces, strict=True)
        gaps = [text[end:start] for end, start in zip((starts[0], *ends), starts, strict=False)]

        self._margins = text[: starts[0]], text[ends[-1] :]
        self._features = np.array(features)
        self._placeholder = placeholder
        self._bare = [text[start:end] for start, end, _ in pieces]
        self._spaced = [gap + piece for gap, piece in zip(gaps, self._bare, strict=True)]
        self._gaps = gaps
        self._glued = not all(gaps[1:])

    def __call__(self, masks: Masks) -> list[str]:
        kept = masks[:, self._features] | (self._features < 0)
        head, tail = self._margins
        return [head + self._joined(row.tobytes()) + tail for row in kept]

    def _joined(self, kept: bytes) -> str:
        if self._placeholder:
            pieces = zip(kept, self._spaced, self._gaps, strict=True)
            return "".join([piece if keep else gap + self._placeholder for keep, piece, gap in pieces])
        if not self._glued:
            first = kept.find(1)
            return "" if first < 0 else "".join(compress(self._spaced, kept))[len(self._gaps[first]) :]
        # A dropped piece's space passes to the next piece that has none, so that no two words fuse.
        joined: list[str] = []
        owed = ""
        for keep, piece, gap in zip(kept, self._bare, self._gaps, strict=True):
            owed = gap or owed
            if keep:
                joined += [owed if joined else "", piece]
                owed = ""
        return "".join(joined)
