"""Masked texts as strings, for a callable."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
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
                'features="tokens" needs a tokenizer; a callable takes '
                '"words", "sentences", "characters" or spans'
            )
        if hide in ("blur", "mean"):
            raise ValueError(
                f'hide={hide!r} is for images; a text takes "drop" or a placeholder such as "[MASK]"'
            )
        spans = split(texts, features)
        check_count(spans)
        self.layout, self.positions = TextLayout(texts, tuple(spans)), reading_order(spans)
        # Without a stand-in, letters that were apart would spell something new.
        letters = all(len(label) < 3 for label in self.layout.labels) and split(texts, "characters") == spans
        default = "_" if letters and split(texts, "words") != spans else ""
        placeholder = {None: default, "drop": "", "mask": "[MASK]"}.get(hide, hide or "")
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
        self._features, self._placeholder = np.array(features), placeholder
        bare = [text[start:end] for start, end, _ in pieces]
        if placeholder:
            forms = [[gap + piece, gap + placeholder] for gap, piece in zip(gaps, bare, strict=True)]
        else:
            # Pieces with no space between them form a run. Its first kept piece takes the space before it.
            spaces: Iterator[str] = accumulate(gaps, lambda space, gap: gap or space)
            forms = [[space + piece, piece] for space, piece in zip(spaces, bare, strict=True)]
        self._forms = np.array(forms, object).ravel()
        self._lengths = np.array([len(form) for form in self._forms])
        self._runs = np.cumsum([bool(gap) for gap in gaps])

    def __call__(self, masks: Masks) -> list[str]:
        kept = masks.take(self._features, axis=1) | (self._features < 0)
        width = kept.shape[1]
        if self._placeholder:
            counts = np.full(len(kept), width)
            forms = (2 * np.arange(width) + ~kept).ravel()
        else:
            counts = np.count_nonzero(kept, axis=1)
            columns = np.flatnonzero(kept) - np.repeat(np.arange(len(kept)) * width, counts)
            unspaced = np.diff(self._runs.take(columns), prepend=0) == 0
            unspaced[(np.cumsum(counts) - counts)[counts > 0]] = True
            forms = 2 * columns + unspaced
        # One join for the batch, then cut: a linear model reads a text in little more time than this takes.
        joined = "".join(self._forms.take(forms).tolist())
        ends = np.r_[0, np.cumsum(self._lengths.take(forms))][np.cumsum(counts)]
        head, tail = self._margins
        return [head + joined[start:end] + tail for start, end in pairwise([0, *ends.tolist()])]
