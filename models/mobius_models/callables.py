"""Any function from a list of texts or images to scores."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.batching import Batcher
from mobius_models.classifier import AfterBatch, Classifier, MaskedInput, Options, digest
from mobius_models.identity import closure_digest, code_digest
from mobius_models.scores import NoScoresError, find_scores
from mobius_models.text.strings import MaskedStrings
lazy from mobius_models.image.pictures import MaskedPictures
lazy from mobius_models.image.reading import is_image


class CallableClassifier(Classifier):
    def __init__(self, function: Callable[[list[Any]], Any], options: Options) -> None:
        self.function, self.options, self.labels = function, options, options.labels
        self.name = getattr(function, "__qualname__", type(function).__name__).split("<locals>.")[-1]
        self.replied_labels: list[str] | None = None
        """Those that the function itself names in its replies."""
        # Now, before its calls fill any log or cache that it holds.
        self._closure = closure_digest(function)
        classes = getattr(getattr(function, "__self__", None), "classes_", None)  # scikit-learn's
        if classes is not None:
            if function.__name__ == "predict":
                raise ValueError(
                    "predict returns labels, not scores: pass predict_proba or decision_function"
                )
            self.labels = self.labels or [str(label) for label in classes]
            if function.__name__ == "decision_function":
                self.kind = "softmax" if len(classes) > 2 else "sigmoid"

    def mask(self, x: Any, features: Any) -> MaskedInput:
        if isinstance(x, str | tuple):
            return CallableText(self, MaskedStrings(x, features, self.options.hide))
        if not is_image(x):
            raise TypeError(
                "the input must be a text, a (text, text) pair, or an image (PIL, array, tensor or "
                f"pathlib.Path); got {x!r:.60}"
            )
        return CallableImage(self, MaskedPictures(x, features, self.options))

    def identity(self) -> dict[str, Any]:
        code = getattr(self.function, "__code__", None)
        return {**super().identity(), "code": code and code_digest(code), "closure": self._closure}


class CallableInput[Items: (MaskedStrings, MaskedPictures)](MaskedInput):
    def __init__(self, classifier: CallableClassifier, items: Items) -> None:
        self.classifier = classifier
        self.inputs: Items = items
        """Makes the texts or images that masks stand for."""
        self.layout, self.positions = items.layout, items.positions
        self.labels = classifier.labels or classifier.replied_labels
        self._batcher = Batcher(items.batch_size)

    def outputs(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        def call(rows: Indices) -> Floats:
            return self._scores(self.inputs(masks[rows]), lambda: self.describe(masks[rows[-1]]))

        results = []
        for rows, result in self._batcher.run(np.arange(len(masks)), 1, call):
            after_batch(rows, result)
            results.append(result)
        return np.concatenate(results)

    def _scores(self, inputs: list[Any], last: Callable[[], str]) -> Floats:
        classifier, count = self.classifier, len(inputs)
        reply = classifier.function(inputs)
        try:
            scores, names = find_scores(reply, count, classifier.labels)
            classifier.replied_labels = classifier.replied_labels or names
            if names != classifier.replied_labels:
                raise NoScoresError("other labels than before (a pipeline gives them all with top_k=None)")
        except NoScoresError as error:
            raise ValueError(
                f"the model must give a number, or a row of numbers, for each input; it gave {error} "
                f"for a batch of {count} that ends with {last()}"
            ) from None
        self.labels = classifier.labels or names
        return scores


class CallableText(CallableInput[MaskedStrings]):
    def keys(self, masks: Masks) -> list[bytes]:
        size = self.inputs.batch_size
        texts = (
            text for start in range(0, len(masks), size) for text in self.inputs(masks[start : start + size])
        )
        return [digest(*text) if isinstance(text, tuple) else digest(text) for text in texts]

    def score(self, inputs: list[Any]) -> Floats:
        return self._scores(inputs, lambda: f"the input {inputs[-1]!r:.200}")

    def describe(self, mask: Masks) -> str:
        return f"the input {self.inputs(mask[None])[0]!r:.200}"


class CallableImage(CallableInput[MaskedPictures]):
    def __init__(self, classifier: CallableClassifier, items: MaskedPictures) -> None:
        super().__init__(classifier, items)
        self.view = items.view

    @cached_property
    def fingerprint(self) -> bytes:
        return digest(
            self.inputs.values, self.inputs.regions
        )  # the layout may be smaller, and has three bands
