"""Checks of arguments. An error names the parameter, the constraint and the value."""

from collections.abc import Iterable
from numbers import Integral


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r:.60}")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}; got {int(value):,}")
    return int(value)


def one_of(name: str, value: object, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r:.60}")
