"""The rows and the wording that every view shares, mostly as the printed table has them."""

import re
from dataclasses import replace

import numpy as np
import pytest

import sparse_mobius as sm
from explained import demo, explain, image_layout, random_text, text_layout
from mobius_explainer import Explanation, MobiusExplainer
from mobius_explainer.passages import by_sentence
from mobius_explainer.table import aligned
from mobius_explainer.wording import percent, typeset

WEIGHTS = {"superb": 4.0, "witty": 3.5, "moving": 3.0, "slow": -2.0, "Jamal": -3.0}


def table_rows(table):
    """The printed rows, as {term: value}."""
    lines = re.findall(r"^ *[+-]\d.*", table, re.MULTILINE)
    return {line.split("  ")[-1].strip(): float(line.split()[0]) for line in lines}


def prose(explanation):
    return " ".join(str(explanation).split())


def score(text):
    words = text.split()
    return sum(WEIGHTS.get(word, 0.0) for word in words) - 1 - 9 * ({"not", "superb"} <= set(words))


def classifier(score=score, labels=("bad", "good")):
    def probabilities(texts):
        logits = np.array([[0, score(text), 1][: len(labels)] for text in texts])
        return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)

    return MobiusExplainer(probabilities, labels=labels, progress=False)


def test_the_demo_prints_its_true_terms_under_the_reason():
    table = str(demo())
    assert table.splitlines()[:2] == [
        "POSITIVE, 99.9%",
        "'never' and 'fails' each count against POSITIVE, but together they reverse.",
    ]
    rows = table_rows(table)
    assert rows["(base value)"] == -0.81
    assert rows["never × fails (reverse each other)"] == 19.13
    assert rows["(53 smaller terms)"] == -2.65
    assert rows["(prediction)"] == 8.38
    assert table.count("R²") == 1
    assert "exact, from 64 model calls" in prose(demo())
    assert table_rows(demo().table(1))["(62 smaller terms)"] == pytest.approx(8.38 + 0.81 - 19.13, abs=0.011)


def test_unlisted_terms_are_summed_by_kind():
    terms = {(): 0.5, (0,): 8.0, (1,): 1.0, (2,): -0.25, (3,): 2.0, (4, 5): 3.0, (6, 7): -2.5}
    assert table_rows(explain(text_layout("a b c d e f g h i"), terms).table(2)) == {
        "(base value)": 0.5,
        "a": 8,
        "e × f (only together)": 3,
        "(3 other words)": 2.75,
        "(1 other interaction)": -2.5,
        "(prediction)": 11.75,
    }


def test_a_model_that_levels_off_gets_a_row_for_that_and_no_interaction():
    weights = np.array([4, 3.5, 3, 2, -1, 1, -2, 0.5, 1.5])

    def f(masks):
        return 6 * np.tanh((masks @ weights - 3) / 4)

    ends = f(np.array([[0] * 9, [1] * 9]))
    explanation = Explanation(text_layout("a b c d e f g h i"), sm.transform(f, 9), "good", "log-odds", *ends)
    shown = explanation.breakdown(3)
    assert [row.name for row in shown.rows] == [
        *("base value", "a", "b", "c", "6 other words", "levelling off", "prediction")
    ]
    assert shown.rest[-1].value < -3
    assert shown.terms[0].value / shown.terms[2].value == pytest.approx(4 / 3, rel=0.05)
    assert "Levelling off:" in prose(explanation)


@pytest.mark.parametrize("words", [1, 6, 9, 60])
@pytest.mark.parametrize("shapley", [False, True])
def test_max_display_changes_no_value_and_the_printed_rows_add_up(words, shapley):
    explanation = explain(text_layout(random_text(words)), seed=words)
    whole = explanation.breakdown(300, shapley=shapley)
    for k in 0, 1, 4, 10:
        shown = explanation.breakdown(k, shapley=shapley)
        assert shown.terms == whole.terms[:k]
        assert (shown.r2, shown.why, shown.sums) == (whole.r2, whole.why, whole.sums)
        rows = table_rows(explanation.table(k, shapley=shapley))
        nothing, everything = explanation.spectrum(np.array([[0] * words, [1] * words]))
        assert rows["(base value)"] == pytest.approx(nothing, abs=0.006)
        assert rows.pop("(prediction)") == pytest.approx(everything, abs=0.006)
        assert sum(rows.values()) == pytest.approx(everything, abs=0.005 * len(rows))


