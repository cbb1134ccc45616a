from itertools import combinations

import numpy as np
import pytest

import sparse_mobius as sm
from planted import random_terms, set_function
from sparse_mobius.scores import r_squared
from sparse_mobius.solvers.adaptive import hunt


def solve(f, n, **options):
    return sm.transform(f, n, method="adaptive", **options)


def assert_recovers(recovery, terms, scale=1.0):
    assert recovery.exact
    assert recovery.r2 == 1
    assert {term: value / scale for term, value in recovery.spectrum.items()} == pytest.approx(
        terms, abs=1e-6
    )


def terms_of_order(n, count, order, rng):
    terms = {}
    while len(terms) < count:
        terms[tuple(sorted(rng.choice(n, order, replace=False).tolist()))] = rng.choice(
            [-1, 1]
        ) * rng.uniform(1, 2)
    return terms


def nested_terms(n, sets, count, rng):
    tops = [sorted(rng.choice(n, 5, replace=False).tolist()) for _ in range(sets)]
    subsets = sorted({term for top in tops for size in range(1, 6) for term in combinations(top, size)})
    return {
        subsets[i]: rng.choice([-1, 1]) * rng.uniform(1, 2) for i in rng.permutation(len(subsets))[:count]
    }


def signs(terms):
    return {term: np.sign(value) for term, value in terms.items()}


class Recorder:
    def __init__(self, f):
        self.f, self.batches = f, []

    def __call__(self, masks):
        self.batches.append(masks.copy())
        return self.f(masks)


@pytest.mark.parametrize("plant", [terms_of_order, random_terms])
def test_a_thousand_terms_take_few_calls_in_few_batches(plant):
    terms = plant(100, 1000, 4, np.random.default_rng(0))
    f = Recorder(set_function(terms))
    recovery = solve(f, 100)
    assert_recovers(recovery, terms)
    masks = np.concatenate(f.batches)
    assert len(np.unique(masks, axis=0)) == len(masks) == recovery.queries <= 8400
    assert len(f.batches) <= 1000


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("plant", [terms_of_order, random_terms])
def test_values_of_plus_and_minus_one(plant, seed):
    terms = signs(plant(40, 100, 4, np.random.default_rng(seed)))
    assert_recovers(solve(set_function(terms), 40, seed=seed), terms)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("values", [dict, signs])
def test_nested_terms(values, seed):
    terms = values(nested_terms(60, 10, 100, np.random.default_rng(seed)))
    assert_recovers(solve(set_function(terms), 60, seed=seed), terms)


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_the_whole_table(seed):
    rng = np.random.default_rng(seed)
    n = 1 + seed
    f = set_function({(): 3.0, **signs(random_terms(n, min(2 * n, 2**n - 1), n, rng))})
    assert_recovers(solve(f, n, seed=seed), dict(sm.transform(f, n, method="dense", budget=4096).spectrum))


def test_large_terms_that_cancel_almost_everywhere():
    terms = {tuple(range(50)): 1.0, tuple(range(51)): -1.0, (70,): 2.0}
    assert_recovers(solve(set_function(terms), 100), terms)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("pool", "size"), [(100, 12), (24, 18)])
def test_xor_bids_are_cheap_and_none_stays_hidden_by_higher_ones(pool, size, seed):
    rng = np.random.default_rng(seed)
    bids = [(rng.uniform(1, 2), rng.choice(pool, size, replace=False).tolist()) for _ in range(7)]
    terms = {}
    for size in range(1, 8):
        for some in combinations(bids, size):
            union = tuple(sorted({good for _, goods in some for good in goods}))
            terms[union] = terms.get(union, 0) - (-1) ** size * min(price for price, _ in some)
    recovery = solve(lambda m: np.max([price * m[:, goods].all(1) for price, goods in bids], axis=0), 100)
    assert_recovers(recovery, {term: value for term, value in terms.items() if abs(value) > 1e-9})
    assert recovery.queries < 4000


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_f_does_not_matter(scale):
    terms = random_terms(40, 60, 4, np.random.default_rng(0))
    f = set_function(terms)
    assert_recovers(solve(lambda masks: scale * f(masks), 40), terms, scale)


