import json
import os
import signal
import subprocess
import sys
import tracemalloc
from collections import Counter
from types import SimpleNamespace

import datasets
import numpy as np
import pytest
from PIL import Image

from mobius_explainer import Explanation, Explanations, MobiusExplainer
from word_models import Watched, explainer, log_odds, reviews, sentiment

TEXTS = reviews(12)


def lines(folder, name="explanations.jsonl"):
    return (folder / name).read_bytes().splitlines(keepends=True)


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("on_disk", [False, True])
def test_results_line_up_with_the_rows(tmp_path, on_disk):
    inputs = ["not good", "  ", "a boom", 7, None, "bad plot"]
    with pytest.warns(UserWarning, match="2 of 6 rows failed. Row 2: RuntimeError: the model blew up"):
        results = explainer().explain_many(iter(inputs), out=tmp_path if on_disk else None)
    assert [result and result.features for result in results] == [
        ["not", "good"],
        *[None] * 4,
        ["bad", "plot"],
    ]
    assert results[-1].to_dict() == explainer()("bad plot").to_dict()
    assert [row for row, _ in results.items()] == [0, 5]
    assert (len(results[1:]), results.skipped, list(results.errors)) == (5, [1, 4], [2, 3])
    assert repr(results) == "6 rows: 2 explained, 2 failed, 2 empty"
    if on_disk:
        assert repr(Explanations.load(tmp_path)) == repr(results)
        assert [json.loads(line)["row"] for line in lines(tmp_path, "errors.jsonl")] == [2, 3]
        (tmp_path / "one.json").write_bytes(lines(tmp_path)[0])
        assert Explanation.load(tmp_path / "one.json").features == ["not", "good"]


def test_a_rows_result_does_not_depend_on_its_place():
    texts = ["the film was not very good", "the plot was very bad too"]
    results = explainer().explain_many([*texts, texts[0]], budget=24, seed=3)
    alone = explainer()(texts[0], budget=24, seed=3).to_dict()
    assert not results[0].exact
    assert results[0].to_dict() == results[2].to_dict() == alone


