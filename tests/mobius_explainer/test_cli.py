import errno
import io
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from mobius_explainer import Explanation, MobiusExplainer
from mobius_explainer.cli import main
from mobius_explainer.commands import options, output


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.fixture
def use(monkeypatch):
    """Puts a callable in the place of the model that the command would load."""
    return lambda model: monkeypatch.setattr(output, "load_explainer", lambda args: MobiusExplainer(model))


def count_good(texts):
    return [float(str(text).count("good")) for text in texts]


def error_of(capsys, *argv):
    assert main(argv) == 1
    printed = capsys.readouterr()
    assert "Traceback" not in printed.err
    assert not printed.out
    return printed.err.partition("mobius-explain: error: ")[2]


def test_the_demo(tmp_path, capsys):
    assert main(["text", "Her acting never fails to impress", "--out", "a/b"]) == 0
    assert re.search(r"^\+19.13 +never × fails \(", capsys.readouterr().out, re.MULTILINE)
    folder = tmp_path / "a" / "b"
    saved = Explanation.load(folder / "explanation.json")
    assert (saved.queries, saved.exact, saved.target) == (64, True, "POSITIVE")
    assert saved.prediction == pytest.approx(8.38, abs=0.02)
    assert all(Image.open(folder / f"{plot}.png").width > 600 for plot in ("orders", "waterfall", "text"))
    assert (folder / "report.html").read_text("utf-8") == saved.to_html()


def test_options_reach_the_explainer(use, capsys):
    use(count_good)
    options = ["--pair", "Not good.", "--features", "sentences", "--weighting", "shapley", "--out", "."]
    assert main(["text", "So good. So long.", *options]) == 0
    saved = Explanation.load("explanation.json")
    assert (saved.features, saved.weighting) == (["So good.", "So long.", "Not good."], "shapley")
    assert "Shapley values" in capsys.readouterr().out


def test_an_image_is_explained_and_plots_without_its_file(use, tmp_path):
    use(lambda images: [np.asarray(image, float)[0, 0, 0] for image in images])
    pixels = np.zeros((70, 70, 3), np.uint8)
    pixels[:10, :10] = 255
    Image.fromarray(pixels).save("corner.png")
    assert main(["image", "corner.png", "--features", "grid", "--method", "adaptive", "--out", "out"]) == 0
    (tmp_path / "corner.png").unlink()
    written = {"explanation.json", "orders.png", "waterfall.png", "image.png", "report.html"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == written
    saved = Explanation.load("out/explanation.json")
    assert saved.breakdown().terms[0].features == (0,)
    output.save_figure(saved.plot_image(), tmp_path / "again.png")
    assert (tmp_path / "again.png").read_bytes() == (tmp_path / "out" / "image.png").read_bytes()


def test_a_second_run_does_not_overwrite_the_first(use):
    use(count_good)
    assert main(["text", "good"]) == main(["text", "bad"]) == 0
    assert Explanation.load("explanation/explanation.json").features == ["good"]
    assert Explanation.load("explanation-2/explanation.json").features == ["bad"]


@pytest.mark.parametrize(
    ("out", "cause"), [("file", "it is a file"), ("file/below", "Not a directory"), (".", "orders.png")]
)
def test_a_bad_out_is_refused_before_any_call(use, tmp_path, capsys, out, cause):
    use(lambda texts: pytest.fail("the model was called"))
    (tmp_path / "file").write_text("mine")
    (tmp_path / "orders.png").mkdir()
    assert cause in error_of(capsys, "text", "good film", "--out", out)
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.parametrize(
    ("model", "argv", "cause"),
    [
        (count_good, ["text", "  "], "empty"),
        (count_good, ["text", "good film", "--budget", "1"], "budget must be"),
        (count_good, ["text", "good film", "--target", "happy"], "happy"),
        (count_good, ["image", "missing.png"], "missing.png"),
        (count_good, ["image", __file__], "test_cli.py"),
        (lambda texts: [np.nan] * len(texts), ["text", "good film"], "NaN"),
        (lambda texts: {}["oops"], ["text", "good film"], "KeyError: 'oops'"),
    ],
)
def test_errors_name_their_cause_and_leave_nothing_behind(use, tmp_path, capsys, model, argv, cause):
    use(model)
    assert cause in error_of(capsys, *argv, "--out", "new/folder")
    assert not list(tmp_path.iterdir())


def test_a_text_is_a_path_to_an_image_model(image_model_folder, tmp_path, capsys):
    Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 20).save("photo.png")
    assert main(["text", "photo.png", "--model", image_model_folder, "--budget", "16", "--out", "."]) == 0
    assert (tmp_path / "image.png").exists()
    assert "image.png" in capsys.readouterr().out


