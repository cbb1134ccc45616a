"""Findings: what a model has learned, across the explanations of many rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mobius_explainer.breakdown import MAX_DISPLAY
from mobius_explainer.datasets.counting import Counting
from mobius_explainer.files import StrPath, check_replaceable, write_atomically
from mobius_explainer.overview import Overview
from mobius_explainer.result import Result
from mobius_explainer.rows import KINDS
from mobius_explainer.table import aligned, paragraphs
from mobius_explainer.wording import one_line, shortened
from mobius_models.layout import TextLayout
lazy from mobius_explainer.plots.findings import plot_findings
lazy from mobius_explainer.report.findings import Card, findings_page
lazy from mobius_explainer.report.page import notebook_frame
lazy from mobius_explainer.report.report import report_page, shared_files

COLUMNS = (
    *("kind", "term", "order", "toward", "rows", "raising", "mean", "example_row", "example"),
    *("relation", "elsewhere", "outcome"),
)
NOT_PLAIN_TEXT = re.compile(
    r"[=+\-@＝＋－＠]|[\d\s.,/:%$eE+-]*\d[\d\s.,/:%eE+-]*$|(?i:true|false|nan?|n/a|null|none)$"
)
"""What a spreadsheet or a CSV reader would take for a formula, a number, a date or a missing value."""


@dataclass(frozen=True, repr=False)
class Findings(Overview):
    results: Sequence[Result | None]
    counting: Counting

    def text(self, row: int, most: int = 200) -> str:
        """A row's text on one line, or nothing for an image."""
        result = self.results[row]
        if result is None or not isinstance(result.layout, TextLayout):
            return ""
        return shortened(one_line(" | ".join(result.layout.texts)), most)

    def table(self, max_display: int = MAX_DISPLAY) -> str:
        """What `print` shows."""
        shares = ", ".join(f"{name} {share:.0%}" for name, share in self.shares.items())
        blocks = [
            paragraphs(self.title + f", by {one_line(self.model)}" * bool(self.model), self.direction),
            paragraphs(shares and f"Share of the effects: {shares}.", *self.absences),
        ]
        for _, title, terms in self.sections(max_display):
            rows = [
                (
                    *(self.number(term.mean), f"{term.rows:,}", f"{term.raising:,}"),
                    *(", ".join(map(str, term.examples)), _noted(term.name, self.note(term))),
                )
                for term in terms
            ]
            blocks.append([title, *aligned([("mean", "rows", "raising", "examples", "term"), *rows])])
        if self.flips:
            blocks.append([self.flip_verdict])
        for flip in self.flips[:max_display]:
            blocks[-1].append(self._row(flip.row, flip.outcome))
        if self.labelled:
            blocks.append([self.verdict])
        for mistake in self.mistakes[:max_display]:
            blocks[-1].append(self._row(mistake.row, mistake.outcome))
            blocks[-1] += [
                f"{self.number(t.value):>10}  {_noted(t.name, KINDS.get(t.kind))}" for t in mistake.terms
            ]
        return "\n\n".join("\n".join(block) for block in [*blocks, paragraphs(*self.notes)] if block)

    def _row(self, row: int, remark: str) -> str:
        return one_line(f"Row {row} {remark}: {self.text(row, 60)}").rstrip(":")

    def _records(self) -> list[tuple[Any, ...]]:
        text, records = cache(self.text), list[tuple[Any, ...]]()

        def add(
            *cells: Any, row: int, kind: str = "", elsewhere: float | None = None, outcome: str = ""
        ) -> None:
            records.append((*cells, row, text(row), KINDS.get(kind, ""), elsewhere, outcome))

        for section in self.sections():
            for t in section.terms:
                cells = section.kind, t.name, t.order, t.toward, t.rows, t.raising, t.mean
                add(*cells, row=t.found_in[0], kind=t.kind, elsewhere=t.elsewhere)
        for flip in self.flips:
            add("flip", flip.name, 1, self.target, 1, None, None, row=flip.row, outcome=flip.outcome)
        for mistake in self.mistakes:
            for name, value, features, kind, _ in mistake.terms:
                cells = "mistake", name, len(features), mistake.toward, 1, int(value > 0), value
                add(*cells, row=mistake.row, kind=kind, outcome=mistake.outcome)
        return records

    def to_pandas(self) -> Any:
        """Every recurring term, each flip, and the terms behind each mistake, as a DataFrame."""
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

    def to_html(self, max_display: int = MAX_DISPLAY) -> str:
        """One page that needs no network, with every row's text and terms. Lists open at `max_display`."""
        return findings_page(self, self._cards(range(len(self.results))), max_display)

    def save_html(self, path: StrPath, max_display: int = MAX_DISPLAY) -> None:
        """That page, and each row's own page in a folder beside it: `report_rows` for `report.html`."""
        path = Path(path).expanduser()
        check_replaceable(path)
        folder = path.with_name(f"{path.stem}_rows")
        folder.mkdir(exist_ok=True)
        for name, text in shared_files().items():
            write_atomically(folder / name, text)
        cards = self._cards(range(len(self.results)), folder)
        write_atomically(path, findings_page(self, cards, max_display, folder.name))

    def _cards(self, rows: Iterable[int], folder: Path | None = None) -> Iterator[Card]:
        for row in rows:
            if (result := self.results[row]) is not None and (counted := self.counting.of(result)):
                if folder:
                    (folder / f"{row}.html").write_text(report_page(result, shared=True), "utf-8")
                # The headline of a difference has the sign of the row's own label.
                gap = f"Difference: {self.number(counted.sign * result.prediction)}"
                says = gap if result.against else counted.shown.headline
                yield Card(row, result.layout, says, counted.terms, counted.toward)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        # A notebook keeps its outputs, so it gets only the rows that the table names.
        rows = {row for section in self.sections(MAX_DISPLAY) for t in section.terms for row in t.examples}
        rows |= {each.row for listed in (self.flips, self.mistakes) for each in listed[:MAX_DISPLAY]}
        page = findings_page(self, self._cards(sorted(rows)), MAX_DISPLAY, whole=False)
        return notebook_frame(page, "Findings", self.table())


def _noted(name: str, note: str | None) -> str:
    return f"{name} ({note})" if note else name
