import random

import numpy as np
import pytest
import torch

import sparse_mobius as sm
from planted import random_terms, set_function
from sparse_mobius.sampling import all_masks, end_masks


def saturating(n, seed=0):
    """Like a sentiment model: a few strong words, neighbours that interact, and a ceiling."""
    rng = np.random.default_rng(seed)
    alone, paired = rng.standard_t(3, (2, n))

    def f(masks):
        signs = 2.0 * masks - 1
        latent = signs @ alone + (masks[:, 1:] * signs[:, :-1]) @ paired[1:]
        return 4 * np.tanh(latent / np.linalg.norm([alone, paired]))

    return f


def fresh_r2(spectrum, f):
    masks = np.random.default_rng(99).random((1500, spectrum.n)) < 0.5
    return 1 - np.mean((spectrum(masks) - f(masks)) ** 2) / f(masks).var()


def test_it_predicts_fresh_masks_and_knows_how_well():
    n, asked = 70, []
    f = saturating(n)
    recovery = sm.transform(lambda m: asked.extend(map(bytes, m)) or f(m), n, budget=400, positions=range(n))
    assert (len(asked), len(set(asked)), recovery.queries) == (400, 398, 398)  # two are asked again
    assert (recovery.method, recovery.exact, recovery.white_box) == ("bayes", False, False)
    assert fresh_r2(recovery.spectrum, f) > 0.9
    assert recovery.r2 == pytest.approx(fresh_r2(recovery.spectrum, f), abs=0.06)
    assert recovery.spectrum(end_masks(n)) == pytest.approx(f(end_masks(n)), abs=1e-8)


def test_noise_is_not_reported_as_a_fit():
    rng = np.random.default_rng(0)
    assert sm.transform(lambda masks: rng.normal(size=len(masks)), 20, budget=300).r2 < 0.1


@pytest.mark.parametrize(("n", "count", "seed"), [(20, 15, 0), (40, 25, 1), (100, 20, 2)])
def test_a_sparse_function_is_found_exactly_and_early(n, count, seed):
    terms = random_terms(n, count, 3, np.random.default_rng(seed))
    recovery = sm.transform(set_function(terms), n, budget=2048, seed=seed)
    assert recovery.exact
    assert recovery.queries < 1536
    assert dict(recovery.spectrum) == pytest.approx(terms)


def test_a_term_that_uniform_masks_never_keep_is_not_overlooked():
    f = set_function({(0,): 1.0, (3, 4): 2.0, tuple(range(10, 50)): 3.0})
    recovery = sm.transform(f, 60, budget=200)
    assert not recovery.exact
    assert recovery.spectrum(end_masks(60)) == pytest.approx([0, 6], abs=1e-8)


@pytest.mark.parametrize("budget", [16, 17, 50, 131])
@pytest.mark.parametrize("weighting", ["uniform", "shapley"])
@pytest.mark.parametrize("n", [8, 90])
def test_small_budgets_are_spent_exactly(n, weighting, budget):
    f, asked = saturating(n), []
    recovery = sm.transform(lambda m: asked.extend(m) or f(m), n, budget=budget, weighting=weighting)
    assert (len(asked), recovery.queries) == (budget, budget - 2)
    assert recovery.spectrum.shapley().sum() == pytest.approx(np.diff(f(end_masks(n)))[0])


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e5)])
def test_the_units_of_f_do_not_matter(scale, offset):
    def f(masks):
        return offset + scale * saturating(16)(masks)

    assert fresh_r2(sm.transform(f, 16, budget=150, positions=range(16)).spectrum, f) > 0.93


@pytest.mark.parametrize(("end", "jump"), [(0, 40), (14, 400)])
def test_an_outlying_end_does_not_spoil_the_rest(end, jump):
    def f(masks):
        return saturating(14)(masks) + jump * (masks.sum(1) == end)

    spectrum = sm.transform(f, 14, budget=150, positions=range(14)).spectrum
    assert spectrum(end_masks(14)) == pytest.approx(f(end_masks(14)))
    inner = all_masks(14)[1:-1]
    assert np.mean((spectrum(inner) - f(inner)) ** 2) < 0.15 * f(inner).var()


