"""Calls: every mask that f was given, what it returned, and why it was asked."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sparse_mobius.arrays import Floats, Indices, Masks
from sparse_mobius.states import FEWEST_WITH_UNITS, States


class Reason(IntEnum):
    CHOSEN = 0
    """By a solver, for what it would teach; or by the user."""
    TYPICAL = 1
    """Drawn at random from the weighting. Only these can score a fit."""
    CHECK = 2
    """An end, a test of exactness, or a mask near the input."""


@dataclass(frozen=True, eq=False)
class Calls:
    """Masks, packed eight features to a byte, and what f returned for them, in the order asked."""

    n: int
    packed: NDArray[np.uint8]
    values: Floats
    states: Mapping[str, States] = field(default_factory=dict, repr=False)
    """What else f showed of these calls. It is not saved."""
    reasons: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8), repr=False)
    """A Reason for each call. By default, all were chosen."""
    decisions: Floats | None = field(default=None, repr=False)
    """(calls, 3), NaN where unknown: the predicted label's index; its probability; and the lead of the whole
    input's label over its best rival, which is negative once the label has changed."""
    weighting: str = "uniform"
    """What the typical calls are typical of."""
    noise: float | None = None
    """A call's standard deviation, or None if no mask has been asked twice to find it out."""

    def __post_init__(self) -> None:
        if not len(self.reasons):
            object.__setattr__(self, "reasons", np.full(len(self), Reason.CHOSEN, np.uint8))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def units(self) -> States | None:
        """The states of f's units, if it showed them in enough calls to learn from."""
        states = self.states.get("softmax") or self.states.get("mean")
        return states if states and len(states.calls) >= FEWEST_WITH_UNITS else None

    @cached_property
    def masks(self) -> Masks:
        return self.masks_at(slice(None))

    @cached_property
    def sizes(self) -> Indices:
        """How many features each mask keeps."""
        return np.asarray(np.bitwise_count(self.packed).sum(1), np.intp)

    @property
    def typical(self) -> Indices:
        """The rows of the typical calls."""
        return np.flatnonzero(self.reasons == Reason.TYPICAL)

    def masks_at(self, rows: Indices | slice) -> Masks:
        """Some of `masks`, without unpacking the rest."""
        return np.unpackbits(self.packed[rows], axis=1, count=self.n).view(bool)

    def take(self, rows: Indices) -> Self:
        """The calls of some rows, given in rising order."""
        return replace(
            self,
            packed=self.packed[rows],
            values=self.values[rows],
            states={name: each.take(rows) for name, each in self.states.items()},
            reasons=self.reasons[rows],
            decisions=None if self.decisions is None else self.decisions[rows],
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "masks": b64encode(self.packed.tobytes()).decode(),
            "values": self.values.tolist(),
            "reasons": self.reasons.tolist(),
            "decisions": None if self.decisions is None else with_nulls(self.decisions),
            "weighting": self.weighting,
            "noise": self.noise,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any], n: int) -> Self:
        values, decisions, noise = np.array(saved["values"], float), saved["decisions"], saved["noise"]
        return cls(
            n,
            np.frombuffer(b64decode(saved["masks"]), np.uint8).reshape(len(values), -(-n // 8)),
            values,
            reasons=np.array(saved["reasons"], np.uint8).reshape(len(values)),
            decisions=None if decisions is None else np.array(decisions, float).reshape(len(values), 3),
            weighting=str(saved["weighting"]),
            noise=None if noise is None else float(noise),
        )


def with_nulls(array: Floats) -> Any:
    """As lists for JSON, which has no NaN."""
    return np.where(np.isfinite(array), array, np.array(None)).tolist()
