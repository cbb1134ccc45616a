"""The calls of attempts that failed, kept so that the next try pays for none twice."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from mobius_explainer.files import write_atomically

type Paid = dict[bytes, NDArray[Any]]
"""An oracle's `paid`: the model's outputs on each masked input."""

FOLDER = ".paid-calls"
MOST_ATTEMPTS = 1000
MOST_BYTES = 1 << 28
"""Past either limit, the oldest attempts are dropped. The newest is always kept."""


class PaidCalls:
    """In a hidden subfolder of `folder`, or in memory where there is none or it cannot be written."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder and folder.absolute()
        self._held: dict[str, bytes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PaidCalls, (self.folder,)

    def __bool__(self) -> bool:
        return bool(self._held) or (self.folder is not None and (self.folder / FOLDER).is_dir())

    def read(self, name: str, paid: Sequence[Paid]) -> bool:
        """Fill each model's `paid` with what was kept under this name. False if nothing was."""
        with suppress(OSError, ValueError, LookupError, EOFError, BadZipFile):  # missing or damaged
            if name in self._held or self.folder is None:
                _unpack(self._held[name], paid)
            else:
                _unpack((self.folder / FOLDER / f"{name}.npz").read_bytes(), paid)
            return True
        return False

    def write(self, name: str, paid: Sequence[Paid]) -> None:
        self._held.pop(name, None)
        self._held[name] = packed = _packed(paid)
        for old in _excess([(each, len(data)) for each, data in self._held.copy().items()]):
            self._held.pop(old, None)
        if self.folder is None:
            return
        with suppress(OSError):
            (self.folder / FOLDER).mkdir(exist_ok=True)
            write_atomically(self.folder / FOLDER / f"{name}.npz", packed)
            self._held.pop(name, None)
            files = sorted((self.folder / FOLDER).glob("*.npz"), key=lambda file: file.stat().st_mtime_ns)
            for old in _excess([(file.stem, file.stat().st_size) for file in files]):
                self.drop(old)

    def drop(self, name: str) -> None:
        self._held.pop(name, None)
        if self.folder:
            with suppress(OSError):
                (self.folder / FOLDER / f"{name}.npz").unlink()
                (self.folder / FOLDER).rmdir()


def _excess(sizes: list[tuple[str, int]]) -> list[str]:
    """Of attempts listed oldest first, those past the limits."""
    totals = np.cumsum([size for _, size in reversed(sizes)])
    kept = int(np.clip(np.searchsorted(totals, MOST_BYTES, "right"), 1, MOST_ATTEMPTS))
    return [name for name, _ in sizes[:-kept]]


def _packed(paid: Sequence[Paid]) -> bytes:
    """An .npz file without pickles. Entries of one shape share an array, since there may be millions."""
    groups: dict[tuple[Any, ...], list[tuple[bytes, NDArray[Any]]]] = defaultdict(list)
    for model, calls in enumerate(paid):
        for key, value in calls.items():
            groups[model, len(key), value.shape, value.dtype].append((key, value))
    arrays = {}
    for group, ((model, length, *_), entries) in enumerate(groups.items()):
        keys, values = zip(*entries, strict=True)
        arrays[f"keys {model} {group}"] = np.frombuffer(b"".join(keys), np.uint8).reshape(len(keys), length)
        arrays[f"values {model} {group}"] = np.array(values)
    file = BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def _unpack(packed: bytes, paid: Sequence[Paid]) -> None:
    with np.load(BytesIO(packed), allow_pickle=False) as arrays:
        for name in arrays:
            kind, model, group = name.split()
            if kind == "keys":
                values = arrays[f"values {model} {group}"]
                paid[int(model)].update(zip(map(bytes, arrays[name]), values, strict=True))
