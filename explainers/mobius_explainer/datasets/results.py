"""Explanations: the results of many rows."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import overload

from mobius_explainer.breakdown import MAX_DISPLAY
from mobius_explainer.datasets.store import MANIFEST, Folder, Store
from mobius_explainer.explanation import Explanation
from mobius_explainer.files import StrPath
from mobius_explainer.wording import count
lazy from mobius_explainer.datasets.findings import Findings
lazy from mobius_explainer.datasets.tally import gather


class Explanations(Sequence[Explanation | None]):
    """One entry for each row, so that it lines up with the inputs: None where a row was empty or failed.

    An explanation is read from the run's store each time that it is asked for.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    @classmethod
    def load(cls, folder: StrPath) -> Explanations:
        """What a run has written, finished or not. It needs no model."""
        if not (Path(folder).expanduser() / MANIFEST).is_file():
            raise FileNotFoundError(f"{folder} is not the folder of a run: it holds no {MANIFEST}")
        return cls(Folder(folder))

    def __len__(self) -> int:
        return self._store.manifest.rows

    @overload
    def __getitem__(self, index: int) -> Explanation | None: ...

    @overload
    def __getitem__(self, index: slice) -> list[Explanation | None]: ...

    def __getitem__(self, index: int | slice) -> Explanation | list[Explanation | None] | None:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no row {index} among {count(len(self), 'row')}")
        row = range(len(self))[index]
        return Explanation.from_dict(self._store.read(row)) if row in self._store else None

    def items(self) -> Iterator[tuple[int, Explanation]]:
        """The explained rows, each with its number."""
        return ((row, explanation) for row, explanation in enumerate(self) if explanation is not None)

    @property
    def explained(self) -> int:
        return sum(row < len(self) for row in self._store)

    @property
    def errors(self) -> dict[int, str]:
        """Each row that failed, with the cause."""
        return dict(sorted(self._store.errors.items()))

    @property
    def skipped(self) -> list[int]:
        """The rows that were empty."""
        return list(self._store.manifest.skipped)

    def findings(
        self,
        target: str | int | None = None,
        true_labels: Iterable[object] | None = None,
        terms: int = MAX_DISPLAY,
    ) -> Findings:
        """What the model has learned, from the terms that each row's plots would draw.

        Args:
            target: the label toward which effects are signed. By default the last of two.
            true_labels: a name or an index for each row. By default those of the run's `label_column`.
                A dict says which of the model's labels each value of that column stands for.
            terms: how many terms of each row are counted.
        """
        return gather(self, self._store.manifest, target, true_labels, terms)

    def __repr__(self) -> str:
        pending = len(self) - self.explained - len(self.errors) - len(self.skipped)
        kinds = {"failed": len(self.errors), "empty": len(self.skipped), "still to do": pending}
        others = "".join(f", {number:,} {kind}" for kind, number in kinds.items() if number)
        return f"{count(len(self), 'row')}: {self.explained:,} explained{others}"
