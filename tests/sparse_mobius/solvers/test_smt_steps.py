from itertools import combinations

import numpy as np
import pytest

from planted import random_terms, set_function
from sparse_mobius.queries import Queries
from sparse_mobius.solvers.smt.group_testing import Decoder, hash_rows, pooled_tests
from sparse_mobius.solvers.smt.hashing import Group
from sparse_mobius.solvers.smt.noisy import peel_noisy
from sparse_mobius.solvers.smt.peeling import Peeler, sightings

# Her acting never fails to impress
NEVER, FAILS, NEVER_FAILS, NEVER_FAILS_IMPRESS = -1.0, -2.0, 4.5, 0.25
WORDS = {(2,): NEVER, (3,): FAILS, (2, 3): NEVER_FAILS, (2, 3, 5): NEVER_FAILS_IMPRESS}


def measured(terms, hashes, tests=None):
    n = hashes.shape[1]
    group = Group(hashes, tests)
    group.measure(Queries(set_function(terms), n, 10**6))
    return group


def six_word_groups():
    identity = np.eye(6, dtype=bool)
    return [measured(WORDS, identity[rows]) for rows in ([2, 3], [4, 5])]


def pooled(n, bits, tests, order, rng):
    hashes = hash_rows(n, bits, order, rng)
    return hashes, pooled_tests(hashes, tests, order, rng)


def test_six_words_fall_into_the_bins_of_the_talk():
    first, second = six_word_groups()
    assert first.bins[:, 0].tolist() == [0, NEVER, FAILS, NEVER_FAILS + NEVER_FAILS_IMPRESS]
    assert second.bins[:, 0].tolist() == [NEVER + FAILS + NEVER_FAILS, 0, NEVER_FAILS_IMPRESS, 0]


def test_six_words_peel_to_their_four_terms():
    peeler = Peeler()
    for group in six_word_groups():
        peeler.add(group)
    assert peeler.peel(1e-9, max_order=6)
    assert peeler.terms == WORDS


@pytest.mark.parametrize("seed", range(3))
def test_each_cell_sums_the_terms_that_hash_to_it_and_avoid_its_test(seed):
    rng = np.random.default_rng(seed)
    terms = random_terms(15, 30, 4, rng)
    hashes, tests = pooled(15, 4, 6, 3, rng)
    expected = np.zeros((16, 7))
    for term, value in terms.items():
        j = sum(1 << bit for bit, row in enumerate(hashes) if row[list(term)].any())
        expected[j] += value * np.array([True, *(not row[list(term)].any() for row in tests)])
    group = measured(terms, hashes, tests)
    np.testing.assert_allclose(group.bins, expected, atol=1e-12)
    group.subtract(terms, np.array(list(terms.values())))
    np.testing.assert_allclose(group.bins, 0, atol=1e-12)


def test_wide_masks_sent_in_blocks_give_the_same_bins():
    rng = np.random.default_rng(0)
    terms = random_terms(20_000, 20, 2, rng)
    group = measured(terms, *pooled(20_000, 8, 2, 2, rng))
    assert group.bins.any()
    group.subtract(terms, np.array(list(terms.values())))
    np.testing.assert_allclose(group.bins, 0, atol=1e-12)


def test_reachable_bins_are_those_of_some_term():
    group = Group(hash_rows(7, 6, 1, np.random.default_rng(0)))
    every_term = [term for size in range(8) for term in combinations(range(7), size)]
    assert set(np.flatnonzero(group.reachable())) == set(group.locate(every_term)[0])
    assert not group.reachable().all()


@pytest.mark.parametrize("seed", range(5))
def test_decoder_lists_what_brute_force_does(seed):
    rng = np.random.default_rng(seed)
    group = Group(*pooled(16, 3, 9, 3, rng))
    rows = np.concatenate([group.hashes, group.tests])
    small = [term for size in range(4) for term in combinations(range(16), size)]
    outcomes = {term: rows[:, list(term)].any(1).tolist() for term in small}
    for term in random_terms(16, 10, 3, rng):
        expected = [other for other in small if outcomes[other] == outcomes[term]]
        assert sorted(Decoder(group)(group.signature(term), 3)) == sorted(expected)


def test_about_half_of_the_tests_are_positive():
    rng = np.random.default_rng(0)
    rows = np.concatenate(pooled(200, 8, 40, 5, rng))
    positive = [rows[:, rng.choice(200, 5, replace=False)].any(1).mean() for _ in range(200)]
    assert np.mean(positive) == pytest.approx(0.5, abs=0.03)
    assert np.ptp(rows.sum(0)) <= 1


@pytest.mark.parametrize(("count", "read"), [(0, 0), (1, 1), (2, 2), (3, 0)])
def test_a_bin_is_read_if_it_holds_one_term_or_two(count, read):
    terms = dict([((1, 2), 1.0), ((3,), -2.5), ((2, 4), 7.0)][:count])
    group = measured(terms, np.eye(6, dtype=bool)[:1])
    seen = {Decoder(group)(signature, 6)[0]: value for signature, value in sightings(group, 1e-9)}
    assert seen == (terms if read else {})


def test_noisy_bins_peel_at_an_snr_of_5_db():
    rng = np.random.default_rng(0)
    terms = random_terms(60, 40, 4, rng)
    peeler = Peeler()
    for _ in range(4):
        group = measured(terms, *pooled(60, 6, 200, 3, rng))
        group.bins += 0.56 * rng.normal(size=group.bins.shape)
        peeler.add(group)
    peel_noisy(peeler, lambda group: np.full(64, 0.56))
    assert peeler.terms == pytest.approx(terms, abs=0.15)
