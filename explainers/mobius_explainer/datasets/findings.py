"""Findings: what a model has learned, across the explanations of many rows."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO
from typing import Any, NamedTuple

lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mobius_explainer.breakdown import DISPLAY_LIMIT, MAX_DISPLAY
from mobius_explainer.files import StrPath, write_atomically
from mobius_explainer.wording import count, number_format, one_line
from mobius_models.layout import TextLayout
from sparse_mobius.arrays import Term
lazy from mobius_explainer.datasets.results import Explanations
lazy from mobius_explainer.plots.findings import plot_findings
lazy from mobius_explainer.report.findings import findings_page
lazy from mobius_explainer.report.page import notebook_frame

COLUMNS = ("kind", "term", "order", "toward", "rows", "raising", "mean", "example_row", "example")
NOT_PLAIN_TEXT = re.compile(
    r"[=+\-@＝＋－＠]|[\d\s.,/:%$eE+-]*\d[\d\s.,/:%eE+-]*$|(?i:true|false|nan?|n/a|null|none)$"
)
"""What a spreadsheet or a CSV reader would take for a formula, a number, a date or a missing value."""


class Recurring(NamedTuple):
    name: str
    order: int
    toward: str
    """The label that a positive effect raises."""
    rows: int
    raising: int
    """In how many of those rows the effect is positive."""
    mean: float
    examples: list[int]
    """The rows where it is strongest."""


class Blamed(NamedTuple):
    name: str
    value: float
    features: Term


class Mistake(NamedTuple):
    row: int
    true_label: str
    predicted_label: str
    output: float
    terms: list[Blamed]
    """The largest that speak for the wrong label, signed toward it."""


class Section(NamedTuple):
    kind: str
    title: str
    terms: list[Recurring]
    target: str | None
    """The label toward which all its terms are signed, if there is one."""


@dataclass(frozen=True, repr=False)
class Findings:
    results: Explanations
    model: str
    target: str | None
    """The label toward which all effects are signed. None where rows explain different ones of many."""
    scale: str
    rows: int
    labelled: int
    """How many rows have a true label."""
    interactions: list[Recurring]
    """Those in two rows or more, by the sum of their squared effects, as in the other lists."""
    hubs: list[Recurring]
    """Words that interact, with whatever partners. A negation recurs where its exact pairs do not."""
    words: list[Recurring]
    order_shares: dict[int, float]
    """Each order's share of a row's absolute effects, averaged over the rows."""
    mistakes: list[Mistake]
    """The most confident first."""
    misleading: list[Recurring]
    """The terms that speak for the wrong label in two mistakes or more."""
    notes: list[str]

    @property
    def title(self) -> str:
        quantity = f"{self.target} ({self.scale})" if self.target else self.scale
        return one_line(f"{quantity}, over {count(self.rows, 'row')}")

    @property
    def verdict(self) -> str:
        return f"Wrong predictions: {len(self.mistakes):,} of {count(self.labelled, 'labelled row')}"

    def sections(self, max_display: int | None = None) -> list[Section]:
        """The lists of recurring terms that are not empty."""
        if max_display is not None and max_display not in range(DISPLAY_LIMIT + 1):
            raise ValueError(
                f"max_display must be a whole number from 0 to {DISPLAY_LIMIT}; got {max_display!r}"
            )
        sections = (
            Section("interaction", "Interactions that recur", self.interactions[:max_display], self.target),
            Section("hub", "Words that interact, with any partner", self.hubs[:max_display], self.target),
            Section("word", "Single words that recur", self.words[:max_display], self.target),
            Section(
                "misleading", "Terms that recur behind wrong predictions", self.misleading[:max_display], None
            ),
        )
        return [section for section in sections if section.terms]

    def number(self, value: float) -> str:
        first = [terms[0].mean for terms in (self.interactions, self.hubs, self.words) if terms]
        first += [mistake.terms[0].value for mistake in self.mistakes[:1] if mistake.terms]
        return format(value, number_format(max(map(abs, first), default=abs(value))))

    def text(self, row: int, most: int = 200) -> str:
        """A row's text on one line, or nothing for an image."""
        explanation = self.results[row]
        if explanation is None or not isinstance(explanation.layout, TextLayout):
            return ""
        text = one_line(" | ".join(explanation.layout.texts))
        return text if len(text) <= most else text[:most].rsplit(" ", 1)[0] + " …"

    def table(self, max_display: int = MAX_DISPLAY) -> str:
        """What `print` shows."""
        lines = [self.title + (f", by {one_line(self.model)}" if self.model else "")]
        if shares := ", ".join(f"{order}: {share:.0%}" for order, share in self.order_shares.items()):
            lines += ["", f"Share of each order: {shares}"]
        if not self.interactions:
            lines += ["", "No interaction recurs."]
        for _, title, terms, target in self.sections(max_display):
            rows = [
                (
                    self.number(term.mean),
                    f"{term.rows:,}",
                    f"{term.raising:,}",
                    ", ".join(map(str, term.examples)),
                    term.name + ("" if target else f" → {one_line(term.toward)}"),
                )
                for term in terms
            ]
            lines += ["", title, *_aligned([("mean", "rows", "raising", "examples", "term"), *rows])]
        if self.labelled:
            lines += ["", self.verdict]
        for row, truth, predicted, _, blamed in self.mistakes[:max_display]:
            lines.append(one_line(f"Row {row} is {truth}, not {predicted}: {self.text(row, 70)}").rstrip(":"))
            lines += [f"{self.number(value):>10}  {name}" for name, value, _ in blamed]
        return "\n".join([*lines, "", *self.notes])

    def _records(self) -> list[tuple[Any, ...]]:
        recurring = [
            (section.kind, t.name, t.order, t.toward, t.rows, t.raising, t.mean, t.examples[0])
            for section in self.sections()
            for t in section.terms
        ]
        blamed = [
            ("mistake", name, len(features), mistake.predicted_label, 1, 1, value, mistake.row)
            for mistake in self.mistakes
            for name, value, features in mistake.terms
        ]
        texts = {row: self.text(row) for row in {record[-1] for record in recurring + blamed}}
        return [(*record, texts[record[-1]]) for record in recurring + blamed]

    def to_pandas(self) -> Any:
        """Every recurring term, and the terms behind each mistake, as a DataFrame."""
        return pd.DataFrame(self._records(), columns=COLUMNS)

    def save_csv(self, path: StrPath) -> None:
        """That table for a spreadsheet. An apostrophe goes before a text that would not stay text."""
        buffer = StringIO()
        csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
            [
                f"'{cell}" if isinstance(cell, str) and NOT_PLAIN_TEXT.match(cell.strip()) else cell
                for cell in row
            ]
            for row in [COLUMNS, *self._records()]
        )
        write_atomically(path, "\ufeff" + buffer.getvalue())  # without the mark, Excel misreads UTF-8

    def plot(self, max_display: int = MAX_DISPLAY, ax: Axes | None = None) -> Figure | Axes:
        """The share of each order, and the mean effects of what recurs. Its Figure, or `ax` if given."""
        return plot_findings(self, max_display, ax)

    def to_html(self, max_display: int = 25) -> str:
        """One page that needs no network, with the examples' texts."""
        return findings_page(self, max_display)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return notebook_frame(self.to_html(MAX_DISPLAY), "Findings", self.table())


def _aligned(rows: Sequence[tuple[str, ...]]) -> list[str]:
    """The last column is left ragged, so that wide words cannot push the numbers out of line."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    return ["  ".join([*map(str.rjust, row[:-1], widths, strict=True), row[-1]]) for row in rows]
