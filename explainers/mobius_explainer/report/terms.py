"""The rows that lead from the base value to the prediction, as a table."""

from html import escape
from string import ascii_uppercase

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.result import LEVEL
from mobius_explainer.rows import Row
from mobius_explainer.wording import shortened, typeset
from mobius_models.layout import TextLayout

MOST_LETTERS = 4
LONGEST_NAME = 48


def sign_class(value: float) -> str:
    return "raises" if value > 0 else "lowers"


def lettered(shown: Breakdown) -> dict[Row, str]:
    """The few interactions that are marked in the input too, with their letters."""
    chosen: list[Row] = []
    taken: set[int] = set()
    for term in shown.interactions:
        if term.settled and taken.isdisjoint(term.features):
            chosen.append(term)
            if isinstance(shown.layout, TextLayout):  # a word with several letters is hard to read
                taken.update(term.features)
    return dict(zip(chosen, ascii_uppercase[:MOST_LETTERS], strict=False))


def term_attributes(term: Row) -> str:
    classes = f"term {sign_class(term.value)}" + " unsettled" * (not term.settled)
    return f'class="{classes}" tabindex="0" data-term="{list(term.features)}"'


def terms_html(shown: Breakdown) -> str:
    has_intervals, letters = any(term.interval for term in shown.terms), lettered(shown)
    ends = (abs(end) for term in shown.terms for end in (term.value, *(term.interval or ())))
    extent = max(ends, default=1)

    def row(attributes: str, name: str, value: str, gauge: str = "", reach: str = "") -> str:
        cells = f'<td>{name}<td class="gauge">{gauge}' if gauge else f'<td colspan="2">{name}'
        cells += f'<td class="number signed">{typeset(value)}'
        return f"<tr {attributes}>{cells}" + f'<td class="number muted reach">{reach}' * has_intervals

    def stretch(kind: str, low: float, high: float) -> str:
        place = f"left:{(1 + low / extent) / 2:.1%};width:{(high - low) / extent / 2:.1%}"
        return f'<div class="{kind}" style="{place}"></div>'

    def term_row(term: Row) -> str:
        gauge, reach = stretch("bar", *sorted((0, term.value))), ""
        if term.interval:
            gauge += stretch("whisker", *term.interval)
            reach = "±" + typeset(shown.number(max(abs(end - term.value) for end in term.interval))[1:])
        name = " ×&lrm; ".join(
            f"<bdi>{escape(shortened(shown.names[feature], LONGEST_NAME))}</bdi>" for feature in term.features
        )
        name = f'<span class="name">{name}</span>'
        if term in letters:
            name = f'<span class="letter">{letters[term]}</span> {name}'
        if term.note:
            name += f' <span class="muted small kind">{escape(term.note)}</span>'
        return row(
            term_attributes(term), name, shown.marked(term), f'<div class="track">{gauge}</div>', reach
        )

    rows = [
        row('class="muted"', "base value", shown.number(shown.base_value)),
        *map(term_row, shown.terms),
        *(
            row(f'class="muted" data-sum="{_sum_of(each)}"', each.name, shown.marked(each))
            for each in shown.rest
        ),
        row('class="total"', "prediction", shown.number(shown.prediction)),
    ]
    if not shown.shapley:  # its place is kept, so that nothing moves when it is needed
        rows.append(row('class="muted actual unneeded"', "output", "0"))
    columns = '<col><col class="gauge"><col class="values">' + '<col class="reaches">' * has_intervals
    width = max(len(shown.marked(each)) for each in shown.rows) + 1
    caption = f'<caption class="muted small">± gives {LEVEL:.0%} intervals.</caption>' * has_intervals
    return f'<table style="--figures:{width}">{caption}{columns}{"".join(rows)}</table>'


def _sum_of(rest: Row) -> str:
    """Which sum a row is, for the script to redo."""
    ending = rest.name.removesuffix("s").rpartition(" ")[2]
    return {"off": "levelling", "term": "smaller", "interaction": "interactions"}.get(ending, "singles")
