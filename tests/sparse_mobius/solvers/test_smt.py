import numpy as np
import pytest

import sparse_mobius as sm
from planted import random_terms, set_function
from sparse_mobius import driver


@pytest.fixture(autouse=True)
def quick_refit(monkeypatch):
    """The Gaussian process takes seconds, and test_honesty.py covers it."""
    monkeypatch.setattr(driver, "FALLBACK_FEATURES", 0)


def uniform_terms(n, count, rng):
    return {tuple(np.flatnonzero(rng.random(n) < 0.5).tolist()): rng.uniform(1, 2) for _ in range(count)}


def recover(terms, n, **options):
    recovery = sm.transform(set_function(terms), n, "smt", **options)
    assert recovery.exact
    assert dict(recovery.spectrum) == pytest.approx(terms, rel=1e-9, abs=0)
    return recovery


@pytest.mark.parametrize("n", [100, 400])
def test_uniform_terms_within_2kn_calls(n):
    recover(uniform_terms(n, 100, np.random.default_rng(n)), n, sparsity=100, budget=200 * n)


@pytest.mark.parametrize("hints", [{"sparsity": 1000, "max_order": 4}, {"max_order": 4}, {}])
def test_a_thousand_low_order_terms(hints):
    recover(random_terms(100, 1000, 4, np.random.default_rng(0)), 100, budget=47_000, **hints)


@pytest.mark.parametrize(("n", "count", "order"), [(100, 1000, 4), (100, 100, 4), (50, 20, 3), (30, 12, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_both_hints_fix_every_mask_in_advance(n, count, order, seed):
    def batches(terms):
        sent = []
        recovery = sm.transform(
            lambda m: sent.append(m) or set_function(terms)(m),
            n,
            "smt",
            sparsity=count,
            max_order=order,
            seed=seed,
        )
        assert recovery.exact
        assert dict(recovery.spectrum) == pytest.approx(terms)
        return sent

    first, other = (
        batches(random_terms(n, count, order, np.random.default_rng([seed, i]))) for i in range(2)
    )
    assert len(first) == 1
    assert np.array_equal(first[0], other[0])


@pytest.mark.parametrize("max_order", [None, 1, 2, 40, 1000])
@pytest.mark.parametrize("sparsity", [None, 1, 10**6])
def test_wrong_hints_cost_only_calls(max_order, sparsity):
    terms = random_terms(100, 100, 4, np.random.default_rng(1))
    assert recover(terms, 100, max_order=max_order, sparsity=sparsity).queries < 30_000


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_any_scale(scale):
    terms = random_terms(50, 60, 3, np.random.default_rng(2))
    recover({term: scale * value for term, value in terms.items()}, 50)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_float32_values_give_the_right_terms(scale):
    terms = {
        term: scale * value for term, value in random_terms(60, 200, 4, np.random.default_rng(3)).items()
    }
    recovery = sm.transform(lambda masks: set_function(terms)(masks).astype(np.float32), 60, "smt")
    assert dict(recovery.spectrum) == pytest.approx(terms, rel=1e-5, abs=0)


@pytest.mark.parametrize("seed", range(3))
def test_values_that_cancel(seed):
    terms = random_terms(60, 200, 4, np.random.default_rng(seed))
    recover({term: np.sign(value) for term, value in terms.items()}, 60, seed=seed)


@pytest.mark.parametrize("terms", [{}, {(): 3.0}, {tuple(range(100)): 1.0}, {(): 1.0, (7,): -1.0}])
def test_next_to_no_terms(terms):
    assert recover(terms, 100).queries < 2000


def test_a_large_term_among_small_ones():
    recover({**random_terms(100, 50, 3, np.random.default_rng(4)), tuple(range(50)): 1.0}, 100, max_order=3)


@pytest.mark.parametrize("n", range(1, 13))
def test_few_features(n):
    recover(random_terms(n, n, min(n, 3), np.random.default_rng(n)), n)


@pytest.mark.parametrize("seed", range(60))
def test_the_budget_holds_and_exact_is_never_wrong(seed):
    rng = np.random.default_rng(seed)
    n, budget = int(rng.integers(1, 40)), int(2 ** rng.uniform(1, 12))
    terms = random_terms(n, rng.integers(1, n + 1), rng.integers(1, n + 1), rng)
    given = []

    def f(masks):
        given.extend(map(bytes, masks))
        return set_function(terms)(masks)

    hints = {"max_order": rng.choice([None, 1, 3]), "sparsity": rng.choice([None, 2, 500])}
    recovery = sm.transform(f, n, "smt", budget, seed=seed, **hints)
    assert len(set(given)) == recovery.queries <= budget
    assert len(given) <= min(recovery.queries + 2, budget + 2 * (budget <= 2 + 2**n <= budget + 2))
    assert np.isfinite(recovery.r2)
    if recovery.exact:
        assert dict(recovery.spectrum) == pytest.approx(terms)
    else:
        assert recovery.message


@pytest.mark.parametrize("hints", [{"sparsity": 100, "max_order": 4, "noise": 0.05}, {}])
def test_noise_on_each_call(hints):
    rng = np.random.default_rng(5)
    terms = random_terms(100, 100, 4, rng)

    def f(masks):
        return set_function(terms)(masks) + 0.05 * rng.normal(size=len(masks))

    recovery = sm.transform(f, 100, "smt", budget=60_000, **hints)
    assert dict(recovery.spectrum) == pytest.approx(terms, abs=0.03)
    assert not recovery.exact
    assert 0.99 < recovery.r2 < 1
    assert float(recovery.message.split("about ")[1].split()[0]) == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize("shape", [np.tanh, lambda total: np.sin(1e6 * total), np.sign])
def test_a_dense_function_stops_far_below_the_ceiling(shape):
    weights = np.random.default_rng(6).normal(size=60) / 4
    recovery = sm.transform(lambda masks: shape((masks - 0.5) @ weights), 60, "smt")
    assert not recovery.exact
    assert "sparse" in recovery.message
    assert recovery.queries < 200_000


def test_the_same_seed_asks_the_same_masks():
    terms = random_terms(40, 30, 3, np.random.default_rng(7))
    first, again, other = (recover(terms, 40, seed=seed).calls.packed for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_going_on_from_earlier_calls():
    terms = random_terms(60, 100, 3, np.random.default_rng(8))
    short = sm.transform(set_function(terms), 60, "smt", budget=1500)
    assert not short.exact
    assert "budget of 1,500" in short.message
    recover(terms, 60, earlier=short.calls)
