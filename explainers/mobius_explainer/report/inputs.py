"""The explained text or image as HTML, with a button for each feature."""

from html import escape

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.passages import Passage, passages
from mobius_explainer.storage import png_base64
from mobius_models.layout import ImageLayout, Layout, TextLayout
lazy from mobius_explainer.regions import outlines, resized

SHORT_TEXT = 160
MOST_PIXELS = 768


def sign_class(value: float) -> str:
    return "raises" if value > 0 else "lowers"


def input_html(layout: Layout, shown: Breakdown) -> str:
    buttons = _button_attributes(shown)
    return _text(layout, buttons) if isinstance(layout, TextLayout) else _image(layout, buttons)


def _button_attributes(shown: Breakdown) -> list[str]:
    tints, linked = shown.tints, {feature for term in shown.interactions for feature in term.features}

    def attributes(feature: int) -> str:
        classes, style = "feature" + " linked" * (feature in linked), ""
        if tints[feature]:
            classes += " " + sign_class(tints[feature])
            style = f' style="--depth: {abs(tints[feature]):.2f}"'
        return f'class="{classes}" data-feature="{feature}" role="button" aria-pressed="false"{style}'

    return [attributes(feature) for feature in range(len(shown.names))]


def _text(layout: TextLayout, buttons: list[str]) -> str:
    def html(passage: Passage) -> str:
        text = escape(passage.text)
        if passage.unread:
            return f'<span class="unread"><span class="tag">unread by the model</span>{text}</span>'
        return text if passage.feature is None else f"<span {buttons[passage.feature]}>{text}</span>"

    classes = "text short" if sum(map(len, layout.texts)) <= SHORT_TEXT else "text"
    return "".join(
        f'<p class="{classes}" dir="auto">{"".join(map(html, part))}</p>' for part in passages(layout)
    )


def _image(layout: ImageLayout, buttons: list[str]) -> str:
    labels = layout.labels
    if max(layout.regions.shape) > MOST_PIXELS:
        layout = resized(layout, MOST_PIXELS)
    height, width = layout.regions.shape
    paths = []
    for region, (label, button) in enumerate(zip(labels, buttons, strict=True)):
        loops = (
            "M" + " ".join(f"{x:g}" for x in loop.ravel().tolist()) + "Z" for loop in outlines(layout, region)
        )
        paths.append(f'<path {button} d="{"".join(loops)}"><title>{escape(label)}</title></path>')
    picture = (
        f'<image width="{width}" height="{height}" href="data:image/png;base64,{png_base64(layout.pixels)}"/>'
    )
    return f'<svg viewBox="0 0 {width} {height}">{picture}{"".join(paths)}</svg>'
