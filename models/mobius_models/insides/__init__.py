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
from mobius_models.modules import ModuleInput
from mobius_models.rivals import Rivals
from mobius_models.running.state import is_costly, placement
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
        on_cpu = placement(module)[0].type == "cpu"
        return is_costly(module, WORTHWHILE_ON_CPU if on_cpu else WORTHWHILE_ELSEWHERE)

    def probe(self, ask: Ask, whole: Masks) -> Floats:
        """Ask about the whole input, and note what its pass is made of."""
        with self._recorder:
            outputs = ask(whole, lambda *_: None)
        self._head = self._recorder.pooled_linear()
        self._attends = AttentionReader().read(self._recorder, 1, self._masked.present(whole)) is not None
        self._recorder.layers = len(self._recorder.attention)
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

        def reduce(pending: list[Tensor]) -> None:
            if pending:
                states = torch.cat(pending)
                first = _first_rows(
                    states
                )  # as many whatever the batches' size, since they fix the reduction
                parts = [part for part in (states[:first], states[first:]) if len(part)]
                reduced.extend([reader.reduce(part).half().cpu().numpy() for part in parts])
                whole.clear()

        def collect(rows: Indices, _: Floats | None = None) -> None:
            """If memory runs out here, nothing is kept, and the rows come again in smaller batches."""
            try:
                wanted = sum(map(len, places)) < MOST_ROWS
                present = self._masked.present(masks[rows])
                states = reader.read(self._recorder, len(rows), present) if wanted else None
            finally:
                self._recorder.clear()
            if states is None:
                return
            if reduced or sum(map(len, whole)) + len(states) >= _first_rows(states):
                reduce([*whole, states])
            else:
                whole.append(states)
            places.append(rows)

        with self._recorder:
            outputs = ask(masks, collect)
        reduce(whole)
        if not reduced:
            return outputs, {}
        states = np.full((len(masks), *reduced[0].shape[1:]), np.nan, np.float16)
        states[np.concatenate(places)] = np.concatenate(reduced)
        return outputs, {reader.pooling: states}


def _first_rows(states: Tensor) -> int:
    return max(min(FIRST_ROWS, FIRST_CELLS // states[0].numel()), 1)
