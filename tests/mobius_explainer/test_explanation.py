import pickle
import re
from dataclasses import replace

import numpy as np
import pytest

from explained import demo, explain, random_text, text_layout
from planted import set_function


def table_rows(table):
    """The printed rows, as {term: value}."""
    lines = re.findall(r"^ *[+-]\d.*", table, re.MULTILINE)
    return {line.split("  ")[-1].strip(): float(line.split()[0]) for line in lines}


def test_the_demo_prints_its_true_terms():
    rows = table_rows(str(demo()))
    assert rows["(base value)"] == -0.81
    assert rows["never × fails"] == 19.13
    assert rows["never × fails × impress"] == 12.07
    assert rows.pop("(prediction)") == 8.38
    assert sum(rows.values()) == pytest.approx(8.38, abs=0.05)
    assert "exact, from 64 model calls" in repr(demo())


@pytest.mark.parametrize("words", [1, 3, 8, 9, 40, 200])
@pytest.mark.parametrize("shapley", [False, True])
def test_what_is_shown_adds_up_to_the_prediction(words, shapley):
    explanation = explain(text_layout(random_text(words)), seed=words)
    for k in 0, 1, 10, 50:
        shown = explanation.breakdown(k, shapley=shapley)
        assert len(shown.terms) <= k
        total = shown.constant + sum(term.value for term in shown.terms) + shown.remainder
        assert total == pytest.approx(explanation.prediction)


@pytest.mark.parametrize("words", [6, 9])
def test_the_stated_r2_is_that_of_the_terms_shown(words):
    explanation = explain(text_layout(random_text(words)))
    shown = explanation.breakdown(4)
    masks = np.array(list(np.ndindex((2,) * words)), bool)
    truth = set_function(dict(explanation.spectrum))(masks)
    drawn = set_function({term.features: term.value for term in shown.terms})(masks) + shown.constant
    assert f"R² = {1 - np.mean((truth - drawn) ** 2) / truth.var():.2f}" in explanation.table(4)


def test_past_eight_features_a_summary_is_shown_and_its_constant_is_a_baseline():
    explanation = explain(text_layout(random_text(9)))
    shown = explanation.breakdown(5)
    assert {(): shown.constant} | {t.features: t.value for t in shown.terms} == dict(
        explanation.spectrum.summary(5)
    )
    assert "(baseline)" in explanation.table(5)
    assert "base value" not in explanation.table(5)


def test_terms_whose_interval_holds_zero_are_marked():
    explanation = explain(text_layout("a b c d e f g h i j k l"), {(0,): 9.0, (1, 2): 0.001})
    intervals = explanation.summary_intervals()
    assert intervals[1, 2][0] < 0 < intervals[1, 2][1]
    assert 0 < intervals[(0,)][0] < 9 < intervals[(0,)][1]
    firm, loose = (
        next(row for row in str(explanation).splitlines() if row.endswith(end)) for end in ("  a", "b × c")
    )
    assert "?" in loose
    assert "?" not in firm
    assert "{:+.2f} to {:+.2f}".format(*intervals[(0,)]) in firm


def test_shapley_values_are_shown_with_their_intervals():
    explanation = explain(text_layout("a b c d e f g h i j k l"), {(): 1.0, (0,): 3.0, (0, 1): -2.0})
    table = explanation.table(shapley=True)
    assert table_rows(table) == {"(base value)": 1, "a": 2, "b": -1, "(prediction)": 2}
    assert "{:+.2f} to {:+.2f}".format(*explanation.shapley_intervals()[0]) in table


@pytest.mark.parametrize("size", [1e-9, 1e-3, 1, 1e5, 1e12])
def test_values_of_any_size_keep_their_figures(size):
    rows = table_rows(str(explain(text_layout("a b"), {(0,): 1.23 * size})))
    assert rows["a"] == pytest.approx(1.23 * size, rel=1e-3)


def test_repeated_words_are_told_apart_but_features_stay_as_typed():
    explanation = explain(text_layout("bad bad bad"), {(0,): 1.0, (1, 2): 2.0})
    assert explanation.features == ["bad"] * 3
    assert {"bad₁", "bad₂ × bad₃"} <= set(table_rows(str(explanation)))


def test_control_characters_do_not_reach_the_terminal():
    layout = text_layout("red\x1b[31m\nline.\u202eback.", pattern=r"[^.]+\.")
    table = str(explain(layout, {(0, 1): 1.0}, target="\x07bell"))
    assert "red\ufffd[31m line. × \ufffdback." in table
    assert all(character.isprintable() for character in table.replace("\n", ""))


def test_notes_tell_of_no_terms_unread_text_and_another_prediction():
    table = str(explain(text_layout("a b c d e", read=2), {(): 1.0}, predicted_label="NEGATIVE"))
    assert "No terms" in table
    assert "Unread: 3 words" in table
    assert "The model predicts NEGATIVE" in table


def test_refine_says_when_there_is_no_model():
    with pytest.raises(ValueError, match="no model to call"):
        demo().refine(10)


def test_an_explanation_goes_to_another_process_without_its_model():
    sent = pickle.loads(pickle.dumps(replace(demo(), resume=lambda *_: None)))
    assert sent.resume is None
    assert sent.spectrum == demo().spectrum


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda e: e.refine(0), "more_calls"),
        (lambda e: e.refine(10, target_r2=90), "target_r2"),
        (lambda e: e.table(-1), "max_display"),
        (lambda e: e.plot_orders(2.5), "max_display"),
        (lambda e: e.to_html(10**6), "at most 300"),
        (lambda e: e.shapley_intervals(90), "level"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(demo())
