"""Language models through the explainer, the commands and data sets."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import language_models
import tiny_models
from mobius_explainer import Explanation, Explanations, MobiusExplainer
from mobius_explainer.cli import main
from mobius_explainer.commands import dataset, output
from word_models import log_odds, reviews

pytest.importorskip("openai")

KEY = "not-a-real-key-0123456789"
SERVED = {"prompt": "Review: {text}\nWell?", "labels": ["negative", "positive"]}
OPTIONS = ["--model", "judge", "--prompt", r"Review: {text}\nWell?", "--labels", "negative", "positive"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for module in dataset, output:
        monkeypatch.setattr(module, "save_figure", lambda figure, path: None)


@pytest.fixture
def server():
    def respond(request):
        if len(server.requests) > server.answers:
            return 401, {"error": {"message": f"bad key {KEY}"}}
        positive = 1 / (1 + np.exp(-log_odds(request["text"])))
        return language_models.completion({"positive": positive, "negative": 1 - positive})

    with language_models.mock_server(respond) as server:
        server.answers = np.inf
        yield server


def announced(printed):
    return int(printed.partition("At most ")[2].split()[0].replace(",", ""))


def test_the_command_states_its_calls_survives_a_failure_and_keeps_no_key(server, capsys):
    argv = ["text", "the film was not very good", *OPTIONS, "--base-url", server.url]
    server.answers = 30
    assert main(argv) == 1
    answered = {request["text"] for request in server.requests[:30]}
    files = [file.read_bytes() for file in Path().rglob("*") if file.is_file()]
    server.answers, server.requests[:] = np.inf, []
    assert main(argv) == 0
    assert [request["text"] for request in server.requests if request["text"] in answered] == [
        "Review: the film was not very good\nWell?"
    ]
    saved = Explanation.load("explanation/explanation.json")
    assert (saved.spectrum[3, 5], saved.flip().label) == (pytest.approx(3), "positive")

    printed = capsys.readouterr()
    assert 64 <= announced(printed.err) < 100
    assert f"The server answered {len(server.requests)} calls" in printed.err
    explainer = MobiusExplainer("judge", base_url=server.url, **SERVED)
    files += [file.read_bytes() for file in Path().rglob("*.*")]
    for kept in (
        *files,
        pickle.dumps((explainer, explainer("good"))),
        json.dumps([printed, explainer.describe()]).encode(),
    ):
        assert KEY.encode() not in kept


def test_nothing_is_sent_before_the_announcement(server, capsys):
    server.answers = 0
    explainer = MobiusExplainer("judge", base_url=server.url, progress=False, **SERVED)
    with pytest.raises(OSError, match="bad key"):
        explainer("good film")
    assert announced(capsys.readouterr().err) >= 4


def test_a_data_set_stops_when_the_server_fails_and_goes_on_later(server, capsys):
    Path("rows.txt").write_text("\n".join(["not good", *reviews(6)]))
    argv = ["dataset", "rows.txt", *OPTIONS, "--base-url", server.url, "--budget", "32"]
    server.answers = 6
    assert main(argv) == 1
    assert repr(Explanations.load("explanations")) == "7 rows: 1 explained, 3 failed, 3 still to do"
    assert capsys.readouterr().err.count("At most") == 1
    server.answers, server.requests[:] = np.inf, []
    assert main(argv) == 0
    assert Explanations.load("explanations").explained == 7
    printed = capsys.readouterr().err
    assert len(server.requests) <= announced(printed)
    calls = len(server.requests) - 3  # which showed that the model is the same
    assert f"used {calls} calls, {10 * calls:,} prompt tokens" in printed


def test_an_answer_is_explained_from_the_command_and_for_rows(tmp_path):
    model, tokenizer = language_models.tiny()
    folder, context = tiny_models.saved(tmp_path / "model", model, tokenizer), "A good film. Bad acting."
    argv = ["text", context, "--model", folder, "--prompt", "{text} Why?", "--answer", "great", "--out", "."]
    assert main(argv) == 0
    saved = Explanation.load("explanation.json")
    assert (saved.features, saved.request.answer) == (["A good film.", "Bad acting."], "great")
    prompt, reply = language_models.prompt_ids(tokenizer, f"{context} Why?"), tokenizer("great")["input_ids"]
    assert saved.prediction == pytest.approx(language_models.log_probability(model, prompt, reply), abs=0.05)

    reader = MobiusExplainer(folder, prompt="{text} Why?")
    assert reader.attach(saved).resume
    for _ in "run", "resume":
        assert reader.explain_many([context], answer="great", out="run")[0].spectrum == saved.spectrum
