import warnings
from io import BytesIO
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from PIL import Image

from explained import FIXTURES, demo, explain, image_layout, random_text, text_layout
from mobius_explainer import Explanation
from mobius_explainer.regions import anchor
from mobius_explainer.wording import r2_text, typeset
from mobius_models.layout import ImageLayout, Span, TextLayout

pytestmark = pytest.mark.filterwarnings("error")

SENTENCES = " ".join(random_text(25, seed).replace(".", "") + "." for seed in range(6))
CASES = {
    "demo": demo,
    "one word": lambda: explain(text_layout("great")),
    "constant": lambda: explain(text_layout("so very flat"), {(): 1.5}),
    "zero": lambda: explain(text_layout("so very flat"), {}),
    "14 words": lambda: explain(text_layout(random_text(14)), noise=4),
    "200 words": lambda: explain(text_layout(random_text(200)), noise=4),
    "unread": lambda: explain(text_layout(random_text(900), read=60)),
    "pair": lambda: explain(text_layout(random_text(12), random_text(7, 1))),
    "sentences": lambda: explain(text_layout(SENTENCES, pattern=r"\S[^.]*\.")),
    "long word": lambda: explain(text_layout("see " + "abcdefghij" * 30 + " now\n\nor\tnever")),
    "template": lambda: explain(
        TextLayout(("Review: a  dull film. Verdict?",), (Span(0, 9, 11), Span(0, 11, 15)))
    ),
    "arabic": lambda: explain(text_layout("هذا الفيلم ليس سيئا Star Wars على الإطلاق!")),
    "long label": lambda: explain(text_layout("a b"), {(0,): 1e-9, (): 5.0}, target="a label, " * 20),
    "image": lambda: Explanation.load(FIXTURES / "image-format-1.json"),
    "grid": lambda: explain(image_layout(7, 7, cell=8)),
    "small regions": lambda: explain(image_layout(30, 30, cell=2), {(i, i + 1): i for i in range(400, 410)}),
    "wide image": lambda: explain(image_layout(1, 12)),
}


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda *_, **__: pytest.fail("a plot called show()"))
    yield
    plt.close("all")


def plots(explanation):
    third = explanation.plot_image if isinstance(explanation.layout, ImageLayout) else explanation.plot_text
    return explanation.plot_orders, explanation.plot_waterfall, third


def texts(figure):
    return [text.get_text() for ax in figure.axes for text in ax.texts]


def label(figure, text):
    (found,) = (artist for artist in figure.axes[0].texts if artist.get_text() == text)
    return found.get_window_extent()


def picture(figure, **options):
    figure.savefig(buffer := BytesIO(), format="png", **options)
    return np.asarray(Image.open(buffer).convert("RGB")).astype(int)


def cell_centres(image):
    """The colour in the middle of each cell of a grid of 2 by 3."""
    pixels = np.asarray(image.get_array(), int)
    height, width, _ = pixels.shape
    return pixels[height // 4 :: height // 2, width // 6 :: width // 3].reshape(6, 3)


def assert_tidy(ax):
    boxes = np.array([text.get_window_extent().extents for text in ax.texts])
    assert (boxes[:, :2] >= ax.bbox.min).all()
    assert (boxes[:, 2:] <= ax.bbox.max).all()
    shared = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    overlapping = np.argwhere(np.triu((shared > 0.01).all(2), 1))
    assert not [(ax.texts[i].get_text(), ax.texts[j].get_text()) for i, j in overlapping]


@pytest.mark.parametrize("case", CASES)
def test_nothing_is_clipped_or_overlaps_and_every_plot_states_its_fit(case):
    explanation = CASES[case]()
    for plot in plots(explanation):
        figure = plot()
        assert isinstance(figure, Figure)
        pixels = picture(figure)
        assert_tidy(figure.axes[0])
        assert min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) == 255
        caption = " ".join(texts(figure))
        assert caption.count("R² = ") == (case not in ("constant", "zero"))
        assert caption.count(f"R² = {r2_text(explanation.drawn.r2)}") == caption.count("R² = ")
        assert typeset(explanation.breakdown().why) in typeset(caption)
        assert f"{explanation.queries:,} model calls" in caption


