import sys

import matplotlib
import numpy as np
import pytest

from explained import demo, explain, image_layout, random_text, text_layout

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


@pytest.fixture(autouse=True)
def plt():
    import matplotlib.pyplot as plt

    yield plt
    plt.close("all")


@pytest.fixture
def shap():
    return pytest.importorskip("shap")


@pytest.fixture
def shapiq():
    return pytest.importorskip("shapiq")


@pytest.mark.parametrize("text", ["great", "bad  bad, $_ ^$ $\\oops$ <b>x</b>", random_text(30)])
def test_shap_plots_a_text(shap, plt, text):
    explanation = explain(text_layout(text))
    exported = explanation.to_shap()
    assert exported.values == pytest.approx(explanation.shapley_values())
    assert exported.base_values + exported.values.sum() == pytest.approx(explanation.prediction)
    assert "".join(exported.data) == text
    for plot in shap.plots.waterfall, shap.plots.bar:
        plt.figure()
        plot(exported, show=False)
        plt.gcf().canvas.draw()
        largest = exported.feature_names[np.abs(exported.values).argmax()]
        assert any(largest in label.get_text() for label in plt.gcf().axes[0].get_yticklabels())
    page = shap.plots.text(exported, display=False)
    assert text.split()[0] in page
    assert "<b>x" not in page


def test_a_pair_runs_on_as_one_text(shap):
    assert list(explain(text_layout("a b.", "c d")).to_shap().data) == ["a ", "b. ", "c ", "d"]


def test_shap_plots_an_image_by_pixel_and_by_region(shap, plt):
    explanation = explain(image_layout())
    by_pixel, regions = explanation.to_shap(), explanation.layout.regions
    sums = [by_pixel.values[regions == region].sum() for region in range(6)]
    assert sums == pytest.approx(explanation.shapley_values())
    shap.plots.image(by_pixel, show=False)
    assert np.allclose(plt.gcf().axes[1].images[-1].get_array(), by_pixel.values.sum(2))
    plt.figure()
    shap.plots.waterfall(explanation.to_shap(pixels=False), show=False)
    assert "region 0" in [label.get_text() for label in plt.gcf().axes[0].get_yticklabels()]


@pytest.mark.parametrize("index", ["k-SII", "FSII", "FBII", "STII", "Moebius"])
def test_shapiq_gets_its_own_exact_values(shapiq, index):
    explanation = demo()
    exact = shapiq.ExactComputer(game=explanation.spectrum, n_players=6)(
        index, 6 if index == "Moebius" else 2
    )
    exported = explanation.to_shapiq(index)
    assert (exported.index, exported.max_order, exported.estimated) == (index, exact.max_order, False)
    assert [exported[term] for term in exact.interaction_lookup] == pytest.approx(exact.values, abs=1e-6)


@pytest.mark.parametrize(
    "plot", ["plot_network", "plot_si_graph", "plot_force", "plot_waterfall", "plot_upset"]
)
def test_shapiq_plots_the_interactions(shapiq, plt, plot):
    explanation = demo()
    getattr(explanation.to_shapiq(), plot)(feature_names=explanation.features, show=False)
    drawn = " ".join(text.get_text() for text in plt.gcf().findobj(matplotlib.text.Text))
    assert "nev" in drawn  # some of its plots abbreviate


def test_shapiq_plots_shapley_values_on_the_sentence(shapiq):
    explanation = demo()
    exported = explanation.to_shapiq(order=1)
    assert exported.get_n_order_values(1) == pytest.approx(explanation.shapley_values())
    _, ax = exported.plot_sentence(explanation.features, show=False)
    assert len(ax.patches) >= 6


def test_an_unknown_index_lists_the_known():
    with pytest.raises(ValueError, match=r"'k-sii'.*'moebius'; got 'owen'"):
        demo().to_shapiq("owen")


@pytest.mark.parametrize("package", ["shap", "shapiq"])
def test_a_missing_package_says_how_to_install_it(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}$"):
        getattr(demo(), f"to_{package}")()
