"""The only place that calls f: it caches, counts, keeps to the budget and checks the replies."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from sparse_mobius.arrays import Floats, Indices, Masks, as_keys, row_blocks
from sparse_mobius.calls import Calls, Reason
from sparse_mobius.oracle import Oracle, Progress, SetFunction, as_oracle, checked_values
from sparse_mobius.states import States, checked_states

TABLE_FEATURES = 20
"""The most features whose whole table can be asked for."""
PRECISE_FEATURES = 14
"""Up to this many, no call is rough, since the whole table may well be asked for later."""


class BudgetSpentError(RuntimeError):
    """A solver asked for more new masks than the budget has left. None of them was sent."""


class Queries:
    def __init__(
        self,
        f: SetFunction | Oracle,
        n: int,
        budget: int,
        earlier: Calls | None = None,
        *,
        weighting: str = "uniform",
        progress: Progress | None = None,
    ) -> None:
        """`earlier` calls are reused, and count toward the budget."""
        self.n, self.budget, self.noise = n, budget, earlier.noise if earlier else None
        self._f, self._weighting, self._progress = as_oracle(f), weighting, progress
        self._fitting, self._can_be_rough = False, isinstance(f, Oracle) and n > PRECISE_FEATURES
        self._cache: dict[bytes, float] = {}
        self._reasons = bytearray()
        self._decisions: dict[int, Floats] = {}
        """Blocks of them, by the number of their first call."""
        self._states: dict[str, States] = {}
        if earlier:
            earlier = earlier.take(np.sort(np.unique(as_keys(earlier.packed), return_index=True)[1]))
            self._cache.update(zip(as_keys(earlier.packed).tolist(), earlier.values.tolist(), strict=True))
            untypical = (earlier.reasons == Reason.TYPICAL) & (earlier.weighting != weighting)
            self._reasons.extend(np.where(untypical, Reason.CHOSEN, earlier.reasons).tolist())
            self._states = dict(earlier.states)
            if earlier.decisions is not None:
                self._decisions[0] = earlier.decisions

    def __len__(self) -> int:
        return len(self._cache)

    @property
    def remaining(self) -> int:
        """How many more masks can be asked for: the budget's rest, or all that are left."""
        return max(min(self.budget, 1 << self.n) - len(self), 0)

    def table_within(self, calls: int) -> bool:
        """Whether the whole table takes at most this many calls, and the budget allows it."""
        return self.n <= TABLE_FEATURES and 1 << self.n <= min(calls, self.budget)

    def start_fitting(self) -> None:
        """From now on, calls feed a fit: their states are kept, and all but checks may be rough."""
        self._fitting = True

    @contextmanager
    def up_to(self, total: int) -> Iterator[None]:
        """Within the block, the budget ends at this many calls."""
        withheld = max(self.budget - total, 0)
        self.budget -= withheld
        try:
            yield
        finally:
            self.budget += withheld

    def __call__(self, masks: Masks, reason: Reason = Reason.CHOSEN) -> Floats:
        """f on each mask. Only those not asked before are sent, in batches of bounded size."""
        keys = _keys(masks)
        new = self._new_rows(keys)
        if len(new) > self.remaining:
            raise BudgetSpentError(f"{len(new)} new masks, with {self.remaining} calls left")
        for block in row_blocks(len(new), self.n):
            rough = self._fitting and self._can_be_rough and reason != Reason.CHECK
            self._send(masks[new[block]], bytes([reason]) * len(new[block]), rough)
        return np.fromiter(map(self._cache.__getitem__, keys), float, len(keys))

    def at_once(self, parts: Iterable[tuple[Masks, Reason]]) -> None:
        """Ask for all these masks in one batch, however large. The budget must allow it."""
        blocks, reasons = zip(*parts, strict=True)
        masks = np.concatenate(blocks)
        if new := self._new_rows(_keys(masks)):
            self._send(
                masks[new],
                np.array(reasons, np.uint8).repeat(list(map(len, blocks)))[new].tobytes(),
                rough=False,
            )

    def some_of(self, masks: Masks, reason: Reason, count: int | None = None) -> tuple[Masks, Floats]:
        """Ask for the first `count` unseen masks, or as many as the budget allows."""
        new = self.unseen(masks)[: self.remaining if count is None else max(min(count, self.remaining), 0)]
        return new, self(new, reason)

    def fill(self, total: int, draw: Callable[[int], Masks]) -> None:
        """Make typical calls, on masks from `draw`, until there are `total` calls."""
        while (count := min(total - len(self), self.remaining)) > 0:
            self.some_of(draw(2 * count + 64), Reason.TYPICAL, count)

    def again(self, masks: Masks) -> Floats:
        """f once more on masks asked before. This uses up budget, and leaves the first values in place."""
        self.budget -= len(masks)
        return checked_values(self._f.ask(masks.copy(), again=True, progress=self._progress)[0], masks)

    def make_precise(self, rows: Indices | None = None) -> None:
        """Replace these calls, or all, by precise ones. An oracle pays again only for the rough ones."""
        if not (self._can_be_rough and len(self)):
            return
        calls = self.calls()
        rows = np.arange(len(self)) if rows is None else rows
        masks = calls.masks_at(rows)
        reply, states = self._f.ask(masks.copy())
        self._cache.update(zip(_keys(masks), checked_values(reply, masks).tolist(), strict=True))
        if calls.decisions is not None and "decisions" in states:
            calls.decisions[rows] = states["decisions"]
            self._decisions = {0: calls.decisions}

    def unseen(self, masks: Masks) -> Masks:
        """The masks that f has not been given, each once, in their order."""
        return masks[self._new_rows(_keys(masks))]

    def calls(self) -> Calls:
        decisions = np.full((len(self) if self._decisions else 0, 3), np.nan)
        for start, block in self._decisions.items():
            decisions[start : start + len(block)] = block
        return Calls(
            self.n,
            np.frombuffer(b"".join(self._cache), np.uint8).reshape(len(self), -(-self.n // 8)),
            np.fromiter(self._cache.values(), float, len(self)),
            dict(self._states),
            np.array(self._reasons, np.uint8),
            decisions if self._decisions else None,
            self._weighting,
            self.noise,
        )

    def _send(self, masks: Masks, reasons: bytes, rough: bool) -> None:
        reply, states = self._f.ask(masks.copy(), insides=self._fitting, rough=rough, progress=self._progress)
        values = checked_values(reply, masks)
        for name, array in states.items():
            if name != "decisions":
                new = checked_states(name, array, len(self), len(masks))
                self._states[name] = new.after(self._states.get(name))
        if "decisions" in states:
            self._decisions[len(self)] = np.asarray(states["decisions"], float)
        self._cache.update(zip(_keys(masks), values.tolist(), strict=True))
        self._reasons.extend(reasons)

    def _new_rows(self, keys: list[bytes]) -> list[int]:
        first: dict[bytes, int] = {}
        for row, key in enumerate(keys):
            if key not in self._cache:
                first.setdefault(key, row)
        return list(first.values())


def _keys(masks: Masks) -> list[bytes]:
    keys: list[bytes] = as_keys(np.packbits(masks, axis=1)).tolist()
    return keys
