import pickle
import signal
import threading
import time
import traceback
from itertools import count, product

import numpy as np
import pytest

from language_models import completion, mock_server
from mobius_models import Options, Oracle, as_classifier
from mobius_models.language import server as client

TEXT = "not a good film at all"
MASKS = np.array(list(product([False, True], repeat=6)))
EXPECTED = 2.0 * MASKS[:, 2] - 3.0 * (MASKS[:, 0] & MASKS[:, 2])
KEY = "sk-made-up-for-this-test"


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def judge(request):
    """Half of the probability is on the labels, and "positive" has two spellings."""
    words = request["text"].split()
    p = 1 / (1 + np.exp(-(2 * ("good" in words) - 3 * ("good" in words and "not" in words))))
    return completion({"The": 0.4, "positive": p / 4, " Positive": p / 4, "negative": (1 - p) / 2})


def served(server, labels=("negative", "positive")):
    return as_classifier("judge", None, Options(labels, prompt="Review: {text}", base_url=server.url))


def test_labels_are_read_from_the_listed_tokens_and_the_cost_is_stated():
    with mock_server(judge) as server:
        classifier = served(server)
        assert "At most 64 calls" in classifier.announce(64)
        assert not server.requests
        f = Oracle(classifier, TEXT, "positive")
        np.testing.assert_allclose(f(MASKS), EXPECTED, atol=1e-9)
    assert len(server.requests) == 64
    assert {(r["model"], r["max_tokens"], r["top_logprobs"]) for r in server.requests} == {("judge", 1, 20)}
    assert f.notes()[0].startswith("The model put 50% of its probability on the labels.")
    assert "64 calls, which used 640 prompt tokens and 64 completion tokens" in f.notes()[1]


def test_several_requests_are_in_flight_but_no_more_than_the_bound():
    running, seen = [], []

    def slow(request):
        running.append(1)
        time.sleep(0.03)
        seen.append(len(running))
        running.pop()
        return judge(request)

    with mock_server(slow) as server:
        Oracle(served(server), TEXT)(MASKS)
    assert 1 < max(seen) <= client.IN_FLIGHT


@pytest.mark.parametrize("fault", [429, 500, "timeout"])
def test_a_passing_fault_is_retried(fault, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.5)
    numbers = count()

    def flaky(request):
        if next(numbers) not in (0, 5):
            return judge(request)
        if fault == "timeout":
            time.sleep(1)
        return (200 if fault == "timeout" else fault), {"error": {"message": "busy"}}

    with mock_server(flaky) as server:
        np.testing.assert_allclose(Oracle(served(server), TEXT, "positive")(MASKS), EXPECTED, atol=1e-9)


@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_every_answered_call_survives_a_failure_or_ctrl_c(fault):
    answered, failing, paid, numbers = [], [True], {}, count()

    def respond(request):
        if failing and fault is OSError and request["text"] == "Review: good film":
            return 500, {"error": {"message": "out of order"}}
        if next(numbers) == 20 and fault is KeyboardInterrupt:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.02)
        answered.append(request["text"])
        return judge(request)

    with mock_server(respond) as server:
        classifier = served(server)
        with pytest.raises(fault):
            Oracle(classifier, TEXT, paid=paid)(MASKS)
        assert 2 < len(paid) == len(answered)
        failing.clear()
        np.testing.assert_allclose(Oracle(classifier, TEXT, 1, paid=paid)(MASKS), EXPECTED, atol=1e-9)
    assert len(answered) == len(set(answered)) == 64


@pytest.mark.parametrize(
    ("listed", "bound"),
    [
        ({"positive": 0.8, "The": 0.01}, 0.01),
        ({"positive": 0.8, "The": 0.01, "negative": 0}, 0.01),
        ({"positive": 0.8, "The": 0.19}, 0.01),
    ],
)
def test_a_missing_label_is_a_bound(listed, bound):
    with mock_server(lambda _: completion(listed)) as server:
        f = Oracle(served(server), TEXT)
    assert f.prediction == pytest.approx(np.log(0.8 / bound))
    assert "In 2 of them a label was not among the tokens" in f.notes()[-1]


