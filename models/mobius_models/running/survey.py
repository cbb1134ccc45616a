"""Watch one plain pass for what it is made of, whatever the architecture."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

SQUASHING = {"sigmoid", "expit", "special_expit", "softmax", "_softmax", "exp", "hardsigmoid", "ndtr", "tanh"}


class Survey(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.squashed = False
        """Whether a sigmoid or its like came after the last layer with weights."""
        self.linears = 0
        self.linears_to_first_attention: int | None = None
        self.linears_to_last_attention: int | None = None
        self.norms: dict[Tensor, dict[str, Any]] = {}
        """By a convolution's weight, the statistics of the batch norm that takes its result."""
        self._convolved: tuple[Tensor, Tensor] | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = (
            getattr(func, "__name__", "").partition(".")[0].removesuffix("_")
        )  # an exported one is "exp.default"
        if name in SQUASHING:
            self.squashed = True
        elif name in ("linear", "conv2d"):
            self.squashed = False
        if func is functional.linear:
            self.linears += 1
        elif func is functional.scaled_dot_product_attention or (name == "softmax" and result.ndim == 4):
            self.linears_to_first_attention = self.linears_to_first_attention or self.linears
            self.linears_to_last_attention = self.linears
        elif func is torch.conv2d and len(args) == 7 and not isinstance(args[4], str):
            self._convolved = args[1], result
        elif func is functional.batch_norm and self._convolved and args[0] is self._convolved[1]:
            if kwargs and not kwargs["training"]:
                self.norms[self._convolved[0]] = {"mean": args[1], "variance": args[2], **kwargs}
            self._convolved = None
        return result
