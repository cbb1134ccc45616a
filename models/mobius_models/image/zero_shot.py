"""Zero-shot image classification with a dual encoder, such as CLIP or SigLIP."""

from typing import Any

import torch
from torch.nn.functional import normalize

from mobius_models.classifier import Options
from mobius_models.hub import load_preprocessor
from mobius_models.image.tensors import TensorClassifier
from mobius_models.modules import evaluating, placement

TEMPLATE = "This is a photo of {}."
"""As the pipeline has it."""


class ZeroShotImageClassifier(TensorClassifier):
    def __init__(self, module: Any, processor: Any, options: Options, settings: dict[str, Any]) -> None:
        """`processor` has a `tokenizer` and an `image_processor`, as a pipeline does. None loads them."""
        labels = options.candidate_labels or options.labels or settings.get("candidate_labels")
        if not labels:
            raise ValueError(
                "a zero-shot model needs its labels: MobiusExplainer(model, candidate_labels=[...])"
            )
        template = options.hypothesis_template or settings.get("hypothesis_template", TEMPLATE)
        if "{}" not in template and "{0}" not in template:
            raise ValueError(f"hypothesis_template must hold {{}} for the label; got {template!r}")
        self.hypotheses = [template.replace("{0}", "{}").replace("{}", label) for label in labels]

        tokenizer, image_processor = _preprocessors(module, processor, options)
        siglip = "siglip" in module.config.model_type
        # SigLIP reads the last position, so it must be padded as it was in training.
        padding = {"padding": "max_length", "max_length": 64} if siglip else {"padding": True}
        texts = tokenizer(self.hypotheses, return_tensors="pt", **padding)
        limit = getattr(module.config.get_text_config(), "max_position_embeddings", None)
        if limit and (length := texts["input_ids"].shape[1]) > limit:
            raise ValueError(
                f"the model reads at most {limit} tokens of a label in its template; got {length}"
            )

        super().__init__(LabelMatcher(module, texts), image_processor, options)
        self.name, self.labels = module.name_or_path or type(module).__name__, list(labels)
        self.kind = "sigmoid" if siglip else "softmax"
        if not siglip and (len(labels) < 2 or options.multi_label):
            raise ValueError("this model only compares labels: give at least two, without multi_label")

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "hypotheses": self.hypotheses}


class LabelMatcher(torch.nn.Module):
    """A dual encoder as an image classifier. Its text encoder runs once, here."""

    def __init__(self, model: Any, texts: Any) -> None:
        super().__init__()
        self.model, self.training = model, False
        with evaluating(model):
            embeddings = model.get_text_features(**texts.to(placement(model)[0])).pooler_output
            scale = model.logit_scale.exp() if hasattr(model, "logit_scale") else 1 / model.temperature
            self.weights = normalize(embeddings.float()) * scale
            self.offset = float(getattr(model, "logit_bias", 0))

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        embeddings = normalize(self.model.get_image_features(pixel_values=pixel_values).pooler_output.float())
        logits: torch.Tensor = embeddings @ self.weights.to(embeddings).T + self.offset
        return logits


def _preprocessors(module: Any, processor: Any, options: Options) -> tuple[Any, Any]:
    if processor is None and (name := module.name_or_path):
        return load_preprocessor(name, False, options), load_preprocessor(name, True, options)
    if not (hasattr(processor, "tokenizer") and hasattr(processor, "image_processor")):
        raise TypeError(
            "a zero-shot image model needs its processor, which holds both a tokenizer and an image "
            f"processor, as in MobiusExplainer(model, processor, ...); got a {type(processor).__name__}"
        )
    return processor.tokenizer, processor.image_processor
