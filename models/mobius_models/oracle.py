"""Oracle: the f(m) of one input and one label."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mobius_models.arrays import Floats, Masks
from mobius_models.classifier import AfterBatch, Classifier
from mobius_models.layout import TextLayout
from mobius_models.meaning import Hints, RescaledError
from mobius_models.replies import Paid, Progress, Replies
from mobius_models.rivals import Rivals
from mobius_models.scales import Readout, find_targets, name_outputs
lazy from mobius_models.insides import Insides
lazy from mobius_models.modules import ModuleInput, placement

WhiteBox = bool | Literal["auto"]
States = dict[str, NDArray[Any]]


class Oracle:
    """Takes a (batch, n) boolean array, true where a feature is kept, and returns `batch` floats.

    `f(masks)` is `f.readout(f.outputs(masks))`. The model is asked about nothing and everything once, here.

    Args:
        target: a label, an index, or a pair of them for the log of their odds.
        paid: outputs that this classifier has given, by input. New ones are added batch by batch.
    """

    def __init__(
        self,
        classifier: Classifier,
        x: Any,
        target: Any = None,
        features: Any = None,
        scale: str | None = None,
        white_box: WhiteBox = False,
        *,
        paid: Paid | None = None,
    ) -> None:
        self.masked = masked = classifier.mask(x, features)
        self.layout, self.positions = masked.layout, masked.positions
        self.module, self.token_features = masked.module, masked.token_features
        self.features = self.layout.labels
        self.n = len(self.features)
        self._replies = Replies(masked, {} if paid is None else paid)

        # Each end goes alone, so that the prediction is the model's own on this input.
        ends = np.array([[False], [True]]).repeat(self.n, axis=1)
        self._replies(ends[:1])
        insides = self._watch(white_box)
        if insides:
            insides.probe(self._replies.anew, ends[1:])
        outputs = self._replies(ends)

        if classifier.confirm:
            classifier.confirm(x, outputs[1:])

        classes = outputs.shape[1]
        names = masked.labels or classifier.labels
        self.labels = name_outputs(names, classes)
        target = masked.default_target if target is None else target
        index, rival = find_targets(int(outputs[1].argmax()) if target is None else target, self.labels)
        self.target = self.labels[index] + ("" if rival is None else f" vs {self.labels[rival]}")
        self.index = index if rival is None else (index, rival)
        self._meaning, self._clipped = classifier.meaning, False
        scale = scale or classifier.scale
        average = classes == 1 and not scale and self.module is None and self._ends_alike(outputs)
        self._hints = Hints(
            index, rival, scale, classifier.kind, self.module is not None, masked.squashed, average
        )
        self.readout = self._read(ends, outputs)
        self.scale = self.readout.scale
        self.base_value, self.prediction = map(float, self.readout(outputs))
        self._name_decisions(names or (), outputs[1:])

        self._rivals = Rivals(index) if self.readout.of_rivals and rival is None else None
        if insides:
            insides.choose_reader(classes, self.readout, self._rivals)
        self._insides = insides if insides and insides.reader else None
        if white_box is True and not self._insides:
            raise ValueError(
                "white_box=True needs a torch model that reads each masked input in one pass, and ends in "
                "attention over at most 1,024 tokens or in average pooling and a linear layer; "
                f'{classifier.name or "this model"} does not. Use white_box="auto"'
            )

    def _ends_alike(self, ends: Floats) -> bool:
        """Hidden pixels take the mean colour, which leaves an average of pixels as it was, rounding aside."""
        slack = min(0.002, 0.01 * ends.min(), 0.01 * (1 - ends.max()))
        return not isinstance(self.layout, TextLayout) and bool(np.ptp(ends) <= slack)

    def _name_decisions(self, names: Sequence[str], whole: Floats) -> None:
        self.decision_labels = self.labels
        """The names of the indices in `states["decisions"]`. Empty where the model decides nothing."""
        named = len(self.labels) > 1 or len(names) == 2
        if len(self.labels) == 1:
            opposite = names[0] if named else f"not {self.labels[0]}"
            self.decision_labels = [] if self.readout.kind == "scores" else [self.labels[0], opposite]
        predicted, probability, _ = self.readout.decisions(whole)[0]
        self._predicted = int(predicted)
        self.predicted_label = self.decision_labels[self._predicted] if named and self.decision_labels else ""
        self.probability = float(probability) if self.predicted_label and np.isfinite(probability) else None
        """Of the predicted label."""

    @property
    def mirrored(self) -> bool:
        """Whether there are two rival labels, so that a term for one is minus that for the other."""
        return self.readout.of_rivals and len(self.labels) == 2 and self.scale in ("log-odds", "probability")

    @property
    def device(self) -> str:
        """Where the fit should run: beside the model on a CUDA device. Other accelerators lack float64."""
        if self.module is None:
            return "cpu"
        device = placement(self.module)[0]
        return str(device) if device.type == "cuda" else "cpu"

    def notes(self) -> list[str]:
        """Sentences for the reader of the explanation."""
        notes = list(self.masked.notes())
        if (
            isinstance(self.layout, TextLayout)
            and self.n == 1
            and len(self.features[0].split()) == 1 < len(self.features[0])
        ):
            notes.append(
                'The text is one word, so it is one feature. features="characters" explains its letters.'
            )
        if self._clipped:
            notes.append(
                "The model gave probabilities of exactly 0 or 1, whose log-odds were cut off at about 37. "
                'Terms of that size come from the cut; scale="probability" has none.'
            )
        return notes

    def __repr__(self) -> str:
        return f"Oracle(n={self.n}, target={self.target!r}, scale={self.scale!r})"

    def __call__(self, masks: ArrayLike) -> Floats:
        return self.readout(self.outputs(masks))

    def outputs(self, masks: ArrayLike, after_batch: AfterBatch | None = None) -> Floats:
        """(batch, classes): the classifier's raw outputs. `after_batch` is told of each batch it is sent."""
        kept = self._checked(masks)
        return self._confirmed(kept, self._replies(kept, after_batch))

    def observe(self, masks: ArrayLike) -> tuple[Floats, States]:
        """f(masks), and what else those calls showed, in the form that `sparse_mobius.states` describes."""
        values, states = self.ask(masks, insides=True)
        return values, {name: array for name, array in states.items() if name != "decisions"}

    def ask(
        self,
        masks: ArrayLike,
        *,
        insides: bool = False,
        rough: bool = False,
        again: bool = False,
        progress: Progress | None = None,
    ) -> tuple[Floats, States]:
        """f(masks), and the labels' decisions on them.

        Args:
            insides: also give the states of the model's units, and its logits.
            rough: cheaper, slightly rounded calls will do.
            again: call the model even where it has answered before.
            progress: told how many more masks have been answered, as they are.
        """
        kept = self._checked(masks)
        states: States = {}
        if again:
            outputs = self._replies.again(kept, self.readout)
            if progress:
                progress(len(kept))
        else:
            ask = partial(self._replies, progress=progress, rough=self.readout if rough else None)
            outputs, states = (
                self._insides.record(ask, kept) if insides and self._insides else (ask(kept), {})
            )
        outputs = self._confirmed(kept, outputs)
        if self.decision_labels:
            states["decisions"] = self.readout.decisions(outputs, self._predicted)
        if insides and self._rivals and self.scale == "log-odds" and len(self.labels) > 2 and len(kept):
            states["logits"] = self._rivals.reduced(self.readout.logits(outputs)).astype(np.float32)
        return self.readout(outputs), states

    def _read(self, masks: Masks, outputs: Floats) -> Readout:
        readout = self._meaning.readout(
            outputs, self._hints, self.masked.fingerprint, lambda row: self.masked.describe(masks[row])
        )
        if readout.of_probabilities and readout.scale == "log-odds":
            self._clipped |= bool(readout.certain(outputs).any())
        return readout

    def _confirmed(self, masks: Masks, outputs: Floats) -> Floats:
        """The outputs, if they are of the kind that the first ones seemed."""
        if not len(masks):
            return np.zeros((0, len(self.labels)))
        readout = self._read(masks, outputs)
        if readout != self.readout and {readout.scale, self.scale} != {"raw"}:
            raise RescaledError(
                f"the model's first outputs were read as {self.scale}, but later ones show that this was "
                "wrong: make the oracle again, or pass scale="
            )
        if (readout(outputs) != self.base_value).any():
            self._meaning.decide(self.masked.fingerprint)
        return outputs

    def _watch(self, white_box: WhiteBox) -> Insides | None:
        if not white_box or self.module is None:
            return None
        wanted = white_box is True or Insides.worthwhile(self.module)
        return Insides(self.masked) if wanted and isinstance(self.masked, ModuleInput) else None

    def _checked(self, masks: ArrayLike) -> Masks:
        array = np.asarray(masks)
        if array.ndim != 2 or array.shape[1] != self.n:
            raise ValueError(f"masks must have shape (batch, {self.n}); got {array.shape}")
        if array.dtype != bool and not np.isin(array, (0, 1)).all():
            raise ValueError("masks must hold only booleans, or zeros and ones")
        return array.astype(bool, copy=False)
