"""Zero-shot classification: an entailment model reads the text beside one hypothesis a label."""

from typing import Any

import numpy as np
import torch

from mobius_models.arrays import Floats, Masks
from mobius_models.classifier import AfterBatch, MaskedInput, Options
from mobius_models.text.alignment import lay_out
from mobius_models.text.features import as_texts
from mobius_models.text.tokens import MaskedTokens, TokenClassifier


class ZeroShotClassifier(TokenClassifier):
    def __init__(
        self, module: torch.nn.Module, tokenizer: Any, options: Options, settings: dict[str, Any]
    ) -> None:
        super().__init__(module, tokenizer, options, {"truncation": "only_first"})
        self.labels = options.candidate_labels or options.labels or settings.get("candidate_labels")
        if not self.labels:
            raise ValueError("a zero-shot model needs its labels: MobiusExplainer(pipeline, labels=[...])")
        template = options.hypothesis_template or settings.get("hypothesis_template", "This example is {}.")
        if "{}" not in template and "{0}" not in template:
            raise ValueError(f"hypothesis_template must hold {{}} for the label; got {template!r}")
        self.hypotheses = [template.format(label) for label in self.labels]
        multi_label = settings.get("multi_label") if options.multi_label is None else options.multi_label
        self.kind = "sigmoid" if multi_label or len(self.labels) == 1 else "softmax"
        classes = getattr(self.config, "id2label", {})
        named = {label: i for i, label in classes.items()} | (getattr(self.config, "label2id", None) or {})
        entailing = [i for label, i in named.items() if str(label).lower().startswith("entail")]
        if not entailing:
            raise ValueError(
                f"candidate_labels need an NLI model, with a label named entailment; {self.name} has "
                f"{list(classes.values())!r:.80}. If one of these is that, name it so in config.label2id"
            )
        self.entailment = int(entailing[0])

    def mask(self, x: Any, features: Any) -> MaskedInput:
        texts = as_texts(x)
        if len(texts) > 1:
            raise TypeError("a zero-shot model takes one text, since its labels make the second; got a pair")
        encodings = [self.encode((*texts, hypothesis)) for hypothesis in self.hypotheses]
        layout = lay_out(texts, features, encodings)
        return MaskedPremise(self, [MaskedTokens(self, layout, encoding) for encoding in encodings])

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "hypotheses": self.hypotheses}


class MaskedPremise(MaskedInput):
    """Its outputs are one logit a candidate label. A mask costs a pass of the model for each."""

    def __init__(self, classifier: ZeroShotClassifier, pairs: list[MaskedTokens]) -> None:
        self.classifier, self.pairs = classifier, pairs
        self.layout, self.positions, self.module = pairs[0].layout, pairs[0].positions, classifier.module

    def rough(self) -> MaskedInput:
        pairs: list[Any] = [pair.rough() for pair in self.pairs]
        return self if pairs[0] is self.pairs[0] else MaskedPremise(self.classifier, pairs)

    def notes(self) -> list[str]:
        return self.pairs[0].notes()

    def outputs(self, masks: Masks, after_batch: AfterBatch) -> Floats:
        blocks = []
        # A block at a time through all the labels, so that progress is even.
        for rows in np.array_split(np.arange(len(masks)), -(-len(masks) // 128)):
            logits = np.stack([pair.outputs(masks[rows], lambda *_: None) for pair in self.pairs], axis=1)
            blocks.append(self._label_logits(logits))
            after_batch(rows, blocks[-1])
        return np.concatenate(blocks)

    def _label_logits(self, logits: Floats) -> Floats:
        entailment = self.classifier.entailment
        if self.classifier.kind == "softmax":
            return logits[..., entailment]
        return logits[..., entailment] - logits[..., -1 if entailment == 0 else 0]
