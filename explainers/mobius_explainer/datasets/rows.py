"""Rows: numbered inputs with their true labels, from any source."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
lazy from PIL import Image, UnidentifiedImageError

from mobius_explainer.datasets.records import Unreadable, find_column, no_column
from mobius_explainer.datasets.sources import open_source

DEFAULT_COLUMNS = ("text", "image")


@dataclass(frozen=True)
class ImageFile:
    """A file's bytes, which reach a worker that cannot see the file."""

    data: bytes
    name: str

    def open(self) -> Any:
        try:
            return Image.open(BytesIO(self.data))
        except UnidentifiedImageError as error:
            raise OSError(f"{self.name or 'the cell'} is not an image that Pillow reads") from error


@dataclass(frozen=True)
class Row:
    number: int
    x: Any
    """An input, Unreadable, or None where the row is empty."""
    label: str | None = None

    def loaded(self) -> Row:
        """With an image's file read."""
        if not isinstance(self.x, os.PathLike):
            return self
        try:
            return replace(self, x=ImageFile(Path(self.x).read_bytes(), os.fspath(self.x)))
        except OSError as error:
            return replace(self, x=Unreadable(f"cannot read {self.x}: {error.strerror}"))

    @property
    def input(self) -> Any:
        """What an explainer takes."""
        x = self.loaded().x
        if isinstance(x, Unreadable):
            raise ValueError(x.cause)
        return x.open() if isinstance(x, ImageFile) else x

    def digest(self) -> str:
        """Tells this row's input from another."""
        return digest(self.loaded().x)


def digest(x: Any) -> str:
    if isinstance(x, ImageFile):
        content = x.data
    elif hasattr(x, "getexif"):  # a PIL image
        content = f"{x.size} {x.mode} {x.getpalette()}".encode() + x.tobytes()
    elif getattr(x, "ndim", 0):
        array = np.asarray(x.detach().cpu().double() if hasattr(x, "detach") else x)
        content = f"{array.shape} {array.dtype}".encode() + array.tobytes()
    else:
        content = ascii(x).encode()
    return sha256(content).hexdigest()[:16]


class Rows:
    """Can be read any number of times. Rows count from 0; a file's blank lines are not rows."""

    def __init__(
        self,
        inputs: Any,
        column: str | None = None,
        pair_column: str | None = None,
        label_column: str | None = None,
        split: str | None = None,
    ) -> None:
        others = [name for name in (pair_column, label_column) if name is not None]
        is_text_file = isinstance(inputs, str | os.PathLike) and os.fspath(inputs).lower().endswith(".txt")
        header = [] if is_text_file and not (column or others) else [column or DEFAULT_COLUMNS[0], *others]
        self._records, class_names = open_source(inputs, header, split)

        # The first records settle which columns are meant, so that a wrong name is one error, not many.
        head = list(islice(self._records(), 100))
        names = list(dict.fromkeys(name for record in head if isinstance(record, Mapping) for name in record))
        present = (name for name in DEFAULT_COLUMNS if find_column(name, names) is not None)
        self._column = column or next(present, DEFAULT_COLUMNS[0])
        self._pair_column, self._label_column = pair_column, label_column
        readable = any(not isinstance(record, Unreadable) for record in head)
        if names or (readable and (column or others)):
            for name in (self._column, *others):
                if find_column(name, names) is None:
                    hint = "; choose one with --column, or column=" * (name == self._column)
                    raise ValueError(no_column(name, names) + hint)
        self.class_names: list[str] = []
        """What the label column's numbers stand for, if the source says."""
        if label_column and names:
            self.class_names = list(class_names.get(names[find_column(label_column, names) or 0], ()))
        inputs_seen = (row.x for row in map(self._row, range(len(head)), head, strict=True))
        self.of_images = any(
            isinstance(x, ImageFile | os.PathLike) or hasattr(x, "getexif") for x in inputs_seen
        )

    def __iter__(self) -> Iterator[Row]:
        return (self._row(number, record) for number, record in enumerate(self._records()))

    def _row(self, number: int, record: Any) -> Row:
        if not isinstance(record, Mapping):
            return Row(number, _as_input(record))
        try:
            x = _as_input(_cell(record, self._column))
            if self._pair_column is not None:
                second = _as_input(_cell(record, self._pair_column))
                x = None if x is None and second is None else (x or "", second or "")
        except ValueError as error:
            return Row(number, Unreadable(str(error)))
        labelled = self._label_column is not None and find_column(self._label_column, record) is not None
        return Row(number, x, as_label(_cell(record, self._label_column or "")) if labelled else None)


def as_label(value: Any) -> str | None:
    if _is_empty(value):
        return None
    return sys.intern(str(value.item() if hasattr(value, "item") else value).strip())


def _cell(record: Mapping[Any, Any], column: str) -> Any:
    if column in record:
        return record[column]
    if (place := find_column(column, record)) is None:
        raise ValueError(no_column(column, record))
    return list(record.values())[place]


def _as_input(value: Any) -> Any:
    if _is_empty(value):
        return None
    if isinstance(value, Mapping) and value.keys() == {"bytes", "path"}:  # how `datasets` stores an image
        return ImageFile(value["bytes"], value["path"] or "") if value["bytes"] else Path(value["path"] or "")
    if isinstance(value, list) and len(value) == 2 and all(isinstance(text, str) for text in value):
        return tuple(value)  # JSON has no tuples
    return str(value) if isinstance(value, str) else value


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, float) and value != value)
