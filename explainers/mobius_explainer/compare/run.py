"""Run each method on one oracle, count and time its calls, and have it judged."""

from collections.abc import Callable
from importlib import import_module
from numbers import Integral
from time import perf_counter

import numpy as np
lazy from tqdm.auto import tqdm

from mobius_explainer.compare.baselines import BASELINES, warm_up
from mobius_explainer.compare.comparison import Comparison, MethodResult
from mobius_explainer.compare.judge import Judge
from mobius_explainer.explainer import QUIET_SECONDS
from mobius_explainer.explanation import Explanation
from mobius_models import Oracle
from sparse_mobius import Calls, Spectrum
from sparse_mobius.queries import Queries
from sparse_mobius.request import Weighting

LEAST_BUDGET = 16
EXACT_LIMIT = 20
WEIGHTINGS: dict[str, tuple[Weighting, ...]] = {
    "uniform": ("uniform",),
    "shapley": ("shapley",),
    "both": ("uniform", "shapley"),
}


def compare(
    oracle: Callable[[], Oracle],
    explain: Callable[[Oracle, Weighting], Explanation],
    weighting: str,
    *,
    budget: int,
    seed: int,
    test_masks: int,
    exact_up_to: int,
    progress: bool,
) -> Comparison:
    """See `MobiusExplainer.compare`. The oracle is made once the arguments and shap are known to be good."""
    _check(weighting, budget=budget, seed=seed, test_masks=test_masks, exact_up_to=exact_up_to)
    warm_up()
    f = oracle()
    if 1 << f.n > budget:
        import_module("sparse_mobius.solvers.bayes")  # like shap's, this import is not timed

    runs: dict[str, tuple[Spectrum, Calls, float]] = {}
    explanations = []
    for each in WEIGHTINGS[weighting]:
        start = perf_counter()
        explanations.append(ours := explain(f, each))
        runs[f"Möbius, {each}"] = ours.spectrum, ours.recovery.calls, perf_counter() - start

    with tqdm(desc="Comparing", unit=" calls", delay=QUIET_SECONDS, leave=False, disable=not progress) as bar:
        f.on_calls = bar.update
        try:
            for name, baseline in BASELINES.items():
                queries, start = Queries(f, f.n, int(budget)), perf_counter()
                scores = baseline(f, queries, seed)
                seconds = perf_counter() - start
                terms = [([], f.base_value), *(([feature], score) for feature, score in enumerate(scores))]
                runs[name] = Spectrum(terms, f.n), queries.calls(), seconds

            made = [calls for _, calls, _ in runs.values()]
            packed, values = np.vstack([c.packed for c in made]), np.hstack([c.values for c in made])
            shared = Queries(f, f.n, 1 << f.n, Calls(f.n, packed, values))
            known = len(shared)
            judge = Judge(shared, test_masks, f.n <= exact_up_to or shared.remaining == 0, seed)
            results = {name: _judged(judge, name, *run) for name, run in runs.items()}
        finally:
            f.on_calls = None
    return Comparison(explanations[0], results, int(budget), len(shared) - known, judge.shapley)


def _judged(judge: Judge, name: str, spectrum: Spectrum, calls: Calls, seconds: float) -> MethodResult:
    return MethodResult(
        name=name,
        spectrum=spectrum,
        calls=len(calls),
        seconds=seconds,
        r2_uniform=judge.r2(spectrum, judge.uniform),
        r2_near=judge.r2(spectrum, judge.near),
        falls=judge.falls(spectrum),
        shapley_error=judge.shapley_error(spectrum.shapley()),
    )


def _check(weighting: str, **numbers: int) -> None:
    if weighting not in tuple(WEIGHTINGS):
        raise ValueError(f"weighting must be one of {', '.join(map(repr, WEIGHTINGS))}; got {weighting!r}")
    for name, value in numbers.items():
        least = {"budget": LEAST_BUDGET, "test_masks": 2}.get(name, 0)
        if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}")
    if numbers["exact_up_to"] > EXACT_LIMIT:
        raise ValueError(f"exact_up_to must be at most {EXACT_LIMIT} features; got {numbers['exact_up_to']}")
