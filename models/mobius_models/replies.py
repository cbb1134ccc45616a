"""The one way from masks to a model's raw outputs: nothing is sent twice, and no batch is lost."""

from collections.abc import Callable, MutableMapping

import numpy as np

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.classifier import AfterBatch, MaskedInput

Paid = MutableMapping[bytes, Floats]
"""Each masked input's row of raw outputs, by its key."""
Progress = Callable[[int], object]

ROUGH = b"~"
"""Ends the key of a rounded output, so that it is never taken for the full one."""


class Replies:
    def __init__(self, masked: MaskedInput, paid: Paid) -> None:
        self._masked, self._paid = masked, paid

    def __call__(
        self,
        masks: Masks,
        after_batch: AfterBatch | None = None,
        progress: Progress | None = None,
        rough: MaskedInput | None = None,
    ) -> Floats:
        """(batch, classes). `after_batch` is told the rows that really went to the model, or to `rough`."""
        paid, keys = self._paid, self._masked.keys(masks) if len(masks) else []
        if rough is not None:
            keys = [key if key in paid else key + ROUGH for key in keys]
        first = {key: row for row, key in reversed(list(enumerate(keys))) if key not in paid}
        fresh = np.array(sorted(first.values()), np.intp)
        if progress and len(fresh) < len(masks):
            progress(len(masks) - len(fresh))

        def keep(rows: Indices, outputs: Floats) -> None:
            for row, reply, finite in zip(rows.tolist(), outputs, np.isfinite(outputs).all(1), strict=True):
                if finite and keys[row] not in paid:
                    paid[keys[row]] = reply
            self._check(masks[rows], outputs)

        def answered(rows: Indices, outputs: Floats | None = None) -> None:
            if outputs is not None:
                keep(fresh[rows], outputs)
            if after_batch:
                after_batch(fresh[rows], outputs)
            if progress:
                progress(len(rows))

        if len(fresh):
            keep(fresh, (rough or self._masked).outputs(masks[fresh], answered))
        rows = [paid[key] for key in keys]
        if len(widths := {len(row) for row in rows}) > 1:
            raise ValueError(
                f"the model must always give as many scores; got {min(widths)} and {max(widths)}"
            )
        return np.array(rows, float)

    def again(self, masks: Masks, after_batch: AfterBatch | None = None) -> Floats:
        """The model's outputs, whether or not it has given them before. Its first ones are those kept."""
        outputs = self._masked.outputs(masks, after_batch or (lambda *_: None))
        self._check(masks, outputs)
        for key, row in zip(self._masked.keys(masks), outputs, strict=True):
            self._paid.setdefault(key, row)
        return outputs

    def _check(self, masks: Masks, outputs: Floats) -> None:
        if not (finite := np.isfinite(outputs).all(1)).all():
            row = finite.argmin()
            shown = "NaN" if np.isnan(outputs[row]).any() else "infinity"
            raise ValueError(
                f"the model gave {shown} for {self._masked.describe(masks[row])}; its scores must be finite"
            )
