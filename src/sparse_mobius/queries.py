"""The only place that calls f: it caches, counts, keeps to the budget and checks the replies."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparse_mobius.arrays import Floats, Indices, Masks, as_keys, row_blocks
from sparse_mobius.states import FEWEST_WITH_UNITS, States, checked_states

SetFunction = Callable[[Masks], ArrayLike]


class BudgetSpentError(RuntimeError):
    """A solver asked for more new masks than the budget has left. None of them was sent."""


@dataclass(frozen=True, eq=False)
class Calls:
    """Masks, packed eight features to a byte, and what f returned for them, in the order asked."""

    n: int
    packed: NDArray[np.uint8]
    values: Floats
    states: Mapping[str, States] = field(default_factory=dict, repr=False)
    """What else f showed of these calls. It is not saved."""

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

    def first(self, count: int) -> Calls:
        states = {name: each.before(count) for name, each in self.states.items()}
        return Calls(self.n, self.packed[:count], self.values[:count], states)

    def masks_at(self, rows: Indices | slice) -> Masks:
        """Some of `masks`, without unpacking the rest."""
        return np.unpackbits(self.packed[rows], axis=1, count=self.n).view(bool)


class Queries:
    def __init__(self, f: SetFunction, n: int, budget: int, earlier: Calls | None = None) -> None:
        """`earlier` calls are reused, and count toward the budget."""
        self.n, self.budget = n, budget
        self._f = f
        self._observe: Callable[[Masks], tuple[ArrayLike, Mapping[str, Any]]] | None = None
        self._states: dict[str, States] = dict(earlier.states) if earlier else {}
        self._cache: dict[bytes, float] = {}
        if earlier is not None:
            self._cache.update(zip(_keys(earlier.packed), earlier.values.tolist(), strict=True))

    def __len__(self) -> int:
        return len(self._cache)

    @property
    def remaining(self) -> int:
        """How many more masks can be asked for: the budget's rest, or all that are left."""
        return max(min(self.budget, 1 << self.n) - len(self), 0)

    def observe(self) -> None:
        """From now on, also keep the states that f offers beside its values."""
        self._observe = getattr(self._f, "observe", None)

    @contextmanager
    def keeping(self, count: int) -> Iterator[None]:
        """Within the block, `count` calls of the budget cannot be spent."""
        self.budget -= count
        try:
            yield
        finally:
            self.budget += count

    def __call__(self, masks: Masks) -> Floats:
        """f on each mask. Only those not asked before are sent, in batches of bounded size."""
        keys = _keys(np.packbits(masks, axis=1))
        new = self._new_rows(keys)
        if len(new) > self.remaining:
            raise BudgetSpentError(f"{len(new)} new masks, with {self.remaining} calls left")
        for block in row_blocks(len(new), self.n):
            rows = new[block]
            values = checked_values(self._send(masks[rows]), masks[rows])
            self._cache.update(zip((keys[row] for row in rows), values.tolist(), strict=True))
        return np.fromiter(map(self._cache.__getitem__, keys), float, len(keys))

    def unseen(self, masks: Masks) -> Masks:
        """The masks that f has not been given, each once, in their order."""
        return masks[self._new_rows(_keys(np.packbits(masks, axis=1)))]

    def calls(self, start: int = 0) -> Calls:
        """Every call so far, or those from the `start`-th on."""
        packed = np.frombuffer(b"".join(islice(self._cache, start, None)), np.uint8)
        values = np.fromiter(islice(self._cache.values(), start, None), float)
        return Calls(
            self.n, packed.reshape(len(values), -(-self.n // 8)), values, {} if start else dict(self._states)
        )

    def _send(self, masks: Masks) -> ArrayLike:
        if self._observe is None:
            return self._f(masks)
        values, states = self._observe(masks)
        for name, array in states.items():
            self._states[name] = checked_states(name, array, len(self), len(masks)).after(
                self._states.get(name)
            )
        return values

    def _new_rows(self, keys: list[bytes]) -> list[int]:
        return list({key: row for row, key in enumerate(keys) if key not in self._cache}.values())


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


def _keys(packed: NDArray[np.uint8]) -> list[bytes]:
    keys: list[bytes] = as_keys(packed).tolist()
    return keys
