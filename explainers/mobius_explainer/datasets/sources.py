"""The records of a file, a folder of images, a Hub data set, or a table in memory, one at a time."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from io import StringIO, TextIOWrapper
from pathlib import Path
from typing import Any

lazy import datasets
lazy import pandas
lazy import pyarrow.parquet
lazy from PIL import Image

from mobius_explainer.datasets.decoding import encoding_of
from mobius_explainer.datasets.records import Columns, matching
from mobius_explainer.datasets.tables import HEADER_WITHIN, read_json, read_lines, read_table

READERS: dict[str, Callable[[Iterator[str], Columns], Iterator[Any]]] = {
    ".csv": read_table,
    ".txt": read_lines,
    **dict.fromkeys((".tsv", ".tab"), partial(read_table, tabs=True)),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
}
COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
SAMPLE_BYTES = 1 << 16
ACCEPTED = "a CSV, TSV, .xlsx, JSON, Parquet or text file, a folder of images, or a data set on the Hub"

type Source = tuple[Callable[[], Iterable[Any]], Mapping[Any, Any]]
"""Records that start again at each call, each a mapping, a bare input or Unreadable; and declared types."""


def open_source(inputs: Any, columns: Columns, split: str | None) -> Source:
    if isinstance(inputs, str | os.PathLike):
        path = Path(inputs).expanduser()
        read = partial(_read_file, path, suffix := path.suffix.lower(), columns, split)
        if path.is_dir():
            if not (images := list(_images(path / (split or "")))):
                raise ValueError(f"the folder {path / (split or '')} holds no images: give {ACCEPTED}")
            return lambda: images, {}
        if path.is_file() and suffix == ".parquet" and next(read(), None):
            return read, datasets.Features.from_arrow_schema(pyarrow.parquet.read_schema(path))
        if path.exists():  # a workbook is slow to read, and is read whole anyway
            return cache(lambda: list(read())) if suffix == ".xlsx" else read, {}
        inputs = _from_hub(inputs)
    if isinstance(inputs, dict) and inputs and all(hasattr(part, "features") for part in inputs.values()):
        inputs = inputs[_choose_split(split, list(inputs))]
    elif split is not None:
        raise ValueError(f"split is for a data set that has splits; got a {type(inputs).__name__}")
    if hasattr(inputs, "cast_column"):
        return _from_dataset(inputs)
    if hasattr(inputs, "itertuples"):
        return lambda: (dict(zip(inputs, row, strict=True)) for row in inputs.itertuples(index=False)), {}
    if isinstance(inputs, Mapping | set | bytes) or not isinstance(inputs, Iterable):
        raise TypeError(f"inputs must be a list, a Dataset, a pandas table, {ACCEPTED}; got {inputs!r:.60}")
    return lambda: inputs, {}


def _read_file(path: Path, suffix: str, columns: Columns, split: str | None) -> Iterator[Any]:
    codec, kind = COMPRESSED.get(suffix), Path(path.stem).suffix.lower() if suffix in COMPRESSED else suffix
    opened: Any = partial(pyarrow.input_stream, path, codec) if codec else partial(path.open, "rb")
    try:
        if suffix == ".xlsx":
            yield from read_table(_sheet_as_csv(path, columns[0], split), columns)
        elif split is not None:
            raise ValueError("split is for a data set that has splits, and this is one file")
        elif suffix == ".parquet":
            with pyarrow.parquet.ParquetFile(path) as file:
                yield from (record for batch in file.iter_batches(64) for record in batch.to_pylist())
        elif kind in READERS:
            with opened() as file, TextIOWrapper(opened(), encoding_of(_sample(file))) as lines:
                yield from READERS[kind](lines, columns)
        else:
            raise ValueError(f"give {ACCEPTED}")
    except Exception as error:  # each library has its own for a damaged file
        raise ValueError(f"cannot read {path}: {error}") from error


def _sample(file: Any) -> bytes:
    """The first block that is not plain ASCII, so that a large file is never in memory whole."""
    block: bytes = file.read(SAMPLE_BYTES)
    while block.isascii() and (following := file.read(SAMPLE_BYTES)):
        block = following
    # A full block is cut where neither UTF-8 nor UTF-16 is in the middle of a character.
    cut = len(block) == SAMPLE_BYTES and re.match(rb"(?s)(?:..)*(?=[^\x80-\xbf\xdc-\xdf][^\xdc-\xdf])", block)
    return cut[0] if cut else block


def _sheet_as_csv(path: Path, column: str | None, split: str | None) -> StringIO:
    """A workbook's splits are its sheets, less those of notes and the like."""
    sheets = pandas.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    named = [name for name, sheet in sheets.items() if matching(column, sheet[:HEADER_WITHIN].values.ravel())]
    return StringIO(sheets[_choose_split(split, named or list(sheets))].to_csv(header=False, index=False))


def is_image(path: Path) -> bool:
    """Photos that need a plug-in count too, so that they fail and are not passed over."""
    suffix = path.suffix.lower()
    return Image.registered_extensions().get(suffix) in Image.OPEN or suffix in (".heic", ".heif")


def _images(folder: Path, *above: Path) -> Iterator[dict[str, Any]]:
    """Links are followed, unless they lead back up. Hidden files and an earlier run's plot are left out."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or (path.name == "findings.png" and (folder / "run.json").exists()):
            continue
        if path.is_dir() and not any(map(path.samefile, (folder, *above))):
            yield from _images(path, folder, *above)
        elif is_image(path) or not path.exists():  # a broken link is a failed row
            yield {"image": path, "label": folder.name if above else None}


def _from_dataset(dataset: Any) -> Source:
    features = dataset.features or {}
    for name, feature in features.items():
        if isinstance(feature, datasets.Image):  # decoded one at a time, so a damaged image is one bad row
            dataset = dataset.cast_column(name, datasets.Image(decode=False))
    if getattr(dataset, "format", {}).get("type") != "custom":
        dataset = dataset.with_format(None)
    return lambda: dataset, features


def _from_hub(given: Any) -> Any:
    """`owner/name`, or `owner/name:configuration`. Streamed, so that a few rows do not fetch a corpus."""
    name, _, configuration = os.fspath(given).partition(":")
    is_name = isinstance(given, str) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)
    if not is_name or name.lower().endswith((*READERS, *COMPRESSED, ".xlsx", ".xls", ".parquet")):
        raise FileNotFoundError(f"there is no file or folder {str(given)!r:.200}: give a list, {ACCEPTED}")
    try:
        return datasets.load_dataset(name, configuration or None, streaming=True)
    except Exception as error:  # the Hub's client has exceptions of its own
        raise OSError(f"{given!r} is no file or folder, and cannot be had from the Hub: {error}") from error


def _choose_split(split: str | None, splits: list[str]) -> str:
    """Held-out rows come first. Many test splits come without their labels."""
    chosen = split or next((name for name in ("validation", "test", "train") if name in splits), splits[0])
    if chosen not in splits:
        raise ValueError(f"split must be one of {', '.join(map(repr, splits))}; got {split!r}")
    return chosen
