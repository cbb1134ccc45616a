"""The interactive report of one explanation."""

import json
from html import escape
from math import isfinite
from string import Template

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.report.inputs import input_html, sign_class
from mobius_explainer.report.page import asset, page
from mobius_explainer.result import LEVEL
from mobius_explainer.rows import Row
from mobius_explainer.wording import one_line, typeset
from mobius_models.layout import TextLayout
lazy from mobius_explainer.explanation import Explanation


def report(explanation: Explanation, max_display: int) -> str:
    shown = explanation.breakdown(max_display)
    body = Template(asset("report.html")).substitute(
        quantity=escape(shown.quantity),
        model=escape(one_line(explanation.model)),
        prediction=typeset(shown.number(shown.prediction)),
        feature="word" if isinstance(explanation.layout, TextLayout) else "region",
        input=input_html(explanation.layout, shown),
        terms=_table(shown),
        shapley=_table(explanation.breakdown(max_display, shapley=True)),
        data=_data(explanation, shown),
    )
    return page(f"Explanation of {shown.quantity}", body, asset("report.css"), asset("report.js"))


def _data(explanation: Explanation, shown: Breakdown) -> str:
    """What the script needs. It is all numbers: none of the user's text goes into a script element."""
    errors = explanation.recovery.typical_errors().tolist()
    data = {
        "terms": list(explanation.spectrum.items()),
        "prediction": float(explanation.prediction),
        "baseValue": float(explanation.base_value),
        "errors": [error if isfinite(error) else None for error in errors],
        "exact": bool(explanation.exact),
        "logOdds": explanation.scale == "log-odds",
        "decimals": int(shown.number_format[:-1].partition(".")[2]),
        "exponent": shown.number_format.endswith("e"),
    }
    return json.dumps(data, separators=(",", ":"))


def _table(shown: Breakdown) -> str:
    has_intervals = any(term.interval for term in shown.terms)
    extent = max(
        (abs(end) for term in shown.terms for end in (term.value, *(term.interval or ()))), default=1
    )

    def row(attributes: str, name: str, value: str, gauge: str = "", interval: str = "") -> str:
        cells = (
            f'<td>{name}</td><td class="gauge">{gauge}</td><td class="number signed">{typeset(value)}</td>'
        )
        cells += f'<td class="number muted small">{typeset(interval)}</td>' * has_intervals
        return f"<tr {attributes}>{cells}</tr>"

    def stretch(kind: str, low: float, high: float) -> str:
        place = f"left: {(1 + low / extent) / 2:.1%}; width: {(high - low) / extent / 2:.1%}"
        return f'<div class="{kind}" style="{place}"></div>'

    def term_row(term: Row) -> str:
        classes = f"term {sign_class(term.value)}" + " unsettled" * (not term.settled)
        gauge = stretch("bar", *sorted((0, term.value))) + (
            stretch("whisker", *term.interval) if term.interval else ""
        )
        return row(
            f'class="{classes}" tabindex="0" data-term="{list(term.features)}"',
            " × ".join(f"<bdi>{escape(shown.names[feature])}</bdi>" for feature in term.features),
            shown.marked(term),
            f'<div class="track">{gauge}</div>',
            " to ".join(map(shown.number, term.interval or ())),
        )

    rows = [
        row('class="muted"', "base value", shown.number(shown.base_value)),
        *map(term_row, shown.terms),
    ]
    rows += [row('class="muted"', rest.name, shown.number(rest.value)) for rest in shown.rest]
    rows.append(row('class="total"', "prediction", shown.number(shown.prediction)))
    head = '<th colspan="2">term</th><th class="number">value</th>'
    head += f'<th class="number">{LEVEL:.0%} interval</th>' * has_intervals
    notes = "".join(f'<p class="muted small">{escape(note)}</p>' for note in (shown.trust, *shown.notes))
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>{notes}"
