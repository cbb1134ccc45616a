"""Run each method on the same features, count and time its calls, and have it judged."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np

from mobius_explainer.attempt import ENDS, Attempt
from mobius_explainer.compare.baselines import BASELINES, warm_up
from mobius_explainer.compare.comparison import Comparison, MethodResult
from mobius_explainer.compare.judge import Judge
from mobius_explainer.explanation import Explanation
from sparse_mobius import Calls, Spectrum
from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.checks import one_of, whole_number
from sparse_mobius.queries import TABLE_FEATURES, Queries
from sparse_mobius.request import WEIGHTINGS

LEAST_BUDGET = 16
TEST_MASKS = 128
EXACT_UP_TO = 12

type Run = tuple[Spectrum, Calls, float]
"""What a method found, its calls, and its seconds."""


@contextmanager
def comparing(
    attempt: Attempt, weighting: str, test_masks: int = TEST_MASKS, exact_up_to: int = EXACT_UP_TO
) -> Iterator[Comparison]:
    """See `MobiusExplainer.compare`. The calls are kept for another try until the block has succeeded."""
    one_of("weighting", weighting, (*WEIGHTINGS, "both"))
    budget = whole_number("budget", attempt.request.budget, LEAST_BUDGET)
    whole_number("test_masks", test_masks, 2)
    whole_number("exact_up_to", exact_up_to, 0, TABLE_FEATURES)
    warm_up()
    weightings: tuple[Any, ...] = WEIGHTINGS if weighting == "both" else (weighting,)
    attempt.announce(len(weightings) + len(BASELINES), more=2 * test_masks + 32 + (1 << exact_up_to))

    with ExitStack() as stack:
        stack.enter_context(attempt.paying())
        if 1 << attempt.f.n > budget:
            import_module("sparse_mobius.solvers.bayes.solver")  # like shap's, this import is not timed

        def own(name: str) -> Attempt:
            """No method finds another's calls already paid for, but for the two ends."""
            first, second = (dict(islice(calls.items(), ENDS)) for calls in attempt.paid)
            twin = replace(attempt, purpose=name, paid=(first, second))
            stack.enter_context(twin.paying())
            twin.f  # noqa: B018 (made before the clock starts)
            return twin

        runs: dict[str, Run] = {}
        explanations = []
        for each in weightings:
            ours, start = own(each), perf_counter()
            ours.request = replace(attempt.request, weighting=each)
            explanations.append(found := ours.fit())
            runs[f"Möbius, {each}"] = found.spectrum, found.recovery.calls, perf_counter() - start
        # The scale is settled by now, and all are held to it.
        attempt.scale = explanations[0].scale
        del attempt.f
        for name in BASELINES:
            runs[name] = _baseline(name, own(name), budget)
        yield _judged(attempt, explanations[0], runs, test_masks, exact_up_to)


def _baseline(name: str, attempt: Attempt, budget: int) -> Run:
    f = attempt.f
    with attempt.progress(name, min(budget, 1 << f.n)) as progress:
        queries, start = Queries(f, f.n, budget, progress=progress), perf_counter()
        scores = BASELINES[name](f, queries, attempt.request.seed)
        seconds = perf_counter() - start
    terms = [([], f.base_value), *(([feature], score) for feature, score in enumerate(scores))]
    return Spectrum(terms, f.n), queries.calls(), seconds


def _judged(
    attempt: Attempt, ours: Explanation, runs: dict[str, Run], test_masks: int, exact_up_to: int
) -> Comparison:
    f, made = attempt.f, [calls for _, calls, _ in runs.values()]
    known = Calls(f.n, np.vstack([c.packed for c in made]), np.hstack([c.values for c in made]))
    start, drawn = perf_counter(), ours.drawn
    drawing = perf_counter() - start

    def result(name: str, run: Run, predict: Callable[[Masks], Floats] | None = None) -> MethodResult:
        spectrum, calls, seconds = run
        return MethodResult(
            name=name,
            spectrum=spectrum,
            calls=len(calls),
            seconds=seconds,
            r2_uniform=judge.r2(predict or spectrum, judge.uniform),
            r2_near=judge.r2(predict or spectrum, judge.near),
            falls=judge.falls(spectrum),
            shapley_error=None if predict else judge.shapley_error(spectrum.shapley()),
        )

    with attempt.progress("Judging") as progress:
        shared = Queries(f, f.n, 1 << f.n, known, progress=progress)
        before = len(shared)
        judge = Judge(shared, test_masks, f.n <= exact_up_to or shared.remaining == 0, ours.request.seed)
        results = {name: result(name, run) for name, run in runs.items()}
        # Its curve is monotone, so the score before it ranks the removals alike.
        score, (_, calls, seconds) = (
            Spectrum({(): drawn.base_value} | drawn.terms, f.n),
            next(iter(runs.values())),
        )
        picture = result("Möbius, drawn", (score, calls, seconds + drawing), drawn)
    return Comparison(
        explanation=ours,
        results=results,
        budget=ours.request.most_calls,
        evaluation_calls=len(shared) - before,
        exact_shapley=judge.shapley,
        drawn=picture,
    )