@pytest.mark.parametrize("words", [6, 9])
def test_the_stated_r2_is_that_of_the_drawn_model(words):
    explanation = explain(text_layout(random_text(words)))
    masks = np.array(list(np.ndindex((2,) * words)), bool)
    truth = explanation.spectrum(masks)
    stated = float(re.search(r"R² = ([\d.]+\d)", str(explanation))[1])
    assert stated == pytest.approx(
        1 - np.mean((truth - explanation.drawn(masks)) ** 2) / truth.var(), abs=0.011
    )


@pytest.mark.parametrize(
    ("terms", "why"),
    [
        ({(0,): 2, (1,): 3, (2,): -2}, "'b' and 'a' count most for POSITIVE; 'c' counts against it."),
        ({(1,): 3, (0, 1): -7}, "Alone, 'b' counts for POSITIVE, but 'a' reverses that."),
        ({(1,): 4, (0, 2): -5}, "'b' counts most for POSITIVE. 'a' and 'c' count against POSITIVE only"),
        ({(0, 2): -3}, "'a' and 'c' count against POSITIVE only together."),
        (
            {(0,): 3, (1,): 3, (0, 1): -3},
            "'a' and 'b' each count for POSITIVE, but they overlap: either would do.",
        ),
        ({(0,): 2, (1,): 2, (0, 1): 3}, "'a' and 'b' reinforce each other"),
        ({(1,): 4, (0, 1): -2.5}, "Alone, 'b' counts for POSITIVE, but 'a' weakens that."),
    ],
)
def test_the_reason_is_made_from_the_terms(terms, why):
    assert why in explain(text_layout("a b, c."), terms, predicted_label="POSITIVE").breakdown().why


def test_a_tint_is_the_net_effect_even_where_the_single_term_disagrees():
    shown = explain(text_layout("never fails"), {(0,): -2.0, (1,): -4.0, (0, 1): 12.0}).breakdown()
    assert shown.tints == pytest.approx([1, 0.5])


def test_the_flip_is_a_real_call():
    explanation = classifier()("a superb film")
    assert str(explanation).splitlines()[:3] == [
        "good, 95%",
        "'superb' counts most for good.",
        "Hide 'superb' and it turns bad (73%).",
    ]
    assert explanation.breakdown().sufficient == "Keep only 'superb' and it stays good (95%)."
    unshaken = classifier(lambda text: 5 + score(text))("a superb film").breakdown()
    assert unshaken.flip == "Nothing that was tried changes the model's answer."


def test_an_answer_is_spoken_of_by_its_probability():
    explanation = classifier(labels=("another answer", "in Lyon"))("a superb film")
    shown = replace(explanation, request=replace(explanation.request, answer="in Lyon")).breakdown()
    assert shown.headline == "The answer 'in Lyon', 95%"
    assert shown.why == "'superb' counts most for the answer."
    assert shown.flip == "Hide 'superb' and the answer falls to 27%."


def test_other_questions_have_their_own_headline_and_words():
    text = "a superb but slow film"
    assert classifier()(text, target="bad").breakdown().headline == "bad, 27% (the model predicts good, 73%)"
    pair = classifier(labels=("bad", "good", "mixed"))(text, target=("good", "bad")).breakdown()
    assert pair.headline == "good vs bad: odds of 2.7 to 1"
    assert pair.why == "'superb' counts most for good; 'slow' counts for bad."
    regression = MobiusExplainer(lambda texts: [3 * score(text) for text in texts])(text).breakdown()
    assert regression.headline == "Score: 3.00"
    assert regression.why == "'superb' raises the score most; 'slow' lowers it."


def test_a_change_from_a_reference_is_named_by_both_sides():
    shown = classifier()("Jamal is moving", reference="Emily is moving", target="good").breakdown()
    assert shown.headline == "good, 27% (the model predicts bad, 73%); the reference gets 88%"
    assert shown.why == "'Emily → Jamal' counts most against good."
    assert shown.flip == "Undo 'Emily → Jamal' and it turns good (88%)."
    assert "The base value is the output for the reference." in shown.notes


def test_a_difference_between_models_says_so():
    lenient = classifier(lambda text: score(text) + 2 * ("slow" in text))
    shown = lenient("a superb but slow film", against=classifier()).breakdown()
    assert shown.why == "'slow' counts more for good in this model than in the other."
    assert "+2.00" in shown.headline


def test_regions_are_placed_for_a_reader_without_the_picture():
    explanation = explain(image_layout(3, 3), {(2,): 3.0, (7,): 2.0}, target="tabby, tabby cat")
    assert explanation.breakdown().why == "Regions 2 (top right) and 7 (bottom) count most for tabby."
    assert table_rows(str(explanation))["region 2 (top right)"] == 3


