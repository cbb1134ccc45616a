"""What f may show of a call beside its value.

The bayes solver learns from them. States map some of these names, each of which says how its array pools, to
an array with a row for each mask:

- "logits", (masks, classes): f is the log-odds of column 0 against the others.
- "mean", (masks, units, width): f depends on the mean over units. With "logits", that mean is the logits.
- "softmax", (masks, units, groups, 1 + width): in each group, f depends on the mean over units of the last
  `width` numbers, weighted by the softmax of the first.

A unit is any part of the model that depends on few features, which makes it far easier to learn than f.
A row that holds NaN means that nothing was seen of that call.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparse_mobius.arrays import Indices

DIMENSIONS = {"logits": 2, "mean": 3, "softmax": 4}
FEWEST_WITH_UNITS = 8
CALLS_WITH_UNITS = 1024
"""Units are learned from at most this many calls, so no more are kept."""


@dataclass(frozen=True)
class States:
    name: str
    calls: Indices
    """The number of the call that each row of `array` is from."""
    array: NDArray[Any]

    def after(self, earlier: States | None) -> States:
        if earlier is None:
            return self
        if earlier.array.shape[1:] != self.array.shape[1:]:
            raise ValueError(
                f"{self.name!r} changed shape from {earlier.array.shape[1:]} to {self.array.shape[1:]}"
            )
        room = None if self.name == "logits" else max(CALLS_WITH_UNITS - len(earlier.calls), 0)
        if room == 0:
            return earlier
        calls = np.concatenate([earlier.calls, self.calls[:room]])
        return States(self.name, calls, np.concatenate([earlier.array, self.array[:room]]))

    def take(self, rows: Indices) -> States:
        """Those of some calls, given in rising order, and numbered anew."""
        kept = np.isin(self.calls, rows)
        return States(self.name, rows.searchsorted(self.calls[kept]), self.array[kept])


def checked_states(name: str, reply: ArrayLike, first_call: int, count: int) -> States:
    if name not in DIMENSIONS:
        raise ValueError(f"f.observe must name its states {', '.join(map(repr, DIMENSIONS))}; got {name!r}")
    array = np.asarray(reply)
    if array.ndim != DIMENSIONS[name] or len(array) != count or 0 in array.shape:
        raise ValueError(
            f"{name!r} must have {DIMENSIONS[name]} axes and {count} rows; got shape {array.shape}"
        )
    seen = np.flatnonzero(np.isfinite(array).reshape(count, -1).all(1))
    return States(name, first_call + seen, array if len(seen) == count else array[seen])
