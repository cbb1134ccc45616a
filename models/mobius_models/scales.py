"""From a classifier's raw outputs to one number: which label, and on what scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import Literal

import numpy as np

from mobius_models.arrays import Floats, Masks

Kind = Literal["softmax", "sigmoid", "distribution", "probabilities", "scores", "answer"]
"""What outputs are: logits of rival classes or of independent labels, the probabilities of either, or
plain numbers. An "answer" is its log-odds, then a score that is the higher where another answer wins."""

SCALES = ("log-odds", "probability", "logit", "raw")
ZERO = 2.0**-53
"""Stands for a probability of exactly 0. It is the least that 1 - p can be, short of 0."""
LABELS_LISTED = 30


@dataclass(frozen=True)
class Readout:
    """(batch, classes) raw outputs -> (batch,) values on `scale` of class `index`, or of it over `rival`."""

    kind: Kind
    index: int
    scale: str
    rival: int | None = None

    def __post_init__(self) -> None:
        if self.kind == "scores" and self.scale != "raw":
            raise ValueError(f'scale must be "raw" for a regression model; got {self.scale!r}')
        if self.scale == "logit" and self.of_probabilities:
            raise ValueError('scale="logit" needs logits, and the model gives probabilities: use "log-odds"')

    @property
    def of_probabilities(self) -> bool:
        return self.kind in ("distribution", "probabilities")

    @property
    def of_rivals(self) -> bool:
        return self.kind in ("softmax", "distribution")

    def __call__(self, outputs: Floats) -> Floats:
        values = outputs
        if self.scale == "probability":
            values = self.probabilities(outputs)
        elif self.scale == "log-odds":
            values = self.logits(outputs)
        own = values[:, self.index]
        if self.rival is not None:
            return own - values[:, self.rival]
        if self.scale == "log-odds" and self.of_rivals:
            return own - log_total(np.delete(values, self.index, axis=1))[:, 0]
        return own.copy()

    def logits(self, outputs: Floats) -> Floats:
        if not self.of_probabilities:
            return outputs
        # Among rivals, the others' sum keeps digits that 1 - p has lost.
        return _log(outputs) if self.of_rivals else _log(outputs) - _log(1 - outputs)

    def probabilities(self, outputs: Floats) -> Floats:
        if self.kind == "softmax":
            return np.exp(outputs - log_total(outputs))
        if self.kind == "answer":
            return np.asarray(np.exp(-np.logaddexp(0, outputs[:, :1] * [-1, 1])))
        if self.kind == "sigmoid":
            return np.asarray(np.exp(-np.logaddexp(0, -outputs)))
        return as_shares(outputs) if self.of_rivals else outputs

    def certain(self, outputs: Floats) -> Masks:
        """Which rows of probabilities have infinite log-odds."""
        own = outputs[:, [self.index] if self.rival is None else [self.index, self.rival]]
        if not self.of_rivals:
            return np.asarray(((own <= 0) | (own >= 1)).any(1))
        return np.asarray((own <= 0).any(1) | ((outputs > 0).sum(1) < 2))

    def decisions(self, outputs: Floats, predicted: int | None = None) -> Floats:
        """(batch, 3): the label predicted, its probability, and the lead of `predicted` over its best rival.

        A lone output decides between its label, 0, and the opposite, 1.
        """
        as_given = self.of_probabilities and self.scale != "log-odds"  # they may be too coarse for logs
        scores, shares = outputs if as_given else self.logits(outputs), self.probabilities(outputs)
        if outputs.shape[1] == 1:
            scores = np.hstack([scores, 1 - scores if as_given else np.zeros_like(scores)])
            shares = np.hstack([shares, 1 - shares])
        top = scores.argmax(1)
        predicted = int(top[0]) if predicted is None else predicted
        lead = scores[:, predicted] - np.delete(scores, predicted, axis=1).max(1)
        top = np.where(lead >= 0, predicted, top)  # a tie changes no label
        share = np.full(len(top), np.nan) if self.kind == "scores" else shares[np.arange(len(top)), top]
        return np.stack([top, share, lead], axis=1)


def log_total(logits: Floats) -> Floats:
    """(batch, 1): each row's log-sum-exp."""
    top = logits.max(1, keepdims=True)
    return np.asarray(top + np.log(np.exp(logits - top).sum(1, keepdims=True)))


def as_shares(outputs: Floats) -> Floats:
    """Rows of percentages as probabilities. Other rows stay as they are."""
    return outputs / np.where(np.abs(outputs.sum(1, keepdims=True) - 100) <= 2, 100, 1)


def _log(probabilities: Floats) -> Floats:
    return np.log(np.where(probabilities > 0, probabilities, ZERO))


def name_outputs(labels: Sequence[str] | None, classes: int) -> list[str]:
    if labels is None:
        return ["output"] if classes == 1 else [f"class {index}" for index in range(classes)]
    if classes == 1 and len(labels) == 2:
        return [labels[1]]  # a binary classifier's one score speaks for its second class
    if len(labels) != classes:
        raise ValueError(f"labels must name each of the model's {classes} outputs; got {len(labels)} labels")
    return list(labels)


def find_targets(target: object, labels: Sequence[str]) -> tuple[int, int | None]:
    """The index of a label, and that of its rival where `target` is a pair."""
    if not isinstance(target, tuple | list):
        return find_target(target, labels), None
    indices = [find_target(each, labels) for each in target]
    if len(indices) != 2 or indices[0] == indices[1]:
        raise ValueError(f"target must be one label, or a pair of two different ones; got {target!r:.80}")
    return indices[0], indices[1]


def find_target(target: object, labels: Sequence[str]) -> int:
    """The index of a label, given as an index, as written, in any case, or as one of its synonyms."""
    if isinstance(target, bool) or not isinstance(target, str | Integral):
        raise TypeError(f"target must be a label or an index; got {target!r}")
    if isinstance(target, str):
        wanted = target.strip().casefold()
        for matches in (
            [i for i, label in enumerate(labels) if label == target],
            [i for i, label in enumerate(labels) if label.casefold() == wanted],
            [i for i, label in enumerate(labels) if wanted in map(str.strip, label.casefold().split(","))],
        ):
            if len(matches) == 1:
                return matches[0]
            if matches:
                listed = "; ".join(f"{i} for {labels[i]!r}" for i in matches)
                raise ValueError(f"target {target!r} fits several labels, so give its index: {listed}")
    if str(target).isdecimal() and int(target) < len(labels):
        return int(target)
    listed = ", ".join(map(repr, labels[:LABELS_LISTED]))
    if len(labels) > LABELS_LISTED:
        nearest = get_close_matches(str(target), labels, n=5, cutoff=0)
        listed = f"{len(labels):,} in all, the nearest being {', '.join(map(repr, nearest))}"
    raise ValueError(
        f"unknown target {target!r}: give an index from 0 to {len(labels) - 1} or one of the labels: {listed}"
    )
