"""An automatic budget stops early on an easy function, and not before it has begun to learn a wide one."""

import numpy as np
import pytest

import sparse_mobius as sm
from sparse_mobius.drawn import draw
from sparse_mobius.scores import r_squared


def explained(n):
    """The recovery of a sum that levels off, and the true R² of its picture."""
    rng = np.random.default_rng(0)
    weights, masks = rng.standard_normal(n), rng.random((2000, n)) < 0.5

    def f(masks):
        return np.tanh((masks - 0.5) @ weights / n**0.5)

    recovery = sm.transform(f, n, budget="auto", positions=range(n))
    return recovery, r_squared(f(masks), draw(recovery)(masks))


def test_an_easy_function_stops_early():
    recovery, r2 = explained(12)
    assert recovery.queries <= 140
    assert r2 > 0.95
    assert "hardly change" in recovery.stopped


def test_a_wide_function_gets_more_calls_and_a_true_r2():
    recovery, r2 = explained(700)
    assert recovery.queries >= 350
    assert draw(recovery).r2 == pytest.approx(r2, abs=0.15)
