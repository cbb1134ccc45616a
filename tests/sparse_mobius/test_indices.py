from itertools import combinations

import numpy as np
import pytest

import sparse_mobius as sm
from planted import random_terms, set_function
from sparse_mobius.sampling import all_masks

SHAPIQ_NAMES = {"faith-shap": "FSII", "faith-banzhaf": "FBII", "shapley-taylor": "STII", "k-sii": "k-SII"}
EFFICIENT = ["faith-shap", "shapley-taylor", "k-sii"]


def subsets(n, order):
    return [term for size in range(order + 1) for term in combinations(range(n), size)]


@pytest.fixture(scope="module")
def game():
    """A random table of 6 features, as our spectrum and in shapiq's exact computer."""
    shapiq = pytest.importorskip("shapiq")
    table = np.random.default_rng(0).normal(size=64)

    def f(masks):
        return table[masks @ (1 << np.arange(6))]

    return sm.transform(f, 6).spectrum, shapiq.ExactComputer(game=f, n_players=6)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("index", SHAPIQ_NAMES)
def test_an_index_is_shapiqs_exact_one(game, index, order):
    spectrum, exact = game
    ours, theirs = spectrum.interactions(index, order), exact(SHAPIQ_NAMES[index], order)
    assert max(map(len, ours)) == order
    for term in subsets(6, order):
        assert ours.get(term, 0) == pytest.approx(theirs[term], abs=1e-6)


def test_shapley_and_banzhaf_values_are_shapiqs_exact_ones(game):
    spectrum, exact = game
    assert spectrum.shapley() == pytest.approx([exact("SV", 1)[(i,)] for i in range(6)])
    assert spectrum.banzhaf() == pytest.approx([exact("BV", 1)[(i,)] for i in range(6)])


def test_faith_banzhaf_is_the_least_squares_fit():
    terms, masks = random_terms(8, 30, 8, np.random.default_rng(1)), all_masks(8)
    columns = np.stack([masks[:, list(term)].all(1) for term in subsets(8, 2)], axis=1).astype(float)
    best = np.linalg.lstsq(columns, set_function(terms)(masks))[0]
    ours = sm.Spectrum(terms, 8).interactions("faith-banzhaf")
    assert [ours.get(term, 0) for term in subsets(8, 2)] == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("index", EFFICIENT)
def test_large_terms_of_thousands_of_features_add_up_and_give_shapley_values(index):
    spectrum = sm.Spectrum({(): 3.0, **random_terms(5000, 40, 50, np.random.default_rng(2))}, 5000)
    pairs, singles = spectrum.interactions(index), spectrum.interactions(index, order=1)
    assert pairs[()] == 3.0
    assert sum(pairs.values()) == pytest.approx(sum(spectrum.values()))
    assert [singles.get((i,), 0) for i in range(5000)] == pytest.approx(spectrum.shapley())


@pytest.mark.parametrize("index", SHAPIQ_NAMES)
def test_an_order_that_holds_every_term_changes_nothing(index):
    spectrum = sm.Spectrum(random_terms(100, 20, 60, np.random.default_rng(3)), 100)
    assert spectrum.interactions(index, order=10**9) == spectrum
    assert sm.Spectrum({}, 3).interactions(index) == {}


def test_the_result_does_not_depend_on_the_size_of_the_blocks(monkeypatch):
    spectrum = sm.Spectrum(random_terms(12, 200, 7, np.random.default_rng(4)), 12)
    whole = dict(spectrum.interactions("k-sii", 3))
    monkeypatch.setattr("sparse_mobius.arrays.CELLS_AT_ONCE", 50)
    assert dict(spectrum.interactions("k-sii", 3)) == pytest.approx(whole)


@pytest.mark.parametrize(
    ("index", "order", "message"),
    [
        ("owen", 2, "index must be one of 'faith-shap'"),
        (None, 2, "index must be"),
        ("k-sii", 0, "order must be"),
        ("k-sii", 1.5, "order must be"),
        ("k-sii", 20, "order=20 is too high for terms of up to 50 features"),
    ],
)
def test_bad_arguments_are_named(index, order, message):
    with pytest.raises(ValueError, match=message):
        sm.Spectrum({tuple(range(50)): 1.0}, 50).interactions(index, order)
