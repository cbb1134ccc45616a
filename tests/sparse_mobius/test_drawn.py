import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import sparse_mobius as sm
from sparse_mobius.calls import Calls
from sparse_mobius.drawn import Drawn, curve, draw
from sparse_mobius.recovery import Recovery
from sparse_mobius.sampling import all_masks, end_masks, random_masks
from sparse_mobius.scores import r_squared
from sparse_mobius.spectrum import Spectrum

TALK = Path(__file__).parents[1] / "mobius_explainer" / "fixtures" / "text-format-1.json"
PAIR = (4, 5)
CURVES = {
    "tanh": lambda z: 6 * np.tanh(z / 5),
    "sigmoid": lambda z: 1 / (1 + np.exp(2 - z / 1.5)),
    "clip": lambda z: z.clip(-2, 6),
    "exponential": lambda z: 1 - np.exp(-z / 5),
}
LOGIC = {
    "only together": lambda a, b: 6.0 * (a & b),
    "overlap": lambda a, b: 4.0 * (a | b),
    "reverse": lambda a, b: 3.0 * b - 0.5 * a - 6.0 * (a & b),
    "reinforce": lambda a, b: 2.0 * a + 2.0 * b + 4.0 * (a & b),
}


def levelling(name, n, seed):
    weights = np.r_[4, 3.5, 3, np.random.default_rng(seed).normal(0, 0.4, n - 3)]
    return lambda m: CURVES[name](m @ weights)


def logical(kind, n, seed, bend=CURVES["tanh"]):
    weights = np.random.default_rng(seed).normal(0, 0.4, n) * ~np.isin(np.arange(n), PAIR)
    return lambda m: bend(LOGIC[kind](*m[:, PAIR].T) + m @ weights - 1)


def random_spectrum(n, seed, interactions=40):
    rng = np.random.default_rng(seed)
    terms = [((i,), rng.normal()) for i in range(n)]
    terms += [(rng.choice(n, rng.integers(2, 4), replace=False), rng.normal()) for _ in range(interactions)]
    return Spectrum([((), rng.normal()), *terms], n)


def whole(f, n):
    return sm.transform(f, n, budget=1 << n)


def fitted(spectrum, f=None, calls=200, r2=0.9, ends=True):
    """A recovery that is not exact, without the cost of a fit."""
    n = spectrum.n
    masks = np.r_[end_masks(n)[: 2 * ends], random_masks(n, calls, np.random.default_rng(1))]
    errors = np.where(np.arange(len(masks)) > calls * 5 / 6, 0.1, np.nan)
    made = Calls(n, np.packbits(masks, axis=1), (f or spectrum)(masks))
    return Recovery(spectrum, r2, False, "bayes", "", made, errors)


def interactions(drawn):
    return [term for term in drawn.terms if len(term) > 1]


def fresh(n):
    return random_masks(n, 3000, np.random.default_rng(7))


def assert_sound(drawn, ends):
    """What every view relies on."""
    near = pytest.approx(ends, rel=1e-9, abs=1e-9 * np.abs(ends).max())
    parts = sum(drawn.terms.values()) + drawn.levelling_off + drawn.smaller_total
    assert [drawn.base_value, drawn.prediction] == near
    assert [drawn.base_value, drawn.base_value + parts] == near
    assert drawn.smaller_terms or drawn(end_masks(drawn.n)) == near
    assert len(interactions(drawn)) <= 10
    assert () not in drawn.terms
    masks = fresh(drawn.n)
    outputs = drawn(masks)[Spectrum(drawn.terms, drawn.n)(masks).argsort()]
    assert np.diff(outputs).min() >= -1e-9 * np.abs(outputs).max()
    assert Drawn.from_dict(json.loads(json.dumps(drawn.to_dict(), allow_nan=False))) == drawn


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize(("n", "seed"), [(6, 0), (8, 1), (11, 2)])
def test_levelling_off_draws_no_interaction(name, n, seed):
    f = levelling(name, n, seed)
    drawn = draw(whole(f, n))
    assert list(drawn.terms) == [(i,) for i in range(n)]
    assert drawn.levelling_off < 0
    assert r_squared(f(all_masks(n)), drawn(all_masks(n))) > 0.995
    assert_sound(drawn, f(end_masks(n)))


