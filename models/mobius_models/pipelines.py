"""A pipeline's model is called directly, so check that the pipeline itself does nothing more."""

from copy import copy, deepcopy
from typing import Any

import numpy as np

from mobius_models.arrays import Floats
from mobius_models.image.reading import read_image
from mobius_models.modules import ModuleClassifier
from mobius_models.running.runner import HALF
from mobius_models.scales import Readout


class PipelineCheck:
    def __init__(self, pipeline: Any, classifier: ModuleClassifier) -> None:
        # A copy, since a pipeline counts its calls, and its tokenizer keeps the last one's truncation.
        self._pipeline, self._classifier = copy(pipeline), classifier
        self._pipeline.tokenizer = deepcopy(pipeline.tokenizer)
        steps = [getattr(pipeline, name) for name in ("__call__", "preprocess", "_forward", "postprocess")]
        self._stock = all(getattr(step, "__module__", "").startswith("transformers.") for step in steps)
        self._done = False

    def __call__(self, x: Any, outputs: Floats) -> None:
        """The library's own pipeline is checked once. Another may treat some inputs specially."""
        if self._done:
            return
        classifier, settings = self._classifier, getattr(self._classifier, "settings", None)
        with classifier.calling(), classifier.runner.precision():
            if settings is None:
                reply = self._pipeline([read_image(x)], top_k=outputs.size)
            else:
                given = {"text": x[0], "text_pair": x[1]} if isinstance(x, tuple) else x
                reply = self._pipeline([given], top_k=None, **settings)
        try:
            theirs = np.sort([[each["score"] for each in reply[0]]])
        except KeyError, TypeError:
            theirs = np.zeros((1, 0))
        ours = (
            np.sort(Readout(kind, 0, "raw").probabilities(outputs))
            for kind in ("softmax", "sigmoid", "scores")
        )
        slack = 0.05 if classifier.runner.own_dtype in HALF else 1e-3
        if not any(form.shape == theirs.shape and np.allclose(form, theirs, slack, slack) for form in ours):
            raise ValueError(
                f"the pipeline gives {reply[0]!r:.120} for this input, which is not its model's output, "
                "so it has steps of its own. Explain it as a function: lambda xs: pipeline(xs, top_k=None)"
            )
        self._done = self._stock
