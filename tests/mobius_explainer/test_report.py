import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from explained import FIXTURES, demo, explain, image_layout, random_text, text_layout
from mobius_explainer import Explanation, MobiusExplainer
from mobius_explainer.report.report import report_page, shared_files
from mobius_explainer.wording import percent
from sparse_mobius import Spectrum
from word_models import LABELS, explainer, log_odds, sentiment

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 640}
SCREENS = pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
WEIGHTS = {f"w{index}": weight for index, weight in enumerate(np.random.default_rng(0).normal(0.4, 1, 16))}


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(10_000)
        yield page


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page from a file. A request, a script error or a breach of its policy fails the test."""
    path, faults = tmp_path / "report.html", []
    listeners = {
        "request": lambda request: (
            request.url.startswith(("data:", tmp_path.as_uri())) or faults.append(request.url)
        ),
        "pageerror": faults.append,
        "console": lambda message: faults.append(message.text),
    }

    def open_page(shown, screen=DESKTOP, scheme="light"):
        path.write_text(shown if isinstance(shown, str) else shown.to_html(), "utf-8")
        tab.set_viewport_size(screen)
        tab.emulate_media(color_scheme=scheme)
        tab.mouse.move(0, 0)
        tab.goto(path.as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


def levelling(texts):
    scores = np.array([sum(WEIGHTS[word] for word in text.split()) for text in texts])
    scores -= 3 * np.array([{"w1", "w2"} <= set(text.split()) for text in texts])
    positive = 1 / (1 + np.exp(-6 * np.tanh((scores - 1) / 4)))
    return np.stack([1 - positive, positive], axis=1)


def animals(texts):
    logits = [[2 * ("cat" in t) + 1.1 * ("purrs" in t), 0.3 + 2.5 * ("barks" in t), 1.2] for t in texts]
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def animal(**question):
    return MobiusExplainer(animals, labels=["tabby, tabby cat", "dog", "fish"])("cat purrs barks", **question)


@cache
def fitted():
    """Two labels, a curve, and too few calls to be exact."""
    return explainer(levelling)(" ".join(WEIGHTS), budget=96)


@cache
def negated():
    return explainer()("not a good plot")


@cache
def review():
    words = random_text(500).replace(".", "").split()
    text = " ".join(" ".join(words[start : start + 20]).capitalize() + "." for start in range(0, 500, 20))
    values = np.random.default_rng(0).normal(0, 0.2, 500).tolist()
    return explain(text_layout(text), {(i,): value for i, value in enumerate(values)} | {(30, 450): 2.0})


@cache
def photo():
    return explain(image_layout(), {(0,): 1.0, (4,): -2.0, (0, 1): 3.0, (2, 5): -1.5})


def word(page, name):
    return page.get_by_role("button", name=name, exact=True)


def feature(page, index):
    return page.locator(f"[data-feature='{index}']")


def hide_only(page, hidden):
    page.evaluate(
        """hidden => { for (const one of document.querySelectorAll('.feature'))
            if (hidden.includes(Number(one.dataset.feature)) !== (one.ariaPressed === 'true'))
                one.dispatchEvent(new Event('click')) }""",
        [int(index) for index in hidden],
    )


def hidden_now(page):
    return features_of(page.locator(".feature[aria-pressed=true]"))


def features_of(elements):
    return tuple(sorted(elements.evaluate_all("all => all.map(one => Number(one.dataset.feature))")))


def numbers(elements):
    return [float(text.replace("−", "-").strip(" ?±") or 0) for text in elements.all_text_contents()]


def output(page):
    return numbers(page.locator("#output"))[0]


def said(page):
    return tuple(page.locator("#label, #chance, #verdict").all_text_contents())


def mask(explanation, hidden):
    return ~np.isin(range(len(explanation.features)), hidden)


def hiding(explanation, *hidden):
    return pytest.approx(explanation.estimate([mask(explanation, hidden)])[0][0], abs=0.0051)


def boxes(page, selector):
    """(elements, 4): left, top, right and bottom on the screen."""
    read = "all => all.map(one => one.getBoundingClientRect()).map(b => [b.left, b.top, b.right, b.bottom])"
    return np.array(page.locator(selector).evaluate_all(read))


def some_hidden(explanation):
    """Near the input, far from it, and as in some real calls."""
    n, rng = len(explanation.features), np.random.default_rng(0)
    sets = [rng.choice(n, min(size, n), replace=False) for size in (1, 2, 3, 4, 6, n // 2, n - 1, n)]
    return [*sets, *(np.flatnonzero(~kept) for kept in explanation.recovery.calls.masks[-2:])]


def test_the_page_opens_with_the_words_and_rows_of_the_table(show):
    page, shown = show(fitted()), fitted().breakdown()
    for selector, text in ("h1", shown.headline), ("#why", shown.why), ("#trust", shown.trust):
        expect(page.locator(selector)).to_have_text(text)
    assert page.locator("main").inner_text().count("R²") == 1
    rows = page.locator("#terms tr:not(.actual)")
    assert numbers(rows.locator(".signed")) == pytest.approx([row.value for row in shown.rows], abs=0.0051)
    for text, row in zip(rows.all_text_contents(), shown.rows, strict=True):
        assert row.name in text.replace("\u200e", "")
        assert row.note in text


@pytest.mark.parametrize(
    "make",
    [fitted, demo, photo, review, lambda: Explanation.load(FIXTURES / "fitted-format-1.json")],
    ids=["fitted", "exact", "image", "review", "format 1"],
)
def test_the_output_tints_and_rows_show_the_state_now(show, make):
    explanation = make()
    page, drawn, n = show(explanation), explanation.drawn, len(explanation.features)
    called = {kept.tobytes() for kept in explanation.recovery.calls.masks}
    for hidden in some_hidden(explanation):
        hide_only(page, hidden)
        kept = mask(explanation, hidden)
        (value,), (error,) = explanation.estimate([kept])
        real = kept.tobytes() in called or not kept.any()
        expect(page.locator("#source")).to_contain_text("a real call" if real else "an estimate")
        assert output(page) == pytest.approx(value, abs=0.0051)
        assert numbers(page.locator("#error"))[0] == pytest.approx(error * kept.any(), abs=0.0051)

        left = Spectrum({t: v for t, v in explanation.spectrum.items() if kept[list(t)].all()}, n)
        tints = page.locator(".feature").evaluate_all(
            "all => all.map(one => one.style.getPropertyValue('--depth') * (one.matches('.lowers') ? -1 : 1))"
        )
        expected = left.banzhaf() / np.abs(explanation.net_effects()).max()
        assert tints == pytest.approx(expected.clip(-1, 1), abs=0.0051)

        *steps, total, actual = numbers(page.locator("#terms .signed"))
        terms = explanation.breakdown().terms
        listed = [term.value * kept[list(term.features)].all() for term in terms]
        assert steps[1 : len(terms) + 1] == pytest.approx(listed, abs=0.0051)
        assert sum(steps) == pytest.approx(total, abs=0.005 * (len(steps) + 1))
        assert total == pytest.approx(value if drawn.smaller_terms else drawn(kept), abs=0.0051)
        assert actual == output(page)
        assert page.locator("#terms .actual").is_visible() == (actual != total)


@SCREENS
@pytest.mark.parametrize("make", [fitted, review, photo])
def test_nothing_moves_when_features_are_hidden(show, make, screen):
    page, selector = show(make(), screen), ".feature, .buttons button, .edit, tr, .subtotal"
    before = boxes(page, selector)
    for hidden in some_hidden(make())[::2]:
        hide_only(page, hidden)
        assert boxes(page, selector) == pytest.approx(before)


def test_a_real_call_names_the_new_label_and_its_probability(show):
    page = show(negated())
    assert said(page) == ("NEGATIVE", f", {percent(sentiment(['not a good plot'])[0, 0])}", "")
    word(page, "not").click()
    assert said(page) == ("POSITIVE", f", {percent(sentiment(['a good plot'])[0, 1])}", "label changed")

    page = show(animal())
    word(page, "cat").click()
    assert said(page) == ("dog", f", {percent(animals(['purrs barks'])[0, 1])}", "label changed")


def test_an_estimate_says_how_sure_a_change_of_label_is(show):
    explanation = fitted()
    assert explanation.target == explanation.predicted_label == "NEGATIVE"
    masks = np.random.default_rng(0).random((400, 16)) < 0.5
    values, errors = explanation.estimate(masks)
    cases = {
        "": values > 3 * errors,
        "label may have changed": np.abs(values) < errors,
        "label probably changed": values < -3 * errors,
    }
    page = show(explanation)
    for verdict, rows in cases.items():
        row = np.flatnonzero(rows & (errors > 0))[0]
        hide_only(page, np.flatnonzero(~masks[row]))
        chance = percent(1 / (1 + np.exp(-abs(values[row]))))
        assert said(page) == (LABELS[int(values[row] < 0)], f", about {chance}", verdict)


def test_no_other_label_is_named_unless_it_is_known(show):
    page = show(replace(demo(), predicted_label="POSITIVE"))  # format 1 does not say how many there are
    word(page, "never").click()
    assert said(page) == ("POSITIVE", ", under 0.1%", "label may have changed")


def test_one_click_applies_the_flip_or_the_sufficient_set(show):
    explanation = fitted()
    page, flip, enough = show(explanation), explanation.flip(), explanation.sufficient()
    expect(page.locator("#flip")).to_contain_text(explanation.breakdown().flip)
    others = tuple(index for index in range(16) if index not in enough.features)
    for name, edit, hidden, verdict in (
        ("flip", flip, flip.features, "label changed"),
        ("sufficient", enough, others, ""),
    ):
        page.locator(f"#{name}").click()
        assert hidden_now(page) == hidden
        assert output(page) == pytest.approx(edit.output, abs=0.0051)
        assert said(page) == (edit.label, f", {percent(edit.probability)}", verdict)
    page.locator("#sufficient").click()
    assert hidden_now(page) == ()


@SCREENS
def test_the_text_and_the_output_stay_in_view_as_the_terms_scroll(show, screen):
    page = show(review().to_html(100), screen)
    row = page.locator("#terms .term").last
    row.click()
    assert page.evaluate("scrollY") > 1000
    for element in page.locator("#output"), page.locator(".feature.lit"), row:
        expect(element).to_be_in_viewport(ratio=0.9)


def test_a_long_review_fits_one_screen_and_reads_by_sentence(show):
    page, sentences = show(review()), review().breakdown().sentences
    assert boxes(page, ".feature")[:, 3].max() <= min(DESKTOP["height"], boxes(page, "#input")[0, 3])
    totals = [sentence.total for sentence in sentences]
    assert len(totals) == 25
    assert numbers(page.locator(".subtotal")) == pytest.approx(totals, abs=0.0051)
    hide_only(page, range(20, 40))  # the second sentence, which shares an interaction with the 23rd
    totals[1], totals[22] = 0, totals[22] - review().drawn.terms[30, 450] / 2
    assert numbers(page.locator(".subtotal")) == pytest.approx(totals, abs=0.0051)


@pytest.mark.parametrize(("make", "scheme"), [(fitted, "light"), (review, "dark"), (photo, "light")])
def test_a_phone_shows_everything_large_enough_to_read_and_tap(show, make, scheme):
    page = show(make(), PHONE, scheme)
    hide_only(page, [0, 3, 5])
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    cut = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.textContent)"
    assert not page.locator("#label, #verdict, #state, .detail, #terms td, #input, button").evaluate_all(cut)
    for selector, least in ("button, #terms .term, summary", 44), (".feature", 24):
        _, top, _, bottom = boxes(page, selector).T
        assert (bottom - top).min() >= least

    def luminance(selector, style):
        color = page.locator(selector).first.evaluate(f"element => getComputedStyle(element).{style}")
        return (np.array(color[4:-1].split(","), float) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722] + 0.05

    paper = luminance("body", "backgroundColor")
    assert (paper > 0.5) == (scheme == "light")
    for selector in "h1", ".muted", ".raises .signed", ".lowers .signed":
        ink = luminance(selector, "color")
        assert max(ink / paper, paper / ink) > 4.5


@SCREENS
def test_up_and_down_move_by_line(show, screen):
    page = show(review(), screen)
    left, top, right, _ = boxes(page, ".feature").T
    lines, middle, at = np.unique(top.round(), return_inverse=True)[1], (left + right) / 2, 45
    feature(page, at).focus()
    for key, step in ("ArrowDown", 1), ("ArrowDown", 1), ("ArrowUp", -1):
        page.keyboard.press(key)
        line = np.flatnonzero(lines == lines[at] + step)
        at = line[np.abs(middle[line] - middle[at]).argmin()]
        expect(feature(page, at)).to_be_focused()


def test_arrows_follow_a_picture_and_a_right_to_left_text(show):
    for explanation, moves in (
        (photo(), [("ArrowDown", 4), ("ArrowRight", 5), ("ArrowUp", 2), ("ArrowUp", 2)]),
        (explain(text_layout("هذا الفيلم ليس سيئا")), [("ArrowLeft", 2), ("ArrowRight", 1)]),
    ):
        page = show(explanation)
        feature(page, 1).focus()
        for key, reached in moves:
            page.keyboard.press(key)
            expect(feature(page, reached)).to_be_focused()


def test_a_model_whose_output_never_changes_gets_one_message(show):
    page = show(explainer(lambda texts: np.array([[0.3, 0.7]] * len(texts)))("not a good plot"))
    text = page.locator("main").inner_text()
    assert text.count("No terms") == text.count("never changed") == 1
    assert "not a good plot" in text
    expect(page.locator("table, button")).to_have_count(0)


def test_hiding_a_change_shows_the_words_of_the_reference(show):
    page = show(explainer()("Jamal is not good", reference="Emily is good"))
    standing = """all => all.filter(one => getComputedStyle(one).textDecorationLine === 'none')
        .map(one => one.textContent)"""
    assert page.locator(".feature span").evaluate_all(standing) == ["Jamal", "not"]
    word(page, "Undo all").click()
    assert page.locator(".feature span").evaluate_all(standing) == ["Emily", "(nothing)"]
    assert output(page) == -log_odds("Emily is good")


def test_two_labels_a_score_and_two_models_are_read_as_such(show):
    page = show(animal(target=("dog", "fish")))
    word(page, "barks").click()
    assert said(page) == ("fish over dog", f", {np.exp(0.9):.1f} to 1", "")
    word(page, "cat").click()
    assert said(page)[2] == f"label now fish, {percent(animals(['purrs'])[0, 2])}"

    page = show(MobiusExplainer(lambda texts: [1e6 + log_odds(text) for text in texts])("not good"))
    word(page, "not").click()
    assert said(page) == ("Score", ": 1000002.25", "")

    other = explainer(lambda texts: sentiment([text.replace("not", "") for text in texts]))
    page = show(explainer()("not good", target="POSITIVE", against=other))
    assert said(page) == ("Difference", ": −3.00", "")
    expect(page.locator(".edit")).to_have_count(0)


def test_pointing_at_a_term_lights_its_words(show):
    page = show(demo())
    page.get_by_role("row", name="+19.13").hover()
    assert page.locator(".feature.lit").all_inner_texts() == ["never", "fails"]
    page.locator("h1").hover()
    expect(page.locator(".feature.lit")).to_have_count(0)


@pytest.mark.parametrize("make", [demo, photo])
def test_the_keyboard_does_it_all(show, make):
    page = show(make())
    for key in "Tab", "Tab", "Tab", "ArrowRight", "ArrowRight", "Space", "End", "Enter":
        page.keyboard.press(key)
    assert output(page) == hiding(make(), 2, 5)
    page.keyboard.press("Tab")
    assert features_of(page.locator(".feature.lit")) == make().breakdown().terms[0].features
    page.keyboard.press("Escape")
    assert output(page) == hiding(make())


def test_clicking_a_place_in_the_picture_hides_its_region(show):
    layout = image_layout()
    layout.regions[6:14, 6:14] = 5  # an island of region 5, and so a hole in region 0
    page = show(explain(layout))
    box = page.locator("image").bounding_box()
    for (x, y), hidden in ((10, 10), (5,)), ((30, 30), (4, 5)), ((2, 2), (0, 4, 5)):
        page.mouse.click(box["x"] + box["width"] * x / 60, box["y"] + box["height"] * y / 40)
        assert hidden_now(page) == hidden


def test_regions_that_interact_are_outlined_in_pairs(show):
    read = "all => all.map(one => [...one.children].map(use => use.getAttribute('href')))"
    outlined = show(photo()).locator(".pairs .outline").evaluate_all(read)
    assert outlined == [["#region-0", "#region-1"], ["#region-2", "#region-5"]]


def test_markup_stays_text_and_the_input_is_as_typed(show):
    texts = ('</script><u>x</u> &amp;  <!--<script>\n<img src="x"> $data', "电影 ليس \"'> unread <i>too")
    label = "</title></script><u>$body"
    page = show(explain(text_layout(*texts, read=9), target=label, model="<u>m"))
    expect(page.locator("u, i, img")).to_have_count(0)
    assert label in page.locator("h1").inner_text()
    assert said(page)[0] == label
    assert page.locator(".unread").text_content() == "unread by the modelunread <i>too"
    page.locator(".tag").evaluate("tag => tag.remove()")
    assert tuple(page.locator(".text").all_text_contents()) == texts
    page.get_by_role("button", name="</script><u>x</u>").click()
    expect(page.locator("#state")).to_have_text("1 of 9 hidden")


def test_a_shared_page_works_from_the_files_beside_it(show, tmp_path, monkeypatch):
    monkeypatch.setattr("mobius_explainer.report.report.MOST_SHARED_CALLS", 6)
    for name, text in shared_files().items():
        (tmp_path / name).write_text(text, "utf-8")
    page = show(report_page(fitted(), shared=True))
    expect(page.locator("style")).to_have_count(0)
    expect(page.locator(".panes")).to_have_css("display", "grid")
    for name in "flip", "sufficient":
        page.locator(f"#{name}").click()
        expect(page.locator("#source")).to_contain_text("a real call")


def test_reports_in_one_notebook_leave_it_and_each_other_alone(show):
    other = explain(text_layout('never "again" </iframe>'))
    page = show(f'<meta charset="utf-8"><h1>Notebook</h1>{demo()._repr_html_()}{other._repr_html_()}')
    first, second = page.frames[1:]
    word(second, "never").click()
    assert (output(first), output(second)) == (8.38, hiding(other, 0))
    assert page.locator("h1").evaluate("title => getComputedStyle(title).fontSize") == "32px"
    first.wait_for_function("() => innerHeight - document.documentElement.offsetHeight in [0, 1, 2]")
