import json
from dataclasses import replace

import numpy as np
import pytest

import sparse_mobius as sm
from sparse_mobius.nearby.estimate import Estimator
from sparse_mobius.nearby.search import explore
from sparse_mobius.queries import Queries
from sparse_mobius.recovery import Recovery
from sparse_mobius.sampling import all_masks, end_masks, random_masks, sized_masks

N = 40


def levelling(seed, scale=1.0):
    weights = np.random.default_rng(seed).laplace(0.1, 0.3, N)
    return lambda masks: scale * np.tanh((masks - 0.5) @ weights)


def straight_fit(f, checks=24):
    """A line through f(everything), fitted on uniform masks: it overstates every effect near the input."""
    rng = np.random.default_rng(0)
    queries, masks = Queries(f, N, 202 + checks), np.r_[end_masks(N), random_masks(N, 200, rng)]
    values = queries(masks)
    slopes = np.linalg.lstsq(masks - 1.0, values - values[1])[0]
    spectrum = sm.Spectrum(
        {(): values[1] - slopes.sum()} | {(i,): slope for i, slope in enumerate(slopes)}, N
    )
    explore(queries, spectrum, checks, rng)
    errors = np.r_[np.nan, np.nan, (values - spectrum(masks))[2:], np.full(checks, np.nan)]
    return Recovery(spectrum, 0.8, False, "bayes", "", queries.calls(), errors, unfitted=checks)


def near(count=200):
    rng = np.random.default_rng(1)
    return sized_masks(N, N - rng.integers(1, 5, count), rng)


@pytest.mark.parametrize("checks", [0, 24])
def test_errors_near_the_input_are_true(checks):
    masks, scores = near(), []
    for seed in range(8):
        f = levelling(seed)
        values, errors = Estimator(straight_fit(f, checks))(masks)
        scores += (np.abs(values - f(masks))[errors > 0] / errors[errors > 0]).tolist()
    assert np.mean(np.less(scores, 2)) > 0.9
    assert np.mean(np.greater(scores, 4)) < 0.02
    assert not checks or np.median(scores) > 0.2


def test_checks_correct_the_spectrum_near_the_input_and_not_far_from_it():
    f, masks = levelling(0), near()
    recovery = straight_fit(f)
    estimator = Estimator(recovery)
    assert np.std(estimator(masks)[0] - f(masks)) < 0.5 * np.std(recovery.spectrum(masks) - f(masks))
    far = sized_masks(N, np.arange(2, 25), np.random.default_rng(2))
    np.testing.assert_allclose(estimator(far), [recovery.spectrum(far), recovery.typical_errors()[2:25]])


@pytest.mark.parametrize("noise", [None, 0.25])
def test_a_call_has_its_real_value_and_no_error_but_the_noise(noise):
    recovery = straight_fit(levelling(0))
    calls = replace(recovery.calls, noise=noise)
    estimator = Estimator(replace(recovery, calls=calls))
    values, errors = estimator(calls.masks)
    assert values.tolist() == calls.values.tolist()
    assert set(errors) == {noise or 0}
    assert estimator(calls.masks[1]) == (calls.values[1], noise or 0)
    assert estimator(near())[1].min() >= (noise or 0)


def test_an_exact_result_has_no_error():
    def f(masks):
        return np.sin(masks @ np.arange(1, 6))

    values, errors = Estimator(sm.transform(f, 5))(all_masks(5))
    np.testing.assert_allclose(values, f(all_masks(5)), atol=1e-9)
    assert not errors.any()


@pytest.mark.parametrize("scale", [0.0, 1e-12, 1e12])
def test_estimates_scale_with_f(scale):
    estimator = Estimator(straight_fit(levelling(0, scale)))
    expected = scale * np.array(Estimator(straight_fit(levelling(0)))(near()))
    np.testing.assert_allclose(estimator(near()), expected, rtol=1e-5)
    json.dumps(estimator.to_dict(), allow_nan=False)


def test_masks_of_the_wrong_width_are_refused():
    with pytest.raises(ValueError, match="shape"):
        Estimator(straight_fit(levelling(0)))(np.ones((2, 3), bool))
