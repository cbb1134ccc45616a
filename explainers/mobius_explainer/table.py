"""The printed table. Terms stand last, so that long or wide words cannot push the numbers out of line."""

from collections.abc import Sequence
from textwrap import fill

from mobius_explainer.breakdown import Breakdown
from mobius_explainer.result import LEVEL
from mobius_explainer.rows import UNSETTLED_MARK, Row
from mobius_explainer.wording import shortened

WIDTH = 100
SENTENCES_LISTED = 3


def aligned(rows: Sequence[Sequence[str]], words: int = -1) -> list[str]:
    """One line a row. Cells keep to the right, but for the column of `words`. An empty column is left out."""
    columns = list(zip(*rows, strict=True))
    padded = [
        [(str.ljust if column is columns[words] else str.rjust)(cell, width) for cell in column]
        for column in columns
        if (width := max(map(len, column)))
    ]
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def paragraphs(*texts: str) -> list[str]:
    """Those that are not empty, each broken into lines for a terminal."""
    return [fill(text, WIDTH, break_on_hyphens=False) for text in texts if text]


def format_table(shown: Breakdown) -> str:
    def cells(row: Row) -> tuple[str, ...]:
        name = row.name + f" ({row.note})" * bool(row.note) if row.features else f"({row.name})"
        interval = " to ".join(map(shown.number, row.interval or ()))
        return shown.number(row.value), interval, "" if row.settled else UNSETTLED_MARK, name

    intervals = f"{LEVEL:.0%} interval" * any(term.interval for term in shown.terms)
    header, *body, total = aligned([("value", intervals, "", "term"), *map(cells, shown.rows)])
    rule = "-" * min(max(map(len, [header, *body, total])), WIDTH)
    blocks = [
        paragraphs(shown.headline, shown.why, shown.flip),
        paragraphs(shown.quantity + f", by {shown.model}" * bool(shown.model) + ":"),
        [header, rule, *body, rule, total],
        _strongest_sentences(shown),
        paragraphs(shown.trust, *shown.notes),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _strongest_sentences(shown: Breakdown) -> list[str]:
    if not shown.sentences or shown.noun == "sentence":
        return []
    ranked = sorted(enumerate(shown.sentences, 1), key=lambda item: -abs(item[1].total))
    rows = [
        (f"sentence {number}", shown.number(sentence.total), shortened(sentence.text, WIDTH - 25))
        for number, sentence in ranked[:SENTENCES_LISTED]
    ]
    return [f"The strongest of {len(ranked):,} sentences, each with its total:", *aligned(rows)]
