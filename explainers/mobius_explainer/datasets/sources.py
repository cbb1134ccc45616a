"""The records of a file, a folder of images, a Hub data set, or a table in memory, one at a time."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

lazy from datasets import Features, load_dataset
lazy from datasets import Image as ImageFeature
lazy from PIL import Image
lazy from pyarrow import ArrowException, parquet

from mobius_explainer.datasets.records import Unreadable
from mobius_explainer.datasets.tables import read_table

TEXT_FILES = (".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".txt")
ACCEPTED = (
    "a CSV, TSV, JSON Lines, Parquet or text file, a folder of images, or the name of a data set on the Hub"
)
LIKELY_SPLITS = ("validation", "test", "train")
"""Held-out rows come first. Many test splits come without their labels."""


class Source(NamedTuple):
    records: Callable[[], Iterable[Any]]
    """Starts again at each call. A record is a mapping from column names, a bare input, or Unreadable."""
    class_names: Mapping[str, Sequence[str]] = {}
    """For each column of class numbers, what they stand for."""


def open_source(inputs: Any, columns: Sequence[str], split: str | None) -> Source:
    """`columns` are those that a table's header must name."""
    if isinstance(inputs, str | os.PathLike):
        path = Path(inputs).expanduser()
        if not path.exists():
            inputs = _from_hub(inputs, split)
        elif split is not None and path.is_file():
            raise ValueError(f"split is for a data set that has splits, and {path} is one file")
        else:
            return _from_path(path / (split or ""), columns)
    if isinstance(inputs, dict) and inputs and all(hasattr(part, "features") for part in inputs.values()):
        inputs = inputs[_choose_split(split, list(inputs))]
    elif split is not None:
        raise ValueError(f"split is for a data set that has splits; got a {type(inputs).__name__}")
    if hasattr(inputs, "cast_column"):
        return _from_dataset(inputs)
    if hasattr(inputs, "itertuples"):
        return Source(lambda: (dict(zip(inputs, row, strict=True)) for row in inputs.itertuples(index=False)))
    if isinstance(inputs, Mapping | set | bytes) or not isinstance(inputs, Iterable):
        raise TypeError(
            f"inputs must be a list, a datasets.Dataset, a pandas table, {ACCEPTED}; got {inputs!r:.60}"
        )
    return Source(lambda: inputs)


def _from_path(path: Path, columns: Sequence[str]) -> Source:
    suffix = path.suffix.lower()
    if path.is_dir():
        images = _images(path)
        return Source(lambda: ({"image": file, "label": _subfolder(file, path)} for file in images))
    if suffix == ".parquet":
        return _from_parquet(path)
    if suffix not in TEXT_FILES:
        raise ValueError(f"cannot read {path}: give {ACCEPTED}. Save a spreadsheet as CSV UTF-8")
    return Source(lambda: _read_text_file(path, columns))


def _read_text_file(path: Path, columns: Sequence[str]) -> Iterator[Any]:
    suffix = path.suffix.lower()
    try:
        with path.open(encoding="utf-8-sig") as lines:
            if "json" in suffix:
                yield from _read_json(lines)
            elif suffix == ".txt" and not columns:
                yield from filter(None, map(str.strip, lines))
            else:
                yield from read_table(lines, columns)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8: save it again with that encoding (as CSV UTF-8)") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _read_json(lines: Iterator[str]) -> Iterator[Any]:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    if (first := next(filled, None)) is None:
        return
    if re.match(r'\s*\[\s*(\{|$|".*\]\s*$)', first[1]):  # one array, not one value a line
        try:
            yield from json.loads(first[1] + "".join(lines))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is neither one JSON array nor one object a line ({error})") from error
        return
    for number, line in chain([first], filled):
        try:
            yield json.loads(line)
        except (ValueError, RecursionError) as error:
            yield Unreadable(f"line {number} is not JSON ({getattr(error, 'msg', error)})")


def _images(folder: Path) -> list[Path]:
    formats = {suffix for suffix, name in Image.registered_extensions().items() if name in Image.OPEN}
    formats |= {".heic", ".heif"}  # photos that need a plug-in are failures, and not passed over
    found = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in formats and not file.is_dir() and not _passed_over(file, folder)
    )
    if not found:
        raise ValueError(f"the folder {folder} holds no images: give {ACCEPTED}")
    return found


def _passed_over(file: Path, folder: Path) -> bool:
    """Hidden files, and the plot of an earlier run."""
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return hidden or (file.name == "findings.png" and file.with_name("run.json").exists())


def _subfolder(file: Path, folder: Path) -> str | None:
    return None if file.parent == folder else file.parent.name


def _from_parquet(path: Path) -> Source:
    def records() -> Iterator[Any]:
        with parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(batch_size=64):
                yield from batch.to_pylist()

    try:
        return Source(records, _class_names(Features.from_arrow_schema(parquet.read_schema(path))))
    except ArrowException as error:
        raise ValueError(f"{path} is damaged, or not a Parquet file: {error}") from error


def _from_dataset(dataset: Any) -> Source:
    features = dataset.features or {}
    for name, feature in features.items():
        if isinstance(feature, ImageFeature):  # decoded one at a time, so that a damaged image is one bad row
            dataset = dataset.cast_column(name, ImageFeature(decode=False))
    if getattr(dataset, "format", {}).get("type") != "custom":
        dataset = dataset.with_format(None)
    return Source(lambda: dataset, _class_names(features))


def _class_names(features: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    return {name: feature.names for name, feature in features.items() if hasattr(feature, "names")}


def _from_hub(given: Any, split: str | None) -> Any:
    """`owner/name`, or `owner/name:configuration`."""
    name, _, configuration = os.fspath(given).partition(":")
    is_name = isinstance(given, str) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)
    if not is_name or name.lower().endswith((*TEXT_FILES, ".parquet", ".xlsx")):
        raise FileNotFoundError(
            f"there is no file or folder {os.fspath(given)!r:.200}: give a list of inputs, {ACCEPTED}"
        )
    try:
        # Streamed, so that explaining a few rows does not fetch a whole corpus.
        return load_dataset(name, configuration or None, streaming=True)
    except Exception as error:  # the Hub's client has exceptions of its own
        raise OSError(f"{given!r} is no file or folder, and cannot be had from the Hub: {error}") from error


def _choose_split(split: str | None, splits: list[str]) -> str:
    chosen = split or next((name for name in LIKELY_SPLITS if name in splits), splits[0])
    if chosen not in splits:
        raise ValueError(f"split must be one of {', '.join(map(repr, splits))}; got {split!r}")
    return chosen
