from collections import Counter
from itertools import combinations, product
from math import log2

import numpy as np
import pytest

from sparse_mobius.applications import decompose

REDUNDANT, FIRST, SECOND, SYNERGY = ((0,), (1,)), ((0,),), ((1,),), ((0, 1),)


def gate(function, sources=2, outputs=2):
    pmf = np.zeros((2,) * sources + (outputs,))
    for bits in product((0, 1), repeat=sources):
        pmf[(*bits, function(*bits))] = 0.5**sources
    return pmf


def i_min(pmf, antichain):
    """The definition, outcome by outcome."""
    total = 0.0
    for target in range(pmf.shape[-1]):
        p_target, specific = pmf[..., target].sum(), []
        for group in antichain:
            joint, marginal = Counter(), Counter()
            for outcome, p in np.ndenumerate(pmf):
                seen = tuple(outcome[source] for source in group)
                marginal[seen] += p
                joint[seen] += p * (outcome[-1] == target)
            specific.append(sum(p * log2(p / marginal[seen] / p_target) for seen, p in joint.items() if p))
        total += min(specific)
    return total


def is_below(lower, upper):
    return all(any(set(part) <= set(group) for part in lower) for group in upper)


@pytest.mark.parametrize(
    ("pmf", "bits"),
    [
        (gate(lambda a, b: a ^ b), (0, 0, 0, 1)),
        (gate(lambda a, b: a & b), (1.5 - 0.75 * log2(3), 0, 0, 0.5)),
        (gate(lambda a, b: a, outputs=3), (0, 1, 0, 0)),
    ],
)
def test_logic_gates(pmf, bits):
    assert decompose(pmf) == pytest.approx(dict(zip([REDUNDANT, FIRST, SECOND, SYNERGY], bits, strict=True)))


def test_parity_of_four_is_all_at_the_top():
    atoms = decompose(gate(lambda *bits: sum(bits) % 2, sources=4))
    assert {antichain: bits for antichain, bits in atoms.items() if bits} == {
        ((0, 1, 2, 3),): pytest.approx(1)
    }


@pytest.mark.parametrize(("shape", "size"), [((3, 2, 4), 4), ((2, 3, 2, 3), 18), ((2, 2, 2, 2, 3), 166)])
@pytest.mark.parametrize("seed", range(3))
def test_the_atoms_below_each_antichain_sum_to_its_redundancy(shape, size, seed):
    rng = np.random.default_rng(seed)
    pmf = rng.random(shape) * (rng.random(shape) < 0.8)
    pmf /= pmf.sum()
    atoms = decompose(pmf)
    assert len(atoms) == size
    for upper in atoms:
        assert not any(set(a) <= set(b) or set(b) <= set(a) for a, b in combinations(upper, 2))
        below = sum(bits for lower, bits in atoms.items() if is_below(lower, upper))
        assert below == pytest.approx(i_min(pmf, upper), abs=1e-11)


@pytest.mark.parametrize(
    ("pmf", "cause"),
    [
        (np.full((2,) * 6, 1 / 64), "has 5 sources"),
        (np.full((2, 2), 0.25), "2 to 4 sources"),
        (np.ones((2, 2, 2)), "sum to 1; got 8"),
        ([[[1.5, -0.5]]], "negative"),
        (np.full((2, 2, 2), np.nan), "finite"),
        ([[[1], [0, 0]]], "unequal length"),
        ("xor", "real numbers"),
    ],
)
def test_what_is_not_a_distribution_of_two_to_four_sources_is_refused(pmf, cause):
    with pytest.raises(ValueError, match=cause):
        decompose(pmf)
