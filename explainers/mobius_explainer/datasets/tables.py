"""CSV, TSV and JSON as people and spreadsheets save them. A table's cells stay text.

The csv module parses, not pandas, which drops or shifts a malformed row without saying which it was.
"""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, tee
from typing import Any

lazy from pandas import DataFrame

from mobius_explainer.datasets.records import Columns, Unreadable, find_column, matching
from mobius_explainer.wording import count

SEPARATORS = "\x1f,;\t|"
"""The first is that of a table with one column, whose texts may hold any of the others without quotes."""
HEADER_WITHIN = 50
LONGEST_CELL = 1 << 24


def read_table(lines: Iterator[str], columns: Columns, tabs: bool = False) -> Iterator[Any]:
    """Each row that is not blank. `tabs` says that the file's name promises a TSV file."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    head = [re.sub(r"^sep=.$", "", line) for line in islice(lines, HEADER_WITHIN)]  # a hint for Excel
    if not "".join(head).strip():
        return
    top, separator, names = _find_header(head, columns[0])
    width, places = len(names), [names.index(find_column(column, names)) for column in columns]
    # Spreadsheets may leave out empty cells at the end, but a lone cell is a fragment or a footnote.
    least = max(places[0] + 1, 1 + any(names[1:]))
    [rest] = tee(enumerate(chain(head[top + 1 :], lines), top + 2), 1)
    for number, line in rest:
        cells = _row(line, rest, separator, width, separator == "\t" or (tabs and width == 1))
        if cells is None:
            yield Unreadable(f"line {number} has a quote that is not closed: double each quote within a text")
        elif not any(cells) or (width > 1 and cells == names):  # files joined end to end repeat their header
            continue
        elif any(cells[width:]) or len(cells) < least:
            yield Unreadable(
                f"line {number} has {count(len(cells), 'cell')} where the header has {width}: "
                f"a text that holds {separator!r} or a line break needs quotes"
            )
        else:
            yield dict(zip(names, cells + [""] * width, strict=False))


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _find_header(head: list[str], column: str | None) -> tuple[int, str, list[str]]:
    """The place, separator and cells of the line that names the column, or else of the likeliest header."""
    splits = [[(mark, _cells(line, mark)) for mark in SEPARATORS] for line in [*head, "", ""]]
    naming = [[split for split in line if matching(column, split[1])] for line in splits]
    filled = [[cell for cell in max((cells for _, cells in line), key=len) if cell] for line in splits]
    for place, named in enumerate(naming):
        if not named or (len(filled[place]) == 1 and naming[place + 2] and not filled[place + 1]):
            continue  # or a title that is the column's name
        separator, names = max(named, key=lambda split: len(split[1]))
        above = [line for line in head[:place] if not line.startswith("# ")]
        full = above and sum(map(bool, _cells(above[-1], separator))) >= len(names)
        # Above one column, only a blank line that the rows do not have tells a title from a row.
        if full or (len(names) == 1 and any(filled[:place]) and not filled[place + 1]):
            raise ValueError(
                f"line {place + 1} holds {matching(column, names)[0]!r}, but the line above it looks like "
                "the header or a row: put the header on the first line, or choose a column with --column"
            )
        return place, separator, names
    return 0, ",", max(filled[:5], key=len)


def _row(line: str, rest: Iterator[Any], separator: str, width: int, tabs: bool) -> list[str] | None:
    """The cells of the row that starts at `line`. A stray quote costs that line, and none of `rest`."""
    ahead, seen = tee(chain([line], (text for _, text in tee(rest, 1)[0])))
    reader = csv.reader(ahead, delimiter=separator, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        cells, taken = next(reader), list(islice(seen, reader.line_num))
        # Many TSV files use no quoting, so a quote may seem to join lines that are each a whole row.
        if not (tabs and len(taken) > 1 and all(text.count("\t") == width - 1 for text in taken)):
            list(islice(rest, len(taken) - 1))
            return [cell.strip() for cell in cells]
    return [cell.strip() for cell in line.split(separator)] if line.count(separator) == width - 1 else None


def read_lines(lines: Iterator[str], columns: Columns) -> Iterator[Any]:
    """One text a line, unless the first line is a header or the user names a column."""
    head = list(islice(lines, HEADER_WITHIN))
    first = "".join(head).strip().partition("\n")[0].replace('"', "")
    if any(columns) or matching(None, re.split(r"\t|[,;|](?! )", first)):
        return read_table(chain(head, lines), columns, tabs=True)
    return filter(None, map(str.strip, chain(head, lines)))


def read_json(lines: Iterator[str], columns: Columns) -> Iterator[Any]:
    """One value a line, or one document."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    head = list(islice(filled, 2))
    start = "".join(line for _, line in head)
    if len(head) == 1 or re.search(r"\A\s*\[\s*\{|\A.*,\s*\n|[\[{]\s*\n", start):  # a value that goes on
        try:
            document = json.loads(start + "".join(lines))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is neither one JSON array or object, nor one a line ({error})") from error
        yield from _json_records(document, columns[0])
        return
    for number, line in chain(head, filled):
        try:
            yield json.loads(line)
        except (ValueError, RecursionError) as error:
            yield Unreadable(f"line {number} is not JSON ({getattr(error, 'msg', error)})")


def _json_records(document: Any, column: str | None) -> Any:
    """An array; or an object that is one record, wraps an array of them, or is a table from pandas."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if {"columns", "data"} <= document.keys():
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    parts = list(document.values())
    if matching(column, document) and all(isinstance(part, dict | list) for part in parts):
        return DataFrame(document, dtype=object).to_dict("records")
    arrays = [part for part in (*parts, parts) if part and isinstance(part, list)]
    arrays = [array for array in arrays if isinstance(array[0], dict) and matching(column, array[0])]
    return arrays[0] if len(arrays) == 1 and not matching(column, document) else [document]
