"""A text cut into its features, the text between them, and what the model never read."""

import unicodedata
from bisect import bisect
from typing import NamedTuple

from mobius_explainer.wording import showable
from mobius_models.layout import Span, TextLayout
from mobius_models.text.features import sentences


class Passage(NamedTuple):
    text: str
    feature: int | None = None
    unread: bool = False


def passages(layout: TextLayout) -> list[list[Passage]]:
    """For each text of the layout, its passages in order. A feature's passage is its label."""
    labels = layout.labels
    marks: list[tuple[Span, int | None]] = [(span, index) for index, span in enumerate(layout.spans)]
    marks += [(span, None) for span in layout.unread]
    texts = [showable(text) for text in layout.texts]
    cut: list[list[Passage]] = [[] for _ in texts]
    reached = [0] * len(texts)
    for (part, start, end), feature in sorted(marks, key=lambda mark: mark[0]):
        start = max(start, reached[part])
        text = texts[part][start:end] if feature is None else showable(labels[feature])
        cut[part] += Passage(texts[part][reached[part] : start]), Passage(text, feature, feature is None)
        reached[part] = max(start, end)
    for part, text in enumerate(texts):
        cut[part].append(Passage(text[reached[part] :]))
    return [[passage for passage in part if passage.text or passage.feature is not None] for part in cut]


def by_sentence(layout: TextLayout) -> list[list[Passage]]:
    """All the passages, grouped by the sentence in which each feature starts."""
    groups: list[list[Passage]] = []
    for text, part in zip(layout.texts, passages(layout), strict=True):
        starts, current = [start for start, _ in sentences(text)], None
        groups.append([])
        for passage in part:
            if passage.feature is not None:
                at = layout.spans[passage.feature].start
                start = starts[max(bisect(starts, at) - 1, 0)]
                if current not in (None, start):
                    groups.append(_take_last(groups[-1], at - start))
                current = start
            groups[-1].append(passage)
    return groups


def _take_last(group: list[Passage], length: int) -> list[Passage]:
    """Cut off the plain text, such as a quotation mark, that opens the next sentence."""
    last = group[-1]
    if length <= 0 or last.feature is not None:
        return []
    group[-1] = last._replace(text=last.text[:-length])
    return [last._replace(text=last.text[-length:])]


def right_to_left(text: str) -> bool | None:
    """The direction of the first letter, or None if there is no letter."""
    kinds = map(unicodedata.bidirectional, text)
    return next((kind != "L" for kind in kinds if kind in ("L", "R", "AL")), None)
