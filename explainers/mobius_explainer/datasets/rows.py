"""Rows: numbered inputs with their true labels, from any source."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

lazy from PIL import Image, UnidentifiedImageError

from mobius_explainer.datasets.records import Unreadable, find_column, matching
from mobius_explainer.datasets.sources import is_image, open_source
from mobius_explainer.files import digest


@dataclass(frozen=True)
class ImageFile:
    """A file's bytes, which reach a worker that cannot see the file."""

    data: bytes
    name: str


@dataclass(frozen=True)
class Row:
    number: int
    x: Any
    """An input, Unreadable, or None where the row is empty."""
    label: str | None = None
    reference: str | None = None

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
        try:
            return Image.open(BytesIO(x.data)) if isinstance(x, ImageFile) else x
        except UnidentifiedImageError as error:
            raise OSError(f"{x.name or 'the cell'} is not an image that Pillow reads") from error

    def digest(self) -> str:
        """Tells this row's input from another."""
        x = self.loaded().x if self.reference is None else [self.x, self.reference]
        return digest(x.data if isinstance(x, ImageFile) else x)


class Rows:
    """Can be read any number of times. Rows count from 0; a file's blank lines are not rows."""

    def __init__(
        self,
        inputs: Any,
        column: str | None = None,
        pair_column: str | None = None,
        label_column: str | None = None,
        split: str | None = None,
        *,
        reference_column: str | None = None,
    ) -> None:
        columns = [column, *filter(None, (pair_column, label_column, reference_column))]
        self._records, features = open_source(inputs, columns, split)
        self._path = Path(inputs).expanduser() if isinstance(inputs, str | os.PathLike) else Path()

        # The first records settle which columns are meant, so that a wrong name is one error, not many.
        head = [record for record in islice(self._records(), 100) if not isinstance(record, Unreadable)]
        names = dict.fromkeys(name for record in head if isinstance(record, Mapping) for name in record)
        found = {name: find_column(name, names) for name in columns if names or (head and any(columns))}
        self.class_names = list(getattr(features.get(label_column and found.get(label_column)), "names", ()))
        """What the label column's numbers stand for, if the source says."""
        self._columns = column or found.get(None, "text"), pair_column, reference_column
        self._label = label_column
        self.of_images = bool(matching("image", self._columns[:1]))
        self.of_images |= any(self._is_image(self._row(0, record).x) for record in head)

    def __iter__(self) -> Iterator[Row]:
        return (self._row(number, record) for number, record in enumerate(self._records()))

    def paths(self) -> Iterator[Path]:
        """Every file that is read, which no output may replace."""
        images = (Path(row.x) for row in (self if self.of_images else ()) if isinstance(row.x, os.PathLike))
        return filter(Path.is_file, chain([self._path], images))

    def _is_image(self, x: Any) -> bool:
        if isinstance(x, str) and not matching("text", self._columns[:1]):
            return self._beside(x).is_file() and is_image(Path(x))
        return isinstance(x, ImageFile | os.PathLike) or hasattr(x, "getexif")

    def _beside(self, path: str) -> Path:
        return self._path.parent / os.path.expanduser(path.replace("\\", "/"))

    def _row(self, number: int, record: Any) -> Row:
        if not isinstance(record, Mapping):
            return Row(number, _as_input(record))
        try:
            cells = [record[find_column(name, record)] if name else None for name in self._columns]
        except ValueError as error:
            return Row(number, Unreadable(str(error)))
        x, second, reference = map(_as_input, cells)
        if self._columns[2] and x is not None and not isinstance(reference, str):
            x = Unreadable(f"the row has no text in the column {self._columns[2]!r}")
        elif self._columns[1] and (x or second):
            x = (x or "", second or "")
        elif self.of_images and isinstance(x, str):
            x = self._beside(x)
        labels = matching(self._label, record) if self._label else []
        return Row(number, x, as_label(record[labels[0]]) if labels else None, reference)


def as_label(value: Any) -> str | None:
    plain = value.item() if hasattr(value, "item") else value
    return None if _is_empty(plain) else sys.intern(str(plain).strip())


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
