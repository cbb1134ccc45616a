"""After an error or Ctrl-C, the next try pays for no call twice, and gets no other model's calls."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tiny_models
from mobius_explainer import MobiusExplainer, attempt, paid
from mobius_explainer.cli import main
from mobius_explainer.commands import options, output
from mobius_explainer.paid import PaidCalls

TEXT = "her acting never fails to impress but this film is not good"
ROWS = [f"a{i} b{i} c{i} d{i} e{i} f{i} g{i} h{i}" for i in range(3)]
REPEATS = 4
"""The whole input, to see that the model is unchanged; and two masks, to notice noise, on either try."""


class Failing:
    """Fails once, when it has answered `after` texts."""

    def __init__(self, after=None, error=KeyboardInterrupt):
        self.seen, self.state = [], {"after": after, "weight": 3}
        self.error = error

    def __call__(self, texts):
        if self.state["after"] is not None and len(self.seen) >= self.state["after"]:
            self.state["after"] = None
            raise self.error
        self.seen += texts
        return [
            self.state["weight"] * np.tanh(len(text) / 30) + 2 * ("never fails" in text) for text in texts
        ]

    def extra(self, unbroken):
        """How many more texts it was given than a model that never failed."""
        assert self.state["after"] is None
        return len(self.seen) - len(unbroken.seen)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_the_next_try_gives_the_unbroken_result(error):
    model, unbroken = Failing(20, error), Failing()
    explainer = MobiusExplainer(model)
    with pytest.raises(error):
        explainer(TEXT, budget=64)
    assert not pickle.loads(pickle.dumps(explainer.paid_calls))
    assert explainer(TEXT, budget=64).to_dict() == MobiusExplainer(unbroken)(TEXT, budget=64).to_dict()
    assert model.extra(unbroken) <= REPEATS
    assert not explainer.paid_calls


def test_a_module_that_shows_its_insides_is_not_paid_twice():
    def run(after):
        model, tokenizer = tiny_models.encoder()
        rows, explainer = [], MobiusExplainer(model, tokenizer, white_box=True)

        def count(_, __, inputs):
            if after and len(rows) >= after[0]:
                raise TimeoutError(after.pop())
            rows.extend(map(tuple, inputs["input_ids"].tolist()))

        model.register_forward_pre_hook(count, with_kwargs=True)
        if after:
            with pytest.raises(TimeoutError):
                explainer(TEXT, budget=64)
        return explainer(TEXT, budget=64), len(rows) - len(set(rows))

    (result, repeats), (_, unbroken) = run([30]), run([])
    assert result.white_box
    assert repeats - unbroken <= REPEATS


def test_refining_and_comparing_keep_their_calls():
    pytest.importorskip("shap")
    model, unbroken = Failing(40), Failing()
    first = MobiusExplainer(model)(TEXT, budget=32)
    with pytest.raises(KeyboardInterrupt):
        first.refine(64)
    assert first.refine(64).spectrum == MobiusExplainer(unbroken)(TEXT, budget=32).refine(64).spectrum
    assert model.extra(unbroken) <= REPEATS

    model, unbroken = Failing(50), Failing()
    explainer = MobiusExplainer(model)
    with pytest.raises(KeyboardInterrupt):
        explainer.compare(TEXT, 32, exact_up_to=0, test_masks=8)
    for each in explainer, MobiusExplainer(unbroken):
        each.compare(TEXT, 32, exact_up_to=0, test_masks=8)
    assert model.extra(unbroken) <= 2 * REPEATS


def test_calls_are_not_served_to_a_changed_model_or_another_input(tmp_path):
    model = Failing(20)
    explainer = MobiusExplainer(model)
    with pytest.raises(KeyboardInterrupt):
        explainer(TEXT, budget=64)
    model.state["weight"] = 5
    for text in TEXT.upper(), TEXT:
        calls = explainer(text, budget=64).recovery.calls
        assert calls.values == pytest.approx(MobiusExplainer(model).oracle(text)(calls.masks))


@pytest.mark.parametrize("out", [[], ["--out", "run"]])
@pytest.mark.parametrize("command", ["text", "dataset"])
def test_the_same_command_goes_on(monkeypatch, command, out):
    Path("rows.txt").write_text("\n".join(ROWS))
    monkeypatch.setattr(output, "save_figure", lambda figure, path: None)
    argv = [command, TEXT if command == "text" else "rows.txt", "--budget", "48", *out]
    model, unbroken = Failing(20 if command == "text" else 70), Failing()

    def run(model, argv):
        for module in options, output:
            monkeypatch.setattr(module, "load_explainer", lambda args: MobiusExplainer(model))
        return main(argv)

    assert run(model, argv) == 130
    [folder] = (path for path in Path().iterdir() if path.is_dir())
    for file in folder.glob(".paid-calls/*"):
        assert all(len(array) for array in np.load(file, allow_pickle=False).values())
    assert run(model, argv) == 0
    assert [path for path in Path().iterdir() if path.is_dir()] == [folder]
    assert {path.name for path in folder.glob(".*")} <= {".lock"}
    assert run(unbroken, [*argv, "--out", "whole"]) == 0
    assert model.extra(unbroken) <= REPEATS + 3 * (command == "dataset")  # and three for the stored row


@pytest.mark.parametrize("threads", [False, True])
def test_a_stopped_run_without_a_folder_goes_on(threads):
    model, unbroken = Failing(70), Failing()
    explainer = MobiusExplainer(model)
    with ThreadPoolExecutor(1) as pool:
        options = {"budget": 48, "executor": pool if threads else None}
        with pytest.raises(KeyboardInterrupt):
            explainer.explain_many(ROWS, **options)
        results = explainer.explain_many(ROWS, **options)
    whole = MobiusExplainer(unbroken).explain_many(ROWS, budget=48)
    assert [result.to_dict() for result in results] == [result.to_dict() for result in whole]
    assert model.extra(unbroken) <= REPEATS + 6


def test_a_folder_has_the_calls_before_anything_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(attempt, "SAVE_SECONDS", 0)
    files, model = [], Failing()

    def watched(texts):
        files.extend(tmp_path.glob(".paid-calls/*.npz"))
        return model(texts)

    MobiusExplainer(watched).explain_many([TEXT], out=tmp_path, budget=48)
    assert files
    assert not any(file.exists() for file in files)


@pytest.mark.parametrize("on_disk", [False, True])
def test_the_store_gives_back_what_it_took_and_drops_the_oldest(tmp_path, monkeypatch, on_disk):
    monkeypatch.setattr(paid, "MOST_ATTEMPTS", 3)
    store, rng = PaidCalls(tmp_path if on_disk else None), np.random.default_rng(0)
    calls = [{rng.bytes(n) + b"\0": rng.normal(size=(n % 3 + 1, 2)) for n in range(8)} for _ in range(2)]
    for name in "abcde":
        store.write(name, calls)
    assert [store.read(name, [{}, {}]) for name in "abcde"] == [False, False, True, True, True]
    store.read("e", read := [{}, {}])
    np.testing.assert_equal(read, calls)
    monkeypatch.setattr(paid, "MOST_BYTES", 1)
    store.write("f", calls)
    assert [name for name in "cdef" if store.read(name, [{}, {}])] == ["f"]
    if on_disk:
        (tmp_path / paid.FOLDER / "f.npz").write_bytes(b"PK\3\4 torn")
        assert not store.read("f", [{}, {}])
