"""Line features up with tokens: what the model reads, and which feature each token belongs to."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from mobius_models.arrays import Indices
from mobius_models.layout import Span, TextLayout
from mobius_models.text.encoding import Encoding
from mobius_models.text.features import Texts, check_count, split, trimmed


def lay_out(texts: Texts, features: Any, encodings: Sequence[Encoding]) -> TextLayout:
    """The features that the model reads in any of the encodings. No two of them share a token."""
    tokens = sorted({span for each in encodings for span in each.spans if span and span.part < len(texts)})
    named = features is None or isinstance(features, str)
    spans = _merged(tokens, tokens) if named and features == "tokens" else split(texts, features)
    unread: list[Span] = []
    if any(encoding.full for encoding in encodings):
        # A word that is read in part counts as read.
        read = _extent(tokens, [] if named and features == "tokens" else split(texts, "words"))
        for part, text in enumerate(texts):
            start, end = read.get(part, (0, 0))
            unread += [Span(part, *trimmed(text, 0, start)), Span(part, *trimmed(text, end, len(text)))]
        spans = [
            Span(part, max(start, read[part][0]), min(end, read[part][1]))
            for part, start, end in spans
            if part in read and start < read[part][1] and end > read[part][0]
        ]
    check_count(spans if tokens else [])
    if named:
        spans = _merged(spans, tokens)
    return TextLayout(texts, tuple(spans), tuple(span for span in unread if span.start < span.end))


def token_features(layout: TextLayout, encoding: Encoding) -> Indices:
    """Each token's feature, or -1."""
    order = sorted(range(len(layout.spans)), key=layout.spans.__getitem__)
    spans = [layout.spans[feature] for feature in order]
    features = np.full(len(encoding.spans), -1)
    for place, token in enumerate(encoding.spans):
        touched = _touched(spans, token) if token else range(0)
        if token and len(touched) > 1:
            raise ValueError(
                f"the spans {spans[touched[0]][1:]} and {spans[touched[1]][1:]} share the token "
                f"{layout.texts[token.part][token.start : token.end]!r}, which can only be hidden whole"
            )
        if touched:
            features[place] = order[touched[0]]
    return features


def _touched(spans: Sequence[Span], token: Span) -> range:
    """Which of some sorted spans the token overlaps."""
    first = bisect_right(spans, (token.part, token.start), key=lambda span: (span.part, span.end))
    return range(first, bisect_left(spans, (token.part, token.end), key=lambda span: span[:2]))


def _extent(tokens: list[Span], words: list[Span]) -> dict[int, tuple[int, int]]:
    """For each text, the range of its tokens and of the words that they touch."""
    extent: dict[int, tuple[int, int]] = {}
    for token in tokens:
        for part, start, end in [token, *(words[word] for word in _touched(words, token))]:
            low, high = extent.get(part, (start, end))
            extent[part] = min(low, start), max(high, end)
    return extent


def _merged(spans: list[Span], tokens: list[Span]) -> list[Span]:
    """Sorted spans, with those that overlap or share a token made one."""
    merged: list[Span] = []
    reach, upcoming = (-1, 0), 0  # how far the tokens that start before a span's end go
    for span in spans:
        if merged and span[:2] < reach:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        else:
            merged.append(span)
        while upcoming < len(tokens) and tokens[upcoming][:2] < (span.part, span.end):
            reach = max(reach, (tokens[upcoming].part, tokens[upcoming].end))
            upcoming += 1
    return merged
