"""The page of what a model has learned. Rows are kept as data, and drawn only when they are asked for."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple
from urllib.parse import quote

from mobius_explainer.overview import Blamed, Flip, Overview, Recurring
from mobius_explainer.report.page import asset, page
from mobius_explainer.rows import Row
from mobius_explainer.wording import count, one_line, showable, typeset
from mobius_models.layout import Layout, TextLayout
lazy from mobius_explainer.plots.pictures import Thumbnails
lazy from mobius_explainer.plots.style import sign_color
lazy from mobius_explainer.storage import png_base64

type Entry = tuple[int, Sequence[int], str]
"""A row in a list: its number, which of its terms to show, and what to say of it if not its headline."""


class Card(NamedTuple):
    """One row, with the terms that count in the findings."""

    row: int
    layout: Layout
    headline: str
    terms: list[Row]
    toward: str


def findings_page(
    found: Overview, cards: Iterable[Card], max_display: int, folder: str = "", whole: bool = True
) -> str:
    """`folder` holds a page for each row, if given. Unless `whole`, the cards are of a few rows only."""
    found.sections(max_display)  # refuses a bad number before any card is made
    flips = {flip.row: flip for flip in found.flips}
    pictured = {mistake.row: mistake.terms for mistake in found.mistakes[:max_display]}
    rows = {card.row: _row(found, card, flips.get(card.row), pictured.get(card.row, [])) for card in cards}
    lists: list[list[Entry]] = []

    def listing(entries: Iterable[Entry], summary: str = "", hidden: bool = False) -> str:
        """Rows that the script draws: at once, or under a summary when that is opened."""
        lists.append([entry for entry in entries if entry[0] in rows])
        holder = f'<div class="rows" data-list="{len(lists) - 1}"></div>'
        return (
            f"<details{' hidden' * hidden}><summary>{summary}</summary>{holder}</details>"
            if summary
            else holder
        )

    parts = [
        f"<h1>{escape(found.title)}</h1>{_note(found.model)}",
        f'<p id="direction">{escape(found.direction)}</p>',
        *(f"<p>{escape(absence)}</p>" for absence in found.absences),
    ]
    sections = found.sections(None if whole else max_display)
    reach = max((abs(term.mean) for section in sections for term in section.terms), default=0.0) or 1.0
    for kind, title, terms in sections:
        lines = (
            listing(
                ((row, places, "") for row, places in zip(term.found_in, term.places, strict=True)),
                _finding(found, term, reach),
                hidden=rank >= max_display,
            )
            for rank, term in enumerate(terms)
        )
        parts.append(_section(kind, title, "".join(lines)))
    if found.flips:
        flipped = ((flip.row, [-1], "") for flip in found.flips)
        parts.append(_section("flips", found.flip_verdict, listing(flipped)))
    if found.labelled:
        wrong = ((each.row, [term.place for term in each.terms], each.outcome) for each in found.mistakes)
        parts.append(_section("mistakes", found.verdict, listing(wrong)))
    if shares := [
        _line(escape(name), _bar(0, share), f"{share:.0%}") for name, share in found.shares.items()
    ]:
        parts.append(_section("shares", "Share of the effects", "".join(shares)))
    if whole:
        every = listing(((row, [], "") for row in rows), f"{count(len(rows), 'row')}, in order")
        parts.append(_section("all", "All rows", every))
    fewer = ['This shows a few rows of each list. findings.save_html("report.html") has them all.'] * (
        not whole
    )
    parts.append(f"<section>{''.join(map(_note, [*found.notes, *fewer]))}</section>")

    data = {"rows": rows, "lists": lists, "folder": quote(folder), "first": max_display}
    encoded = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
    parts.append(f'<script id="findings" type="application/json">{encoded}</script>')
    return page(found.title, "\n".join(parts), asset("findings.css"), asset("findings.js"))


def _note(text: str) -> str:
    return f'<p class="muted small">{escape(one_line(text))}</p>'


def _section(name: str, title: str, body: str) -> str:
    return f'<section id="{name}"><h2>{escape(title)}</h2>{body}</section>'


def _sign(value: float) -> str:
    return "raises" if value > 0 else "lowers" if value < 0 else "muted"


def _bar(left: float, width: float) -> str:
    return f'<i style="left:{left:.1%};width:{width:.1%}"></i>'


def _line(name: str, bar: str, value: str, remark: str = "", sign: str = "") -> str:
    return (
        f'<span class="line {sign}"><span class="name">{name}</span><span class="track">{bar}</span>'
        f'<span class="number value">{value}</span><span class="muted small tally">{remark}</span></span>'
    )


def _finding(found: Overview, term: Recurring, reach: float) -> str:
    note = f' <span class="muted small">{escape(typeset(note))}</span>' if (note := found.note(term)) else ""
    bar = _bar(0.5 + min(term.mean, 0) / reach / 2, abs(term.mean) / reach / 2)
    name, mean = f"<bdi>{escape(term.name)}</bdi>{note}", typeset(found.number(term.mean))
    return _line(name, bar, mean, term.tally, _sign(term.mean))


def _row(found: Overview, card: Card, flip: Flip | None, pictured: Sequence[Blamed]) -> dict[str, Any]:
    """Each term is [value, sign, name, note, spans]. A flip comes after them, in the same form."""
    layout = card.layout

    def spans(features: Iterable[int]) -> list[Any]:
        return [layout.spans[feature] for feature in features] if isinstance(layout, TextLayout) else []

    toward = [] if found.target else [f"toward {one_line(card.toward)}"]
    terms = [
        [
            *(typeset(found.number(term.value)), _sign(term.value), term.name),
            *("; ".join(filter(None, [term.note, *toward])), spans(term.features)),
        ]
        for term in card.terms
    ]
    terms += [["", "", f"It {flip.outcome}.", "", spans([flip.feature])]] if flip else []
    if isinstance(layout, TextLayout):
        return {"says": card.headline, "terms": terms, "texts": list(map(showable, layout.texts))}
    lit = (Thumbnails(layout).lit(term.features, sign_color(term.value)) for term in pictured)
    pictures = {term.place: png_base64(pixels) for term, pixels in zip(pictured, lit, strict=True)}
    return {"says": card.headline, "terms": terms, "texts": [], "pictures": pictures}
