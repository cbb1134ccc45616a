"""Read what a torch model's tokens or image cells hold during the calls that are made anyway."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.classifier import AfterBatch
from mobius_models.insides.readers import MAX_UNITS, AttentionReader, ClassMapReader, Reader
from mobius_models.insides.recorder import PooledLinear, Recorder
from mobius_models.modules import ModuleInput, placement
from mobius_models.rivals import Rivals
from mobius_models.scales import Readout

Ask = Callable[[Masks, AfterBatch], Floats]

MOST_ROWS = 1024
FIRST_ROWS, FIRST_CELLS = 48, 1 << 24
"""States are held whole until there are this many rows or numbers, and reduced as they come after that."""
WORTHWHILE_ON_CPU, WORTHWHILE_ELSEWHERE = 4e6, 2e8
"""Weights from which reading pays: learning a token costs the same in any model, and halves the calls."""


class Insides:
    def __init__(self, masked: ModuleInput) -> None:
        self._masked, self._recorder = masked, Recorder()
        self._head: PooledLinear | None = None
        self._attends = False
        self.reader: Reader | None = None

    @staticmethod
    def worthwhile(module: torch.nn.Module) -> bool:
        tables = sum(part.weight.numel() for part in module.modules() if isinstance(part, torch.nn.Embedding))
        weights = sum(tensor.numel() for tensor in module.parameters()) - tables
        return weights >= (WORTHWHILE_ON_CPU if placement(module)[0].type == "cpu" else WORTHWHILE_ELSEWHERE)

    def probe(self, ask: Ask, whole: Masks) -> Floats:
        """Ask about the whole input, and note what its pass is made of."""
        with self._recorder:
            outputs = ask(whole, lambda *_: None)
        self._head = self._recorder.pooled_linear()
        self._attends = AttentionReader().read(self._recorder, 1, self._masked.present(whole)) is not None
        self._recorder.clear()
        return outputs

    def choose_reader(self, classes: int, readout: Readout, rivals: Rivals | None) -> None:
        head, self._head = self._head, None
        if head and len(head.weight) == classes and 1 < head.cells.shape[1] <= MAX_UNITS:
            self.reader = ClassMapReader(head, readout, rivals)
        elif self._attends:
            self.reader = AttentionReader()

    def record(self, ask: Ask, masks: Masks) -> tuple[Floats, dict[str, NDArray[np.float16]]]:
        """The outputs, and the units' states by the name of their pooling. Rows not read are NaN."""
        reader = self.reader
        if reader is None:
            return ask(masks, lambda *_: None), {}
        whole: list[Tensor] = []
        reduced: list[NDArray[np.float16]] = []
        places: list[Indices] = []

        def reduce() -> None:
            if whole:
                reduced.append(reader.reduce(torch.cat(whole)).half().cpu().numpy())
                whole.clear()

        def collect(rows: Indices, _: Floats | None = None) -> None:
            wanted = sum(map(len, places)) < MOST_ROWS
            states = (
                reader.read(self._recorder, len(rows), self._masked.present(masks[rows])) if wanted else None
            )
            if states is not None:
                whole.append(states)
                places.append(rows)
                if reduced or sum(map(len, whole)) >= min(FIRST_ROWS, FIRST_CELLS // states[0].numel()):
                    reduce()
            self._recorder.clear()

        with self._recorder:
            outputs = ask(masks, collect)
        reduce()
        if not reduced:
            return outputs, {}
        states = np.full((len(masks), *reduced[0].shape[1:]), np.nan, np.float16)
        states[np.concatenate(places)] = np.concatenate(reduced)
        return outputs, {reader.pooling: states}
