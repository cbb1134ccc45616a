"""Any function from a list of texts or images to scores."""

from collections.abc import Callable
from hashlib import sha256
from types import CodeType
from typing import Any, Protocol

import numpy as np

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.batching import Batcher
from mobius_models.classifier import AfterBatch, Classifier, MaskedInput, Options, digest
from mobius_models.layout import Layout
from mobius_models.text.strings import MaskedStrings
lazy from mobius_models.image.pictures import MaskedPictures
lazy from mobius_models.image.reading import is_image


class Items(Protocol):
    """Makes the texts or images that masks stand for."""

    @property
    def layout(self) -> Layout: ...

    positions: Floats
    batch_size: int

    def __call__(self, masks: Masks) -> list[Any]: ...


class CallableClassifier(Classifier):
    def __init__(self, function: Callable[[list[Any]], Any], options: Options) -> None:
        self.function, self.options, self.labels = function, options, options.labels
        self.name = getattr(function, "__qualname__", type(function).__name__).split("<locals>.")[-1]
        classes = getattr(getattr(function, "__self__", None), "classes_", None)  # scikit-learn's
        if classes is not None:
            if function.__name__ == "predict":
                raise ValueError(
                    "predict returns labels, not scores: pass predict_proba or decision_function"
                )
            self.labels = self.labels or [str(label) for label in classes]

    def mask(self, x: Any, features: Any) -> MaskedInput:
        if isinstance(x, str | tuple):
            return CallableInput(self.function, MaskedStrings(x, features, self.options.hide))
        if not is_image(x):
            raise TypeError(
                "the input must be a text, a (text, text) pair, or an image (PIL, array, tensor or "
                f"pathlib.Path); got {x!r:.60}"
            )
        return CallableInput(self.function, MaskedPictures(x, features, self.options))

    def identity(self) -> dict[str, Any]:
        code = getattr(self.function, "__code__", None)
        return {**super().identity(), "code": code and _digest(code)}


def _digest(code: CodeType) -> str:
    """The same in every process, and wherever in a file the function stands."""
    constants = [
        _digest(value) if isinstance(value, CodeType) else value
        for value in code.co_consts
        if not isinstance(value, frozenset)  # its order varies
    ]
    return sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()[:16]


class CallableInput(MaskedInput):
    def __init__(self, function: Callable[[list[Any]], Any], items: Items) -> None:
        self.function, self.inputs = function, items
        self.layout, self.positions = items.layout, items.positions
        self.view = getattr(items, "view", None)
        self._batcher = Batcher(items.batch_size)
        self._classes: int | None = None

    def outputs(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        def call(rows: Indices) -> Floats:
            return self._scores(self.function(self.inputs(masks[rows])), masks[rows])

        results = []
        for rows, result in self._batcher.run(np.arange(len(masks)), 1, call):
            results.append(result)
            after_batch(rows, result)
        return np.concatenate(results)

    def keys(self, masks: Masks) -> list[bytes]:
        if not isinstance(self.inputs, MaskedStrings):
            return super().keys(masks)
        blocks = np.split(masks, range(self.inputs.batch_size, len(masks), self.inputs.batch_size))
        texts = (text for block in blocks for text in self.inputs(block))
        return [digest(*text) if isinstance(text, tuple) else digest(text) for text in texts]

    def describe(self, mask: Masks) -> str:
        if isinstance(self.inputs, MaskedStrings):
            return f"the input {self.inputs(mask[None])[0]!r:.200}"
        return super().describe(mask)

    def _scores(self, reply: Any, masks: Masks) -> Floats:
        def refusal(got: str) -> ValueError:
            return ValueError(
                f"the model must give a number, or a row of numbers, for each input; it gave {got} "
                f"for a batch of {len(masks)} that ends with {self.describe(masks[-1])}"
            )

        if hasattr(reply, "detach"):
            reply = reply.detach().cpu().double()  # a torch tensor
        try:
            scores = np.asarray(reply)
        except ValueError as error:
            raise refusal("rows of unequal length") from error
        if scores.dtype.kind not in "biuf":
            what = "labels" if all(isinstance(item, str) for item in scores.flat) else "something else"
            raise refusal(f"{what}, {reply!r:.60},")
        if len(masks) == 1 and scores.ndim < 2:
            scores = scores.reshape(1, -1)  # squeezed
        if scores.ndim not in (1, 2) or len(scores) != len(masks) or not scores.size:
            raise refusal(f"the wrong length or shape, {scores.shape},")
        scores = scores.astype(float).reshape(len(masks), -1)
        self._classes = self._classes or scores.shape[1]
        if scores.shape[1] != self._classes:
            raise refusal(f"{scores.shape[1]} scores an input, after {self._classes} before,")
        return scores
