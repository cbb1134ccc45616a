"""Call a module on tensors. Whatever differs from the plain call of one input is first checked against it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch

from mobius_models.arrays import Floats
from mobius_models.batching import Batcher
from mobius_models.running import shortcuts
from mobius_models.running.shortcuts import OtherTokensSpoilt, Plan, Prepared, Shortcuts
from mobius_models.running.state import cuda_precision, is_costly, placement
from mobius_models.running.survey import Survey
from mobius_models.scores import NoScoresError, find_scores

Inputs = dict[str, Any] | torch.Tensor
Way = Literal["plain", "quick", "rough"]

CPU_TOKENS = 1024
GPU_TOKENS = (8192, 262_144)
"""A batch's size on a GPU at first, and at most."""
WORTH_SHORTCUTS = 2e6
"""With fewer weights, the calls cost no more than the checks of a shortcut."""
MOST_WIDENED = 1e9
"""Half-precision weights get a float32 copy up to this many."""
MOST_PACKED = 2e8
"""Weights are copied into oneDNN's layout up to this many."""
HALF = (torch.bfloat16, torch.float16)


def agree(first: Floats, second: Floats, dtype: torch.dtype = torch.float32) -> bool:
    """Whether two calls' outputs differ by no more than sums in another order would."""
    slack = max(1e-4, 8 * torch.finfo(dtype).eps) * np.abs(second).max() + 1e-7
    return first.shape == second.shape and bool(np.abs(first - second).max() <= slack)


