"""A prompt to a language model as a classifier: a local torch model, or one behind a server."""

from typing import Any

from mobius_models.classifier import Classifier, Options
from mobius_models.language.prompt import Prompt
from mobius_models.language.served import ServedClassifier
lazy from mobius_models.language.local import LocalClassifier, load


def prompted(model: Any, preprocessor: Any, options: Options) -> Classifier:
    if options.prompt is None:
        raise ValueError('base_url needs a prompt, such as prompt="Review: {text}\\nPositive or negative?"')
    prompt = Prompt(options.prompt)
    labels = options.labels or options.candidate_labels
    if labels is not None and len(labels) < 2:
        raise ValueError("a prompt needs at least two labels; to explain one reply, give it as answer=")
    if options.base_url is None:
        return LocalClassifier(*load(model, preprocessor, options), prompt, labels, options)
    if not isinstance(model, str) or preprocessor is not None:
        raise TypeError("with base_url, give only the model's name on that server")
    return ServedClassifier(model, options.base_url, prompt, labels, options)
