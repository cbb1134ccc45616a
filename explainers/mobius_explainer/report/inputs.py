"""The explained text or image as HTML, with a button for each feature."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from io import BytesIO

from PIL import Image

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.passages import Passage, passages, right_to_left
from mobius_explainer.regions import anchor, outlines, resized
from mobius_explainer.report.terms import lettered, sign_class, term_attributes
from mobius_explainer.rows import Sentence
from mobius_explainer.wording import showable, typeset
from mobius_models.layout import ImageLayout, TextLayout

SHORT_TEXT, DENSE_TEXT, MOST_LINES = 160, 1500, 14
"""Past DENSE_TEXT characters or MOST_LINES sentences, the sentences run on, so as to fit one screen."""
MOST_PIXELS = 640
MOST_NUMBERED = 36


def input_html(shown: Breakdown) -> str:
    layout = shown.layout
    return _text(layout, shown) if isinstance(layout, TextLayout) else _image(_fitted(layout), shown)


def pairs_html(shown: Breakdown) -> str:
    """For an image, a small copy for each of the few interactions, with its regions outlined."""
    if not isinstance(shown.layout, ImageLayout) or not (letters := lettered(shown)):
        return ""
    height, width = _fitted(shown.layout).regions.shape
    figures = []
    for term, letter in letters.items():
        regions = "".join(f'<use href="#region-{region}"/>' for region in term.features)
        figures.append(
            f'<figure {term_attributes(term)}><svg viewBox="0 0 {width} {height}">'
            f'<mask id="pair-{letter}" fill="#fff">'
            f'<rect width="100%" height="100%" fill="#555"/>{regions}</mask>'
            f'<use href="#photo" mask="url(#pair-{letter})"/><g class="outline">{regions}</g></svg>'
            f'<figcaption class="small"><span class="letter">{letter}</span> '
            f"{' × '.join(map(str, term.features))} {escape(term.note)}</figcaption></figure>"
        )
    return f'<h2>Regions that interact</h2><div class="pairs">{"".join(figures)}</div>'


def _buttons(shown: Breakdown) -> list[str]:
    """Each feature's attributes. The tints are written here too, for viewers that run no script."""
    letters = lettered(shown)

    def attributes(feature: int, tint: float) -> str:
        marks = "".join(letter for term, letter in letters.items() if feature in term.features)
        return (
            f'class="feature {sign_class(tint)}" data-feature="{feature}" style="--depth:{abs(tint):.2f}"'
            + f' data-letters="{marks}"' * bool(marks)
        )

    return [attributes(*each) for each in enumerate(shown.tints.tolist())]


def _text(layout: TextLayout, shown: Breakdown) -> str:
    buttons, length = _buttons(shown), sum(map(len, layout.texts))
    reach = max((abs(sentence.total) for sentence in shown.sentences), default=0.0) or 1.0

    def passage_html(passage: Passage) -> str:
        text = escape(passage.text)
        if passage.unread:
            return f'<span class="unread"><span class="tag">unread by the model</span>{text}</span>'
        if passage.feature is None:
            return text
        if layout.replacements:
            theirs, ours = (escape(showable(side)) for side in layout.sides(passage.feature))
            text = f'<span class="theirs">{theirs}</span> <span class="ours">{ours}</span>'
        return f"<span {buttons[passage.feature]}>{text}</span>"

    def run(part: Iterable[Passage]) -> str:
        return "".join(map(passage_html, part))

    def sentence_html(sentence: Sentence) -> str:
        total = (
            f'<span class="subtotal number signed {sign_class(sentence.total)}" dir="ltr" '
            f'style="--depth:{abs(sentence.total) / reach:.2f}">'
            f"{typeset(shown.number(sentence.total))}</span>"
        )
        return f'<span class="sentence">{total}<span>{run(sentence.passages)}</span></span>'

    def part_of(sentence: Sentence) -> int:
        features = (each.feature for each in sentence.passages if each.feature is not None)
        return next((layout.spans[feature].part for feature in features), -1)

    dense = length > DENSE_TEXT or len(shown.sentences) > MOST_LINES
    size = "short" if length <= SHORT_TEXT else "dense" if dense else "lined" if shown.sentences else "plain"
    figures = max((len(shown.number(sentence.total)) for sentence in shown.sentences), default=0)
    paragraphs = []
    for index, part in enumerate(passages(layout)):
        sentences = [sentence for sentence in shown.sentences if part_of(sentence) == index]
        paragraphs.append(
            f'<p class="text {size}" dir="{"rtl" if right_to_left(layout.texts[index]) else "ltr"}" '
            f'style="--figures:{figures}">{"".join(map(sentence_html, sentences)) or run(part)}</p>'
        )
    return "".join(paragraphs)


def _fitted(layout: ImageLayout) -> ImageLayout:
    return resized(layout, MOST_PIXELS) if max(layout.regions.shape) > MOST_PIXELS else layout


def _image(layout: ImageLayout, shown: Breakdown) -> str:
    height, width = layout.regions.shape
    photo, stripe = BytesIO(), max(width, height) / 50
    Image.fromarray(layout.pixels).save(photo, "JPEG", quality=90, subsampling=0)
    named = set(range(len(shown.names)) if len(shown.names) <= MOST_NUMBERED else shown.features)
    regions = []
    for region, button in enumerate(_buttons(shown)):
        loops = ("M" + " ".join(f"{x:g}" for x in loop.ravel().tolist()) for loop in outlines(layout, region))
        across, down = (min(max(share, 0.03), 0.97) for share in anchor(layout, region))
        minor = ' class="minor"' * (region not in named)
        regions.append(
            f"<g {button}><title>{escape(shown.names[region])}</title>"
            f'<path id="region-{region}" d="{"Z".join(loops)}Z"/>'
            f'<text x="{across:.1%}" y="{down:.1%}"{minor}>{region}</text></g>'
        )
    return (
        f'<svg viewBox="0 0 {width} {height}" '
        f'style="--side:{max(width, height)}px;--aspect:{width / height:.4f}">'
        f'<g class="photo"><image id="photo" width="{width}" height="{height}" '
        f'href="data:image/jpeg;base64,{b64encode(photo.getvalue()).decode()}"/></g>'
        f'<pattern id="hatch" viewBox="0 0 4 4" width="{stripe:g}" height="{stripe:g}" '
        'patternUnits="userSpaceOnUse" patternTransform="rotate(45)">'
        '<rect width="4" height="4" fill="#666"/><rect width="1" height="4" fill="#aaa"/></pattern>'
        f"{''.join(regions)}</svg>"
    )
