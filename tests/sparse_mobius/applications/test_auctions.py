from itertools import product

import numpy as np
import pytest
from scipy import optimize

from planted import random_terms, set_function
from sparse_mobius.applications import allocate, welfare


def xor(bids):
    return lambda masks: np.max(
        [price * masks[:, list(goods)].all(1) for goods, price in bids.items()], axis=0
    )


def random_bids(n, count, size, rng):
    return {goods: abs(price) * len(goods) for goods, price in random_terms(n, count, size, rng).items()}


def brute_force(valuations, n):
    owners = np.array(list(product(range(len(valuations) + 1), repeat=n)))
    return sum(f(owners == bidder) for bidder, f in enumerate(valuations)).max()


def packed_directly(all_bids, n):
    bids = [(bidder, goods, price) for bidder, own in enumerate(all_bids) for goods, price in own.items()]
    uses = np.zeros((n + len(all_bids), len(bids)))
    for column, (bidder, goods, _) in enumerate(bids):
        uses[[*goods, n + bidder], column] = 1
    prices = np.array([price for _, _, price in bids])
    limits = optimize.LinearConstraint(uses, ub=1)
    return -optimize.milp(-prices, integrality=1, constraints=limits, options={"mip_rel_gap": 0}).fun


def assert_consistent(allocation, valuations, n):
    goods = [good for bundle in allocation.bundles for good in bundle]
    assert len(goods) == len(set(goods))
    masks = [np.isin(np.arange(n), bundle)[None] for bundle in allocation.bundles]
    total = sum(f(mask)[0] for f, mask in zip(valuations, masks, strict=True))
    assert allocation.welfare == pytest.approx(total, rel=1e-9, abs=0)


@pytest.mark.parametrize("as_bids", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_complements_substitutes_and_xor_reach_the_brute_force_optimum(seed, as_bids, monkeypatch):
    if not as_bids:
        monkeypatch.setattr(welfare, "FEW_BUNDLES", 0)
        monkeypatch.setattr(welfare, "BUNDLES_A_TERM", 0)
    rng = np.random.default_rng(seed)
    worth = rng.uniform(1, 4, 6)
    valuations = [
        set_function({(): 1.0, **random_terms(6, 10, 3, rng)}),
        xor(random_bids(6, 4, 3, rng)),
        lambda masks: (masks * worth).max(1),
        lambda masks: np.minimum(masks @ worth[::-1] / 2, 3),
    ]
    allocation = allocate(valuations, 6)
    assert_consistent(allocation, valuations, 6)
    assert allocation.welfare == pytest.approx(brute_force(valuations, 6))
    assert (allocation.gap, allocation.exact) == (0, True)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_xor_bidders_on_many_goods_reach_the_optimum_of_their_bids(scale):
    rng = np.random.default_rng(0)
    bids = [random_bids(40, 5, 10, rng) for _ in range(8)]
    asked = []

    def bidder(own):
        def valuation(masks):
            asked.append(len(masks))
            return scale * xor(own)(masks)

        return valuation

    allocation = allocate([bidder(own) for own in bids], 40)
    assert allocation.welfare / scale == pytest.approx(packed_directly(bids, 40))
    assert allocation.queries == sum(asked)


def test_when_time_runs_out_the_gap_covers_the_optimum():
    rng = np.random.default_rng(0)
    bids = [random_bids(30, 3, 6, rng) for _ in range(15)]
    valuations = [xor(own) for own in bids]
    allocation = allocate(valuations, 30, time_limit=1e-9)
    assert_consistent(allocation, valuations, 30)
    assert 0 < allocation.welfare <= packed_directly(bids, 30) <= allocation.welfare * (1 + allocation.gap)
    assert 0 < allocation.gap < np.inf


@pytest.mark.parametrize("budget", [40, None])
def test_valuations_that_are_not_learned_say_so(budget, monkeypatch):
    monkeypatch.setattr("sparse_mobius.solvers.adaptive.hunt.PATIENT_TERMS", 64)
    monkeypatch.setattr("sparse_mobius.driver.FALLBACK_FEATURES", 0)
    valuations = [lambda masks: np.sqrt(masks.sum(1) + masks @ np.arange(24) / 1e4)] * 2
    allocation = allocate(valuations, 24, time_limit=1, budget=budget)
    assert_consistent(allocation, valuations, 24)
    assert (allocation.gap, allocation.exact) == (np.inf, False)
    if budget:
        assert allocation.queries <= 2 * budget
    else:
        assert [len(bundle) for bundle in allocation.bundles] == [12, 12]


def test_goods_that_nobody_wants_stay_unsold():
    allocation = allocate([set_function({}), set_function({(1,): -1.0})], 3)
    assert (allocation.bundles, allocation.welfare, allocation.gap) == (((), ()), 0, 0)


@pytest.mark.parametrize(
    ("valuations", "options", "error", "cause"),
    [
        ([], {}, ValueError, "at least one bidder"),
        (set_function({}), {}, TypeError, "one a bidder"),
        ([set_function({}), 3], {}, TypeError, r"valuations\[1\] must be a function"),
        ([lambda masks: np.full(len(masks), np.nan)], {}, ValueError, r"valuations\[0\] gave NaN"),
        ([set_function({})], {"time_limit": 0}, ValueError, "time_limit"),
        ([set_function({})], {"n_goods": 0}, ValueError, "n_goods"),
    ],
)
def test_bad_input_names_its_cause(valuations, options, error, cause):
    with pytest.raises(error, match=cause):
        allocate(valuations, **{"n_goods": 3, **options})
