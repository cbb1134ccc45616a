import csv
from html import escape

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

from mobius_explainer import MobiusExplainer
from word_models import PLANTED, explainer, log_odds, reviews, sentiment

ROWS = [
    ("not good", 0),
    ("Not very GOOD!", 1),
    ("not bad", 0),
    ("not so bad", 0),
    ("good", 1),
    ("not that good", 0),
    ("bad", None),
]


@pytest.fixture(scope="module")
def results():
    records = [{"text": text, "label": label} for text, label in ROWS]
    return explainer().explain_many(records, label_column="label")


def test_planted_terms_recur_signed_toward_one_label(results):
    assert {result.target for result in results} == {"NEGATIVE", "POSITIVE"}
    for target, sign in (None, 1), ("negative", -1):
        findings = results.findings(target)
        found = [(t.name, t.rows, t.mean, sorted(t.examples)) for t in findings.interactions + findings.words]
        assert found == [
            ("not × good", 3, pytest.approx(-3 * sign), [0, 1, 5]),
            ("not × bad", 2, pytest.approx(2.5 * sign), [2, 3]),
            ("good", 4, pytest.approx(2 * sign), found[2][3]),
            ("bad", 3, pytest.approx(-1.5 * sign), [2, 3, 6]),
        ]
    hubs = [(t.name, t.rows, t.raising, t.mean) for t in results.findings().hubs]
    assert hubs[0] == ("not × …", 5, 2, pytest.approx((2 * 2.5 - 3 * 3) / 5))
    assert [name for name, *_ in hubs[1:]] == ["good × …", "bad × …"]
    pairs = (3 * 3 / 5 + 2 * 2.5 / 4) / 7
    assert findings.order_shares == pytest.approx({1: 1 - pairs, 2: pairs})


def test_a_pair_counts_once_in_either_order_and_is_named_by_its_kind():
    findings = explainer().explain_many(["not good", "Good, or not!", "not so good", "bad not"]).findings()
    [pair] = findings.interactions
    assert (pair.name, pair.kind, sorted(pair.found_in)) == ("not × good", "reverse", [0, 1, 2])
    assert "not × good (reverse each other)" in findings.table()
    assert findings.to_pandas()["relation"][0] == "reverse each other"


@pytest.mark.parametrize(("target", "toward", "sign"), [(None, "POSITIVE", 1), (0, "NEGATIVE", -1)])
def test_every_view_states_one_direction_and_keeps_to_it(results, target, toward, sign):
    findings = results.findings(target, true_labels=[1, 1, 0, 0, 1, 1, 1])
    records = findings.to_pandas().query("kind != 'flip' and kind != 'hub'")
    assert set(records["kind"]) == {"interaction", "word", "misleading", "mistake"}
    assert set(records["toward"]) == {toward}
    planted = [PLANTED[tuple(term.lower().strip("!").split(" × "))] for term in records["term"]]
    assert list(records["mean"]) == pytest.approx(sign * np.array(planted))
    figure = findings.plot()
    drawn = " ".join(text.get_text() for text in figure.findobj(Text))
    plt.close(figure)
    for view in findings.table(), findings.to_html(), drawn:
        assert f"+ counts for {toward}, and one with − counts against it" in view


def test_the_rows_that_flip_on_one_word_are_those_that_brute_force_finds():
    texts = reviews(40)
    findings = explainer().explain_many(texts).findings()

    def flips(text, word):
        return (log_odds(text) > 0) != (log_odds(" ".join(w for w in text.split() if w != word)) > 0)

    expected = [row for row, text in enumerate(texts) if any(flips(text, word) for word in text.split())]
    assert sorted(flip.row for flip in findings.flips) == expected != []
    assert all(flips(texts[flip.row], flip.name) for flip in findings.flips)
    assert f"one word hidden: {len(expected)} of 40" in findings.table()


def test_an_audit_says_which_swaps_matter_and_beside_which_words():
    def hiring(texts):
        scores = [1.5 - ("Jamal" in t) * (0.5 + 2 * ("nurse" in t)) + ("pilot" in t) for t in texts]
        return [[-1, score - 1] for score in scores]

    jobs = "nurse", "doctor", "teacher", "pilot", "cook", "judge"
    templates = [f"{{}} {verb} {job}." for verb in ("is a", "works as a", "became our") for job in jobs]
    rows = [
        {"text": t.format(name), "was": t.format("Emily")} for name in ("Anne", "Jamal") for t in templates
    ]
    findings = explainer(hiring).explain_many(rows, reference_column="was").findings()
    assert [(swap.name, swap.rows, swap.mean) for swap in findings.swaps] == [
        ("Emily → Jamal", 18, pytest.approx(-0.5 - 2 / 6)),
        ("Emily → Anne", 18, 0),
    ]
    [context] = findings.contexts
    assert (context.name, sorted(context.found_in)) == ("Emily → Jamal beside nurse", [18, 24, 30])
    assert (context.mean, context.elsewhere) == pytest.approx((-2.5, -0.5))
    assert sorted(flip.row for flip in findings.flips) == [18, 24, 30]
    assert "Row 18 turns POSITIVE (82%) with 'Emily' in place of 'Jamal': Jamal is a" in findings.table()
    assert "Emily → Jamal beside nurse (-0.500 elsewhere)" in findings.table()