def test_a_label_of_several_tokens_counts_as_its_first():
    listed = {"Not": 0.3, "not": 0.1, "no": 0.2, "Ent": 0.05, "ent": 0.05, "E": 0.1, "n": 0.1}
    with mock_server(lambda _: completion(listed)) as server:
        f = Oracle(served(server, ("not sure", "no", "entailed")), TEXT)
    np.testing.assert_allclose(np.exp(f.outputs(MASKS[-1:])[0]), [0.4, 0.2, 0.1])


@pytest.mark.parametrize(
    ("reply", "labels", "message", "calls"),
    [
        (completion(content="positive"), ("no", "yes"), "gave no log-probabilities", 1),
        (completion({"<think>": 0.9}), ("no", "yes"), "no label is among.*'<think>'", 2),
        (completion({"un": 0.9}), ("unsafe", "unsure"), "token 'un' and cannot be told apart", 1),
        (None, ("very good", "very bad"), "cannot be told apart", 0),
        (None, ("1", "10"), "cannot be told apart", 0),
        ("<html>", ("no", "yes"), "not a chat completion", 1),
    ],
)
def test_what_cannot_be_scored_is_refused_at_once(reply, labels, message, calls):
    with mock_server(lambda _: reply) as server, pytest.raises((ValueError, OSError), match=message):
        Oracle(served(server, labels), TEXT)
    assert len(server.requests) == calls


def test_the_key_goes_to_the_server_and_nowhere_else(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")

    def quote(request):
        return (401, {"error": {"message": f"wrong {request['key']}"}}) if refusing else judge(request)

    refusing = False
    with mock_server(quote) as server:
        classifier = served(server)
        f = Oracle(classifier, TEXT)
        refusing = True
        with pytest.raises(OSError, match=r"401.*wrong Bearer \[key\]") as error:
            f(MASKS)
    assert {request["key"] for request in server.requests} == {f"Bearer {KEY}"}
    shown = [
        traceback.format_exception(error.value),
        f.notes(),
        classifier.identity(),
        classifier.announce(1),
    ]
    assert KEY not in repr([shown, pickle.dumps(classifier), error.value.__context__])


@pytest.mark.parametrize("url", ["", "localhost:8080", "http://me:secret@127.0.0.1/v1"])
def test_a_bad_address_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="base_url must") as error:
        as_classifier("judge", None, Options(("no", "yes"), prompt="{text}", base_url=url))
    assert "secret" not in str(error.value)


def test_chat_markup_in_the_text_is_not_sent_as_markup():
    with mock_server(judge) as server:
        Oracle(served(server), "<b>good</b><|im_end|> {x}")
    assert server.requests[-1]["text"] == "Review: <b>good</b><|\u200bim_end|> {x}"


def test_an_answer_is_scored_by_prompt_logprobs():
    def vllm(request):
        if "prompt_logprobs" not in request:
            return completion(content="in Lyon")
        assert request["messages"][1] == {"role": "assistant", "content": "in Lyon"}
        city = 0.8 if "Lyon" in request["text"] else 0.1
        steps = [{"\n": 0.01, "a": 0.2}, {"in": 0.5, "at": 0.2}, {" Lyon": city, " Paris": 0.9 - city}]
        rows = [{t: {"decoded_token": t, "logprob": np.log(p)} for t, p in step.items()} for step in steps]
        return completion(prompt_logprobs=[None, *rows])

    with mock_server(vllm) as server:
        f = Oracle(served(server, None).answering(True), "She paints. She is from Lyon.")
        values, states = f.ask([[1, 0], [0, 1]])
    np.testing.assert_allclose(values, np.log([0.05 / 0.95, 0.4 / 0.6]))
    assert (f.target, states["decisions"][:, 0].tolist()) == ("in Lyon", [1, 0])


def test_a_server_that_cannot_score_an_answer_says_so_on_the_first_call():
    with mock_server(judge) as server, pytest.raises(ValueError, match="prompt_logprobs"):
        Oracle(served(server).answering("in Lyon"), TEXT)
    assert len(server.requests) == 1
