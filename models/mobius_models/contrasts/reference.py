"""An input against a reference: the features are the places where they differ."""

from typing import Any

import numpy as np

from mobius_models.arrays import Floats, Masks
from mobius_models.classifier import AfterBatch, Classifier, MaskedInput, digest
from mobius_models.contrasts.places import Range, differences
from mobius_models.layout import Span, TextLayout
from mobius_models.text.features import SPLITTERS, Texts, as_texts, check_count, reading_order, trimmed

BATCH = 64


def with_reference(classifier: Classifier, reference: Any) -> Classifier:
    """The same model, where hiding a feature puts the reference's words in its place."""
    return _WithReference(classifier, reference)


class _WithReference(Classifier):
    def __init__(self, classifier: Classifier, reference: Any) -> None:
        if not isinstance(reference, str | tuple):
            raise TypeError(
                "reference must be a text, or a (text, text) pair for a pair; images cannot have one. "
                f"Got {reference!r:.60}"
            )
        try:
            self.references = as_texts(reference)
        except (TypeError, ValueError) as error:
            raise type(error)(f"the reference cannot be used: {error}") from None
        self.classifier, self.name, self.module = classifier, classifier.name, classifier.module
        self.labels, self.kind, self.scale = classifier.labels, classifier.kind, classifier.scale
        self.meaning = classifier.meaning

    def mask(self, x: Any, features: Any) -> MaskedInput:
        if not isinstance(x, str | tuple):
            raise TypeError(f"reference= is for texts and pairs of texts, not images; got {x!r:.60}")
        texts = as_texts(x)
        if len(texts) != len(self.references):
            raise TypeError("a pair needs a pair as its reference, and one text needs one text")
        if texts == self.references:
            raise ValueError("the input and its reference do not differ, so there is nothing to explain")
        if not (features is None or (isinstance(features, str) and features in SPLITTERS)):
            raise ValueError(
                "with a reference, the features are the places where the texts differ, so features must be "
                f"one of {', '.join(map(repr, SPLITTERS))}; got {features!r:.60}"
            )
        return _Swaps(self.classifier, texts, self.references, features or "words")

    def answering(self, answer: Any) -> Classifier:
        return _WithReference(self.classifier.answering(answer), _as_input(self.references))

    def announce(self, calls: int) -> str:
        return self.classifier.announce(calls)

    def identity(self) -> dict[str, Any]:
        return self.classifier.identity()


class _Swaps(MaskedInput):
    """Each mask makes a whole text, which the model reads like any other."""

    layout: TextLayout

    def __init__(self, classifier: Classifier, texts: Texts, references: Texts, unit: str) -> None:
        self._classifier = classifier
        self._whole = _unmasked(classifier, texts)
        self._swaps: list[tuple[Span, str]] = []
        """What each hidden feature replaces, and with what. White space is included."""
        spans, replacements = [], []
        for part, (text, reference) in enumerate(zip(texts, references, strict=True)):
            for own, other in differences(text, reference, unit):
                self._swaps.append((Span(part, *own), reference[slice(*other)]))
                span, replacement = _shown(text, own, reference[slice(*other)])
                spans.append(Span(part, *span))
                replacements.append(replacement)
        check_count(spans)
        assert isinstance(self._whole.layout, TextLayout)
        cut = self._whole.layout.unread
        self._unread = sum(any(map(span.overlaps, cut)) for span in spans)
        unread = tuple(stretch for stretch in cut if not any(map(stretch.overlaps, spans)))
        self.layout = TextLayout(texts, tuple(spans), unread, tuple(replacements))
        self.positions, self.module = reading_order(spans), self._whole.module
        self.labels, self.default_target = self._whole.labels, self._whole.default_target

    def outputs(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        score, results = getattr(self._whole, "score", None) or self._one_by_one, []
        for start in range(0, len(masks), BATCH):
            rows = np.arange(start, min(start + BATCH, len(masks)))
            results.append(score([_as_input(self._texts(mask)) for mask in masks[rows]]))
            after_batch(rows, results[-1])
        self.squashed = self._whole.squashed
        return np.concatenate(results)

    def keys(self, masks: Masks) -> list[bytes]:
        question = self._whole.keys(_everything(self._whole))[0]
        return [question + digest(*self._texts(mask)) for mask in masks]

    def describe(self, mask: Masks) -> str:
        return f"the input {_as_input(self._texts(mask))!r:.200}"

    def notes(self) -> list[str]:
        cut = f"The model's limit cuts off {self._unread:,} of the {len(self._swaps):,} places that differ."
        return self._whole.notes() + [cut] * bool(self._unread)

    def _texts(self, mask: Masks) -> Texts:
        pieces: list[list[str]] = [[] for _ in self.layout.texts]
        done = [0] * len(pieces)
        for feature in np.flatnonzero(~mask):
            (part, start, end), words = self._swaps[feature]
            pieces[part] += [self.layout.texts[part][done[part] : start], words]
            done[part] = end
        parts = zip(pieces, self.layout.texts, done, strict=True)
        return tuple("".join(own) + text[at:] for own, text, at in parts)

    def _one_by_one(self, inputs: list[Any]) -> Floats:
        wholes = (_unmasked(self._classifier, as_texts(x)) for x in inputs)
        return np.concatenate([whole.outputs(_everything(whole), lambda *_: None) for whole in wholes])


def _as_input(texts: Texts) -> Any:
    return texts[0] if len(texts) == 1 else texts


def _unmasked(classifier: Classifier, texts: Texts) -> MaskedInput:
    """One feature a text, which is the cheapest to lay out."""
    spans = [Span(part, *trimmed(text, 0, len(text))) for part, text in enumerate(texts)]
    return classifier.mask(_as_input(texts), spans)


def _everything(masked: MaskedInput) -> Masks:
    return np.ones((1, len(masked.positions)), bool)


def _shown(text: str, own: Range, other: str) -> tuple[Range, str]:
    """A place without the white space at its ends, unless that is all that differs."""
    start, end = trimmed(text, *own)
    return (own, other) if text[start:end] == other.strip() else ((start, end), other.strip())
