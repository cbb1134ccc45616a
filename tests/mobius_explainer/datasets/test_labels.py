from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from datasets import ClassLabel, Dataset

from mobius_explainer import MobiusExplainer
from mobius_explainer.datasets.labels import match_labels

STARS = ["1 star", "2 stars", "3 stars", "4 stars", "5 stars"]
MOODS = ["negative", "neutral", "positive"]


def findings(labels, predicted, truths, class_names=None, **options):
    """Of a model that predicts the label whose index a text names."""

    def model(texts):
        return [[4.0 * (f"w{index}" in text) - 2 for index in range(len(labels))] for text in texts]

    rows = Dataset.from_dict({"text": [f"a w{index}" for index in predicted], "label": truths})
    rows = rows.cast_column("label", ClassLabel(names=class_names)) if class_names else rows
    explainer = MobiusExplainer(model, labels=labels, progress=False)
    return explainer.explain_many(rows, label_column="label").findings(**options)


@pytest.mark.parametrize(
    ("labels", "predicted", "truths", "class_names"),
    [
        (list("12345"), range(5), list(range(5)), list("12345")),
        (list("12345"), range(5), list(range(5)), None),
        (STARS, range(5), list(range(5)), list("12345")),
        (STARS, [4, 1, 2], [5, 2, 3], None),
        ([f"LABEL_{i}" for i in range(5)], range(5), [1, 2, 3, 4, 5], None),
        (MOODS, range(3), [-1, 0, 1], None),
        (["NEGATIVE", "POSITIVE"], [1, 0], [0, 1], ["pos", "neg"]),
        (["NEGATIVE", "POSITIVE"], [1, 0], ["pos", "neg"], None),
        (["NEG", "POS"], [1, 0], ["Positive", "Negative"], None),
    ],
)
def test_a_model_that_is_always_right_has_no_mistakes(labels, predicted, truths, class_names):
    result = findings(labels, predicted, truths, class_names)
    assert (result.labelled, result.mistakes) == (len(truths), [])


def test_a_matching_that_cannot_be_known_is_asked_for_and_then_used():
    unknown = findings(MOODS[::-1], [2, 1, 0, 0], [-1, 0, 1, -1])
    assert (unknown.labelled, unknown.mistakes) == (0, [])
    assert "Not judged: 4 rows labelled -1, 0, 1" in unknown.notes[-1]
    assert "--label-map" in unknown.notes[-1]
    known = findings(MOODS[::-1], [2, 1, 0, 0], [-1, 0, 1, -1], true_labels=dict(enumerate(MOODS, -1)))
    assert [(mistake.row, mistake.true_label) for mistake in known.mistakes] == [(3, "negative")]
    with pytest.raises(ValueError, match="unknown target 'glad'"):
        findings(MOODS, [0], [1], true_labels={1: "glad"})


@pytest.mark.parametrize("codes", [[0, 1, 2], [-1, 0, 1], [1, 2, 3], [0, 2, 4]])
@pytest.mark.parametrize(
    "labels", [MOODS, ["LABEL_0", "LABEL_1", "LABEL_2"], ["1 star", "2 stars", "3 stars"]]
)
def test_no_numbering_of_the_labels_makes_a_right_model_wrong(codes, labels):
    rng = np.random.default_rng(0)
    for order in permutations(map(str, codes)):
        for size in 1, 2, 3, 20:
            rows = Counter((order[index], labels[index]) for index in rng.integers(0, 3, size))
            matched = match_labels(rows, [], labels).labels
            assert all(matched.get(value, predicted) == predicted for value, predicted in rows)


def test_a_model_that_is_often_wrong_is_still_judged_unless_its_labels_are_clearly_reversed():
    def judged(right, wrong):
        rows = Counter({("0", "NO"): right, ("1", "YES"): right, ("0", "YES"): wrong, ("1", "NO"): wrong})
        return match_labels(rows, [], ["NO", "YES"]).labels

    assert judged(90, 10) == judged(2, 3) == {"0": "NO", "1": "YES"}
    assert judged(10, 90) == {}


@pytest.mark.parametrize(
    ("given", "class_names", "labels", "expected"),
    [
        (["0", "1.0", "-1", "n/a"], [], ["NO", "YES"], ["NO", "YES", None, None]),
        (["yes", "False"], [], ["NO", "YES"], ["YES", "NO"]),
        (["0", "1"], ["yes", "no"], ["NO", "YES"], ["YES", "NO"]),
        (["0", "1"], ["bad", "good"], ["NO", "YES"], ["NO", "YES"]),
        (["0", "1"], ["bad", "mixed", "good"], ["NO", "YES"], [None, None]),
        (["1", "2.0"], [], ["1", "2", "3"], ["1", "2"]),
        (["0", "1", "57"], [], ["NO", "YES"], ["NO", "YES", None]),
        (["tiger_cat", "cat"], [], ["tabby", "catamaran", "tiger cat", "pug", "ox"], ["tiger cat", None]),
    ],
)
def test_true_labels_are_matched_to_the_models(given, class_names, labels, expected):
    rows = Counter((value, label or labels[0]) for value, label in zip(given, expected, strict=True))
    matched = match_labels(rows, class_names, labels).labels
    assert [matched.get(value) for value in given] == expected
