"""An explanation's time, and the part of it that the model took."""

from time import perf_counter

import numpy as np

from sparse_mobius import transform


def warm_up():
    """Keep the solver's imports out of the first timing."""
    transform(lambda masks: np.tanh(masks.sum(1) - 6), 12, budget=32)


def timed_explanation(explainer, x, **options):
    """The explanation, its seconds in all, and its seconds in the torch module's forward passes."""
    module, marks = explainer.classifier.module, []
    hooks = [
        module.register_forward_pre_hook(lambda *_: marks.append(-perf_counter())),
        module.register_forward_hook(lambda *_: marks.append(perf_counter())),
    ]
    start = perf_counter()
    explanation = explainer(x, **options)
    seconds = perf_counter() - start
    for hook in hooks:
        hook.remove()
    return explanation, seconds, sum(marks)