@pytest.mark.parametrize("kind", LOGIC)
@pytest.mark.parametrize(("n", "seed"), [(7, 0), (11, 1)])
@pytest.mark.parametrize("exact", [True, False])
def test_planted_logic_is_drawn_and_named(kind, n, seed, exact):
    f = logical(kind, n, seed, bend=lambda z: 12 * np.tanh(z / 12))
    drawn = draw(replace(whole(f, n), exact=exact))
    assert max(interactions(drawn), key=lambda term: abs(drawn.terms[term])) == PAIR
    assert exact or interactions(drawn) == [PAIR]
    assert drawn.kind(PAIR) == kind
    assert_sound(drawn, f(end_masks(n)))


@pytest.mark.parametrize("kind", [None, "only together", "overlap", "reverse"])
def test_a_small_budget_draws_what_was_planted_and_no_more(kind):
    f = logical(kind, 14, 3) if kind else levelling("tanh", 14, 3)
    drawn = draw(sm.transform(f, 14, budget=96))
    assert {term: drawn.kind(term) for term in interactions(drawn)} == ({PAIR: kind} if kind else {})
    assert drawn.r2 == pytest.approx(r_squared(f(fresh(14)), drawn(fresh(14))), abs=0.03)


def test_values_are_the_terms_before_levelling_off():
    weights = np.r_[4, 3.5, -3, 1, 0.5, -0.5, 0.2, -1, 2]
    drawn = draw(whole(lambda m: 5 * np.tanh((m @ weights - 2.5 * m[:, PAIR].all(1) - 2) / 5), 9))
    assert drawn.terms == pytest.approx(
        dict(zip(combinations(range(9), 1), weights, strict=True)) | {PAIR: -2.5}, rel=0.08
    )


def test_a_curve_does_not_hide_a_bare_and():
    drawn = draw(fitted(Spectrum({(): -3, PAIR: 6}, 14), r2=1.0))
    assert not drawn.curve
    assert drawn.levelling_off == 0
    assert drawn.terms == pytest.approx({(i,): 0 for i in range(14)} | {PAIR: 6}, abs=1e-2)


def test_the_talks_sentence_keeps_its_true_terms():
    recovery = Recovery.from_dict(json.loads(TALK.read_text())["recovery"] | {"weighting": "uniform"})
    drawn = draw(recovery)
    assert drawn.terms[2, 3] == pytest.approx(19.13, abs=0.005)
    assert drawn.kind((2, 3)) == "reverse"
    assert (len(drawn.terms), drawn.smaller_terms, drawn.levelling_off, drawn.intervals) == (10, 53, 0, {})
    assert drawn.r2 == pytest.approx(r_squared(recovery.calls.values, drawn(recovery.calls.masks)))
    assert_sound(drawn, recovery.spectrum(end_masks(6)))


@pytest.mark.parametrize("seed", range(6))
def test_an_exact_result_states_its_true_r2(seed):
    n, spectrum = 7 + seed % 2, random_spectrum(7 + seed % 2, seed)
    values = np.tanh(spectrum(all_masks(n)) / 2)
    drawn = draw(whole(lambda m: values[m @ (1 << np.arange(n))], n))
    assert drawn.r2 == pytest.approx(r_squared(values, drawn(all_masks(n))))
    assert max(map(abs, drawn.terms.values())) <= 2.5 * np.ptp(values)
    assert not drawn.intervals
    assert_sound(drawn, values[[0, -1]])


