import numpy as np
import pytest

from planted import random_terms, set_function
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import random_masks
from sparse_mobius.solvers import Settings
from sparse_mobius.solvers.conclusion import conclude, confirm, reserve
from sparse_mobius.solvers.refit import rounding

TERMS = random_terms(100, 30, 3, np.random.default_rng(0))
LARGE = tuple(range(50))


def queries_of(terms, budget=5000):
    return Queries(set_function(terms), 100, budget)


def test_right_terms_are_exact_for_few_calls():
    queries = queries_of(TERMS)
    solution = conclude(queries, TERMS, Settings())
    assert (solution.exact, solution.r2, dict(solution.spectrum)) == (True, 1, TERMS)
    assert len(queries) <= 260


@pytest.mark.parametrize("missed", [{LARGE: 1.0}, {LARGE: 1.0, (*LARGE, 70): -1.0}, {(1, 2, 3, 4): 1e-5}])
@pytest.mark.parametrize("seed", range(3))
def test_a_missed_term_shows(missed, seed):
    solution = conclude(queries_of(TERMS | missed), TERMS, Settings(seed=seed))
    assert not solution.exact
    assert solution.r2 < 1
    assert "budget of 5,000" in solution.message


def test_a_call_that_disagrees_ends_the_check_at_no_cost():
    queries = queries_of({**TERMS, LARGE: 1.0})
    queries(np.ones((1, 100), bool))
    assert confirm(queries, TERMS, Settings()) is None
    assert len(queries) == 1


def test_too_few_fresh_masks_confirm_nothing():
    assert not conclude(queries_of(TERMS, budget=8), TERMS, Settings()).exact


def test_values_are_refitted_and_errors_are_given_for_held_out_calls():
    queries = queries_of(TERMS)
    queries(random_masks(100, 1000, np.random.default_rng(1)))
    solution = conclude(queries, dict.fromkeys(TERMS, 1.0), Settings(), "Stopped.")
    assert dict(solution.spectrum) == pytest.approx(TERMS, abs=1e-4)
    assert solution.message.startswith("Stopped.")
    assert len(solution.errors) == len(queries)
    assert np.isnan(solution.errors[:1000]).all()
    assert np.nanmax(np.abs(solution.errors)) < 1e-3


def test_a_dense_function_gets_a_good_fit_and_its_true_r2():
    rng = np.random.default_rng(2)
    weights = rng.normal(size=12)

    def f(masks):
        return np.tanh((masks - 0.5) @ weights) + np.sin(1e6 * masks @ weights) / 4

    queries = Queries(f, 12, 256)
    solution = conclude(queries, {}, Settings())
    masks = random_masks(12, 4000, rng)
    true_r2 = 1 - np.mean((f(masks) - solution.spectrum(masks)) ** 2) / f(masks).var()
    assert len(queries) == 256
    assert true_r2 > 0.8
    assert solution.r2 == pytest.approx(true_r2, abs=0.07)


def test_a_small_table_is_completed():
    terms = random_terms(8, 20, 8, np.random.default_rng(3))
    solution = conclude(Queries(set_function(terms), 8, 256), {}, Settings())
    assert solution.exact
    assert dict(solution.spectrum) == pytest.approx(terms)


@pytest.mark.parametrize("budget", [2, 64, 1024, 10**6])
def test_the_reserve_is_modest(budget):
    assert 0 < reserve(queries_of(TERMS, budget)) <= min(budget, 640)


def test_rounding_is_float32_only_for_rounded_values():
    values = np.random.default_rng(4).uniform(1, 2, 100)
    assert 1e-7 < rounding(values.astype(np.float32).astype(float)) < 1e-5
    assert rounding(values) < 1e-8
    assert rounding(np.round(values * 4e6)) < 0.01
    assert rounding(np.round(values * 4) / 4) < 1e-8


@pytest.mark.parametrize("seed", range(5))
def test_a_short_budget_still_has_masks_that_hide_one_feature(seed):
    found = {(1,): 1.0, (2, 3): 1.0}
    f = set_function(found | {tuple(range(19)): 5.0, tuple(range(20)): -5.0})
    assert confirm(Queries(f, 20, 44), found, Settings(seed=seed)) is None
    assert confirm(Queries(set_function(found), 20, 44), found, Settings(seed=seed)).exact


@pytest.mark.parametrize("seed", range(3))
def test_a_large_term_is_tried_alone(seed):
    either = {(*LARGE, 70): 1.0, (*LARGE, 80): 1.0, (*LARGE, 70, 80): -1.0}
    assert confirm(queries_of(TERMS | either), TERMS | {LARGE: 1.0}, Settings(seed=seed)) is None
