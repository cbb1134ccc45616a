"""From one recorded pass to a few numbers for each token or image cell."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from mobius_models.arrays import Masks
from mobius_models.insides.recorder import PooledLinear, Recorder
from mobius_models.rivals import Rivals
from mobius_models.scales import Readout

MAX_UNITS = 1024
VALUE_COMPONENTS = 4
VALUE_SPREAD = 0.3
"""Of the values, relative to the scores, which say more of what a token depends on."""
DROPPED_SCORE = -6.0
"""The log of the attention that stands for none, relative to an even share."""


class Reader(ABC):
    pooling: str
    """How the units pool, in the engine's words."""

    @abstractmethod
    def read(self, recorder: Recorder, batch: int, present: Masks | None) -> Tensor | None:
        """(batch, units, ...), or None if the pass was not of this kind.

        `present` says which tokens each row kept, where hidden ones are dropped.
        """

    @abstractmethod
    def reduce(self, states: Tensor) -> Tensor:
        """Fewer numbers a unit. The first states given fix how."""


class AttentionReader(Reader):
    """In each head of the last layers: the log of the attention that a token receives, then its value."""

    pooling = "softmax"

    def __init__(self) -> None:
        self._projection: tuple[Tensor, Tensor] | None = None

    def read(self, recorder: Recorder, batch: int, present: Masks | None) -> Tensor | None:
        layers = [
            layer for layer in recorder.attention if layer.values.shape == recorder.attention[-1].values.shape
        ]
        if not layers:
            return None
        rows, _, keys, _ = layers[0].values.shape
        if rows != batch or keys > MAX_UNITS or (present is not None and keys != present.sum(1).max()):
            return None
        device = layers[0].values.device
        lengths = torch.tensor([keys] * rows if present is None else present.sum(1), device=device)[
            :, None, None
        ]
        filled = torch.arange(keys, device=device) < lengths  # the rest is padding
        share = filled / lengths

        def averaged(weights: Tensor) -> Tensor:
            return (share[:, None] @ weights)[:, :, 0] if weights.shape[2] == keys else weights.mean(2)

        received = torch.cat([averaged(layer.weights()) for layer in layers], 1)
        values = torch.cat([layer.values for layer in layers], 1).float()
        values = values.repeat_interleave(received.shape[1] // values.shape[1], 1)
        scores = (received * lengths).log().clamp(min=2 * DROPPED_SCORE)
        states = torch.cat(
            [(scores - (scores * share).sum(2, keepdim=True))[..., None], values], 3
        ).transpose(1, 2)
        if present is None:
            return states
        in_place = states.new_zeros(*present.shape, *states.shape[2:])
        in_place[..., 0] = DROPPED_SCORE
        in_place[torch.from_numpy(present).to(device)] = states[filled[:, 0]]
        return in_place

    def reduce(self, states: Tensor) -> Tensor:
        scores, values = states[..., :1], states[..., 1:]
        if self._projection is None:
            # Keep the directions in which each head's pooled value varies.
            pooled = torch.einsum("buh,buhw->hbw", scores[..., 0].softmax(1), values)
            centre = pooled.mean(1, keepdim=True)
            basis = torch.linalg.svd(pooled - centre, full_matrices=False).Vh[:, :VALUE_COMPONENTS]
            spread = torch.einsum("buhw,hcw->buhc", values, basis).var(0, correction=0).sum(2).mean()
            size = (
                VALUE_SPREAD
                * (scores.var(0, correction=0).mean().clamp(min=1e-4) / spread.clamp(min=1e-12)).sqrt()
            )
            self._projection = basis * size, torch.einsum("hbw,hcw->hc", centre, basis * size)
        basis, centre = self._projection
        return torch.cat([scores, torch.einsum("buhw,hcw->buhc", values, basis) - centre], 3)


class ClassMapReader(Reader):
    """Each cell's share of the logits, in a network that ends in average pooling and a linear layer."""

    pooling = "mean"

    def __init__(self, head: PooledLinear, readout: Readout, rivals: Rivals | None) -> None:
        self._weight, self._bias = head.weight.detach().float(), head.bias.detach().float()
        self._target, self._rivals = readout.index, rivals
        if (rival := readout.rival) is not None:
            self._weight, self._bias = self._weight - self._weight[rival], self._bias - self._bias[rival]

    def read(self, recorder: Recorder, batch: int, present: Masks | None) -> Tensor | None:
        head = recorder.pooled_linear()
        return None if head is None or len(head.cells) != batch else head.cells

    def reduce(self, states: Tensor) -> Tensor:
        columns, rest = np.array([self._target]), np.zeros((len(states), 0))
        if self._rivals:
            logits = (states.mean(1) @ self._weight.T + self._bias).cpu().double().numpy()
            columns, rest = self._rivals.columns(logits), self._rivals.rest(logits)
        shares = states @ self._weight[columns.tolist()].T + self._bias[columns.tolist()]
        return torch.cat(
            [shares, torch.from_numpy(rest).to(shares)[:, None].expand(-1, states.shape[1], -1)], 2
        )