def test_a_hard_small_table_is_searched_until_it_is_drawn_well(monkeypatch):
    spectrum, masks = random_spectrum(8, 4, 120), all_masks(8)
    recovery = whole(lambda m: np.tanh((spectrum(m) - spectrum(masks).mean()) / 2), 8)
    drawn = draw(recovery)
    assert r_squared(recovery.spectrum(masks), drawn(masks)) == pytest.approx(drawn.r2)
    assert drawn.r2 >= 0.9
    assert_sound(drawn, recovery.spectrum(end_masks(8)))
    monkeypatch.setitem(draw.__globals__, "SMALL_TABLE", 0)
    assert draw(recovery).r2 < 0.9


@pytest.mark.parametrize("n", [20, 150, 1000])
def test_the_interactions_that_matter_are_found_among_many_features(n):
    rng = np.random.default_rng(n)
    planted = {(3, n - 1): 5.0, (7, 8, n - 2): -6.0}
    spectrum = Spectrum({(i,): rng.normal(0, 4 / n**0.5) for i in range(n)} | planted, n)
    drawn = draw(fitted(spectrum))
    assert drawn.terms == pytest.approx(dict(spectrum), abs=0.01)
    assert drawn == draw(fitted(spectrum))
    assert_sound(drawn, spectrum(end_masks(n)))


def test_intervals_and_r2_are_true_of_noisy_calls():
    n, count, covered, errors = 12, 150, [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        truth = Spectrum({(i,): rng.normal() for i in range(n)}, n)
        masks = np.r_[end_masks(n), random_masks(n, count, rng)]
        values = truth(masks) + np.r_[0, 0, rng.normal(0, 0.7, count)]
        weights = np.linalg.lstsq(np.c_[np.ones(count + 2), masks], values)[0]
        spectrum = Spectrum(zip([(), *truth], weights, strict=True), n)
        checks = truth(fresh(n)) + rng.normal(0, 0.7, len(fresh(n)))
        calls = Calls(n, np.packbits(masks, axis=1), values, noise=0.7)
        held_out = np.where(np.arange(count + 2) > 125, 0.7, np.nan)
        drawn = draw(
            Recovery(spectrum, r_squared(checks, spectrum(fresh(n))), False, "bayes", "", calls, held_out)
        )
        covered += [
            drawn.intervals[term][0] <= value <= drawn.intervals[term][1] for term, value in truth.items()
        ]
        errors.append(drawn.r2 - r_squared(checks, drawn(fresh(n))))
    assert 0.83 <= np.mean(covered) <= 0.97
    assert np.abs(errors).mean() < 0.03


def test_a_weak_interaction_needs_more_calls_to_be_drawn():
    spectrum = Spectrum({(i,): 1.0 for i in range(12)} | {(0, 1): 0.5, (2, 3): -0.5}, 12)
    assert not interactions(draw(fitted(spectrum, calls=40, r2=0.6)))
    assert sorted(interactions(draw(fitted(spectrum, calls=2000, r2=0.6)))) == [(0, 1), (2, 3)]


@pytest.mark.parametrize("order", [1, 2])
def test_no_interaction_is_larger_than_the_spectrums_largest(order):
    spectrum = Spectrum(
        {term: value for term, value in random_spectrum(14, 0, 80).items() if len(term) <= order}, 14
    )
    drawn = draw(fitted(spectrum, lambda m: spectrum(m) + 3 * m.all(1)))
    assert max(map(len, drawn.terms)) == order


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (-1, 0), (1, 1e7)])
def test_values_of_any_scale_give_the_same_picture(scale, offset):
    f = logical("reverse", 9, 0)
    spectrum = whole(f, 9).spectrum
    moved = Spectrum([((), offset), *((term, scale * value) for term, value in spectrum.items())], 9)
    plain, drawn = draw(fitted(spectrum)), draw(fitted(moved))
    assert {term: value / scale for term, value in drawn.terms.items()} == pytest.approx(
        plain.terms, abs=0.02
    )
    assert drawn.r2 == pytest.approx(plain.r2, abs=1e-3)
    assert_sound(drawn, moved(end_masks(9)))