def test_a_model_that_cannot_be_loaded_is_named(tmp_path, capsys):
    (tmp_path / "not-a-model").mkdir()
    assert "not-a-model" in error_of(capsys, "text", "good film", "--model", "not-a-model")


def test_importing_and_help_load_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "mobius_explainer.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Explain one image" in result.stdout
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "mobius_explainer" in loaded
    assert not loaded & {"torch", "transformers", "matplotlib", "pandas", "scipy", "datasets", "skimage"}


@pytest.fixture
def no_plots(monkeypatch):
    for plot in "orders", "waterfall", "text":
        monkeypatch.setattr(Explanation, f"plot_{plot}", lambda *_: None)
    monkeypatch.setattr(output, "save_figure", lambda figure, path: None)


def saved_by(*argv):
    assert main([*argv, "--out", "out"]) == 0
    return Explanation.load("out/explanation.json")


@pytest.mark.parametrize("name", ["image.png", "orders.png", "link.png"])
@pytest.mark.parametrize("command", ["image", "text"])
def test_no_output_replaces_an_image(use, tmp_path, capsys, command, name):
    use(lambda texts: pytest.fail("the model was called"))
    Image.new("RGB", (9, 9)).save(name)
    if name == "link.png":
        (tmp_path / "waterfall.png").hardlink_to(name)
    before = (tmp_path / name).read_bytes()
    assert "is an input" in error_of(capsys, command, name, "--out", ".")
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(("command", "name"), [("text", "report.html"), ("compare", "comparison.json")])
def test_no_output_replaces_standard_input(tmp_path, capsys, monkeypatch, command, name):
    (tmp_path / name).write_text("good film")
    with open(name) as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "is an input" in error_of(capsys, command, "-", "--out", ".")


def test_no_output_replaces_a_data_set(tmp_path, capsys):
    (tmp_path / "findings.csv").write_text("text\ngood film\n")
    assert "is an input" in error_of(capsys, "dataset", "findings.csv", "--out", ".")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("findings.csv", "text\ngood film\n")
    ]


def test_on_a_full_disk_the_table_is_printed_first(use, capsys, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    use(count_good)
    monkeypatch.setattr(os, "fsync", disk_full)
    assert main(["text", "a good film"]) == 1
    printed = capsys.readouterr()
    assert printed.out == MobiusExplainer(count_good)("a good film").table() + "\n"
    assert "No space left" in printed.err


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_standard_input_is_read_as_it_was_saved(use, no_plots, monkeypatch, encoding):
    use(count_good)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO("A “good” café, naïve\r\n".encode(encoding)))
    )
    assert saved_by("text", "-").layout.texts == ("A “good” café, naïve",)


def test_one_word_points_to_characters(use, no_plots, capsys):
    use(lambda texts: [float("KR" in text) for text in texts])
    assert saved_by("text", "MAKRQ").features == ["MAKRQ"]
    assert 'features="characters"' in capsys.readouterr().out
    assert dict(saved_by("text", "MAKRQ", "--features", "characters").spectrum) == {(2, 3): 1}


def test_the_questions_reach_the_explainer(no_plots, monkeypatch):
    def load(args):
        bias = {"first": 0, "second": 0.5}[args.model]
        return MobiusExplainer(
            lambda texts: [[1.5, (2 + bias) * ("good" in t), -3.25 * ("film" in t)] for t in texts],
            labels=args.labels,
            scale="logit",
        )

    def terms(*argv):
        return dict(saved_by("text", "--labels", "a,b,c", "--model", "first", *argv).spectrum)

    for module in options, output:
        monkeypatch.setattr(module, "load_explainer", load)
    assert terms("good film", "--target", "b", "c") == {(0,): 2, (1,): 3.25}
    assert terms("--target", "b", "good film") == {(0,): 2}
    assert terms("--target", "b", "good film", "--labels", "a", "b", "a much longer label") == {(0,): 2}
    assert terms("good film", "--target", "b", "--against", "second") == {(0,): -0.5}
    assert terms("a good film", "--target", "c", "--reference", "a good book") == {(0,): -3.25}


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["text"], "input is required"),
        (["text", "--candidate-labels", "sport", "work"], "input is required"),
        (["text", "--target", "a", "B", "--labels", "a", "b", "good film"], "input is required"),
        (["text", "good", "--features", "40"], "one of words"),
        (["text", "good", "--budget", "many"], "auto or a whole number"),
        (["text", "good", "--target", "a", "b", "c"], "one label or two"),
        (["text", "good", "--prompt", "{text}?"], "--model"),
    ],
)
def test_a_bad_option_is_named(capsys, argv, cause):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    assert cause in capsys.readouterr().err


def test_device_minus_one_and_the_default_budget(no_plots, text_model_folder):
    assert (
        saved_by("text", "good film", "--model", text_model_folder, "--device", "-1").request.budget == "auto"
    )
