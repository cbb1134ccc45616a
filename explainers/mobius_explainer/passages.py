"""A text cut into its features, the text between them, and what the model never read."""

import unicodedata
from typing import NamedTuple

from mobius_explainer.wording import showable
from mobius_models.layout import TextLayout


class Passage(NamedTuple):
    text: str
    feature: int | None = None
    unread: bool = False


def passages(layout: TextLayout) -> list[list[Passage]]:
    """For each text of the layout, passages that join to give it back."""
    marked = [(span, index, False) for index, span in enumerate(layout.spans)]
    marks: list[tuple[tuple[int, int, int], int | None, bool]] = [
        *marked,
        *((s, None, True) for s in layout.unread),
    ]
    texts = [showable(text) for text in layout.texts]
    cut: list[list[Passage]] = [[] for _ in texts]
    reached = [0] * len(texts)
    for (part, start, end), feature, unread in sorted(marks, key=lambda mark: mark[0]):
        start = max(start, reached[part])
        cut[part] += (
            Passage(texts[part][reached[part] : start]),
            Passage(texts[part][start:end], feature, unread),
        )
        reached[part] = max(start, end)
    for part, text in enumerate(texts):
        cut[part].append(Passage(text[reached[part] :]))
    return [[passage for passage in part if passage.text or passage.feature is not None] for part in cut]


def right_to_left(text: str) -> bool | None:
    """The direction of the first letter, or None if there is no letter."""
    kinds = map(unicodedata.bidirectional, text)
    return next((kind != "L" for kind in kinds if kind in ("L", "R", "AL")), None)
