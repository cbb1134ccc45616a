"""What the engine claims of its results. Misses are counted for each kind of function on its own."""

import numpy as np
import pytest

import sparse_mobius as sm
from planted import random_terms, set_function
from sparse_mobius import driver
from sparse_mobius.exactness import Checker
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import all_masks, random_masks
from sparse_mobius.scores import r_squared, rounding
from sparse_mobius.solvers import Proposal

TERMS = random_terms(100, 30, 3, np.random.default_rng(0))
LARGE = tuple(range(50))
METHODS = ("auto", "smt", "adaptive")
RULES = {
    "four kept and four hidden": lambda m: m[:, :4].all(1) & ~m[:, 4:8].any(1),
    "eight kept": lambda m: m[:, :8].all(1),
    "eight hidden": lambda m: ~m[:, :8].any(1),
    "nine alike, by turns": lambda m: (m[:, :8] != m[:, 1:9]).all(1),
}


@pytest.fixture
def no_bayes_refit(monkeypatch):
    monkeypatch.setattr(driver, "FALLBACK_FEATURES", 0)


def passes(f, n, terms, seed, budget=5000):
    """Whether these terms would be called exact."""
    checker = Checker(Queries(f, n, budget), np.random.default_rng(seed), sm.Reason.TYPICAL)
    agreed = checker.check(sm.Spectrum(terms, n))
    return agreed is not None and agreed >= checker.needed


def true_r2(spectrum, f):
    masks = random_masks(spectrum.n, 20_000, np.random.default_rng(99))
    return r_squared(f(masks), spectrum(masks))


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_of_one_mask_in_256_passes_the_check_once_in_20_at_most(rule):
    def f(masks):
        return masks[:, 20] + 5.0 * RULES[rule](masks)

    assert sum(passes(f, 40, {(20,): 1.0}, seed) for seed in range(300)) <= 15


