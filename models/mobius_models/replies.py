"""The one way from masks to a model's raw outputs: nothing is sent twice, and no batch is lost."""

from collections.abc import Callable, MutableMapping

import numpy as np

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.classifier import AfterBatch, MaskedInput
from mobius_models.scales import Readout

Paid = MutableMapping[bytes, Floats]
"""Each masked input's row of raw outputs, by its key."""
Progress = Callable[[int], object]

ROUGH = b"~"
"""Ends the key of a rounded output, so that it is never taken for the full one."""
ROUGH_CHECKS = 5
ROUGH_ERROR = 0.02
"""The most that rounding may add to the variance of f."""
SHOWING = 0.02
"""A change of less than this share of f's range would not show in a picture."""


class Replies:
    def __init__(self, masked: MaskedInput, paid: Paid) -> None:
        self._masked, self._paid = masked, paid
        self._rough: MaskedInput | None = None

    def __call__(
        self,
        masks: Masks,
        after_batch: AfterBatch | None = None,
        progress: Progress | None = None,
        rough: Readout | None = None,
    ) -> Floats:
        """(batch, classes). `after_batch` is told the rows that really went to the model.

        `rough` allows rounded calls, if their error on its scale is too small to show.
        """
        if rough and self._rough is None and len(masks) > 2 * ROUGH_CHECKS:
            # The check is on the last masks, since the ends may come first.
            start = len(masks) - ROUGH_CHECKS

            def told(rows: Indices, outputs: Floats | None = None) -> object:
                return after_batch and after_batch(rows + start, outputs)

            self._rough = self._try_rough(masks[start:], rough, lambda some: self(some, told))
        masked = self._rough or self._masked if rough else self._masked
        paid, keys = self._paid, self._masked.keys(masks) if len(masks) else []
        if masked is not self._masked:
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
            keep(fresh, masked.outputs(masks[fresh], answered))
        rows = [paid[key] for key in keys]
        if len(widths := {len(row) for row in rows}) > 1:
            raise ValueError(
                f"the model must always give as many scores; got {min(widths)} and {max(widths)}"
            )
        return np.array(rows, float)

    def anew(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        """The model's outputs, whether or not it has given them before. Its first ones are those kept."""
        outputs = self._masked.outputs(masks, after_batch)
        self._check(masks, outputs)
        for key, row in zip(self._masked.keys(masks), outputs, strict=True):
            self._paid.setdefault(key, row)
        return outputs

    def again(self, masks: Masks, readout: Readout) -> Floats:
        """Repeat some calls, each alone. That tells a model that is noisy from one that mixes up a batch."""
        if not len(masks):
            return np.zeros((0, 0))
        outputs = np.concatenate([self.anew(mask[None], _ignore) for mask in masks])
        earlier = np.array([self._paid[key] for key in self._masked.keys(masks)])
        ends = np.array([[False], [True]]).repeat(masks.shape[1], axis=1)
        shifts = np.abs(readout(outputs) - readout(earlier))
        mask, values = masks[shifts.argmax()], readout(np.concatenate([self(ends), outputs, earlier]))
        if shifts.max() <= SHOWING * np.ptp(values) + 1e-4 * np.abs(values).max():
            return outputs
        # The ends went alone the first time too, so only a noisy model changes them.
        alone, first = masks.all(1) | ~masks.any(1), outputs[shifts.argmax()]
        if alone.any() and not shifts[alone].any() and self._repeats(mask, first):
            now, then = (np.array2string(row, threshold=8) for row in (first, earlier[shifts.argmax()]))
            raise ValueError(
                f"the model's output for {self._masked.describe(mask)} depends on the other inputs in its "
                f"batch: it is {now} alone, and was {then}. Look for padding without a mask or a softmax "
                "over the batch, or call it on one input at a time: lambda xs: [f([x])[0] for x in xs]"
            )
        return outputs

    def _repeats(self, mask: Masks, outputs: Floats) -> bool:
        return all((self._masked.outputs(mask[None], _ignore)[0] == outputs).all() for _ in range(3))

    def _try_rough(self, masks: Masks, readout: Readout, ask: Callable[[Masks], Floats]) -> MaskedInput:
        """The input with rough calls if their error on some masks is too small to show, or else as it is."""
        if (rough := self._masked.rough()) is self._masked:
            return rough
        try:
            rounded = rough.outputs(masks, _ignore)
        except RuntimeError:  # the model has an operation that mixes no precisions
            return self._masked
        full = readout(ask(masks))
        small = np.mean((readout(rounded) - full) ** 2) <= ROUGH_ERROR * np.var(full, ddof=1)
        return rough if small else self._masked

    def _check(self, masks: Masks, outputs: Floats) -> None:
        if not (finite := np.isfinite(outputs).all(1)).all():
            row = finite.argmin()
            shown = "NaN" if np.isnan(outputs[row]).any() else "infinity"
            raise ValueError(
                f"the model gave {shown} for {self._masked.describe(masks[row])}; its scores must be finite"
            )


def _ignore(*_: object) -> None:
    pass