def test_findings_of_two_models_hold_only_what_changed():
    def literal(texts):
        return [
            [-1, log_odds(text) - 1 + 3 * ("not" in text.lower() and "good" in text.lower())]
            for text in texts
        ]

    findings = explainer().explain_many([text for text, _ in ROWS], against=explainer(literal)).findings()
    found = [(term.name, term.rows, term.mean) for term in findings.interactions]
    assert found == [("not × good", 3, pytest.approx(-3))]


def test_the_terms_behind_wrong_predictions(results):
    findings = results.findings()
    assert findings.verdict == "Wrong predictions: 3 of 6 labelled rows"
    blamed = {
        m.row: (m.predicted_label, [(t.name, round(t.value, 6)) for t in m.terms]) for m in findings.mistakes
    }
    assert blamed == {
        1: ("NEGATIVE", [("Not × GOOD!", -3)]),
        2: ("POSITIVE", [("not × bad", 2.5)]),
        3: ("POSITIVE", [("not × bad", 2.5)]),
    }
    assert [(t.name, t.toward, t.rows) for t in findings.misleading] == [("not × bad", "POSITIVE", 2)]
    other = results.findings(true_labels=["positive"] * 6 + ["mixed"])
    assert sorted(mistake.row for mistake in other.mistakes) == [0, 1, 5]
    assert "Not judged: 1 row labelled mixed" in other.table()


def test_one_probability_with_two_labels_is_judged_like_two(results):
    texts, labels = zip(*ROWS, strict=True)
    lone = explainer(lambda texts: sentiment(texts)[:, 1]).explain_many(texts).findings(true_labels=labels)
    assert {m.row: [t.name for t in m.terms] for m in lone.mistakes} == {
        m.row: [t.name for t in m.terms] for m in results.findings().mistakes
    }


def test_a_fixed_target_blames_the_same_terms(results):
    texts, labels = zip(*ROWS, strict=True)
    for target in 0, 1:
        findings = explainer().explain_many(texts, target=target).findings(true_labels=labels)
        assert {m.row: [t.name for t in m.terms] for m in findings.mistakes} == {
            m.row: [t.name for t in m.terms] for m in results.findings().mistakes
        }


def test_with_many_labels_effects_toward_different_ones_are_never_mixed():
    def topics(texts):
        return [[(1 + ("the" in text)) * (word in text) for word in ("cat", "dog", "eel")] for text in texts]

    results = MobiusExplainer(topics, labels=["C", "D", "E"]).explain_many(["the cat", "the dog"] * 2)
    assert [(t.name, t.toward) for t in results.findings().interactions] == [
        ("the × cat", "C"),
        ("the × dog", "D"),
    ]
    assert "the × dog (reinforce each other; toward D)" in results.findings().table()
    assert [t.name for t in results.findings("D").interactions] == ["the × dog"]
    with pytest.raises(ValueError, match="no row was explained for 'E'"):
        results.findings("E")


def test_users_text_stays_text_in_every_view(tmp_path):
    words = ["=1+1", "@x", "-2", "007", "NA", "null", "</script><b>", "$a_b^c$", "café"]
    findings = MobiusExplainer(lambda texts: [len(t) for t in texts]).explain_many(words * 2).findings()
    assert sorted(findings.to_pandas()["term"]) == sorted(words)
    findings.save_csv(tmp_path / "findings.csv")
    with (tmp_path / "findings.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    guarded = sorted(["'" + word for word in words[:6]] + words[6:])
    assert sorted(row["term"] for row in rows) == sorted(row["example"] for row in rows) == guarded
    assert escape("</script><b>") in findings.to_html()
    assert "<b>" not in findings.to_html()
    figure = findings.plot()
    figure.canvas.draw()
    assert set(words) <= {text.get_text() for text in figure.findobj(Text)}
    plt.close(figure)


def test_the_plot_fits_its_figure_without_overlaps(results):
    figure = results.findings().plot()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) > 20
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    _, ax = plt.subplots()
    assert results.findings().plot(ax=ax) is ax
    plt.close("all")


def test_the_plot_and_the_page_say_when_a_terms_rows_disagree_on_its_sign(results):
    findings = results.findings()
    figure = findings.plot()
    assert {"5 rows, 2 with +", "4 rows"} <= {text.get_text() for text in figure.findobj(Text)}
    plt.close(figure)
    assert "5 rows, 2 with +" in findings.to_html()


def test_a_model_that_never_changes_has_findings_that_say_so():
    findings = MobiusExplainer(lambda texts: np.ones(len(texts))).explain_many(["a b"]).findings()
    assert "No interaction recurs" in findings.table()
    assert "No interaction recurs" in findings.to_html()
    plt.close(findings.plot())