@pytest.mark.parametrize(
    "options",
    [
        {"target": "happy"},
        {"budget": 1},
        {"method": "magic"},
        {"bugdet": 5},
        {"limit": 0},
        {"executor": 2},
        {"features": "wrods"},
        {"features": "grid"},
        {"features": "tokens"},
        {"against": "a name"},
        {"answer": "yes"},
    ],
)
def test_a_wrong_option_is_one_error_before_any_row(tmp_path, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        explainer().explain_many(TEXTS, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_killed_run_resumes_to_the_bytes_of_an_unbroken_one(tmp_path):
    texts = [*TEXTS[:6], "a fatal flaw", *TEXTS[6:]]
    script = f"from word_models import *; explainer(Watched('.')).explain_many({texts!r}, out='broken')"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    killed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert killed.returncode == -signal.SIGKILL
    assert repr(Explanations.load(tmp_path / "broken")) == "13 rows: 6 explained, 7 still to do"
    for name in "broken", "whole":
        explainer(Watched(tmp_path)).explain_many(texts, out=tmp_path / name)
    assert snapshot(tmp_path / "broken") == snapshot(tmp_path / "whole")


@pytest.mark.parametrize("seed", range(6))
def test_torn_missing_doubled_and_shuffled_lines_are_mended(tmp_path, seed):
    explainer().explain_many(TEXTS, out=tmp_path)
    whole, rng = lines(tmp_path), np.random.default_rng(seed)
    left = b"".join([b"\0\0\n"] * (seed % 2) + [whole[row] for row in rng.choice(12, 8)])
    (tmp_path / "explanations.jsonl").write_bytes(left[: -rng.integers(1, 200)])
    results = explainer().explain_many(TEXTS, out=tmp_path)
    assert lines(tmp_path) == whole
    assert [result.layout.texts[0] for result in results] == TEXTS


def test_resuming_does_only_the_rows_that_are_left_or_failed(tmp_path):
    seen, broken = [], {"c0"}
    texts = [" ".join(f"{letter}{i}" for i in range(4)) for letter in "abcdef"]

    def model(texts):
        if broken & set(texts):
            raise ConnectionError
        seen.extend(texts)
        return sentiment(texts)

    with pytest.warns(UserWarning, match="ConnectionError"):
        explainer(model).explain_many(texts, out=tmp_path, limit=4)
    seen.clear()
    broken.clear()
    assert explainer(model).explain_many(texts, out=tmp_path).explained == 6
    # Two masks of each stored row show that the function is the same.
    assert Counter(text[0] for text in seen if text) == {"a": 2, "b": 2, "d": 2, "c": 15, "e": 15, "f": 15}
    assert not (tmp_path / "errors.jsonl").exists()
    assert len(explainer(model).explain_many(texts, out=tmp_path, limit=2)) == 2
    assert [json.loads(line)["row"] for line in lines(tmp_path)] == list(range(6))


def test_another_closure_is_refused_though_it_agrees_on_the_first_row(tmp_path):
    def weighing(weights):
        model = SimpleNamespace(weights=weights)  # which no digest looks into
        return MobiusExplainer(lambda texts: [sum(model.weights.get(w, 0) for w in t.split()) for t in texts])

    texts = ["good fun", *["dull plot"] * 40, "bad film", "dull plot", "bad plot"]
    weighing({"good": 2, "bad": -2}).explain_many(texts, out=tmp_path, limit=43)
    with pytest.raises(ValueError, match="another model"):
        weighing({"good": 2, "bad": -3}).explain_many(texts, out=tmp_path)
    assert weighing({"good": 2, "bad": -2}).explain_many(texts, out=tmp_path)[-1].prediction == -2


def test_a_way_of_hiding_that_fits_no_row_is_one_error():
    with pytest.raises(ValueError, match="blur"):
        MobiusExplainer(sentiment, hide="blur").explain_many(TEXTS)


def test_each_row_has_its_own_reference():
    rows = [{"text": "not good", "was": "very good"}, {"text": "a bad film", "was": "a good film"}]
    results = explainer().explain_many(rows, reference_column="was", target="POSITIVE")
    assert [result.features for result in results] == [["very → not"], ["good → bad"]]
    assert [result.spectrum[0,] for result in results] == pytest.approx([-3, -3.5])


def test_a_run_does_not_take_its_own_file_as_input(tmp_path):
    with pytest.warns(UserWarning, match="blew up"):
        explainer().explain_many(["boom"], out=tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(ValueError, match="is an input"):
        explainer().explain_many(tmp_path / "errors.jsonl", column="error", out=tmp_path)
    assert snapshot(tmp_path) == before


def scaled(factor):
    return MobiusExplainer(lambda texts: [factor * len(text) for text in texts])


@pytest.mark.parametrize(
    ("factor", "texts", "options", "message"),
    [
        (1, TEXTS, {"seed": 1}, "other settings, seed=0 and not 1"),
        (1, TEXTS, {"features": "sentences"}, "other settings, features"),
        (1, [*TEXTS[:11], "another"], {}, "other input, row 11"),
        (1, [*TEXTS[:11], "another"], {"limit": 3}, "other input, row 11"),
        (1, TEXTS[:5], {}, "other input, with more than 5 rows"),
        (2, TEXTS, {}, "another model"),
    ],
)
def test_another_run_is_refused_and_nothing_is_touched(tmp_path, factor, texts, options, message):
    scaled(1).explain_many(TEXTS, out=tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(ValueError, match=message):
        scaled(factor).explain_many(texts, out=tmp_path, **options)
    assert snapshot(tmp_path) == before


def test_a_noisy_callable_can_resume(tmp_path):
    rng = np.random.default_rng(0)
    noisy = MobiusExplainer(lambda texts: rng.normal(size=len(texts)))
    noisy.explain_many(TEXTS, out=tmp_path, limit=2)
    assert noisy.explain_many(TEXTS, out=tmp_path).explained == 12


@pytest.mark.parametrize("name", ["explanations.jsonl", "errors.jsonl", "run.json"])
def test_someone_elses_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="choose another folder"):
        explainer().explain_many(TEXTS, out=tmp_path)
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_a_second_run_into_a_busy_folder_is_refused(tmp_path):
    refusals = []

    def model(texts):
        with pytest.raises(OSError, match="another run is writing") as refusal:
            explainer().explain_many(TEXTS, out=tmp_path)
        refusals.append(refusal)
        return sentiment(texts)

    assert explainer(model).explain_many(TEXTS[:2], out=tmp_path).explained == 2
    assert refusals


def test_a_damaged_image_is_one_bad_row_and_a_changed_one_is_noticed(tmp_path):
    def brightness(images):
        return [np.asarray(image)[:8].mean() for image in images]

    paths = [tmp_path / f"{name}.png" for name in "abc"]
    for seed, path in enumerate(paths):
        Image.fromarray(np.random.default_rng(seed).integers(0, 255, (16, 16, 3), np.uint8)).save(path)
    paths[1].write_text("not a picture")
    cells = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
    dataset = datasets.Dataset.from_dict({"image": cells}).cast_column("image", datasets.Image())
    halves = np.arange(16)[:, None].repeat(16, 1) // 8
    expected = MobiusExplainer(brightness)(paths[2], features=halves).spectrum
    for source in tmp_path, dataset, paths:
        with pytest.warns(UserWarning, match="b.png is not an image"):
            results = MobiusExplainer(brightness).explain_many(source, features=halves, out=tmp_path / "run")
        assert results[2].spectrum == expected
    Image.new("RGB", (16, 16)).save(paths[2])
    with pytest.raises(ValueError, match="row 2 being different"):
        MobiusExplainer(brightness).explain_many(tmp_path, features=halves, out=tmp_path / "run")


def test_memory_does_not_hold_the_results(tmp_path):
    def peak(rows):
        texts = ["not good " + "x" * 20_000] * rows
        tracemalloc.start()
        explainer().explain_many(texts, out=tmp_path / str(rows))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(10) + 500_000 > peak(100)  # the other 90 results take 3.6 MB


def test_short_rows_share_batches_and_get_their_own_results():
    batches, texts = [], [*reviews(30), "the film was not very good , the plot was bad", "a boom", "so so"]

    def model(texts):
        batches.append(len(texts))
        return sentiment(texts)

    with pytest.warns(UserWarning, match="1 of 33 rows failed. Row 31"):
        results = explainer(model).explain_many(texts, budget=40)
    assert len(batches) < 70  # alone, each row takes three or more
    assert max(batches) <= 256
    alone = explainer(model)
    for row, result in results.items():
        assert result.to_dict() == alone(texts[row], budget=40).to_dict()


def test_rows_do_not_share_the_batches_of_a_function_that_depends_on_them():
    def model(texts):
        return [log_odds(text) + 1e-9 * len(texts) for text in texts]

    results = MobiusExplainer(model).explain_many(reviews(40))
    assert [result.prediction for result in results] == [model([text])[0] for text in reviews(40)]
    assert results[-1].to_dict() == MobiusExplainer(model)(reviews(40)[-1]).to_dict()