@pytest.mark.parametrize("seed", range(12))
def test_random_texts_are_tidy_with_any_number_of_terms(seed):
    rng = np.random.default_rng(seed)
    explanation = explain(text_layout(random_text(int(2 ** rng.uniform(1, 8)), seed)), noise=3, seed=seed)
    for plot in plots(explanation):
        assert_tidy(plot(max_display=int(rng.integers(26))).axes[0])
    assert_tidy(explanation.plot_waterfall(shapley=True).axes[0])
    assert_tidy(explanation.plot_text(shapley=True).axes[0])


def test_labels_look_and_measure_as_matplotlibs_own_text():
    figure = explain(text_layout("To AVOID fiffle naïve ليس الفيلم")).plot_waterfall()
    ax, ours = figure.axes[0], picture(figure, dpi=200)
    figure.set_dpi(200)
    with plt.rc_context({"text.hinting": "no_hinting"}):
        for text in list(ax.texts):
            plain = Text(*text.get_position(), text.get_text())
            plain.update_from(text)
            plain.set_fontfeatures(text.get_fontfeatures())
            ax.add_artist(plain)
            ink, advance = plain.get_window_extent().width, text.get_window_extent().width
            assert -1 < advance - ink < 10  # the letters' own margins
            text.remove()
        assert (np.abs(picture(figure, dpi=200) - ours) > 128).mean() < 1e-3


@pytest.mark.parametrize("case", ["demo", "200 words", "grid"])
def test_the_waterfall_runs_from_the_base_value_to_the_prediction(case):
    explanation = CASES[case]()
    ax = explanation.plot_waterfall().axes[0]
    shapes = ax.collections[0]
    to_data = shapes.get_transform() - ax.transData
    arrows = [to_data.transform(path.vertices)[:, 0] for path in shapes.get_paths() if len(path) == 6]
    starts, tips = np.array([[arrow[0], arrow[2]] for arrow in arrows]).T
    assert starts == pytest.approx([explanation.base_value, *tips[:-1]])
    largest = sorted(explanation.drawn.terms.values(), key=abs, reverse=True)[:10]
    assert (tips - starts)[:10] == pytest.approx(largest)
    assert tips[-1] == pytest.approx(explanation.prediction)


def test_the_orders_plot_lights_each_terms_words_over_its_value_and_bracket():
    figure = demo().plot_orders()

    def above(value):
        box = label(figure, value)
        boxes = [(text.get_window_extent(), text.get_text()) for text in figure.axes[0].texts[5:]]
        return [word for at, word in boxes if at.y0 > box.y1 and box.x0 < (at.x0 + at.x1) / 2 < box.x1]

    assert above("+8.38") == demo().features
    assert above("−0.81") == []
    assert above("+19.13") == ["never", "fails"]
    assert above("+12.07") == ["never", "fails", "impress"]
    order = ["+8.38", "=", "0th order", "1st order", "2nd order", "3rd order and higher", "53 smaller"]
    assert sorted(order, key=lambda text: label(figure, text).x0) == order


@pytest.mark.parametrize("value", [2.0, -2.0])
def test_red_raises_and_blue_lowers(value):
    for layout in text_layout("one two"), image_layout():
        for plot in plots(explain(layout, {(0,): value})):
            redness = picture(plot())[85:] @ [1, 0, -1] * np.sign(value)
            assert (redness > 60).sum() > 50
            assert not (redness < -60).any()


def test_a_long_text_shows_only_each_terms_words():
    words = [f"w{i}" for i in range(200)]
    figure = explain(text_layout(" ".join(words)), {(5,): 1.0, (20, 150): 2.0}).plot_orders()
    assert [text for text in texts(figure) if text in words] == ["w5", "w20", "w150"]


@pytest.mark.parametrize("case", ["200 words", "pair", "sentences", "long word", "arabic"])
def test_the_running_text_is_whole(case):
    explanation = CASES[case]()
    drawn = [text for text in texts(explanation.plot_text()) if text[0] not in "+−123456789"]
    assert "".join("".join(explanation.layout.texts).split()) in "".join("".join(drawn).split())


def test_sentences_are_written_out_once_and_in_full():
    explanation = CASES["sentences"]()
    for plot in explanation.plot_orders, explanation.plot_waterfall:
        drawn = " ".join(texts(plot()))
        assert [drawn.count(sentence) for sentence in explanation.features] == [1] * 6


