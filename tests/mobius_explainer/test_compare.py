import json
import random
import sys
from itertools import combinations, permutations

import matplotlib
import numpy as np
import pytest
from PIL import Image

from explained import text_layout
from mobius_explainer import MobiusExplainer
from mobius_explainer.cli import main
from mobius_explainer.compare.baselines import _picture_tree, _text_tree
from mobius_explainer.compare.judge import best_removals
from planted import random_terms, set_function
from sparse_mobius import Spectrum

shap = pytest.importorskip("shap")
matplotlib.use("agg")

OURS, PARTITION, KERNEL = "Möbius, uniform", "SHAP Partition", "KernelSHAP"
TERMS = {(): 0.5, (0,): 0.3, (2,): -2.0, (3,): -3.0, (2, 3): 9.0, (1, 3, 4): 1.5}


class Planted:
    """A model of the words w0, w1, ... that remembers what it was given."""

    def __init__(self, terms, n):
        self.f, self.words, self.seen = set_function(terms), [f"w{i}" for i in range(n)], []

    def __call__(self, texts):
        self.seen += texts
        return self.f(np.array([[word in text.split() for word in self.words] for text in texts]))

    def compare(self, *args, **options):
        return MobiusExplainer(self, progress=False).compare(" ".join(self.words), *args, **options)


def drawn_words(figure):
    words = [text.get_text() for text in figure.findobj(matplotlib.text.Text)]
    matplotlib.pyplot.close(figure)
    return words


def groups(merges, n):
    nodes = [{leaf} for leaf in range(n)]
    for left, right in merges:
        nodes.append(nodes[left] | nodes[right])
    return nodes


def test_every_figure_is_that_of_the_model_called_directly():
    model = Planted(TERMS, 5)
    comparison = model.compare(32)
    orders = np.array(list(permutations(range(5))))
    gains = [model.f(orders <= orders[:, [i]]) - model.f(orders < orders[:, [i]]) for i in range(5)]
    assert comparison.exact_shapley == pytest.approx(np.mean(gains, axis=1))

    ours, partition, kernel = (comparison.results[name] for name in (OURS, PARTITION, KERNEL))
    assert (ours.r2_uniform, ours.r2_near, ours.shapley_error, kernel.shapley_error) == (1, 1, 0, 0)
    assert partition.scores.sum() == pytest.approx(sum(TERMS.values()) - TERMS[()])
    masks = (np.arange(32)[:, None] >> np.arange(5) & 1).astype(bool)
    errors = model.f(masks) - TERMS[()] - masks @ kernel.scores
    assert kernel.r2_uniform == pytest.approx(1 - np.mean(errors**2) / model.f(masks).var())
    for count, fall in kernel.falls.items():
        mask = ~np.isin(np.arange(5), np.argsort(-kernel.scores)[:count])
        assert fall == pytest.approx(sum(TERMS.values()) - model.f(mask[None])[0])
    assert ours.fall > kernel.fall
    assert comparison.evaluation_calls == 0


@pytest.mark.parametrize("budget", [16, 33])
def test_every_call_is_counted_and_the_budget_is_kept(budget):
    model = Planted(TERMS, 20)
    comparison = model.compare(budget, weighting="both", test_masks=16)
    calls = {name: result.calls for name, result in comparison.results.items()}
    assert list(calls) == [OURS, "Möbius, shapley", PARTITION, KERNEL]
    assert max(calls.values()) <= budget
    assert min(calls[PARTITION], calls[KERNEL]) >= budget - 1
    # Nothing and everything are asked once, and count for each method.
    repeats = 2 + 2  # each of our runs asks two masks again, to notice noise
    assert len(model.seen) == 2 + sum(n - 2 for n in calls.values()) + repeats + comparison.evaluation_calls
    assert comparison.exact_shapley is None
    assert "Shapley error" not in str(comparison)


def test_the_drawn_model_is_judged_like_the_others():
    model = Planted(random_terms(6, 40, 4, np.random.default_rng(0)), 6)
    comparison, masks = model.compare(64), (np.arange(64)[:, None] >> np.arange(6) & 1).astype(bool)
    errors = model.f(masks) - comparison.explanation.drawn(masks)
    assert 1 > comparison.drawn.r2_uniform == pytest.approx(1 - np.mean(errors**2) / model.f(masks).var())
    assert "Möbius, drawn" in str(comparison)


def test_shap_keeps_more_than_ten_scores_and_is_exact_on_an_additive_model():
    weights = np.random.default_rng(0).normal(size=14)
    comparison = Planted({(i,): weight for i, weight in enumerate(weights)}, 14).compare(100, test_masks=16)
    assert comparison.results[KERNEL].scores == pytest.approx(weights)
    assert comparison.results[KERNEL].r2_uniform == pytest.approx(1)


def test_partition_is_what_shap_gives_with_its_own_text_masker():
    text = "good , but never dull . a fine film"

    def model(texts):
        return np.array([("good" in t) + 3.0 * ("never" in t) * ("dull" in t) * ("film" in t) for t in texts])

    theirs = shap.Explainer(model, shap.maskers.Text(" "))([text], max_evals=512, silent=True).values[0]
    ours = MobiusExplainer(model).compare(text, 512).results[PARTITION]
    assert ours.scores == pytest.approx(theirs)
    assert ours.shapley_error > 0


