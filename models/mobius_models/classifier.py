"""The two things that a kind of model provides: a Classifier, and one input of it that can be masked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from torch.nn import Module

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.layout import Layout
from mobius_models.scales import SCALES, Kind

AfterBatch = Callable[[Indices], object]
"""Told, after each batch, which rows of the masks were in it."""


@dataclass(frozen=True)
class Options:
    """How to load and call a model; `MobiusExplainer` describes each field."""

    labels: tuple[str, ...] | None = None
    scale: str | None = None
    hide: str | None = None
    device: str | None = None
    trust_remote_code: bool = False
    attention_model: str | None = None
    candidate_labels: tuple[str, ...] | None = None
    hypothesis_template: str | None = None
    multi_label: bool | None = None

    def __post_init__(self) -> None:
        if self.scale not in (None, *SCALES):
            raise ValueError(f"scale must be one of {', '.join(map(repr, SCALES))}; got {self.scale!r}")
        if not isinstance(self.hide, str | None):
            raise TypeError(f'hide must be a string, such as "drop", "[MASK]" or "blur"; got {self.hide!r}')


class MaskedInput(ABC):
    """One input, cut into features, and the model that reads it."""

    layout: Layout
    positions: Floats
    """(n,) or (n, 2): where the features lie, neighbours being about 1 apart."""
    module: Module | None = None
    """The torch module that is called, if any."""
    token_features: Indices | None = None
    """Each token's feature, or -1 for none, where the model reads one sequence of tokens."""

    @abstractmethod
    def outputs(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        """(batch, classes): the model's raw outputs on one or more masks."""

    def describe(self, mask: Masks) -> str:
        """The masked input, for an error message."""
        kept = np.array2string(np.flatnonzero(mask), separator=", ", threshold=20)
        return f"the input that keeps features {kept}"


class Classifier(ABC):
    name: str = ""
    labels: Sequence[str] | None = None
    kind: Kind | None = None
    """What the outputs are, or None where that has to be told from their values."""
    module: Module | None = None

    @abstractmethod
    def mask(self, x: Any, features: Any) -> MaskedInput:
        """Cut an input into features."""

    def identity(self) -> dict[str, Any]:
        """JSON values that tell this model from another."""
        return {"name": self.name, "labels": None if self.labels is None else list(self.labels)}
