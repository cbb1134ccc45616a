"""Which of the model's labels a data set's true label stands for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from mobius_models.scales import find_target


def match_labels(given: Iterable[str], class_names: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """By name where it can, and by index only where nothing speaks against it. Others are left out."""
    values = Counter(given)
    numbers = {value: number for value in values if (number := _whole_number(value)) is not None}
    names = {value: str(numbers.get(value, value)) for value in values}
    if class_names:
        names |= {value: class_names[i] for value, i in numbers.items() if 0 <= i < len(class_names)}
    matched = {
        value: label
        for value in values
        if (label := _by_name(value, labels) or _by_name(names[value], labels)) is not None
    }
    # Stars from 1 to 5 are not the indices of five labels, nor are three classes those of two.
    # One stray number, as in a row of totals, does not speak against the rest.
    strays = sum(values[value] for value, i in numbers.items() if i >= len(labels))
    indices = strays <= (0 in numbers.values()) and len(class_names) in (0, len(labels))
    if indices and not matched.keys() & numbers.keys():
        matched |= {value: labels[i] for value, i in numbers.items() if 0 <= i < len(labels)}
    return matched


def _whole_number(text: str) -> int | None:
    with suppress(ValueError):
        number = float({"true": "1", "false": "0"}.get(text.lower(), text))
        return int(number) if number.is_integer() else None
    return None


def _by_name(name: str, labels: Sequence[str]) -> str | None:
    if name.isdecimal():  # find_target would take it for an index
        return name if name in labels else None
    for spelling in name, name.replace("_", " "):
        with suppress(ValueError):
            return labels[find_target(spelling, labels)]
    return None
