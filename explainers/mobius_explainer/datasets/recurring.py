"""Counting the terms that rows share."""

import sqlite3
import unicodedata
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from statistics import fmean, mode
from typing import NamedTuple

from mobius_explainer.datasets.contexts import ANY, Swap, find_contexts
from mobius_explainer.overview import Recurring
from mobius_explainer.rows import Row
from mobius_explainer.wording import LONGEST_NAME, one_line, shortened
from mobius_models.layout import PUNCTUATION, Span, TextLayout
from mobius_models.text.features import words

WORDS_NAMED = 4


class Occurrence(NamedTuple):
    row: int
    place: int
    """Among the row's terms."""
    value: float
    name: str
    kind: str = ""


def plain_names(layout: TextLayout) -> list[str]:
    """Each feature as it would be written in any row."""
    bare = map(_plain, layout.labels) if layout.replacements else map(_bare, layout.labels)
    return [name + " (2nd)" * span.part for name, span in zip(bare, layout.spans, strict=True)]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", shortened(one_line(text), LONGEST_NAME))


def _bare(text: str) -> str:
    return _plain(text.strip().strip(PUNCTUATION) or text)


def summed_up(found: Iterable[Occurrence], order: int, toward: str) -> tuple[float, Recurring]:
    """A term from its occurrences, with the sum of its squared effects. A row counts once."""
    by_row = defaultdict(list)
    for each in sorted(found, key=lambda each: -abs(each.value)):
        by_row[each.row].append(each)
    rows = [own[0]._replace(value=fmean(each.value for each in own)) for own in by_row.values()]
    numbers, _, values, names, kinds = zip(*sorted(rows, key=lambda row: -abs(row.value)), strict=True)
    usual = mode(map(str.casefold, names))
    name = max(name for name in names if name.casefold() == usual)  # in lower case, if it ever is
    raising, places = sum(value > 0 for value in values), [tuple(o.place for o in by_row[n]) for n in numbers]
    term = Recurring(name, order, toward, raising, fmean(values), numbers, places, mode(kinds))
    return sum(value**2 for value in values), term


def ranked(terms: Iterable[tuple[float, Recurring]]) -> list[Recurring]:
    return [term for _, term in sorted(terms, key=lambda pair: -pair[0])]


class Tally:
    """Terms are the same when their words are, in any order, whatever their case and punctuation.

    Most occur once, and there are ten for each row, so they wait in a temporary database and not in memory.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE terms (toward, key, size, row, place, value, name, kind)")
        weakref.finalize(self, self._database.close)

    def add(
        self, row: int, place: int, parts: Sequence[str], value: float, toward: str, kind: str = ""
    ) -> None:
        """Positive and negative values are counted together, for each `toward` apart."""
        key = "\n".join(sorted(map(str.casefold, parts)))
        record = toward, key, len(parts), row, place, value, " × ".join(parts), kind
        self._database.execute("INSERT INTO terms VALUES (?, ?, ?, ?, ?, ?, ?, ?)", record)

    def recurring(self, least_rows: int = 2) -> list[Recurring]:
        records = self._database.execute("SELECT * FROM terms ORDER BY toward, key, row, place")
        found = []
        for (toward, _, order), group in groupby(records, lambda record: record[:3]):
            occurrences = [Occurrence(*record[3:]) for record in group]
            if len({each.row for each in occurrences}) >= least_rows:
                found.append(summed_up(occurrences, order, toward))
        return ranked(found)


class Surroundings:
    """The words around the swaps of many rows."""

    def __init__(self) -> None:
        self._swaps = defaultdict[str, list[tuple[Swap, Occurrence]]](list)
        self._spellings: dict[str, str] = {}

    def add(self, row: int, layout: TextLayout, terms: Sequence[Row], toward: str) -> None:
        shared = [list(text) for text in layout.texts]
        for part, start, end in (*layout.spans, *layout.unread):
            shared[part][start:end] = " " * (end - start)
        texts = ["".join(characters) for characters in shared]
        spans = (Span(part, *ends) for part, text in enumerate(texts) for ends in words(text))
        around = (texts[part][start:end].strip(PUNCTUATION) for part, start, end in spans)
        context = tuple(sorted({self._key(word) for word in around if word}))
        for place, term in enumerate(terms):
            if len(term.features) == 1:
                theirs, ours = map(self._key, layout.sides(*term.features))
                swap = Swap((theirs, ours), term.value, context)
                self._swaps[toward].append((swap, Occurrence(row, place, term.value, "")))

    def _key(self, text: str) -> str:
        """The spelling that was met first, which stands for all others."""
        return self._spellings.setdefault((plain := _plain(text)).casefold(), plain)

    def recurring(self) -> list[Recurring]:
        found = []
        for toward, pairs in self._swaps.items():
            for beside in find_contexts([swap for swap, _ in pairs]):
                swap = "any swap" if beside.sides == (ANY, ANY) else " → ".join(beside.sides)
                named = ", ".join(beside.words[:WORDS_NAMED]) + ", …" * (len(beside.words) > WORDS_NAMED)
                _, term = summed_up((pairs[index][1] for index in beside.swaps), 2, toward)
                term = term._replace(name=f"{swap} beside {named}", elsewhere=beside.elsewhere)
                found.append((term.rows * beside.gap**2, term))
        return ranked(found)