def test_rounding_to_float32_adds_no_terms():
    terms = random_terms(40, 60, 4, np.random.default_rng(0))
    f = set_function(terms)
    recovery = solve(lambda masks: f(masks).astype(np.float32), 40)
    assert recovery.exact
    assert dict(recovery.spectrum) == pytest.approx(terms, abs=1e-4)


@pytest.mark.parametrize("hints", [{"max_order": 1}, {"sparsity": 1}, {"max_order": 500, "sparsity": 10**6}])
def test_wrong_hints_change_nothing_but_the_cost(hints):
    terms = random_terms(40, 60, 6, np.random.default_rng(0))
    assert_recovers(solve(set_function(terms), 40, **hints), terms)


@pytest.mark.parametrize("terms", [{}, {(): 2.5}])
def test_constants(terms):
    assert_recovers(solve(set_function(terms), 50), terms)


def test_the_same_seed_asks_the_same_masks():
    f = set_function(random_terms(40, 60, 4, np.random.default_rng(0)))
    assert np.array_equal(solve(f, 40, seed=3).calls.packed, solve(f, 40, seed=3).calls.packed)


def test_a_run_that_ran_out_is_not_exact_and_can_go_on():
    terms = random_terms(40, 60, 4, np.random.default_rng(0))
    f = Recorder(set_function(terms))
    short = solve(f, 40, budget=200)
    assert not short.exact
    assert "budget of 200" in short.message
    full = solve(f, 40, earlier=short.calls)
    assert_recovers(full, terms)
    assert sum(map(len, f.batches)) == full.queries + 2  # the short run asked two masks again


@pytest.mark.parametrize("budget", [2, 5, 64, 256])
def test_a_dense_f_keeps_to_the_budget_with_a_true_r2(budget):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=24) / 4

    def f(masks):
        return np.tanh((masks - 0.5) @ weights)

    recorder = Recorder(f)
    recovery = solve(recorder, 24, budget=budget)
    assert recovery.queries <= sum(map(len, recorder.batches)) <= budget
    assert not recovery.exact
    assert ("not sparse" in recovery.message) == (budget >= 64)
    if budget == 256:
        masks = rng.random((2000, 24)) < 0.5
        true_r2 = r_squared(f(masks), recovery.spectrum(masks))
        assert true_r2 > 0.8
        assert recovery.r2 == pytest.approx(true_r2, abs=0.1)


@pytest.fixture
def no_refit(monkeypatch):
    monkeypatch.setattr("sparse_mobius.driver.FALLBACK_FEATURES", 0)


@pytest.mark.usefixtures("no_refit")
def test_a_dense_f_without_a_budget_stops_and_says_why():
    weights = np.random.default_rng(0).normal(size=40)
    recovery = solve(lambda masks: np.tanh(masks @ weights / 3), 40)
    assert not recovery.exact
    assert "not sparse" in recovery.message
    assert recovery.queries < 10_000


@pytest.mark.usefixtures("no_refit")
def test_the_ceiling_on_terms_is_stated_and_sparsity_lifts_it(monkeypatch):
    monkeypatch.setattr(hunt, "TERM_CEILING", 30)
    terms = random_terms(40, 60, 4, np.random.default_rng(0))
    stopped = solve(set_function(terms), 40)
    assert not stopped.exact
    assert "ceiling of 30 terms" in stopped.message
    assert_recovers(solve(set_function(terms), 40, sparsity=60), terms)


def test_noise_is_refused_before_any_call():
    f = Recorder(set_function({}))
    with pytest.raises(ValueError, match='use "smt"'):
        solve(f, 10, noise=0.1)
    assert not f.batches
