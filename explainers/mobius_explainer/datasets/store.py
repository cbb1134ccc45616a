"""Where a run keeps its results: in memory, or in a folder from which a killed run goes on."""

import json
import os
import re
import shutil
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import starmap
from pathlib import Path
from typing import Any

lazy from filelock import FileLock, Timeout

from mobius_explainer.files import StrPath, write_atomically

FORMAT, VERSION = "mobius-run", 2
MANIFEST, EXPLANATIONS, ERRORS = "run.json", "explanations.jsonl", "errors.jsonl"
FILES = MANIFEST, EXPLANATIONS, ERRORS
MAX_ROWS = 10_000_000
MISSING = -1


@dataclass
class Manifest:
    """What is known of a run as a whole."""

    settings: dict[str, Any] = field(default_factory=dict)
    rows: int = 0
    skipped: list[int] = field(default_factory=list)
    true_labels: list[str | None] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    """What the data set says that its label numbers stand for."""
    labels: list[str] = field(default_factory=list)
    """The model's."""
    mirrored: bool = False
    """Whether there are two labels, and a term for one is minus that for the other."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The request of a run begun in version 1. It stands in for today's defaults, as `hide` does."""
    hide: str | None = None
    released: bool = False
    """Whether the manifest is still as version 1 wrote it."""


class Store:
    """Each explained row's line of JSON, and each failed row's cause."""

    def __init__(self) -> None:
        self.manifest = Manifest()
        self.errors: dict[int, str] = {}
        self._lines: dict[int, bytes] = {}

    def __contains__(self, row: int) -> bool:
        return row in self._lines

    def __iter__(self) -> Iterator[int]:
        """The explained rows, in order."""
        return iter(sorted(self._lines))

    def read(self, row: int) -> dict[str, Any]:
        return dict(json.loads(self._lines[row]))

    def add(self, row: int, line: bytes) -> None:
        self._lines[row] = line
        self.errors.pop(row, None)

    def fail(self, row: int, cause: str) -> None:
        self.errors[row] = cause

    def save_manifest(self) -> None:
        """Nothing to do in memory."""

    def tidy(self) -> None:
        """Nothing to do in memory."""


class Folder(Store):
    """Lines are appended as they come, and put in the rows' order at the end. Memory holds their offsets."""

    def __init__(self, path: StrPath) -> None:
        super().__init__()
        self.path = Path(path).expanduser().absolute()
        self._offsets = array("q")
        self._end = 0
        """Where the last whole line ends. A kill may have left part of another after it."""
        self._in_order = True
        if (self.path / MANIFEST).exists():
            self._load()
        elif taken := [name for name in (EXPLANATIONS, ERRORS) if (self.path / name).exists()]:
            raise ValueError(f"{self.path} holds {taken[0]} but no {MANIFEST}: choose another folder")

    def _load(self) -> None:
        try:
            saved = json.loads((self.path / MANIFEST).read_bytes())
            kind, version = saved.pop("format"), saved.pop("version")
            if kind != FORMAT or version not in (1, VERSION):
                raise ValueError("another format")
            self.manifest = Manifest(**saved) if version == VERSION else _from_version_1(Manifest(**saved))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ValueError(
                f"{self.path / MANIFEST} is damaged, or not from this release: choose another folder"
            ) from error
        for line, record in _records(self.path / EXPLANATIONS):
            if record is None or record["row"] in self:
                self._in_order = False  # tidying drops the line
            else:
                self._index(record["row"])
            self._end += len(line)
        failed = (record for _, record in _records(self.path / ERRORS) if record)
        self.errors = {r["row"]: str(r.get("error")) for r in failed if r["row"] not in self}

    def _index(self, row: int) -> None:
        self._in_order &= row >= len(self._offsets)
        self._offsets.extend([MISSING] * (row + 1 - len(self._offsets)))
        self._offsets[row] = self._end

    def __contains__(self, row: int) -> bool:
        return row < len(self._offsets) and self._offsets[row] != MISSING

    def __iter__(self) -> Iterator[int]:
        return (row for row, offset in enumerate(self._offsets) if offset != MISSING)

    def read(self, row: int) -> dict[str, Any]:
        with (self.path / EXPLANATIONS).open("rb") as file:
            file.seek(self._offsets[row])
            record = _record(file.readline())
        if record is None or record["row"] != row:
            raise ValueError(f"{self.path} has changed since it was read: call Explanations.load again")
        return record

    def add(self, row: int, line: bytes) -> None:
        with (self.path / EXPLANATIONS).open("ab") as file:
            if file.tell() != self._end:
                file.truncate(self._end)
            file.write(line)
        self._index(row)
        self._end += len(line)
        self.errors.pop(row, None)

    def fail(self, row: int, cause: str) -> None:
        if self.errors.get(row) != cause:
            with (self.path / ERRORS).open("a", encoding="utf-8") as file:
                file.write(_error_line(row, cause))
        super().fail(row, cause)

    def save_manifest(self) -> None:
        saved = {"format": FORMAT, "version": VERSION, **asdict(self.manifest)}
        write_atomically(self.path / MANIFEST, json.dumps(saved) + "\n")

    def tidy(self) -> None:
        """Leave whole lines, one for each row, in the rows' order."""
        lines = self.path / EXPLANATIONS
        with lines.open("ab") as file:
            file.truncate(self._end)
        if not self._in_order:
            offsets, self._offsets, self._end = self._offsets, array("q"), 0
            draft = self.path / f".{EXPLANATIONS}.tmp"
            with lines.open("rb") as old, draft.open("wb") as new:
                shutil.copymode(lines, draft)
                for row, offset in enumerate(offsets):
                    if offset != MISSING:
                        old.seek(offset)
                        self._index(row)
                        self._end += new.write(old.readline())
                new.flush()
                os.fsync(new.fileno())
            draft.replace(lines)
            self._in_order = True
        if self.errors:
            write_atomically(self.path / ERRORS, "".join(starmap(_error_line, sorted(self.errors.items()))))
        else:
            (self.path / ERRORS).unlink(missing_ok=True)


@contextmanager
def open_folder(path: Path) -> Iterator[Folder]:
    """For this run alone. The system lets go of the lock when a run is killed."""
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise OSError(f"another run is writing into {path}: wait for it, or choose another folder") from error
    try:
        yield Folder(path)
    finally:
        lock.release()


def _from_version_1(manifest: Manifest) -> Manifest:
    """A function's digest held for one release of Python, so the stored calls alone must vouch for it."""
    settings = manifest.settings
    model = {key: value for key, value in settings["model"].items() if key == "weights"}
    names = "target", "budget", "method", "weighting", "seed", "target_r2", "max_order", "sparsity", "noise"
    defaults = {name: settings[name] for name in names}
    if not re.fullmatch("[0-9a-f]{16}", str(settings["features"])):  # an array was stored as its digest
        defaults["features"] = settings["features"]
    return replace(manifest, settings=settings | {"model": model}, defaults=defaults, released=True)


def _error_line(row: int, cause: str) -> str:
    return json.dumps({"row": row, "error": cause}) + "\n"


def _records(path: Path) -> Iterator[tuple[bytes, dict[str, Any] | None]]:
    """Each whole line, with its record unless it is damaged."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from ((line, _record(line)) for line in file if line.endswith(b"\n"))


def _record(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, TypeError, KeyError):
        record: dict[str, Any] = json.loads(line)
        if type(record["row"]) is int and 0 <= record["row"] < MAX_ROWS:
            return record
    return None