@pytest.mark.parametrize("n", [1, 2, 20])
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("terms", [{}, {(): 3.0}, {(): 1.0, (0,): -2.0}])
def test_constant_and_tiny_functions(n, exact, terms):
    spectrum = Spectrum(terms, n)
    drawn = draw(replace(fitted(spectrum, r2=1.0), exact=exact))
    assert drawn(fresh(n)) == pytest.approx(spectrum(fresh(n)), abs=1e-4)
    assert drawn.r2 == pytest.approx(1)
    assert_sound(drawn, spectrum(end_masks(n)))


def test_ends_come_from_real_calls_and_else_from_the_spectrum():
    spectrum = random_spectrum(20, 0)
    ends = spectrum(end_masks(20))
    assert_sound(draw(fitted(spectrum, lambda m: spectrum(m) + 1)), ends + 1)
    assert_sound(draw(fitted(spectrum, lambda m: spectrum(m) + 1, ends=False)), ends)


def test_an_empty_input_far_below_the_rest_spoils_nothing():
    spectrum = Spectrum({(i,): 1 + i / 20 for i in range(20)}, 20)
    drawn = draw(fitted(spectrum, lambda m: spectrum(m) - 300 * ~m.any(1)))
    assert r_squared(spectrum(fresh(20)), drawn(fresh(20))) > 0.9
    assert_sound(drawn, spectrum(end_masks(20)) - [300, 0])


def test_a_function_that_varies_at_one_end_alone():
    drawn = draw(fitted(Spectrum({tuple(range(30)): 2.0}, 30)))
    assert drawn.terms[tuple(range(30))] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize(
    ("singles", "pairs", "triple", "kind"),
    [
        (0.0, 0.0, 5.0, "only together"),
        (1.0, -1.0, 1.0, "overlap"),  # any one would do
        (1.0, 0.0, -2.0, "overlap"),
        (1.0, 0.0, 2.0, "reinforce"),
        (1.0, 0.0, -4.0, "reverse"),
        (-1.0, 2.0, 1.0, "reinforce"),  # the pairs have reversed it already
    ],
)
def test_a_triple_is_named_against_all_its_parts(singles, pairs, triple, kind):
    terms = {
        term: value
        for size, value in enumerate([singles, pairs, triple], 1)
        for term in combinations(range(3), size)
    }
    drawn = Drawn(n=3, terms=terms, base_value=0, prediction=sum(terms.values()), r2=1)
    assert drawn.kind((0, 1, 2)) == kind
    with pytest.raises(ValueError, match="drawn interactions"):
        drawn.kind((0,))


def test_the_curves_derivatives_match_finite_differences():
    rng, step = np.random.default_rng(0), 1e-6
    shape, scores = curve.START + rng.normal(0, 0.7, 6), rng.normal(0, 4, 50)
    at = curve.bent(shape, scores)
    by_shape = [(curve.bent(shape + step * each, scores).outputs - at.outputs) / step for each in np.eye(6)]
    assert at.by_shape == pytest.approx(np.array(by_shape), abs=1e-4)
    assert at.slopes == pytest.approx(
        (curve.bent(shape, scores + step).outputs - at.outputs) / step, abs=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_pair_that_overrides_the_other_words_is_the_largest_interaction(seed):
    weights = np.r_[0, 0, -9, np.random.default_rng(seed).normal(0, 0.8, 7)]

    def f(masks):
        return np.where(masks[:, 0] & masks[:, 1], 5.6, 5 * np.tanh((4 + masks @ weights) / 5))

    terms = draw(sm.transform(f, 10, budget=128, seed=seed)).terms
    assert max((term for term in terms if len(term) > 1), key=lambda term: abs(terms[term])) == (0, 1)