def test_the_trees_follow_sentences_pairs_and_the_picture():
    assert {0, 1, 2} in groups(_text_tree(text_layout("It was bad. Not so, really!")), 6)
    assert {1, 2, 3, 4} in groups(_text_tree(text_layout("yes", "a b c d")), 5)
    assert groups(_text_tree(text_layout(". ?! , a b\nc.", pattern=r"a b\nc.|\S+")), 4)[-1] == {0, 1, 2, 3}
    assert {0, 1, 4, 5} in groups(_picture_tree(np.argwhere(np.ones((2, 4)))), 8)


@pytest.mark.parametrize("seed", range(3))
def test_the_best_removals_are_those_of_brute_force(seed):
    spectrum = Spectrum(random_terms(8, 25, 3, np.random.default_rng(seed)), 8)
    for count, mask in enumerate(best_removals(spectrum, 3)):
        rivals = [~np.isin(np.arange(8), hidden) for hidden in combinations(range(8), count)]
        assert (~mask).sum() == count
        assert spectrum(mask) == pytest.approx(spectrum(np.array(rivals)).min())


def test_a_seed_gives_one_result_and_global_random_states_are_untouched():
    def figures(seed):
        methods = Planted(TERMS, 8).compare(24, seed=seed).to_dict()["methods"]
        return {name: method | {"seconds": 0} for name, method in methods.items()}

    def states():
        return repr(np.random.get_state()), random.getstate()  # noqa: NPY002

    before, first = states(), figures(1)
    assert states() == before
    np.random.random()  # noqa: NPY002
    assert figures(1) == first
    assert figures(2)[KERNEL] != first[KERNEL]


@pytest.mark.parametrize(("terms", "n"), [({(0,): 2.0}, 1), ({(0, 1): 2.0}, 2), ({(): 1.0}, 4)])
def test_the_smallest_inputs_and_a_constant_model_print_and_plot(terms, n):
    comparison = Planted(terms, n).compare(16)
    assert [result.shapley_error for result in comparison.results.values()] == [0, 0, 0]
    assert KERNEL in drawn_words(comparison.plot())
    assert KERNEL in drawn_words(comparison.plot(0))
    assert "nan" not in str(comparison)


def test_the_table_and_the_plot_name_the_interaction_that_shap_hides(sentiment_explainer):
    comparison = sentiment_explainer.compare("Her acting never fails to impress")
    assert "The largest interaction is never × fails, +" in str(comparison)
    assert {"never", "fails", "never × fails"} <= set(drawn_words(comparison.plot()))
    assert comparison.results[OURS].r2_uniform == 1
    assert max(result.r2_uniform for result in comparison.baselines) < 0.6


def test_an_image_is_compared_by_its_regions():
    def both_bright(images):
        return [
            float(np.asarray(image)[0, 0, 0] > 200 and np.asarray(image)[-1, -1, 0] > 200) for image in images
        ]

    pixels = np.zeros((20, 30, 3), np.uint8)
    pixels[:5, :5] = pixels[-5:, -5:] = 255
    regions = np.kron(np.arange(6).reshape(2, 3), np.ones((10, 10), int))
    comparison = MobiusExplainer(both_bright).compare(Image.fromarray(pixels), 64, features=regions)
    assert comparison.largest_interaction().features == (0, 5)
    for result in comparison.results.values():
        assert result.scores == pytest.approx([0.5, 0, 0, 0, 0, 0.5])
    _, ax = matplotlib.pyplot.subplots()
    assert comparison.plot(ax=ax) is ax
    assert "Regions 0 (top left) and 5 (bottom right) raise the score only together." in drawn_words(
        ax.figure
    )


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 3},
        {"budget": None},
        {"weighting": "x"},
        {"seed": -1},
        {"test_masks": 0},
        {"exact_up_to": 30},
    ],
)
def test_a_bad_argument_is_named_before_any_call(options):
    model = Planted(TERMS, 5)
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        model.compare(**options)
    assert not model.seen


def test_the_command_compares_a_text_and_a_picture(text_model_folder, image_model_folder, tmp_path, capsys):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (40, 40, 3), np.uint8)).save(
        tmp_path / "a b.png"
    )
    for given, model, more, methods in (
        ("a good film", text_model_folder, ["--both-weightings"], 4),
        (tmp_path / "a b.png", image_model_folder, ["--features", "grid"], 3),
    ):
        out = tmp_path / str(methods)
        arguments = ["compare", given, "--model", model, "--budget", 16, "--out", out, *more]
        assert main(list(map(str, arguments))) == 0
        assert "R² uniform" in capsys.readouterr().out
        assert len(json.loads((out / "comparison.json").read_text())["methods"]) == methods
        assert Image.open(out / "comparison.png").width > 500


def test_the_command_names_a_missing_picture_and_a_missing_shap(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "shap", None)
    assert main(["compare", "cat.jpg"]) == 1
    assert "there is no image file cat.jpg" in capsys.readouterr().err
    assert main(["compare", "a text"]) == 1
    assert "pip install shap" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
