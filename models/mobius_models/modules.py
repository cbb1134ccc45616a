"""A torch module as a classifier: its masked inputs go through it in batches, on its own device."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np
import torch

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.classifier import AfterBatch, Classifier, MaskedInput, Options
from mobius_models.running.runner import HALF, Inputs, Runner, Way
from mobius_models.running.state import evaluating, placement
from mobius_models.scales import Kind, name_outputs

__all__ = ["ModuleClassifier", "ModuleInput", "evaluating", "placement"]

TOKENS_A_PASS = 32
"""Starting a pass and fetching its weights cost about as much as so many tokens."""


class ModuleClassifier(Classifier):
    module: torch.nn.Module

    def __init__(self, module: torch.nn.Module, options: Options) -> None:
        self.module, self.options = module, options
        self.name, self.labels = type(module).__name__, options.labels
        self.config: Any = getattr(module, "config", None)
        if isinstance(module, torch.nn.Sequential) and isinstance(module[-1], torch.nn.Sigmoid):
            self.kind = "probabilities"
        if isinstance(names := getattr(self.config, "id2label", None), dict):
            self.name = getattr(self.config, "name_or_path", "") or self.name
            self.labels = self.labels or [str(label) for _, label in sorted(names.items())]
            self.kind = _head_kind(self.config)
        self._runners: dict[tuple[torch.device, torch.dtype], Runner] = {}

    @property
    def runner(self) -> Runner:
        """For the module as it is placed now: the user may move it between explanations."""
        if (place := placement(self.module)) not in self._runners:
            self._runners = {place: Runner(self.module, self.labels)}
        return self._runners[place]

    def calling(self) -> AbstractContextManager[None]:
        """The state in which the module is called."""
        return evaluating(self.module)

    def identity(self) -> dict[str, Any]:
        digest = sha256()
        for weights in self.module.parameters():
            if not weights.is_meta:
                sample = weights.detach().flatten()[:: max(weights.numel() // 256, 1)]
                digest.update(sample.float().cpu().numpy().tobytes())
        parts: Iterator[Any] = self.module.modules()
        adapters = {
            f"{sorted(part.active_adapters)}, off={part.disable_adapters}, {getattr(part, 'scaling', '')}"
            for part in parts
            if hasattr(type(part), "adapter_layer_names")  # PEFT's layers
        }
        own = {"outputs": self.kind, "weights": digest.hexdigest()[:16], "adapters": sorted(adapters)}
        return super().identity() | own


class ModuleInput(MaskedInput):
    module: torch.nn.Module
    way: Way = "quick"
    can_pad = False
    """Whether `inputs` takes masks of several groups, which must then come in order of cost."""

    def __init__(self, classifier: ModuleClassifier) -> None:
        self.classifier, self.module = classifier, classifier.module
        with classifier.calling():
            classifier.runner.refresh()
        self.squashed = classifier.runner.squashed

    @abstractmethod
    def groups(self, masks: Masks) -> Iterator[tuple[Indices, int]]:
        """Rows whose inputs have one shape, and the cost of each in tokens."""

    @abstractmethod
    def inputs(self, masks: Masks, device: torch.device, dtype: torch.dtype) -> Inputs:
        """The module's keyword arguments, or its one argument, for masks of one group."""

    def present(self, masks: Masks) -> Masks | None:
        """Which tokens each row keeps, where hiding one takes it out of the sequence."""
        return None

    def rough(self) -> MaskedInput:
        if not self.classifier.runner.has_rough_calls:
            return self
        twin = copy(self)
        twin.way = "rough"
        return twin

    def notes(self) -> list[str]:
        if (dtype := self.classifier.runner.dtype) not in HALF:
            return []
        return [
            f"The model ran in {str(dtype).removeprefix('torch.')}, so small terms may be rounding noise."
        ]

    def outputs(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        """The whole input, asked alone, gets the plain call that the user would make."""
        runner = self.classifier.runner
        way: Way = "plain" if len(masks) == 1 and masks.all() else self.way

        def inputs(rows: Any) -> Inputs:
            return self.inputs(masks[rows], runner.device, runner.dtype)

        def alone_and_together(first: int, second: int) -> tuple[Inputs, Inputs, Inputs]:
            return inputs([first]), inputs([second]), inputs([first, second])

        def call(rows: Indices) -> Floats:
            outputs = runner(inputs(rows), way)
            after_batch(rows, outputs)  # here, since reading the pass's states takes memory too
            return outputs

        order, results = [], []
        with self.classifier.calling():
            if way != "plain":
                whole = np.ones_like(masks[:1])
                runner.choose_shortcuts(partial(self.inputs, whole, runner.device, runner.dtype))
            groups = list(self.groups(masks))
            if len(groups) > 1 and self.can_pad and runner.pads is None:
                runner.check_padding(*alone_and_together(groups[0][0][0], groups[-1][0][0]))
            for group, cost in _joined(groups) if self.can_pad and runner.pads else groups:
                if len(group) > 1 and not runner.batches_checked:
                    runner.check_batches(*alone_and_together(group[0], group[-1]))
                for rows, result in runner.batcher.run(group, cost, call):
                    order.append(rows)
                    results.append(result)
        self.squashed, classes = runner.squashed, results[0].shape[1]
        # A backbone's configuration has two nameless labels, whatever head was put on it.
        if self.classifier.labels == ["LABEL_0", "LABEL_1"] and classes != 2:
            self.labels = name_outputs(None, classes)
        return np.concatenate(results)[np.argsort(np.concatenate(order))]


def _joined(groups: list[tuple[Indices, int]]) -> list[tuple[Indices, int]]:
    """Small groups joined to the next, since padding costs less than a pass of their own."""
    joined = groups[:1]
    for rows, cost in groups[1:]:
        last, width = joined[-1]
        if len(last) * (cost - width) <= TOKENS_A_PASS and len(last) * width < 8 * TOKENS_A_PASS:
            rows = np.concatenate([joined.pop()[0], rows])
        joined.append((rows, cost))
    return joined


def _head_kind(config: Any) -> Kind:
    """As Hugging Face's pipelines read a configuration."""
    problem = getattr(config, "problem_type", None)
    if problem == "regression":
        return "scores"
    return "sigmoid" if problem == "multi_label_classification" or len(config.id2label) == 1 else "softmax"
