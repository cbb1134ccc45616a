"""One model against another: the difference of their outputs, on the same features and label."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mobius_models.arrays import Floats, Indices
from mobius_models.layout import ImageLayout, Span, TextLayout
from mobius_models.oracle import Oracle, States
from mobius_models.text.features import check_count, reading_order
lazy from mobius_models.image.regions import View, resampled

LABELS_LISTED = 6
DIGITS = 11
"""A difference is rounded to this many of the outputs' digits, so that models that agree give exactly 0."""
_UNNAMED = re.compile(r"(?:label_|class )(\d+)|output")


class Difference:
    """f(m) is the first oracle's value minus the second's. It has no label of its own to flip."""

    def __init__(self, first: Oracle, second: Oracle, features: Any) -> None:
        """`features` are those that the second oracle was made with."""
        if first.scale != second.scale:
            raise ValueError(
                f"the models must have one scale to be compared; got {first.scale!r} and {second.scale!r}. "
                "Give both explainers the same scale="
            )
        self.first, self.second = first, second
        self.layout, self.positions = first.layout, first.positions
        self._owners: list[Indices] = [np.arange(first.n), np.arange(second.n)]
        """For each oracle, the shared feature that each of its own belongs to."""
        if isinstance(first.layout, TextLayout) and isinstance(second.layout, TextLayout):
            if first.layout.spans != second.layout.spans:
                self.layout, self._owners = _shared(first.layout, second.layout)
                self.positions = reading_order(self.layout.spans)
        elif view := second.masked.view:
            self._owners[1] = np.unique(view.follow(features))  # its crop may leave regions out
        self.features = self.layout.labels
        self.n = len(self.features)
        self.labels, self.target, self.scale = first.labels, first.target, first.scale
        ours, theirs = (np.array([f.base_value, f.prediction]) for f in (first, second))
        self._decimals = DIGITS - int(np.log10(np.abs([ours, theirs]).max() or 1.0))
        self.base_value, self.prediction = map(float, np.round(ours - theirs, self._decimals))
        self.predicted_label, self.probability = first.predicted_label, first.probability
        self.decision_labels: list[str] = []
        self.mirrored, self.device = first.mirrored and second.mirrored, first.device

    def __repr__(self) -> str:
        return f"Difference(n={self.n}, target={self.target!r}, scale={self.scale!r})"

    def __call__(self, masks: ArrayLike) -> Floats:
        return self.ask(masks)[0]

    def ask(
        self,
        masks: ArrayLike,
        *,
        insides: bool = False,
        rough: bool = False,
        again: bool = False,
        progress: Callable[[int], object] | None = None,
    ) -> tuple[Floats, States]:
        """As `Oracle.ask`. It is never rough: a difference can be smaller than a model's rounding."""
        kept, answers = np.asarray(masks), count(1)
        if kept.ndim != 2 or kept.shape[1] != self.n:
            raise ValueError(f"masks must have shape (batch, {self.n}); got {kept.shape}")

        def tell(answered: int) -> None:
            if progress:  # a call is done when both models have answered
                progress(sum(next(answers) % 2 == 0 for _ in range(answered)))

        ours, theirs = (
            f.ask(kept[:, owners], again=again, progress=tell)[0]
            for f, owners in zip((self.first, self.second), self._owners, strict=True)
        )
        return np.round(ours - theirs, self._decimals), {}

    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(self.first.notes() + self.second.notes()))
        ours, theirs = self.first.predicted_label, self.second.predicted_label
        if _plain(ours) != _plain(theirs):
            notes.append(f"The models disagree: this one says {ours}, and the other says {theirs}.")
        return notes


def difference(first: Oracle, make_second: Callable[[Any, Any], Oracle], features: Any) -> Difference:
    """`make_second(target, features)` gives the other model's oracle of the same input."""
    if isinstance(first.layout, ImageLayout):
        features = _on_the_source(first.layout, first.masked.view)
    second = make_second(None, features)
    places = _match(first.labels, second.labels)
    own = first.index
    target = (places[own[0]], places[own[1]]) if isinstance(own, tuple) else places[own]
    if second.index != target:
        second = make_second(target, features)
    return Difference(first, second, features)


def _plain(label: str) -> str:
    """A label in any case, with one spelling for the names that an unnamed output is given."""
    label = label.strip().casefold()
    unnamed = _UNNAMED.fullmatch(label)
    return f"class {unnamed[1] or 0}" if unnamed else label


def _match(ours: Sequence[str], theirs: Sequence[str]) -> list[int]:
    """Where the second model has each of the first's labels."""
    own, other = list(map(_plain, ours)), list(map(_plain, theirs))
    if own == other:
        return list(range(len(own)))
    if sorted(own) == sorted(other) and len(set(own)) == len(own):
        return [other.index(label) for label in own]
    listed = (", ".join(x[:LABELS_LISTED]) + ", …" * (len(x) > LABELS_LISTED) for x in (ours, theirs))
    raise ValueError(
        "the models' labels differ: one has {}, and the other has {}. ".format(*listed)
        + "If they mean the same, name them alike with labels=[...]"
    )


def _shared(first: TextLayout, second: TextLayout) -> tuple[TextLayout, list[Indices]]:
    """The finest features that both models can hide: they may cut the text, or end it, at other places."""
    spans: list[Span] = []
    owner = {}
    for span in sorted({*first.spans, *second.spans}):
        if spans and spans[-1].overlaps(span):
            spans[-1] = spans[-1]._replace(end=max(spans[-1].end, span.end))
        else:
            spans.append(span)
        owner[span] = len(spans) - 1
    check_count(spans)
    # Spans that the user listed keep their order.
    order = next((each.spans for each in (first, second) if sorted(each.spans) == spans), tuple(spans))
    ranks = np.argsort(reading_order(order))
    unread = (cut for cut in {*first.unread, *second.unread} if not any(map(cut.overlaps, spans)))
    owners = [ranks[[owner[span] for span in each.spans]] for each in (first, second)]
    return replace(first, spans=order, unread=tuple(sorted(unread))), owners


def _on_the_source(layout: ImageLayout, view: View | None) -> Any:
    """The regions on the uncropped image, for a model with another crop. The outer ones reach its edges."""
    if view is None:
        return layout
    nearest = []
    for axis, length in enumerate(view.source_shape):
        places = np.broadcast_to(np.indices(view.source_shape, sparse=True)[axis], view.source_shape)
        seen = resampled(view.follow(places), layout.regions.shape).take(0, axis=1 - axis)
        nearest.append(np.searchsorted(seen, np.arange(length)).clip(max=len(seen) - 1))
    return layout.regions[np.ix_(*nearest)]
