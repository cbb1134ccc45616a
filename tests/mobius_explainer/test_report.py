import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from explained import demo, explain, image_layout, random_text, text_layout

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_page()


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page from a file. A request, a script error or a breach of its policy fails the test."""
    path, faults = tmp_path / "report.html", []
    listeners = {
        "request": lambda request: (
            request.url.startswith(("data:", path.as_uri())) or faults.append(request.url)
        ),
        "pageerror": faults.append,
        "console": lambda message: faults.append(message.text),
    }

    def open_page(html):
        path.write_text(html, "utf-8")
        tab.goto(path.as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


def word(page, name):
    return page.get_by_role("button", name=name, exact=True)


def output(page):
    return float(page.locator("#output").inner_text().replace("−", "-"))


def hiding(explanation, *features):
    return pytest.approx(explanation.spectrum(~np.isin(range(explanation.spectrum.n), features)), abs=0.0051)


def test_hiding_never_shows_what_the_spectrum_gives(show):
    page = show(demo().to_html())
    assert output(page) == 8.38
    word(page, "never").click()
    assert output(page) == hiding(demo(), 2)
    assert output(page) < -8
    expect(page.locator("#error")).to_have_text("exact")
    word(page, "Hide all").click()
    assert output(page) == -0.81
    word(page, "Show all").click()
    assert output(page) == 8.38


def test_a_long_text_shows_the_typical_error_for_that_much_hidden(show, monkeypatch):
    explanation = explain(text_layout(random_text(300)))
    monkeypatch.setattr(type(explanation.recovery), "typical_errors", lambda _: np.arange(301) / 100)
    page, hidden = show(explanation.to_html()), explanation.breakdown().features[-3:]
    for feature in hidden:
        page.locator(f"[data-feature='{feature}']").click()
    assert output(page) == hiding(explanation, *hidden)
    expect(page.locator("#error")).to_have_text("±2.97 typical error")


def test_pointing_at_a_term_lights_its_words(show):
    page = show(demo().to_html())
    page.get_by_role("row", name="never × fails +19.13").hover()
    assert page.locator(".feature.lit").all_inner_texts() == ["never", "fails"]
    page.locator("h1").hover()
    expect(page.locator(".feature.lit")).to_have_count(0)


@pytest.mark.parametrize("explanation", [demo(), explain(image_layout())], ids=["text", "image"])
def test_the_keyboard_does_it_all(show, explanation):
    page = show(explanation.to_html())
    for key in "Tab", "Tab", "Tab", "ArrowRight", "ArrowRight", "Space", "End", "Enter":
        page.keyboard.press(key)
    assert output(page) == hiding(explanation, 2, 5)
    page.keyboard.press("Tab")
    lit = page.locator(".feature.lit").evaluate_all("all => all.map(one => Number(one.dataset.feature))")
    assert tuple(lit) == explanation.breakdown().terms[0].features
    page.keyboard.press("Escape")
    assert output(page) == hiding(explanation)


def test_clicking_a_place_in_the_picture_hides_its_region(show):
    layout = image_layout()
    layout.regions[6:14, 6:14] = 5  # an island of region 5, and so a hole in region 0
    explanation = explain(layout)
    page = show(explanation.to_html())
    box = page.locator("image").bounding_box()
    for (x, y), hidden in ((10, 10), [5]), ((30, 30), [5, 4]), ((2, 2), [5, 4, 0]):
        page.mouse.click(box["x"] + box["width"] * x / 60, box["y"] + box["height"] * y / 40)
        assert output(page) == hiding(explanation, *hidden)


def test_markup_stays_text_and_the_input_is_as_typed(show):
    texts = ('</script><b>x</b> &amp;  <!--<script>\n<img src="x"> $data', "电影 ليس \"'> unread <i>too")
    label = "</title><b>$body"
    page = show(explain(text_layout(*texts, read=9), target=label, model="<b>m").to_html())
    expect(page.locator("b, i, img")).to_have_count(0)
    assert label in page.locator("h1").inner_text()
    assert page.locator(".unread").text_content() == "unread by the modelunread <i>too"
    page.locator(".tag").evaluate("tag => tag.remove()")
    assert tuple(page.locator(".text").all_text_contents()) == texts
    word(page, "</script><b>x</b>").click()
    expect(page.locator("#state")).to_contain_text("1 of 9 hidden")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_in_light_and_dark(show, scheme):
    page = show(demo().to_html())
    page.emulate_media(color_scheme=scheme)

    def luminance(selector, style):
        color = page.locator(selector).first.evaluate(f"element => getComputedStyle(element).{style}")
        return (np.array(color[4:-1].split(","), float) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722] + 0.05

    paper = luminance("body", "backgroundColor")
    assert (paper > 0.5) == (scheme == "light")
    for selector in "h1", ".muted", ".raises .signed", ".lowers .signed":
        ink = luminance(selector, "color")
        assert max(ink / paper, paper / ink) > 4.5


def test_reports_in_one_notebook_leave_it_and_each_other_alone(show):
    other = explain(text_layout('never "again" </iframe>'))
    page = show(f'<meta charset="utf-8"><h1>Notebook</h1>{demo()._repr_html_()}{other._repr_html_()}')
    first, second = page.frames[1:]
    word(second, "never").click()
    assert (output(first), output(second)) == (8.38, hiding(other, 0))
    assert page.locator("h1").evaluate("title => getComputedStyle(title).fontSize") == "32px"
    first.wait_for_function("() => innerHeight - document.documentElement.offsetHeight in [0, 1, 2]")
