"""What local and served language models share: the masked prompts, and what is read from the replies."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from mobius_models.arrays import Floats, Masks
from mobius_models.classifier import AfterBatch, Classifier, MaskedInput, Options, digest
from mobius_models.language.prompt import Prompt
from mobius_models.scales import ZERO
from mobius_models.text.strings import MaskedStrings

ANSWER_TOKENS = 64
"""The most that are generated for `answer=True`."""
OTHER_ANSWER = "another answer"


class PromptedClassifier(Classifier):
    """Its outputs are the labels' log-probabilities or, once it is `answering`, those of `answer_outputs`."""

    def __init__(self, prompt: Prompt, labels: Sequence[str] | None, options: Options) -> None:
        self.prompt, self.labels, self.options = prompt, labels, options
        self.kind, self.scale = "softmax", None
        self.answer: str | bool | None = None
        self.shares: dict[bytes, float] = {}
        """For each whole input, the probability of all the labels. It outlives the calls, as `paid` does."""

    def answering(self, answer: Any) -> Self:
        if answer is not True and not (isinstance(answer, str) and answer.strip()):
            raise ValueError(f"answer must be some text, or True to generate it; got {answer!r:.60}")
        reader = copy(self)
        reader.answer, reader.labels, reader.kind = answer, None, "answer"
        vars(reader).pop("meaning", None)
        return reader

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "prompt": self.prompt.template, "answer": self.answer}


class PromptedInput(MaskedInput):
    def __init__(self, classifier: PromptedClassifier, x: Any, features: Any) -> None:
        if not (classifier.labels or classifier.answer):
            raise ValueError(
                "a prompt needs labels, as in MobiusExplainer(name, prompt=..., labels=[...]), "
                "or an answer to explain, as in explainer(text, answer=True)"
            )
        if isinstance(features, str) and features == "tokens":
            raise ValueError('features of a prompted text must be "words", "sentences" or spans')
        features = "sentences" if features is None and classifier.answer else features
        self.strings = MaskedStrings(x, features, classifier.options.hide)
        self.layout, self.positions = self.strings.layout, self.strings.positions
        classifier.prompt.check(self.strings.layout.texts)
        self.prompt, self._shares = classifier.prompt, classifier.shares
        self.labels = classifier.labels
        self.answer: str | None = None
        self._everything = np.ones((1, len(self.positions)), bool)
        self.whole = self.strings(self._everything)[0]
        """The text, or pair, with nothing hidden."""
        self._cut_short = False

    def explain_answer(self, answer: str, cut_short: bool = False) -> None:
        if not answer.strip():
            raise ValueError("the model gave an empty answer: change the prompt, or give answer= some text")
        self.answer, self._cut_short = answer, cut_short
        self.labels, self.default_target = [answer.strip(), OTHER_ANSWER], 0

    @abstractmethod
    def ask(self, texts: list[Any], after_batch: AfterBatch) -> Floats:
        """The outputs with each text, or pair, in the prompt."""

    def score(self, texts: list[Any]) -> Floats:
        return self.ask(texts, lambda *_: None)

    def outputs(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        outputs = self.ask(self.strings(masks), after_batch)
        if self.answer is None:
            for row in outputs[masks.all(1)]:
                self._shares[self.keys(self._everything)[0]] = min(np.exp(row).sum(), 1)
        return outputs

    def keys(self, masks: Masks) -> list[bytes]:
        return [digest(repr((text, self.answer))) for text in self.strings(masks)]

    def notes(self) -> list[str]:
        if self._cut_short:
            return [f"The generated answer was cut at {ANSWER_TOKENS} tokens."]
        share = self._shares.get(self.keys(self._everything)[0])
        if share is None:
            return []
        percent = "under 0.1%" if share < 0.001 else f"{share:.1%}" if share < 0.1 else f"{share:.0%}"
        caution = " It would usually reply with something else; only the odds among the labels are explained."
        return [f"The model put {percent} of its probability on the labels.{caution * bool(share < 0.5)}"]

    def describe(self, mask: Masks) -> str:
        return f"the input {self.strings(mask[None])[0]!r:.200}"


def answer_outputs(log_probabilities: Floats, leads: Floats) -> Floats:
    """(batch, 2): the answer's log-odds, and that less its lead.

    So the first is the larger, and the answer is the predicted label, just where greedy decoding writes it.
    """
    log_odds = log_probabilities - np.log(np.maximum(-np.expm1(log_probabilities), ZERO))
    return np.stack([log_odds, log_odds - leads], axis=1)
