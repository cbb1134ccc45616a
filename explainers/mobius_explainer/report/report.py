"""The interactive report of one explanation."""

import re
from html import escape
from string import Template

from mobius_explainer.breakdown import MAX_DISPLAY, Breakdown, break_down
from mobius_explainer.report.data import script_data
from mobius_explainer.report.inputs import input_html, pairs_html
from mobius_explainer.report.page import asset, linked_page, page, with_common
from mobius_explainer.report.terms import terms_html
from mobius_explainer.result import Result
from mobius_explainer.wording import typeset
from mobius_models.layout import TextLayout

STEM = "report"
QUOTED_RIGHT_TO_LEFT = re.compile(r"(?<=')[\u0590-\u08ff][^']*(?=')")
ROOMY_TEXT = 400
"""A text of up to this many characters leaves room beneath it for the flip and the R²."""
MOST_CALLS, MOST_SHARED_CALLS = 4096, 256
"""How many real calls a page holds, alone and as one of many."""


def report_page(result: Result, max_display: int = MAX_DISPLAY, *, shared: bool = False) -> str:
    """One page that needs no network. If `shared`, a small one that needs `shared_files()` beside it."""
    shown = break_down(result, max_display)
    parts = {"headline": _line(shown.headline), "model": escape(shown.model), "why": _line(shown.why)}
    parts["notes"] = "".join(f"<p>{_line(note)}</p>" for note in shown.notes)
    parts["input"] = input_html(shown)
    body = Template(asset("heading.html")).substitute(parts)
    if not shown.trust:  # the output never changed, so there is nothing to try
        return page(shown.headline, f"{body}{parts['input']}{parts['notes']}", asset("report.css"))

    has_room = isinstance(result.layout, TextLayout) and sum(map(len, result.layout.texts)) <= ROOMY_TEXT
    contrast = shown.noun == "change"
    summary = f'{_edits(result, shown)}<p id="trust" class="muted small">{_line(shown.trust)}</p>'
    body += Template(asset("report.html")).substitute(
        parts,
        quantity=escape(shown.quantity),
        prediction=typeset(shown.number(shown.prediction)),
        show_all="Keep all" if contrast else "Show all",
        hide_all="Undo all" if contrast else "Hide all",
        key=" Each sentence starts with its total." * bool(shown.sentences),
        raises=escape(shown.legend[0]),
        lowers=escape(shown.legend[1]),
        beneath=summary * has_room,
        beside=summary * (not has_room),
        pairs=pairs_html(shown),
        terms=terms_html(shown),
        shapley="" if shared else _shapley(break_down(result, max_display, shapley=True)),
        data=script_data(result, shown, MOST_SHARED_CALLS if shared else MOST_CALLS),
    )
    return linked_page(shown.headline, body, STEM) if shared else page(shown.headline, body, *_own_assets())


def shared_files() -> dict[str, str]:
    """The text, by name, of the files that shared pages load from their own folder."""
    return dict(zip((f"{STEM}.css", f"{STEM}.js"), with_common(*_own_assets()), strict=True))


def _own_assets() -> tuple[str, str]:
    return asset("report.css"), "".join(map(asset, ("estimate.js", "readout.js", "report.js")))


def _line(text: str) -> str:
    """A sentence of ours as HTML. Right-to-left words that it quotes do not change its order."""
    return QUOTED_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", escape(typeset(text), quote=False))


def _edits(result: Result, shown: Breakdown) -> str:
    """The flip and the sufficient set, each with a button that applies it."""
    everything, edits = set(range(len(shown.names))), []
    if (flip := result.flip()) and shown.flip:
        edits.append(("flip", shown.flip, set(flip.features)))
    if shown.sufficient and (enough := result.sufficient()):
        edits.append(("sufficient", shown.sufficient, everything - set(enough.features)))
    none_found = f"<p>{_line(shown.flip)}</p>" if shown.flip and not flip else ""
    return none_found + "".join(
        f'<button type="button" id="{name}" class="edit" data-hides="{sorted(hidden)}" aria-pressed="false">'
        f"<span>{_line(line)}</span><b>Try it</b></button>"
        for name, line, hidden in edits
    )


def _shapley(shown: Breakdown) -> str:
    summary = "<summary>Shapley values of the whole input</summary>"
    return f'<details id="shapley">{summary}{terms_html(shown)}</details>'
