"""BaseExplainer: a model, how it is loaded and called, and its oracle for an input."""

import os
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from mobius_explainer.paid import Paid, PaidCalls
from mobius_explainer.request import Request, Target, Texts
from mobius_models import Classifier, Options, Oracle, WhiteBox, as_classifier, device_name
lazy from mobius_models.contrasts import Difference, difference, with_reference

type AnyOracle = Oracle | Difference


class BaseExplainer:
    def __init__(
        self,
        model: Any,
        preprocessor: Any = None,
        *,
        labels: Iterable[object] | None = None,
        scale: str | None = None,
        hide: str | None = None,
        device: Any = None,
        trust_remote_code: bool = False,
        attention_model: str | os.PathLike[str] | None = None,
        candidate_labels: Iterable[object] | None = None,
        hypothesis_template: str | None = None,
        multi_label: bool | None = None,
        prompt: str | None = None,
        base_url: str | None = None,
        white_box: WhiteBox = "auto",
        progress: bool = True,
    ) -> None:
        """Load or wrap a model.

        Args:
            model: a Hugging Face name, folder, pipeline or model; a torch module; or a callable from a list
                of texts or images to scores.
            preprocessor: a model's tokenizer or image processor, or a torch module's transform.
            labels: names for the model's outputs. With a prompt, the words that the model chooses among.
            scale: "log-odds", "probability", "logit" or "raw". By default log-odds where the model has them.
            hide: for text, "mask", "drop" or a placeholder; for images, "mean" or "blur".
            device: where a model loaded by name runs; -1 is the CPU. By default a GPU, if there is one.
            trust_remote_code: let a model loaded by name run the code in its repository.
            attention_model: the vision transformer whose heads find the regions of `features="attention"`.
            candidate_labels, hypothesis_template, multi_label: as in a zero-shot pipeline.
            prompt: for a language model, a template in which `{text}` stands for the input.
            base_url: an OpenAI-style server that holds the model. The key comes from OPENAI_API_KEY.
            white_box: also learn from the states of the model's tokens or image cells, which takes fewer
                calls. "auto" does so where the model allows it and its calls cost more than that learning.
            progress: show a bar on stderr during long work.
        """
        if not isinstance(white_box, bool) and white_box != "auto":
            raise ValueError(f'white_box must be "auto", True or False; got {white_box!r}')
        local = isinstance(model, str | os.PathLike) and base_url is None
        self._model, self._preprocessor = _anchored(model) if local else model, preprocessor
        self.white_box, self.progress = white_box, progress
        self.options = Options(
            labels=_names("labels", labels),
            scale=scale,
            hide=hide,
            device=device_name(device),
            trust_remote_code=trust_remote_code,
            attention_model=None if attention_model is None else _anchored(attention_model),
            candidate_labels=_names("candidate_labels", candidate_labels),
            hypothesis_template=hypothesis_template,
            multi_label=multi_label,
            prompt=prompt,
            base_url=base_url,
        )
        self.paid_calls = PaidCalls()
        self.name = self.classifier.name

    @cached_property
    def classifier(self) -> Classifier:
        return as_classifier(self._model, self._preprocessor, self.options)

    def __getstate__(self) -> dict[str, Any]:
        """What was given, not what was loaded or found: a name is loaded again on first use."""
        return {name: value for name, value in vars(self).items() if name not in ("classifier", "_stopped")}

    def __repr__(self) -> str:
        return f"MobiusExplainer({self.name!r})"

    def describe(self) -> dict[str, Any]:
        """The model and the settings that decide a result, as JSON values that two runs can compare."""
        settings = {name: getattr(self.options, name) for name in ("scale", "hide", "attention_model")}
        return {"model": self.classifier.identity(), "white_box": self.white_box, **settings}

    def hiding(self, hide: str) -> Self:
        """The same model, with another way of hiding."""
        other = copy(self)
        other.options = replace(self.options, hide=hide)
        return other

    def oracle(
        self,
        x: Any,
        target: Target = None,
        features: Any = None,
        *,
        reference: Texts | None = None,
        answer: str | bool | None = None,
        against: BaseExplainer | None = None,
    ) -> AnyOracle:
        """The f(m) of one input: it takes (batch, n) masks, and `f.features` names their columns."""
        request = Request(
            target=target, features=features, reference=reference, answer=answer, against=against
        )
        return self.oracle_for(x, request, [{}, {}])

    def classifier_for(self, request: Request) -> Classifier:
        classifier = self.classifier if request.answer is None else self.classifier.answering(request.answer)
        return classifier if request.reference is None else with_reference(classifier, request.reference)

    def oracle_for(
        self, x: Any, request: Request, paid: Sequence[Paid], scale: str | None = None
    ) -> AnyOracle:
        """`paid` has the calls of this model, and of the one that it is set against."""
        if isinstance(x, list):
            raise TypeError("got a list: use explain_many for several inputs, or a tuple for a pair of texts")

        def make(model: BaseExplainer, calls: Paid, target: Target, features: Any) -> Oracle:
            white_box = False if request.against else model.white_box
            classifier, chosen = model.classifier_for(request), model.options.scale or scale
            return Oracle(classifier, x, target, features, chosen, white_box, paid=calls)

        f, other = make(self, paid[0], request.target, request.features), request.against
        if other is None:
            return f
        return difference(f, lambda *how: make(other, paid[1], *how), request.features)


def _anchored(name: str | os.PathLike[str]) -> str:
    """A folder's full path, which holds in a worker with another working directory."""
    return os.path.abspath(name) if os.path.isdir(name) else os.fspath(name)


def _names(parameter: str, names: Iterable[object] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    if isinstance(names, str | set | dict) or not isinstance(names, Iterable):
        raise TypeError(f"{parameter} must be a list of names, in the outputs' order; got {names!r:.60}")
    return tuple(map(str, names))
