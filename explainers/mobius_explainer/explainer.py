"""MobiusExplainer: a classifier in, explanations out."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
lazy from tqdm.auto import tqdm

from mobius_explainer.explanation import Explanation
from mobius_explainer.request import Request
from mobius_models import Classifier, Options, Oracle, WhiteBox, as_classifier
from mobius_models.layout import TextLayout
from sparse_mobius import Calls, Recovery, Spectrum, transform
from sparse_mobius.request import DEFAULT_BUDGET, Weighting
from sparse_mobius.sampling import end_masks
lazy from mobius_explainer.compare import Comparison
lazy from mobius_explainer.compare.run import compare
lazy from mobius_explainer.datasets.results import Explanations
lazy from mobius_explainer.datasets.run import explain_many

COMPARISON_BUDGET = 512
QUIET_SECONDS = 2.0
"""Work shorter than this shows no progress bar."""


class MobiusExplainer:
    """Explains a text or image classifier's predictions by their interactions.

    Args:
        model: a Hugging Face name, folder, pipeline or model; a torch module; or a callable from a list of
            texts or PIL images to scores.
        preprocessor: a model's tokenizer or image processor, or a torch module's transform.
        labels: names for the model's outputs, or a zero-shot pipeline's candidate labels.
        scale: "log-odds", "probability", "logit" or "raw". By default log-odds where the model has them.
        hide: for text, "mask", "drop" or a placeholder; for images, "mean" or "blur".
        device: where a model loaded by name runs. By default a GPU, if there is one.
        trust_remote_code: let a model loaded by name run the code in its repository.
        attention_model: the vision transformer whose heads find the regions of `features="attention"`.
        candidate_labels, hypothesis_template, multi_label: as in a zero-shot pipeline, for an NLI model.
        white_box: also learn from the states of the model's tokens or image cells, which takes fewer calls.
            "auto" does so where the model allows it and its calls cost more than that learning.
        progress: show a bar on stderr during long work.
    """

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
        white_box: WhiteBox = "auto",
        progress: bool = True,
    ) -> None:
        if not isinstance(white_box, bool) and white_box != "auto":
            raise ValueError(f'white_box must be "auto", True or False; got {white_box!r}')
        self._model = _anchored(model) if isinstance(model, str | os.PathLike) else model
        self._preprocessor, self.white_box, self.progress = preprocessor, white_box, progress
        self.options = Options(
            labels=_names("labels", labels),
            scale=scale,
            hide=hide,
            device=None if device is None else f"cuda:{device}" if isinstance(device, int) else str(device),
            trust_remote_code=trust_remote_code,
            attention_model=None if attention_model is None else _anchored(attention_model),
            candidate_labels=_names("candidate_labels", candidate_labels),
            hypothesis_template=hypothesis_template,
            multi_label=multi_label,
        )
        self.name = self.classifier.name

    @cached_property
    def classifier(self) -> Classifier:
        return as_classifier(self._model, self._preprocessor, self.options)

    def __getstate__(self) -> dict[str, Any]:
        """What was given, not what was loaded: a name is loaded again on first use."""
        return {name: value for name, value in vars(self).items() if name != "classifier"}

    def __repr__(self) -> str:
        return f"MobiusExplainer({self.name!r})"

    def describe(self) -> dict[str, Any]:
        """The model and the settings that decide a result, as JSON values that two runs can compare."""
        settings = {key: asdict(self.options)[key] for key in ("scale", "hide", "attention_model")}
        return {"model": self.classifier.identity(), "white_box": self.white_box, **settings}

    def oracle(self, x: Any, target: str | int | None = None, features: Any = None) -> Oracle:
        """The f(m) of one input: it takes (batch, n) masks, and `f.features` names their columns."""
        if isinstance(x, list):
            raise TypeError("got a list: use explain_many for several inputs, or a tuple for a pair of texts")
        return Oracle(self.classifier, x, target, features, self.options.scale, self.white_box)

    def __call__(
        self,
        x: Any,
        target: str | int | None = None,
        features: Any = None,
        budget: int | None = DEFAULT_BUDGET,
        method: str = "auto",
        weighting: Weighting = "uniform",
        seed: int = 0,
        *,
        target_r2: float | None = None,
        max_order: int | None = None,
        sparsity: int | None = None,
        noise: float | None = None,
    ) -> Explanation:
        """Explain the model's output on a text, a (text, text) pair, or an image.

        Args:
            target: a label or an index. By default the predicted one.
            features: for text, "words" (the default), "tokens", "sentences" or character spans. For an image,
                "superpixels" (the default), a number of them, "attention", "grid" or an integer label array.
            budget: the most inputs that the model is given.
            target_r2: stop spending once the fit's R² reaches this.

        The rest are those of `sparse_mobius.transform`.
        """
        if isinstance(budget, Integral) and budget < 2:
            raise ValueError(f"budget={budget} is too small: nothing and everything kept take 2 calls")
        f = self.oracle(x, target, features)
        hints = {"max_order": max_order, "sparsity": sparsity, "noise": noise}
        return self._explain(f, budget, target_r2, method=method, weighting=weighting, seed=seed, **hints)

    def _explain(
        self, f: Oracle, budget: int | None, target_r2: float | None, **settings: Any
    ) -> Explanation:
        fit = _Fit(f, settings, self.progress)
        return Explanation(
            layout=f.layout,
            recovery=fit.run(budget, target_r2),
            target=f.target,
            scale=f.scale,
            base_value=f.base_value,
            prediction=f.prediction,
            model=self.name,
            predicted_label=f.predicted_label,
            request=Request(budget=budget, target_r2=target_r2, **settings),
            resume=fit,
        )

    def compare(
        self,
        x: Any,
        budget: int = COMPARISON_BUDGET,
        *,
        target: str | int | None = None,
        features: Any = None,
        weighting: str = "uniform",
        method: str = "auto",
        seed: int = 0,
        target_r2: float | None = None,
        test_masks: int = 128,
        exact_up_to: int = 12,
    ) -> Comparison:
        """Run this explainer, SHAP's Partition explainer and KernelSHAP on one oracle, and judge them alike.

        Args:
            budget: the most calls for each method.
            weighting: ours: "uniform", "shapley", or "both" for a run of each.
            test_masks: how many fresh masks each R² is measured on.
            exact_up_to: with at most this many features, all 2^n masks give the exact Shapley values.
        """
        return compare(
            lambda: self.oracle(x, target, features),
            lambda f, each: self._explain(f, budget, target_r2, method=method, weighting=each, seed=seed),
            weighting,
            budget=budget,
            seed=seed,
            test_masks=test_masks,
            exact_up_to=exact_up_to,
            progress=self.progress,
        )

    def explain_many(self, inputs: Any, **options: Any) -> Explanations:
        """Explain each row of a list, a data set, a file or a folder of images.

        Args:
            column, pair_column, label_column, split, limit: which rows and columns are read.
            out: a folder that takes each result as it is done, and from which a stopped run goes on.
            executor: a `concurrent.futures.Executor` or a Dask client, whose workers share the rows.

        The other options are those of a single call. A bad row is recorded, and the rest go on.
        """
        return explain_many(self, inputs, **options)

    def attach(self, explanation: Explanation, image: Any = None) -> Explanation:
        """Link a loaded explanation to this model, to refine it. That of an image needs the image."""
        layout, recovery = explanation.layout, explanation.recovery
        if isinstance(layout, TextLayout):
            x = layout.texts if len(layout.texts) == 2 else layout.texts[0]
            f = self.oracle(x, explanation.target, layout.spans)
        else:
            f = self.oracle(image, explanation.target, layout)
        calls = recovery.calls
        rows = np.linspace(0, len(calls) - 1, 6).astype(int)
        slack = (
            0.02 * np.ptp(calls.values) + 1e-6 * np.abs(calls.values).max()
        )  # another device rounds otherwise
        if f.n != calls.n or np.abs(f(calls.masks[rows]) - calls.values[rows]).max() > slack:
            raise ValueError("the explanation was made with another model, input, scale or way of hiding")
        settings = {"method": recovery.method, "weighting": explanation.weighting}
        # Each oracle reduces states in its own way, so those of another cannot be mixed with its own.
        recovery = replace(recovery, calls=replace(calls, states={}))
        return replace(explanation, recovery=recovery, resume=_Fit(f, settings, self.progress))


@dataclass(frozen=True)
class _Fit:
    """One oracle with the engine's settings. Calling it goes on from an earlier recovery."""

    f: Oracle
    settings: dict[str, Any]
    progress: bool

    def __call__(self, earlier: Explanation, request: Request) -> Explanation:
        recovery = self.run(request.most_calls, request.target_r2, earlier.recovery.calls)
        return replace(earlier, recovery=recovery, request=request)

    def run(self, budget: int | None, target_r2: float | None, earlier: Calls | None = None) -> Recovery:
        f = self.f
        with tqdm(
            desc="Explaining",
            total=min(budget, 1 << f.n) if isinstance(budget, int) else None,
            initial=len(earlier or ()),
            unit=" calls",
            delay=QUIET_SECONDS,
            leave=False,
            disable=not self.progress,
        ) as bar:
            if earlier is None and self.settings["method"] in ("smt", "adaptive"):
                # The oracle has asked for both ends, which these solvers might not: count them.
                ends = np.packbits(end_masks(f.n), axis=1)
                earlier = Calls(f.n, ends, np.array([f.base_value, f.prediction]))
            f.on_calls = bar.update
            try:
                recovery = transform(
                    f,
                    f.n,
                    budget=budget,
                    positions=f.positions,
                    target_r2=target_r2,
                    earlier=earlier,
                    device=f.device,
                    **self.settings,
                )
            finally:
                f.on_calls = None
        if np.ptp(recovery.calls.values) == 0:
            constant = Spectrum([((), f.prediction)], f.n)
            return replace(recovery, spectrum=constant, message="No terms: the model's output never changed.")
        return recovery


def _anchored(name: str | os.PathLike[str]) -> str:
    """A folder's full path, which holds in a worker with another working directory."""
    return os.path.abspath(name) if os.path.isdir(name) else os.fspath(name)


def _names(parameter: str, names: Iterable[object] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    if isinstance(names, str | set | dict) or not isinstance(names, Iterable):
        raise TypeError(f"{parameter} must be a list of names, in the outputs' order; got {names!r:.60}")
    return tuple(map(str, names))
