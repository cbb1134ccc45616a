import numpy as np
import pytest

from mobius_explainer.datasets.contexts import ANY, Swap, find_contexts

NAMES = [("Emily", "Jamal"), ("Anne", "Lakisha"), ("Greg", "Brad")]
JOBS = "nurse", "doctor", "teacher", "pilot", "cook", "judge"
TEMPLATES = [(verb, job) for verb in ("is", "was", "became") for job in JOBS]


def sentences(rng, count):
    """Words as frequent as in real text."""
    return [tuple(sorted({f"w{rank}" for rank in rng.zipf(1.3, 12)})) for _ in range(count)]


def found(rows, effect):
    swaps = [Swap(sides, effect(sides[1], context), context) for sides, context in rows]
    return {(each.sides, *each.words) for each in find_contexts(swaps)}


def test_two_words_with_the_same_effect_do_not_mask_each_other():
    rows = [(sides, context) for sides in NAMES for context in TEMPLATES]
    result = found(rows, lambda name, words: -2.0 * (name == "Jamal") * (words[1] in ("nurse", "cook")))
    assert result == {(NAMES[0], "nurse"), (NAMES[0], "cook")}


def test_a_planted_word_is_found_in_noise_and_all_swaps_share_one_finding():
    rng = np.random.default_rng(0)
    rows = [((f"a{i % 7}", f"b{i % 11}"), context) for i, context in enumerate(sentences(rng, 500))]
    assert found(rows, lambda _, words: rng.normal(0, 0.5) + ("w5" in words)) == {((ANY, ANY), "w5")}


def test_one_template_with_many_names_is_enough():
    rows = [(sides, ("is", job)) for sides in NAMES for job in JOBS]
    assert found(rows, lambda _, words: 1.0 - 2 * ("nurse" in words)) == {((ANY, ANY), "nurse")}


def test_a_swaps_own_effect_is_not_laid_to_the_words_that_it_stands_beside():
    rows = [(NAMES[context[1] == "nurse"], context) for context in TEMPLATES]
    assert not found(rows, lambda name, _: -2.0 * (name == "Lakisha"))


@pytest.mark.parametrize(
    "noise", [lambda rng: rng.normal(), lambda rng: rng.standard_t(2), lambda rng: float(rng.random() < 0.05)]
)
@pytest.mark.parametrize("repeated", [False, True])
def test_chance_is_not_reported(noise, repeated):
    alarms = 0
    for rng in map(np.random.default_rng, range(25)):
        effects = {context: noise(rng) for context in sentences(rng, 100)}
        rows = [(sides, context) for context in effects for sides in (NAMES if repeated else NAMES[:1])]
        alarms += bool(found(rows, lambda _, words, effects=effects: effects[words]))
    assert alarms <= 1
