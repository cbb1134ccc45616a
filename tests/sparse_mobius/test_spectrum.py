import json
from itertools import permutations

import numpy as np
import pytest

import sparse_mobius as sm
from planted import random_terms, set_function
from sparse_mobius.sampling import all_masks


@pytest.mark.parametrize("n", [3, 64, 65, 700])
def test_a_spectrum_is_the_sum_of_the_terms_kept(n):
    rng = np.random.default_rng(n)
    terms = random_terms(n, 6, 3, rng) | {(): 0.5, tuple(range(n)): 2.0}
    masks = np.r_[rng.random((130, n)) < 0.8, np.ones((1, n), bool)]
    spectrum = sm.Spectrum(terms, n)
    assert spectrum(masks) == pytest.approx(set_function(terms)(masks))
    assert spectrum(masks[-1].astype(int).tolist()) == pytest.approx(sum(terms.values()))


def test_it_maps_sorted_terms_to_non_zero_values():
    spectrum = sm.Spectrum([((3, 1), 2.0), ((1, 3), 1.0), ((2,), 0.0), ((0,), -1.0)], 4)
    assert list(spectrum.items()) == [((0,), -1.0), ((1, 3), 3.0)]
    assert (2,) not in spectrum
    assert sm.Spectrum({}, 2)(np.ones((3, 2))).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sm.Spectrum({(4,): 1.0}, 4), "from 0 to 3"),
        (lambda: sm.Spectrum({(0,): float("nan")}, 4), "finite"),
        (lambda: sm.Spectrum({}, 4)(np.ones((2, 5))), r"\(batch, 4\)"),
        (lambda: sm.Spectrum({}, 2)([[0.5, 1]]), "zeros and ones"),
        (lambda: sm.Spectrum({}, 2).summary(-1), "0 or more"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("seed", range(3))
def test_shapley_and_banzhaf_values_match_their_definitions(seed):
    n, table = 5, np.random.default_rng(seed).normal(size=32)
    spectrum = sm.fit(all_masks(n), table)
    shapley = np.zeros(n)
    for order in permutations(range(n)):
        shapley[list(order)] += np.diff(table[np.cumsum([0, *(1 << i for i in order)])]) / 120
    assert spectrum.shapley() == pytest.approx(shapley)
    assert spectrum.banzhaf() == pytest.approx([table[m].mean() - table[~m].mean() for m in all_masks(n).T])


@pytest.mark.parametrize(("seed", "scale"), [(0, 1.0), (1, 1e-12), (2, 1e12)])
def test_a_summary_is_the_least_squares_fit_of_its_terms(seed, scale):
    masks, rng = all_masks(9), np.random.default_rng(seed)
    values = scale * np.tanh(set_function(random_terms(9, 20, 3, rng))(masks) / 3)
    summary = sm.fit(masks, values).summary(7)
    columns = np.stack([masks[:, list(term)].all(1) for term in summary], 1)
    assert len(summary) == 8
    assert list(summary.values()) == pytest.approx(np.linalg.lstsq(columns, values)[0], rel=1e-6, abs=0)


def test_a_summary_finds_large_terms_among_many_small_ones():
    large = {(3,): 4.0, (10, 11): -6.0, (40, 70, 71): 9.0}
    small = {term: value / 50 for term, value in random_terms(90, 300, 4, np.random.default_rng(0)).items()}
    assert set(sm.Spectrum(small | large, 90).summary(3)) == {(), *large}


def test_a_summary_invents_no_interaction_in_a_nearly_additive_function():
    faint = {(i, j): 0.01 for i in range(30) for j in range(i + 1, 30)}
    summary = sm.Spectrum({(i,): 1.0 for i in range(30)} | faint, 30).summary(8)
    assert [len(term) for term in summary] == [0] + [1] * 8


def test_a_summary_copes_with_terms_that_uniform_masks_never_keep():
    spectrum = sm.Spectrum({tuple(range(i, i + 1500)): 1.0 + i for i in range(5)} | {(0,): 1.0}, 2000)
    assert spectrum.summary(2)[(0,)] == pytest.approx(1)
    assert len(spectrum.summary(0)) == 1


def test_a_recovery_survives_json():
    recovery = sm.transform(lambda m: np.tanh(m @ np.arange(-10, 10) / 9), 20, budget=40)
    loaded = sm.Recovery.from_dict(json.loads(json.dumps(recovery.to_dict(), allow_nan=False)))
    assert (loaded.spectrum, loaded.r2, loaded.queries) == (recovery.spectrum, recovery.r2, 38)
    assert (loaded.calls.masks == recovery.calls.masks).all()
    assert (loaded.shapley_intervals() == recovery.shapley_intervals()).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_summary_is_the_same_at_any_scale(scale):
    terms = random_terms(12, 20, 3, np.random.default_rng(0))
    scaled = sm.Spectrum({term: scale * value for term, value in terms.items()}, 12).summary(5)
    expected = dict(sm.Spectrum(terms, 12).summary(5))
    assert {term: value / scale for term, value in scaled.items()} == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_a_summary_of_huge_terms_does_not_overflow():
    terms = {tuple(range(start, start + 600)): value for start, value in enumerate([1.0, -2.0, 9.0])}
    assert tuple(range(2, 602)) in sm.Spectrum(terms, 602).summary(1)
