"""What release 0.2 saved opens whole, and its runs go on."""

import json
import shutil

import pytest

import released
from explained import FIXTURES
from mobius_explainer import Explanation, Explanations, MobiusExplainer
from mobius_explainer.cli import main
from mobius_explainer.commands import options

SHORT_ROWS = ["not good", "a bad plot", "very good film", "the film was not good but very bad too"]
PAIRS = [("not good", "bad plot"), ("good film", "very bad")]


def function():
    return MobiusExplainer(released.review_model, labels=released.LABELS)


def folder(name, tmp_path):
    return shutil.copytree(FIXTURES / f"run-format-1-{name}", tmp_path / "run")


def test_a_fitted_explanation_opens_whole_gets_the_drawn_model_and_is_refined():
    saved = json.loads((FIXTURES / "fitted-format-1.json").read_text())
    loaded = Explanation.load(FIXTURES / "fitted-format-1.json")
    again = loaded.to_dict()
    for key in "terms", "r2", "exact", "queries", "method":
        assert again["recovery"][key] == saved["recovery"][key]
    assert saved["recovery"]["calls"].items() <= again["recovery"]["calls"].items()
    assert saved["layout"].items() <= again["layout"].items()
    assert loaded.drawn.terms[3, 4] == pytest.approx(3, abs=0.2)
    assert "not × good" in str(loaded)
    assert loaded.to_html().startswith("<!")
    assert function().attach(loaded).refine(16).queries > loaded.queries


@pytest.mark.parametrize(
    ("name", "make", "rows", "asked", "stored"),
    [
        ("function", function, SHORT_ROWS, {}, 2),
        ("bert", lambda: MobiusExplainer(*released.bert()), released.ROWS, {"budget": 32}, 2),
        ("images", lambda: MobiusExplainer(released.brightness), released.pictures(), {"features": 4}, 1),
        ("pairs", lambda: MobiusExplainer(*released.bert()), PAIRS, {}, 1),
    ],
)
def test_a_folder_resumes_by_the_same_call(tmp_path, name, make, rows, asked, stored):
    out = folder(name, tmp_path)
    before, old = (out / "explanations.jsonl").read_bytes(), Explanations.load(out)
    assert (len(old), old.explained) == (len(rows), stored)
    assert old.findings().table()
    for _ in range(2):  # the second time, the manifest is of version 2
        results = make().explain_many(rows, out=out, **asked)
        assert results.explained == len(rows)
    assert (out / "explanations.jsonl").read_bytes().startswith(before)
    assert {result.scale for result in results} == {old[0].scale}
    assert results[-1].request.budget == asked.get("budget", 1024)
    if name == "pairs":  # whose words were masked, and today are dropped
        masking = MobiusExplainer(*released.bert(), hide="mask")
        assert dict(results[1].spectrum) == pytest.approx(dict(masking(PAIRS[1]).spectrum), abs=1e-5)


def test_a_folder_resumes_by_the_same_command(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "load_explainer", lambda args: function())
    (tmp_path / "rows.txt").write_text("\n".join(SHORT_ROWS))
    out = folder("function", tmp_path)
    assert main(["dataset", str(tmp_path / "rows.txt"), "--out", str(out)]) == 0
    assert Explanations.load(out)[3].queries == 2**9


def test_a_folder_refuses_other_settings_and_another_model(tmp_path):
    out = folder("function", tmp_path)
    with pytest.raises(ValueError, match="budget=1024 and not 'auto'"):
        function().explain_many(SHORT_ROWS, out=out, budget="auto")
    other = MobiusExplainer(
        lambda texts: released.review_model([t + " bad" for t in texts]), labels=released.LABELS
    )
    with pytest.raises(ValueError, match="another model"):
        other.explain_many(SHORT_ROWS, out=out)
