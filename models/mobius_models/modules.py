"""Calling a torch module: in batches, on its own device, and leaving it as it was found."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from itertools import chain
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.batching import Batcher
from mobius_models.classifier import AfterBatch, Classifier, MaskedInput, Options
from mobius_models.scales import Kind

CPU_TOKENS = 2048
GPU_TOKENS = (8192, 262_144)
"""A batch's size on a GPU at first, and at most."""

_locks: WeakKeyDictionary[torch.nn.Module, RLock] = WeakKeyDictionary()


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients, for one thread at a time. Each submodule gets its own mode back."""
    with _locks.setdefault(module, RLock()):
        training = [part for part in module.modules() if part.training]
        try:
            if training:
                module.eval()
            # Not inference mode: a tensor that the module cached there could never be trained with.
            with torch.no_grad():
                yield
        finally:
            for part in training:
                part.training = True


def placement(module: torch.nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where a module takes its inputs, and in what precision."""
    tensors = chain(module.parameters(), module.buffers())
    first = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
    # Offloaded weights are fetched by hooks, which also move the inputs.
    return torch.device("cpu") if first.is_meta else first.device, first.dtype


class ModuleClassifier(Classifier):
    module: torch.nn.Module

    def __init__(self, module: torch.nn.Module, options: Options) -> None:
        self.module, self.options = module, options
        self.name, self.labels = type(module).__name__, options.labels
        self.config: Any = getattr(module, "config", None)
        if isinstance(module, torch.nn.Sequential) and isinstance(module[-1], torch.nn.Sigmoid):
            self.kind = "probabilities"
        if self.config is not None and hasattr(self.config, "id2label"):
            self.name = self.config.name_or_path or self.name
            self.labels = self.labels or [str(label) for _, label in sorted(self.config.id2label.items())]
            self.kind = _head_kind(self.config)
        self._batchers: dict[torch.device, Batcher] = {}

    def batcher(self, device: torch.device) -> Batcher:
        fresh = Batcher(CPU_TOKENS) if device.type == "cpu" else Batcher(*GPU_TOKENS)
        return self._batchers.setdefault(device, fresh)

    def calling(self) -> AbstractContextManager[None]:
        """The state in which the module is called."""
        return evaluating(self.module)

    def identity(self) -> dict[str, Any]:
        digest = sha256()
        for weights in self.module.parameters():
            if not weights.is_meta:
                sample = weights.detach().flatten()[:: max(weights.numel() // 256, 1)]
                digest.update(sample.float().cpu().numpy().tobytes())
        return {**super().identity(), "outputs": self.kind, "weights": digest.hexdigest()[:16]}


class ModuleInput(MaskedInput):
    module: torch.nn.Module
    squashed = False

    def __init__(self, classifier: ModuleClassifier) -> None:
        self.classifier, self.module = classifier, classifier.module

    @abstractmethod
    def groups(self, masks: Masks) -> Iterator[tuple[Indices, int]]:
        """Rows whose inputs have one shape, and the cost of each in tokens."""

    @abstractmethod
    def inputs(self, masks: Masks, device: torch.device, dtype: torch.dtype) -> dict[str, Any] | torch.Tensor:
        """The module's keyword arguments, or its one argument, for masks of one group."""

    def present(self, masks: Masks) -> Masks | None:
        """Which tokens each row keeps, where hiding one takes it out of the sequence."""
        return None

    def outputs(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        order, results = [], []
        device, dtype = placement(self.module)
        batcher = self.classifier.batcher(device)
        with self.classifier.calling():
            for group, cost in self.groups(masks):
                for rows, result in batcher.run(group, cost, lambda r: self.forward(masks[r], device, dtype)):
                    order.append(rows)
                    results.append(result)
                    after_batch(rows, result)
        return np.concatenate(results)[np.argsort(np.concatenate(order))]

    def forward(self, masks: Masks, device: torch.device, dtype: torch.dtype) -> Floats:
        """The one place where a batch of masks goes through a torch module."""
        inputs = self.inputs(masks, device, dtype)
        reply = self.module(**inputs) if isinstance(inputs, dict) else self.module(inputs)
        scores = reply.get("logits") if isinstance(reply, Mapping) else getattr(reply, "logits", reply)
        if isinstance(scores, tuple | list):
            scores = scores[0]
        if not isinstance(scores, torch.Tensor) or scores.shape[:1] != (len(masks),) or not _flat(scores):
            got = f"shape {tuple(scores.shape)}" if isinstance(scores, torch.Tensor) else type(reply).__name__
            raise ValueError(f"the model must be a classifier, giving (batch, classes) scores; got {got}")
        return scores.cpu().double().numpy().reshape(len(masks), -1)


def _flat(scores: torch.Tensor) -> bool:
    return all(size == 1 for size in scores.shape[2:])


def _head_kind(config: Any) -> Kind:
    """As Hugging Face's pipelines read a configuration."""
    if config.problem_type == "regression":
        return "scores"
    independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
    return "sigmoid" if independent else "softmax"