def test_a_waterfall_whose_rows_name_every_feature_in_full_has_no_key():
    layout = text_layout("Mohammed Khan made the movie. We saw it.", pattern=r"\S[^.]*\.")
    drawn = " ".join(texts(explain(layout, {(0,): 3.0, (1,): 2.0, (0, 1): -1.0}).plot_waterfall()))
    assert "[1] × [2]" in drawn
    assert drawn.count("[2] We saw it.") == 1


def test_repeated_words_unread_text_and_unsettled_terms_are_marked():
    explanation = explain(text_layout("bad " * 14, read=12), {(0,): 9.0, (1,): 0.02})
    assert {"bad₁", "bad₂"} <= set(texts(explanation.plot_waterfall()))
    assert "[unread:] bad bad" in texts(explanation.plot_text())
    for plot in plots(explanation):
        drawn = " ".join(texts(plot()))
        assert "+0.02 ?" in drawn
        assert "+9.00 ±" in drawn
        assert "Unread: 2 words" in drawn


def redness_behind(figure, word):
    box, pixels = label(figure, word), picture(figure)
    return np.median(pixels[len(pixels) - round(box.y1) + 1, round(box.x0) : round(box.x1)] @ [1, 0, -1])


@pytest.mark.parametrize("padding", [0, 30, 100])
def test_a_word_is_tinted_by_its_net_effect_and_not_its_single_term(padding):
    layout = text_layout("never fails dull. " + "and so on. " * (padding // 3))
    figure = explain(layout, {(0,): -2.0, (1,): -4.0, (0, 1): 12.0, (2,): -3.0}, noise=0).plot_text()
    never, fails, dull = (redness_behind(figure, word) for word in ("never", "fails", "dull."))
    assert never > fails > 20 > -20 > dull
    assert "reverse each other" in " ".join(texts(figure))


def test_letters_stand_over_the_words_that_interact():
    words = [f"w{i}" for i in range(40)]
    figure = explain(text_layout(" ".join(words)), {(3, 35): 5.0}, noise=0).plot_text()
    letters = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text() == "A"]
    for letter, word in zip(letters, (label(figure, "w3"), label(figure, "w35")), strict=False):
        assert word.x0 - 2 < letter.x0 < word.x1
        assert 0 < letter.y0 - word.y1 < 8
    assert len(letters) == 3
    assert "w3 × w35 (only together)" in texts(figure)


def test_a_review_of_500_words_fits_a_screen_with_each_sentences_total_beside_it():
    review = " ".join(
        f"Start{i} {' '.join(['fairly', 'plain', 'words', 'in'] * 4)} the very end." for i in range(25)
    )
    figure = explain(text_layout(review), {(60,): 3.0, (61,): 1.5, (400,): -2.0}, noise=0).plot_text()
    assert (figure.get_size_inches() * 100 < (1920, 1000)).all()
    for total, word in ("+4.50", "Start3"), ("−2.00", "Start20"):
        assert label(figure, total).y0 == pytest.approx(label(figure, word).y0, abs=3)


def test_the_weakest_sentences_of_a_very_long_text_are_summed():
    terms = {(4 * i,): 1.0 + (i >= 120) for i in range(200)}
    drawn = texts(explain(text_layout("Good and so on. " * 200), terms, noise=0).plot_text())
    assert drawn[drawn.index("… 120 weaker sentences") + 1] == "+120.00"


def test_an_endless_word_or_template_makes_no_endless_plot():
    word = explain(text_layout(f"see {'x' * 50_000} now"), {(0, 1): 1.0, (1,): 2.0})
    template = explain(TextLayout(("good " + "filler " * 50_000,), (Span(0, 0, 4),)))
    for plot in *plots(word), template.plot_text:
        assert max(plot().get_size_inches()) < 13


def test_a_plot_of_many_long_features_is_scaled_down_to_a_bound():
    layout = text_layout(" ".join(f"{i} {'long words ' * 30}." for i in range(120)), pattern=r"\S[^.]*\.")
    figure = explain(layout, {(i,): i + 1.0 for i in range(120)}, noise=0).plot_waterfall(120)
    assert max(figure.get_size_inches()) == pytest.approx(90)


def test_characters_that_xml_cannot_hold_give_a_valid_svg():
    explanation = explain(text_layout("a\ud800 b\ufffe c\uffff"), target="\udc00", notes=("\ufffe",))
    for plot in plots(explanation):
        with plt.rc_context({"svg.fonttype": "none"}):
            plot().savefig(buffer := BytesIO(), format="svg")
        assert "b\ufffd" in "".join(ElementTree.fromstring(buffer.getvalue()).itertext())


def test_an_image_shows_the_photo_its_net_effects_and_the_regions_that_interact():
    layout = image_layout()
    figure = explain(layout, {(0,): -1.0, (0, 5): 8.0, (2,): -3.0}).plot_image()
    photo, tinted, pair = (cell_centres(image) for image in figure.axes[0].images)
    assert photo == pytest.approx(layout.pixels[10::20, 10::20].reshape(6, 3), abs=2)
    assert np.sign(np.round(tinted @ [1, 0, -1] / 20)).tolist() == [1, 0, -1, 0, 0, 1]
    assert np.flatnonzero(np.ptp(pair, axis=1) > 30).tolist() == [0, 5]


def test_arabic_runs_from_the_right_and_english_within_it_from_the_left():
    words = ["هذا", "Star", "Wars", "ليس"]
    figure = explain(text_layout(" ".join(words)), {(i,): i + 1.0 for i in range(4)}).plot_text()
    assert sorted(words, key=lambda word: label(figure, word).x0) == ["ليس", "Star", "Wars", "هذا"]


@pytest.mark.skipif(not any("CJK" in font.name for font in fontManager.ttflist), reason="no CJK font")
def test_chinese_and_japanese_use_an_installed_font():
    for plot in plots(explain(text_layout("电影不无聊。おもしろい", pattern="."))):
        figure = plot()
        figure.savefig(BytesIO(), format="pdf")
        families = {family for text in figure.axes[0].texts for family in text.get_fontfamily()}
        assert any("CJK" in family for family in families)
        assert not any("Last Resort" in family for family in families)


def test_a_missing_font_gets_one_message_that_names_it(monkeypatch):
    from mobius_explainer.plots import fonts

    monkeypatch.setattr(fonts, "_upright_fonts", lambda likely: [])
    monkeypatch.setattr(fonts, "_family_with", fonts._family_with.__wrapped__)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        picture(explain(text_layout("猫犬鳥", pattern=".")).plot_orders())
    assert len(caught) == 1
    assert 'install "Noto Sans CJK"' in str(caught[0].message)


def test_markup_stays_text_in_every_format():
    words = ["$x^2$", "a_b^c", r"\d", "<b>&", r"$\oops$", r"\$5", "=1+1"]
    explanation = explain(text_layout(" ".join(words)), {(i,): i + 1.0 for i in range(7)})
    for plot in plots(explanation):
        with plt.rc_context({"svg.fonttype": "none", "text.usetex": True}):
            figure = plot()
            for kind in "png", "pdf", "svg":
                figure.savefig(buffer := BytesIO(), format=kind, bbox_inches="tight")
        assert set(words) <= set(ElementTree.fromstring(buffer.getvalue()).itertext())


@pytest.mark.parametrize("case", ["demo", "200 words", "grid"])
@pytest.mark.parametrize("layout", [None, "constrained"])
def test_several_plots_share_a_figure(case, layout):
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout=layout)
    for plot, ax in zip(plots(CASES[case]()), axes, strict=True):
        assert plot(ax=ax) is ax
    figure.canvas.draw()
    assert plt.get_fignums() == [figure.number]
    assert tuple(figure.get_size_inches()) == (13, 4)
    for ax in axes:
        assert_tidy(ax)


def test_a_thumbnail_has_only_its_terms_regions_in_colour():
    images = CASES["image"]().plot_waterfall().axes[0].images
    assert [np.flatnonzero(np.ptp(cell_centres(image), axis=1) > 30).tolist() for image in images] == [
        [1, 5],
        [0],
    ]


def test_a_regions_number_lies_inside_it_even_for_a_ring():
    regions = np.zeros((60, 90), np.int32)
    regions[10:50, 15:75] = 1
    regions[0, 0] = 2
    for region in range(3):
        x, y = anchor(ImageLayout(np.zeros((60, 90, 3), np.uint8), regions), region)
        assert regions[int(y * 60), int(x * 90)] == region


def test_the_wrong_plot_points_to_the_right_one():
    with pytest.raises(TypeError, match="use plot_text"):
        demo().plot_image()
    with pytest.raises(TypeError, match="use plot_image"):
        CASES["image"]().plot_text()
