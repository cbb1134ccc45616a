"""MobiusExplainer: a classifier in, explanations out."""

from concurrent.futures import Executor
from typing import Any, Literal

from mobius_explainer.attempt import Attempt, announce, attach
from mobius_explainer.base import BaseExplainer
from mobius_explainer.explanation import Explanation
from mobius_explainer.files import StrPath
from mobius_explainer.request import Request, Target, Texts
from sparse_mobius.request import Weighting
lazy from mobius_explainer.compare import Comparison
lazy from mobius_explainer.compare.run import comparing
lazy from mobius_explainer.datasets.results import Explanations
lazy from mobius_explainer.datasets.run import Run, as_rows

COMPARISON_BUDGET = 512
ATTACH_CALLS = 6
"""A noisy model is asked these four times."""


class MobiusExplainer(BaseExplainer):
    """Explains a text or image classifier's predictions by their interactions."""

    def __call__(
        self,
        x: Any,
        target: Target = None,
        features: Any = None,
        budget: int | Literal["auto"] | None = "auto",
        method: str = "auto",
        weighting: Weighting = "uniform",
        seed: int = 0,
        *,
        reference: Texts | None = None,
        against: MobiusExplainer | None = None,
        answer: str | bool | None = None,
        target_r2: float | None = None,
        max_order: int | None = None,
        sparsity: int | None = None,
        noise: float | None = None,
    ) -> Explanation:
        """Explain the model's output on a text, a (text, text) pair, or an image.

        If the model fails or you interrupt it, the next try on that input reuses the calls made.

        Args:
            target: a label or an index; by default the predicted one. A pair of them explains why this label
                and not that: the log of their odds.
            features: for text, "words" (the default), "tokens", "sentences", "characters" or spans. For an
                image, "superpixels" (the default), a number of them, "attention", "grid" or a label array.
            budget: the most inputs that the model is given. "auto" asks for every mask of up to 8 features.
                With more, it stops when the picture has settled, at 1,024 calls or sooner.
            reference: another text. The features are the places where the two differ, and a hidden one
                takes the reference's words.
            against: another explainer, whose model's output is subtracted from this one's.
            answer: for a language model with a prompt, the answer whose log-odds are explained. True
                generates one first.
            target_r2: stop spending once the fit's R² reaches this.

        The rest are those of `sparse_mobius.transform`.
        """
        request = Request(
            target=target,
            features=features,
            budget=budget,
            method=method,
            weighting=weighting,
            seed=seed,
            reference=reference,
            against=against,
            answer=answer,
            target_r2=target_r2,
            max_order=max_order,
            sparsity=sparsity,
            noise=noise,
        )
        return Attempt(self, x, request, self.paid_calls).explain()

    def compare(
        self,
        x: Any,
        budget: int = COMPARISON_BUDGET,
        *,
        weighting: str = "uniform",
        test_masks: int = 128,
        exact_up_to: int = 12,
        **options: Any,
    ) -> Comparison:
        """Run this explainer, SHAP's Partition explainer and KernelSHAP on one oracle, and judge them alike.

        Args:
            budget: the most calls for each method.
            weighting: ours: "uniform", "shapley", or "both" for a run of each.
            test_masks: how many fresh masks each R² is measured on.
            exact_up_to: with at most this many features, all 2^n masks give the exact Shapley values.
            options: `target`, `features`, `seed` and the others of a single call.
        """
        attempt = Attempt(self, x, Request(budget=budget, **options), self.paid_calls)
        with comparing(attempt, weighting, test_masks, exact_up_to) as comparison:
            return comparison

    def explain_many(
        self,
        inputs: Any,
        *,
        column: str | None = None,
        pair_column: str | None = None,
        label_column: str | None = None,
        reference_column: str | None = None,
        split: str | None = None,
        limit: int | None = None,
        out: StrPath | None = None,
        executor: Executor | None = None,
        in_flight: int = 128,
        **options: Any,
    ) -> Explanations:
        """Explain each row as a single call would. A bad row is recorded, and the rest go on.

        Args:
            inputs: a list of inputs or of dicts; a `datasets.Dataset` or a pandas table; a file of rows; a
                folder of images; or the name of a data set on the Hub.
            column: the one that holds the inputs. By default "text", or else "image".
            pair_column: the second text of a pair.
            label_column: the true labels, for the terms behind wrong predictions.
            reference_column: each row's `reference`.
            split: of a data set that has several.
            limit: only the first so many rows.
            out: a folder that takes each result as it is done, and from which a stopped run goes on.
            executor: a `concurrent.futures.Executor` or a Dask client, whose workers share the rows.
            in_flight: the most rows that the executor holds at once.
            options: `target`, `features`, `budget`, `seed` and the others of a single call.
        """
        run = Run(self, Request(**options), frozenset(options), limit, executor, in_flight)
        rows = as_rows(inputs, limit, column, pair_column, label_column, split, reference_column)
        return run.in_memory(rows) if out is None else run.into(out, rows)

    def attach(
        self, explanation: Explanation, image: Any = None, *, against: MobiusExplainer | None = None
    ) -> Explanation:
        """Link a loaded explanation to this model, so that `refine` goes on with the same request.

        That of an image needs the image, and that of a difference the other explainer.
        """
        announce(self, Request(against=against), 4 * ATTACH_CALLS)
        return attach(self, explanation, image, against)
