"""Cheaper ways through a forward pass. They stand in for torch's own functions, so no model is changed.

Each is chosen by what torch reports of the processor, and never by a clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode

FEWEST_ROWS = 16
"""For fewer, a matrix product is bound by memory and not by arithmetic."""
_DENSE = (Tensor, torch.nn.Parameter)
"""Quantised weights are subclasses, with kernels of their own."""
_POOLING = (functional.adaptive_avg_pool2d, functional.avg_pool2d, torch.mean, Tensor.mean)


def has_onednn() -> bool:
    available = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return bool(available) and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def onednn_multiplies_faster(packed: bool) -> bool:
    """MKL, which torch multiplies with, is tuned for Intel's processors only.

    On AMD's, oneDNN gains by using AVX-512, and by weights that are `packed` once and not at every product.
    """
    is_amd = "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    return is_amd and (has_onednn() if packed else _has_avx512())


def has_bfloat16() -> bool:
    """In hardware. Emulated, it is several times slower than float32."""
    native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return _has_avx512() and native and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _has_avx512() -> bool:
    return has_onednn() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def has_tf32(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


@dataclass(frozen=True)
class Plan:
    first_token_from: int | None = None
    """The linear layers from this one on follow the last attention, and matter for the first token alone."""
    before_attention: int = 0
    """So many linear layers read embeddings, of which a place has only two: kept and hidden."""
    norms: dict[Tensor, dict[str, Any]] = field(default_factory=dict)
    """The batch norms to fold into convolutions, by the convolution's weight."""
    onednn: bool = False
    """Whether oneDNN does the linear layers."""
    packed: bool = False
    """Whether it does them in float32 from a copy of the weights in its own layout."""


Prepared = dict[tuple[int, bool], tuple[Tensor, Tensor, Tensor]]
"""By a weight's id and whether it is rounded: the weight, its stand-in, and for a convolution the bias of
that, or for a linear layer the weight's signature."""


def still_valid(prepared: Prepared, module: torch.nn.Module) -> Prepared:
    """The linear layers whose weights the user has not changed. Reading them costs far less than packing."""
    own = set(map(id, module.parameters()))
    return {
        key: (weight, packed, signature)
        for key, (weight, packed, signature) in prepared.items()
        if key[0] in own and weight.ndim == 2 and torch.equal(_signature(weight), signature)
    }


def _signature(weight: Tensor) -> Tensor:
    """A projection, since a change through `.data` leaves no other trace."""
    return weight @ torch.arange(1, weight.shape[1] + 1, dtype=weight.dtype, device=weight.device).sin()


class Shortcuts(TorchFunctionMode):
    """One pass by a plan. `rounded` multiplies in bfloat16; the head, which is small, stays in float32."""

    def __init__(self, plan: Plan, prepared: Prepared, rounded: bool = False) -> None:
        super().__init__()
        self._plan, self._prepared, self._rounded = plan, prepared, rounded
        self._linears, self._normalised = 0, None

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.linear:
            return self._linear(*args, **(kwargs or {}))
        if func is torch.conv2d and len(args) == 7 and args[1] in self._plan.norms:
            self._normalised = self._convolution(*args)
            return self._normalised
        if func is functional.batch_norm and args[0] is self._normalised:
            return args[0]
        if self._rounded and func in _POOLING and args and args[0].dtype == torch.bfloat16:
            args = (args[0].float(), *args[1:])
        return func(*args, **(kwargs or {}))

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        start, self._linears = self._plan.first_token_from, self._linears + 1
        if start is not None and self._linears > start and input.ndim == 3:
            input = input[:, :1]  # the residual connection spreads it over the tokens again
        elif (
            self._linears <= self._plan.before_attention
            and input.ndim == 3
            and len(input) > 3
            and input.is_cpu
        ):
            other = (input != input[0]).any(2)
            both = torch.stack([input[0], input[other.byte().argmax(0), torch.arange(input.shape[1])]])
            if torch.equal(_picked(both, other), input):
                return _picked(self._product(both, weight, bias), other)
        return self._product(input, weight, bias)

    def _product(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        large = input.ndim > 2 and input.shape[:-1].numel() >= FEWEST_ROWS and type(weight) in _DENSE
        lasting = isinstance(weight, torch.nn.Parameter)  # and not made for this pass
        onednn = self._rounded or (self._plan.onednn and (lasting or not self._plan.packed))
        if not (large and onednn and input.dtype == torch.float32):
            return functional.linear(input, weight, bias)
        if (self._rounded or self._plan.packed) and weight.ndim == 2:
            key, dtype = (id(weight), self._rounded), torch.bfloat16 if self._rounded else torch.float32
            if (prepared := self._prepared.get(key)) is None:
                packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), None)
                prepared = weight, packed, _signature(weight)
                if lasting:
                    self._prepared[key] = prepared
            input, weight, bias = input.to(dtype), prepared[1], None if bias is None else bias.to(dtype)
        result: Tensor = torch.ops.mkldnn._linear_pointwise(input.contiguous(), weight, bias, "none", [], "")
        return result.float()

    def _convolution(
        self, input: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, *rest: Any
    ) -> Any:
        onednn = input.is_cpu and weight.dtype == torch.float32 and has_onednn()
        dtype = torch.bfloat16 if self._rounded else weight.dtype
        if (key := (id(weight), self._rounded)) not in self._prepared:
            norm = self._plan.norms[weight]
            statistics = (norm[name] for name in ("mean", "variance", "eps", "weight", "bias"))
            folded, shift = (each.to(dtype) for each in fuse_conv_bn_weights(weight, bias, *statistics))
            if onednn:
                # Without the input's size, the layout can be one that each pass has to convert again.
                size = list(input.shape)
                folded = torch.ops.mkldnn._reorder_convolution_weight(folded, padding, stride, *rest, size)
            self._prepared[key] = weight, folded, shift
        _, weight, bias = self._prepared[key]
        if not onednn:
            return torch.conv2d(input, weight, bias, stride, padding, *rest)
        input = input.to(dtype, memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(
            input, weight, bias, padding, stride, *rest, "none", [], ""
        )


def _picked(both: Tensor, second: Tensor) -> Tensor:
    """(batch, tokens, width), from (2, tokens, width) and which of the two each row has at each token."""
    return both[second.long(), torch.arange(both.shape[1])]


class OtherTokensSpoilt(TorchFunctionMode):
    """Makes all tokens but the first NaN from some linear layer on. A finite output needs none of them."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self._left = start

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is functional.linear:
            self._left -= 1
            if self._left < 0 and result.ndim == 3:
                result[:, 1:] = torch.nan
        return result