def test_yes_or_no_answers_are_fitted():
    def f(masks):
        return saturating(16)(masks) > 0

    masks = all_masks(16)
    best_additive_r2 = np.sum((f(masks) @ (2.0 * masks - 1) / len(masks)) ** 2) / f(masks).var()
    fits = (sm.transform(f, 16, budget=300, positions=range(16), seed=seed) for seed in range(3))
    # One seed's R² varies by about 0.025, around 0.08 above the additive one.
    assert np.mean([fresh_r2(fit.spectrum, f) for fit in fits]) > best_additive_r2 + 0.04


def test_a_seed_decides_the_result_and_global_states_are_untouched():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    first, again, other = (sm.transform(saturating(15), 15, budget=60, seed=seed) for seed in (3, 3, 4))
    assert first.spectrum == again.spectrum != other.spectrum
    assert states() == before


def test_fit_takes_calls_already_made_and_keeps_to_max_order():
    f, masks = saturating(25), np.random.default_rng(0).random((250, 25)) < 0.5
    masks = np.r_[masks, masks[:10]]
    assert fresh_r2(sm.fit(masks, f(masks), positions=range(25)), f) > 0.93
    assert max(map(len, sm.fit(masks, f(masks), max_order=2))) == 2
    assert sm.fit(masks[:2], [1.0, 3.0]).n == 25


def test_far_features_may_interact_without_positions():
    terms = set_function({(2, 31): 4.0, (7, 18, 36): -6.0, (18,): 1.0, (11, 25): 3.0})

    def f(masks):
        return terms(masks) + 0.3 * np.tanh(masks.sum(1) / 3 - 7)

    assert fresh_r2(sm.transform(f, 40, budget=300).spectrum, f) > 0.97


def test_earlier_calls_are_not_made_again():
    f, asked = saturating(30), []
    first = sm.transform(f, 30, budget=64, positions=range(30))
    second = sm.transform(
        lambda m: asked.extend(m) or f(m), 30, budget=200, positions=range(30), earlier=first.calls
    )
    assert (len(asked), second.queries) == (200 - first.queries, 200)
    assert fresh_r2(second.spectrum, f) > fresh_r2(first.spectrum, f)
    assert sm.transform(f, 30, budget=65, earlier=first.calls).queries == 65


def test_spending_stops_at_a_target():
    f = saturating(30)
    recovery = sm.transform(f, 30, positions=range(30), target_r2=0.85)
    assert recovery.queries < 500
    assert min(recovery.r2, fresh_r2(recovery.spectrum, f)) >= 0.85
    assert "before r2 reached" in sm.transform(f, 30, budget=40, target_r2=0.999).message


def test_the_shapley_weighting_and_both_kinds_of_interval_against_the_whole_table():
    masks, covered, errors = all_masks(12), [], {"uniform": 0, "shapley": 0}
    for seed in range(3):
        f = saturating(12, seed)
        truth = sm.fit(masks, f(masks)).shapley()
        for weighting in errors:
            recovery = sm.transform(f, 12, budget=128, weighting=weighting, positions=range(12), seed=seed)
            errors[weighting] += np.sum((recovery.spectrum.shapley() - truth) ** 2) / np.sum(truth**2) / 3
            summary = recovery.spectrum.summary(10)
            values = np.linalg.lstsq(summary.table.kept(masks), f(masks))[0]
            intervals = [*recovery.summary_intervals(summary).values(), *recovery.shapley_intervals()]
            covered += [low <= x <= high for x, (low, high) in zip([*values, *truth], intervals, strict=True)]
            # The fit is nearly exact here, so all intervals may cover. They must not do so by being wide.
            assert np.ptp(intervals, axis=1).mean() < 0.05 * np.abs(truth).max()
    assert errors["shapley"] < min(errors["uniform"], 0.005)
    assert np.mean(covered) > 0.8


