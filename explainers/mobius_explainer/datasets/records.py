"""What every reader gives: records, whose columns are found by name."""

from collections.abc import Iterable
from dataclasses import dataclass

NAMES_LISTED = 20


@dataclass(frozen=True)
class Unreadable:
    """Stands for a row that could not be read, so that the others still are."""

    cause: str


def folded(name: object) -> str:
    return str(name).strip().casefold()


def find_column(wanted: str, names: Iterable[object]) -> int | None:
    """The place of a column, named as written, or else in any case and with any padding."""
    written = [str(name) for name in names]
    for form in (str, folded):
        places = [place for place, name in enumerate(written) if form(name) == form(wanted)]
        if len(places) > 1:
            raise ValueError(f"{len(places)} columns are named {wanted!r}: rename all but one")
        if places:
            return places[0]
    return None


def no_column(wanted: str, names: Iterable[object]) -> str:
    listed = ", ".join(f"{name!r:.40}" for name in list(names)[:NAMES_LISTED])
    return f"there is no column {wanted!r} among {listed or 'no columns'}"
