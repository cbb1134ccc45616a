"""The lines of a picture: a term or a sum of terms, and a sentence of a long text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mobius_explainer.passages import Passage, by_sentence
from mobius_explainer.wording import one_line
from mobius_models.layout import Layout, TextLayout
from sparse_mobius import Spectrum
from sparse_mobius.arrays import Term

UNSETTLED_MARK = "?"
KINDS = {
    "reverse": "reverse each other",
    "overlap": "overlap",
    "reinforce": "reinforce each other",
    "only together": "only together",
}
LONG_TEXT = 240
"""A text of more characters than this is read by sentence."""


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    features: Term = ()
    """Empty for the base value, the prediction, and the rows that sum what is not listed."""
    interval: tuple[float, float] | None = None
    kind: str = ""
    """For an interaction, a key of `KINDS`."""
    note: str = ""
    """Beside the name: an interaction's kind in words, a region's place, or a sentence's number."""

    @property
    def settled(self) -> bool:
        """Whether the calls settle its sign."""
        return self.interval is None or not self.interval[0] <= 0 <= self.interval[1]


@dataclass(frozen=True)
class Sentence:
    passages: list[Passage]
    total: float
    """Its features' own terms, and an equal share for each of them of every interaction that it is in."""

    @property
    def text(self) -> str:
        return one_line("".join(passage.text for passage in self.passages))


def term_name(features: Term, names: Sequence[str]) -> str:
    return " × ".join(names[feature] for feature in features)


def sentence_totals(layout: Layout, terms: Mapping[Term, float]) -> list[Sentence]:
    """Nothing for an image, or for a text that is read at a glance. The totals add up to the terms."""
    if not isinstance(layout, TextLayout) or sum(map(len, layout.texts)) <= LONG_TEXT:
        return []
    shares = Spectrum(terms, len(layout.spans)).shapley()
    sentences = [
        Sentence(group, float(sum(shares[each.feature] for each in group if each.feature is not None)))
        for group in by_sentence(layout)
    ]
    return sentences if len(sentences) > 1 else []
