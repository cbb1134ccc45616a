"""Put a module in the state for calls, and leave it as it was found."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain
from threading import RLock
from typing import Any, Literal
from weakref import WeakKeyDictionary

import torch

_locks: WeakKeyDictionary[torch.nn.Module, RLock] = WeakKeyDictionary()
_precision_lock = RLock()


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients, for one thread at a time. Each submodule gets its own mode back."""
    with _locks.setdefault(module, RLock()):
        # Flags, not eval(): an exported module refuses that, and some adapters merge their weights in it.
        training = [part for part in module.modules() if getattr(part, "training", False)]
        try:
            for part in training:
                part.training = False
            # A compiled module would be compiled again for each shape of batch.
            eager = torch.compiler.set_stance("force_eager") if _compiled(module) else nullcontext()
            # Not inference mode: a tensor that the module cached there could never be trained with.
            with torch.no_grad(), eager:
                yield
        finally:
            for part in training:
                part.training = True


@contextmanager
def cuda_precision(wanted: Literal["ieee", "tf32"]) -> Iterator[None]:
    """How float32 is multiplied. Left alone, torch convolves in TF32, which keeps three digits."""
    backends: Any = torch.backends
    levels = backends, backends.cudnn, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    with _precision_lock, ExitStack() as undo:  # the settings are the whole process's
        # From the top down, since a level that has once been set no longer follows those above it.
        for level in levels:
            if level.fp32_precision != wanted:
                undo.callback(setattr, level, "fp32_precision", level.fp32_precision)
                level.fp32_precision = wanted
        yield


def _compiled(module: torch.nn.Module) -> bool:
    return "torch._dynamo" in sys.modules and any(
        "_orig_mod" in part._modules
        or vars(part).get("_compiled_call_impl")
        or hasattr(vars(part).get("forward"), "_torchdynamo_orig_callable")
        for part in module.modules()
    )


def placement(module: torch.nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where a module takes its inputs, and in what precision."""
    tensors = chain(module.parameters(), module.buffers())
    first = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
    # Offloaded weights are fetched by hooks, which also move the inputs.
    return torch.device("cpu") if first.is_meta else first.device, first.dtype


def is_costly(module: torch.nn.Module, weights: float) -> bool:
    """Whether a call multiplies by at least so many weights. Embeddings are only looked up."""
    tables = {id(part.weight) for part in module.modules() if isinstance(part, torch.nn.Embedding)}
    return sum(tensor.numel() for tensor in module.parameters() if id(tensor) not in tables) >= weights