def test_sentences_go_by_number_once_they_are_introduced():
    layout = text_layout("She was born in Lyon. It rained. Lyon is in France.", pattern=r"\S[^.]*\.")
    explanation = explain(layout, {(0,): 3.0, (1,): 2.0, (0, 2): 2.5})
    assert explanation.breakdown().why == (
        "Sentences 1 ('She was born in Lyon') and 2 ('It rained') count most for POSITIVE. "
        "Sentences 1 and 3 ('Lyon is in France') reinforce each other: "
        "together they count extra for POSITIVE."
    )
    assert table_rows(str(explanation))["It rained. (sentence 2)"] == 2


def test_a_sentences_total_has_its_words_and_its_share_of_interactions():
    filler = " ".join(["padding"] * 12)
    layout = text_layout(f"Good {filler} cast. Not {filler} great! Dull {filler} plot.")
    explanation = explain(layout, {(0,): 3.0, (14, 27): -4.0, (13, 28): 2.0, (41,): -0.5}, noise=0)
    sentences = explanation.breakdown().sentences
    assert [sentence.text.split()[0] for sentence in sentences] == ["Good", "Not", "Dull"]
    assert [sentence.total for sentence in sentences] == pytest.approx([4, -4, 0.5], abs=0.02)
    assert re.search(r"sentence 2 +-4\.0\d +Not padding", str(explanation))


@pytest.mark.parametrize("seed", range(8))
def test_sentences_lose_no_text(seed):
    texts = [f" {random_text(40, seed + part)}\n" for part in range(1 + seed % 2)]
    layout = text_layout(*texts, pattern=r"[a-z]+" if seed % 3 else r"\S+", read=None if seed % 2 else 30)
    groups = by_sentence(layout)
    assert "".join(passage.text for group in groups for passage in group) == "".join(texts)
    assert not any("dull. " in "".join(p.text for p in group if not p.unread).rstrip() for group in groups)


def test_terms_whose_interval_holds_zero_are_marked():
    explanation = explain(text_layout("a b c d e f g h i j k l"), {(0,): 9.0, (1,): 0.02})
    firm, loose = (next(row for row in str(explanation).splitlines() if row.endswith(f"  {w}")) for w in "ab")
    assert "?" in loose
    assert "?" not in firm
    assert "{:+.2f} to {:+.2f}".format(*explanation.drawn.intervals[(0,)]) in firm
    assert "'b'" not in explanation.breakdown().why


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
    assert {"bad₁", "bad₂ × bad₃ (only together)"} <= set(table_rows(str(explanation)))


def test_control_characters_and_endless_words_do_not_reach_the_terminal():
    layout = text_layout("red\x1b[31m\nline.\u202eback." + "x" * 50_000 + ".", pattern=r"[^.]+\.")
    table = str(explain(layout, {(0, 1): 1.0, (2,): 1.0}, target="\x07bell"))
    assert "red\ufffd[31m line. × \ufffdback." in table
    assert all(character.isprintable() for character in table.replace("\n", ""))
    assert len(table) < 2000


def test_an_output_that_never_changes_gets_one_message():
    explanation = classifier(lambda text: 2.0)(random_text(20))
    shown = explanation.breakdown()
    assert shown.why == f"No terms: the model's output never changed in {explanation.queries} model calls."
    assert (shown.terms, shown.rest, shown.flip, shown.trust, shown.notes) == ([], [], "", "", [])


def test_notes_tell_of_cautions_the_model_and_unread_text():
    explanation = explain(text_layout("a b c d e", read=2), notes=("The labels get 1% of the probability",))
    recovery = replace(explanation.recovery, stopped="The budget ran out.", message="a few calls decide R²")
    assert replace(explanation, recovery=recovery).breakdown().notes[-4:] == [
        "The budget ran out.",
        "A few calls decide R².",
        "The labels get 1% of the probability.",
        "Unread: 3 words (5 characters) past the model's limit.",
    ]


def test_numbers_are_written_for_a_reader():
    shown = [percent(p) for p in (0, 1e-5, 0.004, 0.5, 0.984, 0.9951, 0.99999, 1)]
    assert shown == ["0%", "under 0.1%", "0.4%", "50%", "98%", "99.5%", "99.9%", "100%"]
    assert typeset("-1.2e-05 for COVID-19 (-3)") == "−1.2e−05 for COVID-19 (−3)"
    assert aligned([("n", "", "word"), ("100", "", "a")]) == ["  n  word", "100  a"]


@pytest.mark.parametrize("wrong", [-1, 2.5, 10**6, True])
def test_a_bad_max_display_is_named(wrong):
    explanation = demo()
    explanation.table(1)
    with pytest.raises(ValueError, match="max_display"):
        explanation.table(wrong)
