"""What every reader gives: records, whose columns are found by name."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

type Columns = Sequence[str | None]
"""The names that the user gave: first that of the inputs, which is None by default, then any others."""


@dataclass(frozen=True)
class Unreadable:
    """Stands for a row that could not be read, so that the others still are."""

    cause: str


def matching[Name](wanted: str | None, names: Collection[Name]) -> list[Name]:
    """The names as written, or else in any case and with any padding. The default is text, or else image."""
    forms = (str, lambda name: str(name).strip().casefold())
    for sought, form in product([wanted] if wanted else ["text", "image"], forms):
        if found := [name for name in names if form(name) == form(sought)]:
            return found
    return []


def find_column[Name](wanted: str | None, names: Collection[Name]) -> Name:
    if len(found := matching(wanted, names)) > 1:
        raise ValueError(f"{len(found)} columns are named {wanted or 'text'!r}: rename all but one")
    if not found:
        listed = ", ".join(f"{name!r:.40}" for name in list(names)[:20]) or "no columns"
        hint = "" if wanted else "; choose one with --column or column=, or add a header line"
        raise ValueError(f"there is no column {wanted or 'text'!r} among {listed}{hint}")
    return found[0]
