import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from word_models import explainer

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")

LONG = "😀 </script><b>" + "x" * 400 + " not good"
TEXTS = [LONG, *(f"not good w{row // 2}" for row in range(59)), "bad", "good", "not bad", "not bad"]


@pytest.fixture(scope="module")
def findings():
    return explainer().explain_many(TEXTS).findings(true_labels=["POSITIVE"] * 64)


@pytest.fixture(scope="module")
def report(findings, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "my #1 report.html"
    findings.save_html(path, 1)
    return path


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def tab(browser):
    """A phone's. A request to the network, a script error or a breach of a page's policy fails the test."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on(
        "request", lambda request: request.url.startswith(("data:", "file:")) or faults.append(request.url)
    )
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    yield page
    page.close()
    assert not faults


def test_a_finding_leads_to_all_its_rows_and_each_row_to_its_page(tab, report):
    tab.goto(report.as_uri())
    finding = tab.locator("#interaction details").first
    expect(finding.locator("summary")).to_contain_text("not × good reverse each other−3.0060 rows")
    finding.locator("summary").click()
    for shown in 1, 26, 51:
        expect(finding.locator("article")).to_have_count(shown)
        finding.get_by_role("button", name="Show more").click()
    assert sorted(finding.locator("a").all_inner_texts()) == sorted(f"Row {row}" for row in range(60))
    longest = finding.locator("article", has=tab.get_by_role("link", name="Row 0", exact=True))
    assert longest.locator(".text").text_content() == LONG
    assert longest.locator("mark").all_inner_texts() == ["not", "good"]
    longest.locator("a").click()
    expect(tab.get_by_role("button", name="good", exact=True)).to_be_visible()
    expect(tab.locator("body")).to_contain_text("x" * 40)
    assert {f"{row}.html" for row in range(64)} <= {path.name for path in report.parent.glob("*_rows/*")}


def test_later_findings_flips_and_mistakes_are_all_there(tab, findings, tmp_path):
    (tmp_path / "one.html").write_text(findings.to_html(1), "utf-8")
    tab.goto((tmp_path / "one.html").as_uri())
    expect(tab.get_by_text("not × bad")).to_be_hidden()
    tab.locator("#interaction > button").click()
    expect(tab.get_by_text("not × bad")).to_be_visible()
    expect(tab.locator("#flips article")).to_contain_text("turns")
    expect(tab.locator("#flips mark")).to_have_text(findings.flips[0].name)
    mistakes = tab.locator("#mistakes")
    expect(mistakes.locator("button.more")).to_have_text("Show more: 60 rows left")
    expect(mistakes.locator(".term")).to_have_text(["−1.50 bad"])
    mistakes.locator("button.more").click()
    second = mistakes.locator("article").nth(1)
    second.get_by_role("button").click()
    expect(second.locator(".term .value")).to_have_text(["−3.00", "+2.00", ""])


@pytest.mark.parametrize(("scheme", "dark_paper"), [("light", False), ("dark", True)])
def test_it_can_be_read_and_tapped_on_a_phone(tab, report, scheme, dark_paper):
    tab.emulate_media(color_scheme=scheme)
    tab.goto(report.as_uri())
    tab.locator("#all summary").click()
    expect(tab.locator("#all .text")).to_have_text(LONG)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    boxes = [each.bounding_box() for each in tab.locator("summary:visible, a:visible, button:visible").all()]
    assert len(boxes) > 8
    assert min(min(box["height"], box["width"]) for box in boxes) >= 44
    paper, ink = tab.evaluate(
        "(({backgroundColor, color}) => [backgroundColor, color])(getComputedStyle(document.body))"
    )
    paper, ink = (int(colour[4:].split(",")[0]) for colour in (paper, ink))
    assert (ink - paper if dark_paper else paper - ink) > 150
