"""Oracle: the f(m) of one input and one label."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.classifier import AfterBatch, Classifier
from mobius_models.rivals import Rivals
from mobius_models.scales import ZERO, Readout, find_target, fits, infer_kind, name_outputs
lazy from mobius_models.insides import Insides
lazy from mobius_models.modules import ModuleInput, placement

WhiteBox = bool | Literal["auto"]


class Oracle:
    """Takes a (batch, n) boolean array, true where a feature is kept, and returns `batch` floats.

    `f(masks)` is `f.readout(f.outputs(masks))`. The model is asked about nothing and everything once, here.
    """

    def __init__(
        self,
        classifier: Classifier,
        x: Any,
        target: str | int | None = None,
        features: Any = None,
        scale: str | None = None,
        white_box: WhiteBox = False,
    ) -> None:
        self.masked = masked = classifier.mask(x, features)
        self.layout, self.positions = masked.layout, masked.positions
        self.module, self.token_features = masked.module, masked.token_features
        self.features = self.layout.labels
        self.n = len(self.features)
        self.on_calls: Callable[[int], object] | None = None
        """Told how many more masks have been answered, as they are."""

        ends = np.array([[False], [True]]).repeat(self.n, axis=1)
        insides = self._watch(white_box)
        self._ends = insides.probe(self._ask, ends) if insides else self._ask(ends, lambda rows: None)
        classes = self._ends.shape[1]
        self.labels = name_outputs(classifier.labels, classes)
        predicted = int(self._ends[1].argmax())
        index = predicted if target is None else find_target(target, self.labels)
        kind = classifier.kind or infer_kind(self._ends, scale, logits=self.module is not None)
        self.readout = Readout.choose(kind, classes, index, scale)
        self.target, self.scale = self.labels[index], self.readout.scale
        self.predicted_label = self.labels[predicted] if classes > 1 else ""
        self.base_value, self.prediction = map(float, self.readout(self._ends))

        self._rivals = Rivals(index) if kind in ("softmax", "distribution") else None
        if insides:
            insides.choose_reader(classes, index, self._rivals)
        self._insides = insides if insides and insides.reader else None
        if white_box is True and not self._insides:
            raise ValueError(
                "white_box=True needs a torch model that reads each masked input in one pass, and ends in "
                "attention over at most 1,024 tokens or in average pooling and a linear layer; "
                f'{classifier.name or "this model"} does not. Use white_box="auto"'
            )

    @property
    def device(self) -> str:
        """Where the fit should run: beside the model, if that is on a CUDA device."""
        if self.module is None:
            return "cpu"
        device = placement(self.module)[0]
        return str(device) if device.type == "cuda" else "cpu"

    def __repr__(self) -> str:
        return f"Oracle(n={self.n}, target={self.target!r}, scale={self.scale!r})"

    def __call__(self, masks: ArrayLike) -> Floats:
        return self.readout(self.outputs(masks))

    def observe(self, masks: ArrayLike) -> tuple[Floats, dict[str, NDArray[Any]]]:
        """f(masks), and what else those calls showed, in the form that `sparse_mobius.states` describes."""
        kept = self._checked(masks)
        states: dict[str, NDArray[Any]]
        outputs, states = (
            self._insides.record(self.outputs, kept) if self._insides else (self.outputs(kept), {})
        )
        if self._rivals and self.scale == "log-odds" and len(self.labels) > 2 and len(kept):
            logits = (
                outputs if self.readout.kind == "softmax" else np.log(np.where(outputs > 0, outputs, ZERO))
            )
            states["logits"] = self._rivals.reduced(logits).astype(np.float32)
        return self.readout(outputs), states

    def outputs(self, masks: ArrayLike, after_batch: AfterBatch | None = None) -> Floats:
        """(batch, classes): the classifier's raw outputs.

        `after_batch` is told the rows of each batch that went to the model, which the two ends never do.
        """
        kept = self._checked(masks)
        outputs: Floats = self._ends[kept[:, 0].astype(int)]
        fresh = np.flatnonzero(kept.any(1) & ~kept.all(1))

        def report(rows: Indices) -> None:
            if after_batch:
                after_batch(fresh[rows])
            if self.on_calls:
                self.on_calls(len(rows))

        if self.on_calls:
            self.on_calls(len(kept) - len(fresh))
        if len(fresh):
            outputs[fresh] = self._ask(kept[fresh], report)
        if self.scale != "raw" and not (valid := fits(self.readout.kind, outputs)).all():
            row = valid.argmin()
            raise ValueError(
                f"the model gave probabilities at first, but {np.array2string(outputs[row], threshold=8)} "
                f'for {self.masked.describe(kept[row])}; scale="raw" explains its outputs as they are'
            )
        return outputs

    def _watch(self, white_box: WhiteBox) -> Insides | None:
        if not white_box or self.module is None:
            return None
        wanted = white_box is True or Insides.worthwhile(self.module)
        return Insides(self.masked) if wanted and isinstance(self.masked, ModuleInput) else None

    def _ask(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        outputs = self.masked.outputs(masks, after_batch)
        if not np.isfinite(outputs).all():
            row = np.isfinite(outputs).all(1).argmin()
            shown = "NaN" if np.isnan(outputs[row]).any() else "infinity"
            raise ValueError(
                f"the model gave {shown} for {self.masked.describe(masks[row])}; its scores must be finite"
            )
        return outputs

    def _checked(self, masks: ArrayLike) -> Masks:
        array = np.asarray(masks)
        if array.ndim != 2 or array.shape[1] != self.n:
            raise ValueError(f"masks must have shape (batch, {self.n}); got {array.shape}")
        if array.dtype != bool and not np.isin(array, (0, 1)).all():
            raise ValueError("masks must hold only booleans, or zeros and ones")
        return array.astype(bool, copy=False)
