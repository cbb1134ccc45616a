"""The code in the README, the guide and the page on terms runs, and shows what their text says.

python tests/test_guide.py    # redraws docs/images/guide from that code; needs Chromium
"""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
GUIDE, TERMS, README = ROOT / "docs/guide.md", ROOT / "docs/terms.md", ROOT / "README.md"
PICTURES = ROOT / "docs/images/guide"
SCREENSHOT = "report.png"


def run(page, folder):
    """Runs a page's Python blocks in order, and returns the names that they define."""
    text, names = page.read_text("utf-8"), {}
    matplotlib.use("agg")
    with chdir(folder):
        for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            padding = "\n" * text.count("\n", 0, block.start(1))  # for the page's line numbers in a traceback
            exec(compile(padding + block[1], page, "exec"), names)
    plt.close("all")
    return names


def run_and_check_pictures(page, folder):
    try:
        names = run(page, folder)
    except OSError as error:
        if "huggingface" not in str(error).lower():
            raise
        pytest.skip(str(error))
    shown = set(re.findall(r"images/guide/(\w+\.png)", page.read_text("utf-8")))
    assert {path.name for path in folder.glob("*.png")} >= shown - {SCREENSHOT}
    return names


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    return run_and_check_pictures(GUIDE, tmp_path_factory.mktemp("guide"))


@pytest.fixture(scope="module")
def terms(tmp_path_factory):
    return run_and_check_pictures(TERMS, tmp_path_factory.mktemp("terms"))


@pytest.mark.parametrize("page", [README, GUIDE, TERMS], ids=lambda page: page.stem)
def test_links_and_pictures_lead_to_files(page):
    targets = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]+)', page.read_text("utf-8"))
    assert targets
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_the_readme_finds_never_fails(tmp_path):
    drawn = run_and_check_pictures(README, tmp_path)["explanation"].drawn
    assert max(drawn.terms, key=drawn.terms.get) == (2, 3)


def test_not_takes_the_praise_from_great(guide):
    drawn = guide["explanation"].drawn
    assert drawn.terms[4,] > 0 > drawn.terms[3, 4]


def test_the_edits_hold_when_the_model_is_called_again(guide):
    f, words = guide["explainer"].oracle(guide["text"]), range(len(guide["explanation"].features))
    flipped = [i not in guide["flip"].features for i in words]
    enough = [i in guide["enough"].features for i in words]
    after_flip, with_enough = f([flipped, enough])
    assert after_flip < 0 < with_enough


def test_the_contrast_has_regions_for_each_label(guide):
    effects = guide["contrast"].net_effects()
    assert effects.min() < 0 < effects.max()


def test_the_shortcut_is_behind_both_mistakes(guide):
    findings = guide["findings"]
    assert len(findings.mistakes) == 2
    assert {term.name for term in findings.misleading} >= {"on", "DVD", "on × DVD"}
    means = {term.name: term.mean for term in findings.words + findings.interactions}
    assert max(means["on"], means["DVD"], means["on × DVD"]) < -means["fine"] < 0


def test_the_country_changes_the_label_and_the_person_does_not(guide):
    swap = guide["swap"]
    assert [swap.features[i] for i in swap.flip().features] == ["France → Iraq"]
    assert abs(swap.spectrum[0,]) < 0.1 * abs(swap.spectrum[1,])
    assert min(guide["swaps"].swaps, key=lambda each: each.mean).name == "France → Iraq"


def test_fine_tuning_raised_sick(guide):
    change = guide["change"]
    assert change.features[change.net_effects().argmax()] == "sick"


def test_the_two_sentences_with_the_city_overlap(guide):
    sources = guide["sources"]
    assert set(sources.net_effects().argsort()[-2:]) == {1, 3}
    assert sources.drawn.kind((1, 3)) == "overlap"


def test_the_stated_r2_is_near_the_measured_one(guide):
    assert guide["explanation"].drawn.r2 == pytest.approx(guide["measured"], abs=0.12)
    assert guide["better"].queries == guide["explanation"].queries + 64


def test_the_worked_example_has_the_models_numbers(terms):
    pair, text = terms["pair"], TERMS.read_text("utf-8").replace("−", "-")
    outputs = terms["explainer"].oracle("never fails")([[0, 0], [1, 0], [0, 1], [1, 1]])
    cells = [float(cell) for cell in re.findall(r"\| ([+-]\d+\.\d\d) ", text)]
    for value in [*outputs, *pair.drawn.terms.values(), *pair.shapley_values()]:
        assert pytest.approx(value, abs=0.006) in cells


def test_a_curve_replaces_eleven_interactions(terms):
    praise = terms["praise"]
    assert len(praise.spectrum) == 16
    assert all((value > 0) == (len(term) % 2 == 1) for term, value in praise.spectrum.items() if term)
    assert max(map(len, praise.drawn.terms)) == 1
    assert praise.drawn.r2 > 0.99
    assert praise.drawn.levelling_off < -praise.prediction


def redraw():
    PICTURES.mkdir(exist_ok=True)
    with matplotlib.rc_context({"savefig.dpi": 120}):
        run(GUIDE, PICTURES)
        run(TERMS, PICTURES)
    report = PICTURES / "report.html"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 620}, device_scale_factor=1.25)
        page.goto(report.as_uri())
        page.get_by_role("button", name="Try it").first.click()
        page.screenshot(path=PICTURES / SCREENSHOT, animations="disabled")
    report.unlink()


if __name__ == "__main__":
    redraw()