class Pooling:
    """Thirty units, each of which sees three features, pooled into four logits."""

    def __init__(self, *shown):
        rng = np.random.default_rng(0)
        self.shown, self.weights = shown, rng.normal(size=(30, 3, 5))
        self.seen = np.array([rng.choice(30, 3, replace=False) for _ in range(30)])

    def states(self, masks):
        units = np.tanh(np.einsum("mui,uiw->muw", 2.0 * masks[:, self.seen] - 1, self.weights)) ** 3
        if "softmax" in self.shown:
            weights = np.exp(units[..., :1])
            return {
                "softmax": units[:, :, None],
                "logits": 20 * (weights * units[..., 1:]).sum(1) / weights.sum(1),
            }
        return {"mean": 20 * units, "logits": 20 * units.mean(1)}

    def __call__(self, masks):
        logits = self.states(masks)["logits"]
        return logits[:, 0] - np.log(np.exp(logits[:, 1:]).sum(1))

    def observe(self, masks):
        return self(masks), {name: self.states(masks)[name] for name in self.shown}


@pytest.mark.parametrize("shown", [("mean", "logits"), ("softmax",), ("softmax", "logits")])
def test_the_states_of_units_save_calls(shown):
    f = Pooling(*shown)
    plain, informed = (sm.transform(each, 30, budget=128) for each in (f.__call__, f))
    assert (plain.white_box, informed.white_box) == (False, True)
    assert fresh_r2(informed.spectrum, f) > fresh_r2(plain.spectrum, f) + 0.1


def test_all_logits_save_calls():
    weights = np.random.default_rng(0).normal(size=(30, 8))

    class Linear(Pooling):
        def states(self, masks):
            return {"logits": (2.0 * masks - 1) @ weights}

    f = Linear("logits")
    plain, informed = (sm.transform(each, 30, budget=128) for each in (f.__call__, f))
    assert not informed.white_box
    assert fresh_r2(informed.spectrum, f) > fresh_r2(plain.spectrum, f) + 0.05


def test_bad_states_name_their_cause():
    f = Pooling()
    f.observe = lambda masks: (f(masks), {"mean": np.zeros((len(masks), 3))})
    with pytest.raises(ValueError, match="'mean' must have 3 axes"):
        sm.transform(f, 30)


@pytest.mark.parametrize("weighting", ["uniform", "shapley"])
def test_the_fit_ignores_torchs_modes_and_defaults(weighting):
    """A tensor made on the default device, not the one asked for, fails here as it would on a GPU."""
    f = Pooling("softmax", "logits")
    expected = sm.transform(f, 30, budget=200, weighting=weighting).spectrum
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
            assert sm.transform(f, 30, budget=200, weighting=weighting, device="cpu").spectrum == expected
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_lower_precision_for_matrix_products_does_not_reach_the_fit():
    f = saturating(30)
    expected = sm.transform(f, 30, budget=200).spectrum
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    try:
        assert sm.transform(f, 30, budget=200).spectrum == expected
        assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = "none"


def test_a_large_offset_does_not_pass_for_a_constant():
    def f(masks):
        return 1e11 + saturating(14)(masks)

    recovery = sm.transform(f, 14, budget=150)
    assert not recovery.exact
    assert recovery.r2 == pytest.approx(fresh_r2(recovery.spectrum, f), abs=0.15)
    assert 0.7 < recovery.r2 < 1


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_values_whose_squares_do_not_fit_a_float_are_refused(scale):
    with pytest.raises(ValueError, match="Rescale f"):
        sm.transform(lambda masks: scale * saturating(10)(masks), 10, budget=40)
    with pytest.raises(ValueError, match="Rescale f"):
        sm.fit(all_masks(4)[:9], scale * np.arange(9) ** 2)
