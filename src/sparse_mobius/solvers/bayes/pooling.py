"""Features for the main process: what the model's units are predicted to pool to, on any mask."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.calls import Calls
from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.logits import log_odds
from sparse_mobius.solvers.bayes.tensors import as_tensor, ridge_operator
from sparse_mobius.solvers.bayes.units import predict_units
from sparse_mobius.states import CALLS_WITH_UNITS


def pooled_features(calls: Calls, signs: Tensor) -> Tensor:
    """The pooled vector and, below it, f as read from it. The first columns of `signs` are the calls'.

    A call's own states are left out of its features, so that they are as good as those of a new mask.
    """
    states = calls.units
    if states is None:
        return signs[:0]
    seen = states.calls[:CALLS_WITH_UNITS]
    order = torch.from_numpy(np.r_[seen, np.delete(np.arange(signs.shape[1]), seen)]).to(signs.device)
    recorded = torch.from_numpy(states.array[: len(seen)]).to(signs.device)
    recorded = recorded if recorded.dtype == torch.float16 else recorded.float()  # half saves memory
    pool = _SoftmaxPool(recorded) if states.name == "softmax" else _MeanPool(recorded)

    signs = signs[:, order]
    totals = signs.new_zeros(pool.states.shape[1], len(order))
    for masks, predicted in predict_units(pool.states, *signs.tensor_split([len(seen)], 1)):
        totals[:, masks] += pool.summed(predicted)
    pooled = pool.finished(totals)[:, order.argsort()]

    known = pooled[:, : len(calls)]
    centre, spread = known.mean(1, keepdim=True), known.var(1).sum().sqrt() + 1e-12
    if states.name == "mean" and "logits" in calls.states:
        readout = log_odds(pooled.T)
    else:
        true = pool.finished(
            reduce(
                torch.add, (pool.summed(part.to(torch.float32, copy=True)) for part in pool.states.split(16))
            )
        )
        true = (true - true.mean(1, keepdim=True)) / spread
        values = as_tensor(
            (calls.values[seen] - calls.values.mean()) / (calls.values.std() or 1), signs.device
        )
        readout = ridge_operator(true.T, constants.READOUT_PENALTY * len(seen)) @ values @ (pooled - centre)
    readout = (readout - readout[: len(calls)].mean()) / (readout[: len(calls)].std() + 1e-12)
    return torch.cat([(pooled - centre) / spread, readout[None]])


class _MeanPool:
    def __init__(self, recorded: Tensor) -> None:
        self.states = recorded.permute(1, 2, 0).contiguous()

    def summed(self, states: Tensor) -> Tensor:
        return states.sum(0)

    def finished(self, totals: Tensor) -> Tensor:
        return totals / len(self.states)


class _SoftmaxPool:
    """A unit's state is the scores of all groups, then each number of their values."""

    def __init__(self, recorded: Tensor) -> None:
        self._groups = recorded.shape[2]
        self.states = recorded.permute(1, 3, 2, 0).flatten(1, 2).contiguous()

    def summed(self, states: Tensor) -> Tensor:
        """Each group's total weight, then its weighted values. This overwrites `states`."""
        grouped = torch.unflatten(states, 1, (-1, self._groups))
        grouped[:, 1:] *= grouped[:, :1].clamp_(-constants.LARGEST_SCORE, constants.LARGEST_SCORE).exp_()
        return states.sum(0)

    def finished(self, totals: Tensor) -> Tensor:
        grouped = torch.unflatten(totals, 0, (-1, self._groups))
        return (grouped[1:] / grouped[:1]).flatten(0, 1)
