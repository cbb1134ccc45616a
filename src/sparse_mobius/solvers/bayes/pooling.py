"""Features for the main process: what the model's units are predicted to pool to, on any mask."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.calls import Calls
from sparse_mobius.solvers.bayes.logits import log_odds
from sparse_mobius.solvers.bayes.tensors import as_tensor
from sparse_mobius.solvers.bayes.units import UnitModel
from sparse_mobius.states import CALLS_WITH_UNITS

READOUT_RIDGE = 0.003


def pooled_features(model: UnitModel, calls: Calls, signs: Tensor) -> tuple[Tensor, Tensor] | tuple[()]:
    """The pooled vector, and f as read from it, for signs whose first rows are those of the calls.

    A call's own states are left out of its features, so that they are as good as those of a new mask.
    """
    states = calls.units
    if states is None:
        return ()
    seen = states.calls[:CALLS_WITH_UNITS]
    order = torch.from_numpy(np.r_[seen, np.delete(np.arange(len(signs)), seen)]).to(signs.device)
    recorded = torch.from_numpy(states.array[: len(seen)]).to(signs.device)
    pool = _SoftmaxPool(recorded) if states.name == "softmax" else _MeanPool(recorded)

    totals = signs.new_zeros(len(signs), pool.states.shape[2])
    signs = signs[order]
    for rows, predicted in model.predict(
        pool.states, pool.importance, signs[: len(seen)], signs[len(seen) :]
    ):
        totals[rows] += pool.summed(predicted)
    pooled = pool.finished(totals)[order.argsort()]

    known = pooled[: len(calls)]
    centre, spread = known.mean(0), known.var(0).sum().sqrt() + 1e-12
    if states.name == "mean" and "logits" in calls.states:
        readout = log_odds(pooled)
    else:
        parts = (pool.summed(part.transpose(0, 1).float()) for part in pool.states.split(16, 1))
        true = pool.finished(reduce(torch.add, parts))
        true = (true - true.mean(0)) / spread
        gram = true.T @ true
        gram.diagonal().add_(READOUT_RIDGE * len(true))
        values = as_tensor(
            (calls.values[seen] - calls.values.mean()) / (calls.values.std() or 1), signs.device
        )
        readout = (pooled - centre) @ torch.linalg.solve(gram, true.T @ values)
    readout = (readout - readout[: len(calls)].mean()) / (readout[: len(calls)].std() + 1e-12)
    return (pooled - centre) / spread, readout[:, None]


class _MeanPool:
    def __init__(self, recorded: Tensor) -> None:
        self.states = recorded
        self.importance = torch.ones_like(recorded[0, :, 0], dtype=torch.float32)

    def summed(self, states: Tensor) -> Tensor:
        return states.sum(0)

    def finished(self, totals: Tensor) -> Tensor:
        return totals / self.states.shape[1]


class _SoftmaxPool:
    def __init__(self, recorded: Tensor) -> None:
        self._groups = recorded.shape[2]
        self.states = recorded.flatten(2)
        self.importance = recorded[..., 0].float().softmax(1).mean((0, 2))

    def summed(self, states: Tensor) -> Tensor:
        """Each group's total weight, then its weighted values, over (units, rows, numbers)."""
        grouped = torch.unflatten(states, 2, (self._groups, -1))
        weights = grouped[..., :1].clamp(-30, 30).exp()
        weighted = grouped * weights
        weighted[..., :1] = weights
        return weighted.sum(0).flatten(1)

    def finished(self, totals: Tensor) -> Tensor:
        grouped = torch.unflatten(totals, 1, (self._groups, -1))
        return (grouped[..., 1:] / grouped[..., :1]).flatten(1)
