from itertools import combinations

import numpy as np
import pytest
import torch

import sparse_mobius as sm
from planted import random_terms, set_function


@pytest.mark.parametrize("seed", range(3))
def test_dense_matches_inclusion_and_exclusion(seed):
    table = np.random.default_rng(seed).normal(size=32)
    recovery = sm.transform(lambda masks: table[masks @ (1 << np.arange(5))], 5)
    assert (recovery.method, recovery.exact, recovery.queries, recovery.r2) == ("dense", True, 32, 1)
    for term, value in recovery.spectrum.items():
        subsets = [subset for size in range(len(term) + 1) for subset in combinations(term, size)]
        assert value == pytest.approx(
            sum((-1) ** (len(term) - len(s)) * table[sum(1 << i for i in s)] for s in subsets)
        )
    assert len(recovery.spectrum) == 32


@pytest.mark.parametrize("scale", [1e-15, 1.0, 1e15])
def test_dense_drops_rounding_error_at_any_scale(scale):
    terms = {term: scale * value for term, value in random_terms(10, 25, 5, np.random.default_rng(0)).items()}
    assert dict(sm.transform(set_function(terms), 10).spectrum) == pytest.approx(terms, rel=1e-9, abs=0)


def test_f_may_return_a_tensor_or_a_column_and_may_change_its_masks():
    def f(masks):
        values = torch.tensor(masks[:, :1] * 2.0, requires_grad=True)
        masks[:] = False
        return values

    assert sm.transform(f, 3).spectrum == {(0,): 2.0}


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda masks: np.where(masks[:, 1], np.nan, 0), r"NaN for the mask that keeps features \[1\]"),
        (lambda masks: np.full(len(masks), np.inf), "inf"),
        (lambda masks: np.zeros((len(masks), 2)), r"shape \(8,\); got shape \(8, 2\)"),
        (lambda masks: 1.0, r"got shape \(\)"),
        (lambda masks: ["yes"] * len(masks), "real numbers"),
        (lambda masks: None, "real numbers"),
    ],
)
def test_a_bad_reply_names_its_cause(f, cause):
    with pytest.raises(ValueError, match=cause):
        sm.transform(f, 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": 1}, "budget must be a whole number, 2 or more"),
        ({"budget": 9}, "at least 16 calls"),
        ({"budget": 100, "method": "dense"}, "4,096 calls"),
        ({"budget": 10.5}, "whole number"),
        ({"method": "fft"}, "'smt'"),
        ({"weighting": "even"}, "'shapley'"),
        ({"positions": [1, 2]}, r"shape \(12,\)"),
        ({"noise": -1}, "standard deviation"),
        ({"target_r2": 95}, "at most 1"),
        ({"max_order": 0}, "1 or more"),
        ({"device": "cuda:99"}, "device='cuda:99' cannot be used"),
        ({"earlier": [1, 2]}, "the `calls` of a recovery"),
        ({"n": 0}, "1 or more"),
        ({"n": 5000}, "at most 4,096 features"),
    ],
)
def test_a_bad_argument_is_refused_before_any_call(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        sm.transform(lambda masks: pytest.fail("f was called"), **{"n": 12} | options)


def test_fit_checks_its_calls():
    with pytest.raises(ValueError, match=r"shape \(2,\); got shape \(3,\)"):
        sm.fit([[0, 1], [1, 1]], [1, 2, 3])
    with pytest.raises(ValueError, match="at least one row"):
        sm.fit(np.zeros((0, 3)), [])
