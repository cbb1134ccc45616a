"""What the engine asks of f: masks in, values and states out.

f is a plain function of masks, an `Observable`, or an `Oracle`. `sparse_mobius.states` describes the states.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from sparse_mobius.arrays import Floats, Masks

SetFunction = Callable[[Masks], ArrayLike]
Progress = Callable[[int], object]
"""Told how many more masks have been answered, as they are."""
Reply = tuple[ArrayLike, Mapping[str, Any]]


@runtime_checkable
class Observable(Protocol):
    def observe(self, masks: Masks) -> Reply:
        """f's values, and the states that those calls showed."""


@runtime_checkable
class Oracle(Protocol):
    def ask(
        self,
        masks: Masks,
        *,
        insides: bool = False,
        rough: bool = False,
        again: bool = False,
        progress: Progress | None = None,
    ) -> Reply:
        """f's values, and states. A classifier's states include `Calls.decisions`, as "decisions".

        Args:
            insides: the states of units and logits are wanted.
            rough: the values only feed a fit, so a cheaper path that rounds a little will do.
            again: these masks were asked before. They must reach the model, past any cache.
        """


@dataclass(frozen=True)
class _Function:
    f: SetFunction

    def ask(
        self, masks: Masks, *, insides: bool = False, progress: Progress | None = None, **_: bool
    ) -> Reply:
        f = self.f
        reply: Reply = f.observe(masks) if insides and isinstance(f, Observable) else (f(masks), {})
        if progress:
            progress(len(masks))
        return reply


def as_oracle(f: SetFunction | Oracle) -> Oracle:
    if isinstance(f, Oracle):
        return f
    if not callable(f):
        raise TypeError(f"f must be a function of a (batch, n) boolean array; got {type(f).__name__}")
    return _Function(f)


def checked_values(reply: ArrayLike, masks: Masks, source: str = "f") -> Floats:
    """One finite float a mask, or an error that says what `source` gave instead."""
    if hasattr(reply, "detach"):
        reply = reply.detach().cpu().double()  # a torch tensor
    try:
        values = np.asarray(reply)
    except ValueError as error:
        raise ValueError(f"{source} must give one number a mask; got rows of unequal length") from error
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{source} must give real numbers; got {reply!r:.60}")
    if values.shape not in ((len(masks),), (len(masks), 1)):
        raise ValueError(
            f"{source} must give one number a mask, shape ({len(masks)},); got shape {values.shape}"
        )
    values = values.astype(float).ravel()
    if not np.isfinite(values).all():
        row = np.isfinite(values).argmin()
        kept = np.array2string(np.flatnonzero(masks[row]), separator=", ", threshold=20)
        shown = "NaN" if np.isnan(values[row]) else values[row]
        raise ValueError(
            f"{source} gave {shown} for the mask that keeps features {kept}; values must be finite"
        )
    return values
