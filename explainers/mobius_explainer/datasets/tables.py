"""CSV and TSV as people and spreadsheets save them. Every cell stays text.

The csv module parses, not pandas, which drops or shifts a malformed row without saying which it was.
"""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from mobius_explainer.datasets.records import Unreadable, find_column, folded, no_column
from mobius_explainer.wording import count

SEPARATORS = ",;\t|"
WHOLE_LINE = "\x1f"
"""The separator of a table with one column, whose texts may hold any of the others without quotes."""
HEADER_WITHIN = 50
LONGEST_CELL = 1 << 24


def read_table(lines: Iterator[str], columns: Sequence[str]) -> Iterator[dict[str, str] | Unreadable]:
    """These columns of each row that is not blank. The header is the line that names the first of them."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    head = list(islice(lines, HEADER_WITHIN))
    if not "".join(head).strip():
        return
    top, separator = _find_header(head, columns[0])
    names, places = _cells(head[top], separator), {}
    for column in columns:
        if (place := find_column(column, names)) is None:
            raise ValueError(no_column(column, names))
        places[column] = place
    width = max(place for place, name in enumerate(names) if name) + 1
    # Spreadsheets may leave out empty cells at the end, but a lone cell is a fragment or a footnote.
    least = max(places[columns[0]] + 1, min(width, 2))

    for line, cells in _rows(enumerate(chain(head[top + 1 :], lines), top + 2), separator, len(names)):
        if cells is None:
            yield Unreadable(f"line {line} has a quote that is not closed: double each quote within a text")
        elif not any(cells) or (width > 1 and cells == names):  # files joined end to end repeat their header
            continue
        elif any(cells[len(names) :]) or len(cells) < least:
            yield Unreadable(
                f"line {line} has {count(len(cells), 'cell')} where the header has {len(names)}: "
                f"a text that holds {separator!r} or a line break needs quotes"
            )
        else:
            yield {column: cells[place] if place < len(cells) else "" for column, place in places.items()}


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _widest_split(line: str) -> list[str]:
    return max((_cells(line, separator) for separator in SEPARATORS), key=len)


def _find_header(head: list[str], column: str) -> tuple[int, str]:
    """The header's place among the first lines, and the separator. Titles and notes may stand above it."""
    headers = {}
    for place, line in enumerate(head):
        splits = {separator: _cells(line, separator) for separator in (WHOLE_LINE, *SEPARATORS)}
        naming = [mark for mark, cells in splits.items() if folded(column) in map(folded, cells)]
        if naming:
            headers[place] = max(naming, key=lambda mark: len(splits[mark]))
    filled = [sum(map(bool, _widest_split(line))) for line in head]
    for place, separator in headers.items():
        if filled[place] == 1 and place + 2 in headers and not filled[place + 1]:
            continue  # a title that is the column's name
        above = _cells(head[place - 1], separator) if place else []
        if sum(map(bool, above)) >= max(len(_cells(head[place], separator)), 2):
            raise ValueError(
                f"line {place + 1} holds {column!r}, but the line above it looks like the header: "
                "remove what stands above the header, or choose a column with --column"
            )
        return place, separator
    likeliest = _widest_split(head[filled.index(max(filled[:5]))])
    raise ValueError(f"{no_column(column, likeliest)}; choose one with --column, or add a header line")


def _rows(
    lines: Iterator[tuple[int, str]], separator: str, width: int
) -> Iterator[tuple[int, list[str] | None]]:
    """Each row's first line and cells. A stray quote costs its own line at most, not those that follow."""
    taken: list[tuple[int, str]] = []
    again: deque[tuple[int, str]] = deque()

    def feed() -> Iterable[str]:
        while numbered := again.popleft() if again else next(lines, None):
            taken.append(numbered)
            yield numbered[1]

    while True:
        taken.clear()
        try:
            cells = next(csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True), None)
        except csv.Error:
            cells = None
        if not taken:
            return
        (number, first), *rest = taken
        # Many TSV files use no quoting, so a quote may seem to join lines that are each a whole row.
        joined = separator == "\t" and rest and all(line.count("\t") == width - 1 for _, line in taken)
        if cells is None or joined:
            again.extendleft(reversed(rest))
            cells = first.split(separator)
            if len(cells) != width:
                yield number, None
                continue
        yield number, [cell.strip() for cell in cells]