class Runner:
    """For a module as it is placed now. It must be called inside `evaluating`."""

    def __init__(self, module: torch.nn.Module, labels: Sequence[str] | None) -> None:
        self.module, self._labels = module, labels
        self.device, self.own_dtype = placement(module)
        opaque = isinstance(module, torch.fx.GraphModule)
        resident = all(type(w) is torch.nn.Parameter and not w.is_meta for w in module.parameters())
        self._widens = (
            self.own_dtype in HALF and resident and not opaque and not is_costly(module, MOST_WIDENED)
        )
        self.dtype = torch.float32 if self._widens else self.own_dtype
        """Of the calls. Half precision would make terms of its rounding."""
        self._tunable = resident and not opaque and self.dtype == torch.float32
        self._tunable &= is_costly(module, WORTH_SHORTCUTS)
        self._rows = _exported_rows(module)
        on_cpu = self.device.type == "cpu"
        self.batcher = Batcher(CPU_TOKENS) if on_cpu else Batcher(*GPU_TOKENS)
        self.squashed: bool | None = None
        self.plan: Plan | None = None
        self.pads: bool | None = None if self._tunable else False
        """Whether padded inputs may share a batch. None until that is checked."""
        self._positional: int | None = None
        self.batches_checked = False
        self._wide: dict[str, torch.Tensor] = {}
        self._prepared: Prepared = {}
        self._sets_precision = self.device.type == "cuda"

    def precision(self, tf32: bool = False) -> AbstractContextManager[None]:
        return cuda_precision("tf32" if tf32 else "ieee") if self._sets_precision else nullcontext()

    @property
    def has_rough_calls(self) -> bool:
        if self.device.type == "cpu":
            return self._tunable and shortcuts.has_bfloat16()
        return self._tunable and (self._widens or shortcuts.has_tf32(self.device))

    def refresh(self) -> None:
        """Renew the copies of the weights, which the user may have changed since."""
        self._prepared = shortcuts.still_valid(self._prepared, self.module)
        for name, tensor in self._half_tensors() if self._wide else ():
            self._wide[name].data.copy_(tensor)

    def __call__(self, inputs: Inputs, way: Way = "plain") -> Floats:
        if self.squashed is None:
            with Survey() as survey:
                scores = self._run(inputs)
            self.squashed = survey.squashed
            return scores
        if way == "plain" or self.plan is None:
            return self._run(inputs)
        if way == "rough" and self.device.type != "cpu":
            if self._widens:
                return self._run(inputs, widened=False)
            return self._run(inputs, Shortcuts(self.plan, self._prepared), tf32=True)
        return self._run(inputs, Shortcuts(self.plan, self._prepared, rounded=way == "rough"))

    def choose_shortcuts(self, one: Callable[[], Inputs]) -> None:
        """Keep the boldest plan that gives the plain output of one input."""
        if not self._tunable or self.plan is not None:
            return
        with Survey() as survey:
            plain = self._run(one())
        self.squashed = survey.squashed

        def holds(mode: AbstractContextManager[Any]) -> bool:
            with suppress(Exception):  # a model may meet an unexpected shape with any error
                return agree(self._run(one(), mode), plain)
            return False

        weights: dict[torch.Tensor, Any] = {
            weight: norm for weight, norm in survey.norms.items() if isinstance(weight, torch.nn.Parameter)
        }
        packed = not is_costly(self.module, MOST_PACKED)
        onednn = self.device.type == "cpu" and shortcuts.onednn_multiplies_faster(packed)
        kernels = Plan(
            norms=weights,
            before_attention=survey.linears_to_first_attention or 0,
            onednn=onednn,
            packed=onednn and packed,
        )
        plans = [kernels] if kernels != Plan() else []
        if (start := survey.linears_to_last_attention) is not None and holds(OtherTokensSpoilt(start)):
            plans.insert(0, replace(kernels, first_token_from=start))
        self.plan = next((plan for plan in plans if holds(Shortcuts(plan, self._prepared))), Plan())

    def check_batches(self, first: Inputs, second: Inputs, both: Inputs) -> None:
        """Go on one input at a time if the outputs of two depend on their sharing a batch."""
        # A module that is random differs from itself, in a batch or not.
        if not self._batch_agrees(first, second, both) and agree(self(first), self(first), self.dtype):
            self.batcher = Batcher(1)
        self.batches_checked = True

    def check_padding(self, short: Inputs, long: Inputs, both: Inputs) -> None:
        self.pads = self._batch_agrees(short, long, both)

    def _batch_agrees(self, first: Inputs, second: Inputs, both: Inputs) -> bool:
        alone = np.concatenate([self(first, "quick"), self(second, "quick")])
        with suppress(Exception):  # some modules take one input only
            return agree(self(both, "quick"), alone, self.dtype)
        return False

    def _run(
        self,
        inputs: Inputs,
        mode: AbstractContextManager[Any] | None = None,
        widened: bool = True,
        tf32: bool = False,
    ) -> Floats:
        named = inputs if isinstance(inputs, dict) else {"": inputs}
        first = next(iter(named.values()))
        count = len(first["input_ids"] if isinstance(first, dict) else first)
        if self._rows not in (None, count):
            return self._in_exported_batches(inputs, count)
        if not widened:
            named = {k: v.to(self.own_dtype) if _is_float(v) else v for k, v in named.items()}
        try:
            with self.precision(tf32), mode or nullcontext():
                reply = self._reply(named, widened)
        except RuntimeError as error:
            # Torch's older switches, as in cudnn.flags(), cannot be read while the newer ones are set.
            if not (self._sets_precision and "legacy and new APIs" in str(error)):
                raise
            self._sets_precision = False
            return self._run(inputs, mode, widened)
        try:
            return find_scores(reply, count, self._labels)[0]
        except NoScoresError as error:
            raise ValueError(
                f"the model must be a classifier, giving (batch, classes) scores; it gave {error} "
                f"for a batch of {count}"
            ) from None

    def _reply(self, named: dict[str, Any], widened: bool) -> Any:
        """An exported module wants by position just what it was exported with so: find out how many."""
        counts: Sequence[int] = [1 if "" in named else 0]
        if self._positional is not None:
            counts = [self._positional]
        elif isinstance(self.module, torch.fx.GraphModule):
            counts = range(len(named), counts[0] - 1, -1)
        for count in counts:
            args, kwargs = tuple(named.values())[:count], dict(list(named.items())[count:])
            try:
                if self._widens and widened:
                    reply = torch.func.functional_call(self.module, self._widened(), args, kwargs)
                else:
                    reply = self.module(*args, **kwargs)
            except TypeError, ValueError:
                if count == counts[-1]:
                    raise
            else:
                self._positional = count
                return reply
        raise AssertionError

    def _widened(self) -> dict[str, torch.Tensor]:
        self._wide = self._wide or {
            name: torch.nn.Parameter(tensor.float(), requires_grad=False)
            if isinstance(tensor, torch.nn.Parameter)
            else tensor.float()
            for name, tensor in self._half_tensors()
        }
        return self._wide

    def _half_tensors(self) -> list[tuple[str, torch.Tensor]]:
        tensors = chain(self.module.named_parameters(), self.module.named_buffers())
        return [(name, tensor) for name, tensor in tensors if tensor.dtype in HALF]

    def _in_exported_batches(self, inputs: Inputs, count: int) -> Floats:
        size = self._rows or 1
        places = torch.arange(-(-count // size) * size).clamp(max=count - 1).split(size)
        batches = (
            {name: rows[at] for name, rows in inputs.items()} if isinstance(inputs, dict) else inputs[at]
            for at in places
        )
        return np.concatenate([self._run(batch) for batch in batches])[:count]


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _exported_rows(module: torch.nn.Module) -> int | None:
    """The one size of batch that a module takes, if it was exported so."""
    nodes = module.graph.find_nodes(op="placeholder") if isinstance(module, torch.fx.GraphModule) else ()
    shape = getattr(nodes[0].meta.get("val"), "shape", ()) if nodes else ()
    return shape[0] if shape and isinstance(shape[0], int) else None
