"""Watch a forward pass for attention and for average pooling, whatever the architecture.

The recorder sees torch's own functions as they are called, in this thread only. It adds no hook to the
model and changes no result.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

LAYERS = 2


@dataclass(frozen=True)
class Attention:
    weights: Callable[[], Tensor]
    """(batch, heads, queries, keys). Worked out only for the layers that turn out to be the last."""
    values: Tensor
    """(batch, heads, keys, width)"""


@dataclass(frozen=True)
class PooledLinear:
    """A linear layer that was given the mean of some cells."""

    cells: Tensor
    """(batch, cells, channels)"""
    weight: Tensor
    bias: Tensor


class Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._watchers: dict[Any, Callable[..., None]] = {
            functional.scaled_dot_product_attention: self._fused_attention,
            functional.linear: self._linear,
            **dict.fromkeys((functional.softmax, torch.softmax, Tensor.softmax), self._softmax),
            **dict.fromkeys((torch.matmul, Tensor.matmul, Tensor.__matmul__, torch.bmm), self._product),
            **dict.fromkeys((torch.mean, Tensor.mean, functional.avg_pool2d), self._mean),
            **dict.fromkeys((functional.adaptive_avg_pool1d, functional.adaptive_avg_pool2d), self._mean),
        }
        self.layers = LAYERS
        """How many attention layers to hold. With more than a pass has, an earlier pass would show."""
        self.clear()

    def clear(self) -> None:
        self.attention: deque[Attention] = deque(maxlen=self.layers)
        self._weights: Tensor | None = None
        self._cells: Tensor | None = None
        self._head: tuple[Tensor, Tensor, Tensor | None] | None = None

    def pooled_linear(self) -> PooledLinear | None:
        """The pass's last linear layer, if its input was the last average."""
        if self._cells is None or self._head is None:
            return None
        given, weight, bias = self._head
        cells = self._cells.flatten(2).mT.float()
        mean = cells.mean(1)
        if given.shape != mean.shape or (given - mean).abs().max() > 0.02 * mean.abs().max():
            return None
        return PooledLinear(cells, weight, weight.new_zeros(len(weight)) if bias is None else bias)

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if watcher := self._watchers.get(func):
            watcher(result, *args, **(kwargs or {}))
        return result

    def _fused_attention(
        self,
        result: Tensor,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        **_: Any,
    ) -> None:
        def weights() -> Tensor:
            keys = key.float().repeat_interleave(query.shape[1] // key.shape[1], 1)
            scores = query.float() @ keys.mT * (scale or query.shape[-1] ** -0.5)
            mask = torch.ones_like(scores[0, 0], dtype=torch.bool).tril() if is_causal else attn_mask
            if mask is not None:
                scores = scores.masked_fill(~mask, -1e9) if mask.dtype == torch.bool else scores + mask
            return scores.softmax(-1)

        if query.ndim == 4:
            self.attention.append(Attention(weights, value))

    def _softmax(self, result: Tensor, *_: Any, **__: Any) -> None:
        self._weights = result if result.ndim == 4 else None

    def _product(
        self, result: Tensor, left: Tensor | None = None, right: Tensor | None = None, **_: Any
    ) -> None:
        """Eager attention is a softmax, then its product with the values."""
        weights, self._weights = self._weights, None
        if weights is None or left is None or right is None or left.numel() != weights.numel():
            return
        batch, heads, _queries, keys = weights.shape
        if right.shape[:-1] in ((batch, heads, keys), (batch * heads, keys)):
            self.attention.append(Attention(weights.float, right.reshape(batch, heads, keys, -1)))

    def _mean(self, result: Tensor, input: Tensor, *_: Any, **__: Any) -> None:
        if input.ndim > 2 and result.shape[:2] == input.shape[:2] and result.shape[2:].numel() == 1:
            self._cells = input

    def _linear(self, result: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> None:
        self._head = (input, weight, bias)
