"""From a classifier's raw outputs to one number: which label, and on what scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import Literal

import numpy as np

from mobius_models.arrays import Floats, Masks

Kind = Literal["softmax", "sigmoid", "distribution", "probabilities", "scores"]
"""What outputs are: logits of rival classes or of independent labels, the probabilities of either, or
plain numbers."""

SCALES = ("log-odds", "probability", "logit", "raw")
ZERO = 2.0**-53
"""Stands for a probability of exactly 0. It is the least that 1 - p can be, short of 0."""
LABELS_LISTED = 30


@dataclass(frozen=True)
class Readout:
    """(batch, classes) raw outputs -> (batch,) values of class `index` on `scale`."""

    kind: Kind
    index: int
    scale: str

    @classmethod
    def choose(cls, kind: Kind, classes: int, index: int, scale: str | None) -> Readout:
        if scale is None:
            lone_logit = kind == "sigmoid" and classes == 1
            scale = "raw" if kind == "scores" else "logit" if lone_logit else "log-odds"
        elif kind == "scores" and scale != "raw":
            raise ValueError(f'scale must be "raw" for a regression model; got {scale!r}')
        elif scale == "logit" and kind in ("distribution", "probabilities"):
            raise ValueError('scale="logit" needs logits, and the model gives probabilities: use "log-odds"')
        return cls(kind, index, scale)

    def __call__(self, outputs: Floats) -> Floats:
        logits = self.kind in ("softmax", "sigmoid")
        if self.scale in ("raw", "logit") or (self.scale == "probability" and not logits):
            return outputs[:, self.index].copy()
        log_odds = self._log_odds(outputs)
        return log_odds if self.scale == "log-odds" else np.exp(-np.logaddexp(0, -log_odds))

    def _log_odds(self, outputs: Floats) -> Floats:
        own, rivals = outputs[:, self.index], np.delete(outputs, self.index, axis=1)
        if self.kind == "sigmoid":
            return own.copy()
        if self.kind == "softmax":
            top = rivals.max(1)
            return np.asarray(own - top - np.log(np.exp(rivals - top[:, None]).sum(1)))
        # The rivals' sum keeps digits that 1 - p has lost.
        rest = rivals.sum(1) if self.kind == "distribution" else 1 - own
        return np.asarray(np.log(np.where(own > 0, own, ZERO)) - np.log(np.where(rest > 0, rest, ZERO)))


def infer_kind(outputs: Floats, scale: str | None, logits: bool) -> Kind:
    """What a model that does not say so returns. `logits` is whether that is the likelier thing."""
    if outputs.shape[1] > 1 and fits("distribution", outputs, slack=1e-3).all():
        return "distribution"
    if scale in ("log-odds", "probability") and fits("probabilities", outputs).all() and not logits:
        return "probabilities"
    if logits or scale not in (None, "raw"):
        return "softmax" if outputs.shape[1] > 1 else "sigmoid"
    return "scores"


def fits(kind: Kind, outputs: Floats, slack: float = 0.05) -> Masks:
    """Whether each row can be of this kind."""
    if kind not in ("distribution", "probabilities"):
        return np.ones(len(outputs), bool)
    in_range = ((outputs >= -1e-6) & (outputs <= 1 + 1e-6)).all(1)
    return np.asarray(in_range & ((kind == "probabilities") | (np.abs(outputs.sum(1) - 1) <= slack)))


def name_outputs(labels: Sequence[str] | None, classes: int) -> list[str]:
    if labels is None:
        return ["output"] if classes == 1 else [f"class {index}" for index in range(classes)]
    if classes == 1 and len(labels) == 2:
        return [labels[1]]  # a binary classifier's one score speaks for its second class
    if len(labels) != classes:
        raise ValueError(f"labels must name each of the model's {classes} outputs; got {len(labels)} labels")
    return list(labels)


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