@pytest.mark.usefixtures("no_bayes_refit")
@pytest.mark.parametrize(("method", "seeds"), [("smt", 10), ("adaptive", 40)])
@pytest.mark.parametrize("rule", ["four kept and four hidden", "eight kept"])
def test_a_rare_rule_is_found_or_the_result_is_not_exact(rule, method, seeds):
    def f(masks):
        return masks[:, 20] + 5.0 * RULES[rule](masks)

    runs = (sm.transform(f, 40, method, budget=10_000, seed=seed) for seed in range(seeds))
    assert sum(run.exact and true_r2(run.spectrum, f) < 1 for run in runs) <= max(seeds // 20, 1)


def test_a_budget_too_small_for_the_check_says_how_far_it_went():
    recovery = sm.transform(lambda m: m[:, 3] + 2.0 * m[:, 4] * m[:, 9], 30, budget=300)
    assert (recovery.exact, recovery.queries) == (False, 300)
    assert dict(recovery.spectrum) == pytest.approx({(3,): 1, (4, 9): 2})
    assert "1 mask in" in recovery.message


@pytest.mark.parametrize("missed", [{LARGE: 1.0}, {LARGE: 1.0, (*LARGE, 70): -1.0}, {(1, 2, 3, 4): 1e-5}])
def test_a_missed_term_shows_however_large_or_faint(missed):
    assert passes(set_function(TERMS), 100, TERMS, 0)
    assert not any(passes(set_function(TERMS | missed), 100, TERMS, seed) for seed in range(3))


def test_a_large_term_is_tried_alone():
    either = {(*LARGE, 70): 1.0, (*LARGE, 80): 1.0, (*LARGE, 70, 80): -1.0}
    assert not any(passes(set_function(TERMS | either), 100, TERMS | {LARGE: 1.0}, seed) for seed in range(3))


def test_terms_that_disagree_with_a_call_are_refused_at_no_cost():
    queries = Queries(set_function({**TERMS, LARGE: 1.0}), 100, 5000)
    queries(np.ones((1, 100), bool))
    checker = Checker(queries, np.random.default_rng(0), sm.Reason.TYPICAL)
    assert (checker.agreeing_spectrum(Proposal(TERMS)), len(queries)) == (None, 1)


@pytest.mark.parametrize("method", METHODS)
def test_an_offset_hides_no_term(method):
    recovery = sm.transform(lambda m: 3e6 + 10 * m[:, 0] + 0.5 * (m[:, 1] & m[:, 2]), 40, method)
    assert recovery.exact
    assert dict(recovery.spectrum) == pytest.approx({(): 3e6, (0,): 10, (1, 2): 0.5})


def test_rounding_is_float32_only_for_rounded_values():
    values = np.random.default_rng(4).uniform(1, 2, 100)
    assert 1e-7 < rounding(values.astype(np.float32).astype(float)) < 1e-5
    assert rounding(values) < 1e-8
    assert rounding(np.round(values * 4e6)) < 0.01
    assert rounding(np.round(values * 4) / 4) < 1e-8


@pytest.mark.parametrize("hint", [None, 0.1])
@pytest.mark.parametrize(("n", "seeds"), [(3, 20), (6, 20), (10, 20), (20, 1)])
def test_noise_is_noticed_and_makes_no_term(n, seeds, hint):
    misses = covered = 0
    for seed in range(seeds):
        rng, given = np.random.default_rng(seed), []

        def f(masks, rng=rng, given=given):
            given.extend(map(bytes, masks))
            return masks[:, 0] + rng.normal(0, 0.1, len(masks))

        budget = 1024 if n <= 10 else 200
        recovery = sm.transform(f, n, budget=budget, noise=hint, seed=seed)
        assert not recovery.exact
        assert "noisy" in recovery.message
        assert recovery.queries == len(set(given))
        assert len(given) <= budget + 2 * (n == 10)
        misses += set(recovery.spectrum) - {()} != {(0,)}
        low, high = recovery.summary_intervals(recovery.spectrum)[0,]
        assert low < high
        covered += low <= 1 <= high
    assert misses <= max(seeds // 10, 1)
    assert covered >= 0.6 * seeds


def test_float32_that_rounds_otherwise_in_each_batch_is_not_noise():
    rng = np.random.default_rng(0)
    table = rng.normal(size=64)
    recovery = sm.transform(lambda m: table[m @ (1 << np.arange(6))] + rng.normal(0, 1e-6, len(m)), 6)
    assert (recovery.exact, recovery.noise, recovery.queries) == (True, 0, 64)


@pytest.mark.parametrize("seed", range(3))
def test_r2_is_cautious_where_rare_calls_decide_it(seed):
    def f(masks):
        return np.tanh(masks @ np.linspace(-1, 1, 20) / 2) + 30 * masks[:, :8].all(1)

    recovery = sm.transform(f, 20, budget=256, seed=seed)
    assert recovery.r2 < true_r2(recovery.spectrum, f) + 0.2
    assert "rare calls" in recovery.message


def test_ends_that_a_trend_leads_to_are_not_rare():
    recovery = sm.transform(lambda m: m.sum(1) + np.sin(m[:, :9].sum(1)), 150, budget=60)
    assert "rare" not in recovery.message


@pytest.mark.parametrize(("n", "budget"), [(10, 64), (24, 100)])
def test_an_output_that_only_levels_off_is_not_rare(n, budget):
    assert sm.transform(lambda masks: np.tanh(4 * masks.mean(1)), n, budget=budget).r2 > 0.9


def test_only_typical_calls_score_a_fit():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(40, 12))

    def f(masks):
        return np.tanh((masks - 0.5) @ weights).prod(1) * 8 + (masks - 0.5) @ weights[:, 0] / 20

    masks = random_masks(40, 400, rng, 0.95)
    earlier = sm.Calls(40, np.packbits(masks, axis=1), f(masks))
    recovery = sm.transform(f, 40, budget=400, earlier=earlier)
    assert (recovery.calls.sizes[np.isfinite(recovery.errors)] < 32).mean() > 0.8
    assert recovery.r2 < true_r2(recovery.spectrum, f) + 0.3


@pytest.mark.parametrize("failure", [TimeoutError, KeyboardInterrupt])
@pytest.mark.parametrize("method", METHODS)
def test_no_call_is_lost_to_an_error(method, failure):
    given, broken = [], True

    def f(masks):
        if broken and len(given) > 100:
            raise failure
        given.extend(map(bytes, masks))
        return set_function({(1, 2): 1.0, (5,): 2.0})(masks)

    with pytest.raises(failure) as caught:
        sm.transform(f, 30, method)
    assert len(caught.value.calls) == len(given)
    broken = False
    assert sm.transform(f, 30, method, earlier=caught.value.calls).exact
    assert len(given) == len(set(given))


def test_each_call_records_why_it_was_made():
    weights = np.random.default_rng(0).normal(size=14)
    recovery = sm.recover(lambda m: np.tanh((m - 0.5) @ weights), 14, sm.Request(budget=128), near_input=True)
    calls = recovery.calls
    assert set(calls.reasons) == set(sm.Reason)
    assert (calls.reasons[recovery.fitted :] == sm.Reason.CHECK).all()
    assert (calls.reasons[calls.sizes % 14 == 0] == sm.Reason.CHECK).all()
    assert calls.sizes[calls.typical].mean() == pytest.approx(7, abs=0.8)
    assert (recovery.queries, recovery.unfitted) == (126, 24)


def test_a_sparse_method_on_a_dense_function_gives_a_good_fit_and_its_true_r2():
    weights = np.random.default_rng(2).normal(size=12)

    def f(masks):
        return np.tanh((masks - 0.5) @ weights) + np.sin(1e6 * masks @ weights) / 4

    recovery, masks = sm.transform(f, 12, "smt", budget=400), all_masks(12)
    truth = r_squared(f(masks), recovery.spectrum(masks))
    assert truth > 0.8
    assert recovery.r2 == pytest.approx(truth, abs=0.1)
