"""Which of the model's labels a data set's true label stands for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from math import sqrt
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from mobius_explainer.wording import count, one_line
from mobius_models.scales import find_target

LABELS_LISTED = 6
CLEAR_LEAD = 2.5
"""In standard errors of a sign test: by this much, another matching must fit better than the indices."""


class Matching(NamedTuple):
    labels: dict[str, str]
    """The model's label for each true label whose meaning is known."""
    notes: list[str]


def match_labels(
    rows: Counter[tuple[str, str]],
    class_names: Sequence[str],
    labels: Sequence[str],
    stated: Mapping[str, object] | None = None,
) -> Matching:
    """By name where it can. Anything else is a guess, which is dropped if the predictions speak against it.

    Args:
        rows: how many rows have each (true label, predicted label).
        class_names: what the data set says that its label numbers stand for.
        stated: the user's own matching, by true label or class name.
    """
    values = Counter[str]()
    for (value, _), number in rows.items():
        values[value] += number
    numbers = {value: whole for value in values if (whole := _whole_number(value)) is not None}
    names = {value: str(numbers.get(value, value)) for value in values}
    names |= {value: class_names[i] for value, i in numbers.items() if 0 <= i < len(class_names)}
    matched = {value: label for value, name in names.items() if (label := _by_name(name, labels))}
    if stated is not None:
        meant = {_key(key): labels[find_target(label, labels)] for key, label in stated.items()}
        matched |= {v: label for v in values if (label := meant.get(_key(names[v])) or meant.get(_key(v)))}
    else:
        indices = _by_index(numbers, values, class_names, labels)
        ranks = {} if class_names else _by_rank(numbers, labels)
        guesses = matched, _abbreviated(names, labels) | matched, matched | indices, ranks
        guess = max(guesses, key=lambda guess: sum(values[value] for value in guess))
        usual = guess is guesses[2] and not class_names
        if guess is not matched:
            matched = {} if _contradicted(guess, rows, usual) else guess
    return Matching(matched, _notes(matched, names, values, labels))


def _whole_number(text: str) -> int | None:
    with suppress(ValueError):
        number = float({"true": "1", "false": "0"}.get(text.lower(), text))
        return int(number) if number.is_integer() else None
    return None


def _key(text: str) -> str | int:
    number = _whole_number(text)
    return text.casefold() if number is None else number


def _by_name(name: str, labels: Sequence[str]) -> str | None:
    if _whole_number(name) is not None:  # find_target would take it for an index
        return next((label for label in labels if _key(label) == _key(name)), None)
    for spelling in name, name.replace("_", " "):
        with suppress(ValueError):
            return labels[find_target(spelling, labels)]
    return None


def _abbreviated(names: Mapping[str, str], labels: Sequence[str]) -> dict[str, str]:
    """ "pos" for POSITIVE, or "4" for "4 stars". Not "cat" for one "catamaran" among a thousand labels."""

    def alike(*pair: str) -> bool:
        short, long = sorted((name.casefold() for name in pair), key=len)
        return bool(short and re.match(re.escape(short) + r"(?!\d)", long))

    fitting = {value: [label for label in labels if alike(name, label)] for value, name in names.items()}
    matched = {value: found[0] for value, found in fitting.items() if len(found) == 1}
    return matched if 2 * len(set(matched.values())) >= len(labels) else {}


def _by_index(
    numbers: Mapping[str, int], values: Counter[str], class_names: Sequence[str], labels: Sequence[str]
) -> dict[str, str]:
    # Stars from 1 to 5 are not the indices of five labels, nor are three classes those of two.
    # One stray number, as in a row of totals, does not speak against the rest.
    strays = sum(values[value] for value, i in numbers.items() if i >= len(labels))
    if strays > (0 in numbers.values()) or len(class_names) not in (0, len(labels)):
        return {}
    return {value: labels[i] for value, i in numbers.items() if 0 <= i < len(labels)}


def _by_rank(numbers: Mapping[str, int], labels: Sequence[str]) -> dict[str, str]:
    """−1, 0 and 1 for three labels, or 1 to 5 for five."""
    ranked = sorted(set(numbers.values()))
    evenly = len(ranked) == len(labels) and len(set(np.diff(ranked))) == 1
    return {value: labels[ranked.index(number)] for value, number in numbers.items()} if evenly else {}


def _contradicted(guess: Mapping[str, str], rows: Counter[tuple[str, str]], usual: bool) -> bool:
    """Whether the model would be right more often under another one-to-one matching.

    Indices are the usual way to write labels, so they give way only to a perfect or a clearly better one.
    """
    judged = {pair: number for pair, number in rows.items() if pair[0] in guess}
    right = sum(number for (value, predicted), number in judged.items() if guess[value] == predicted)
    if right == sum(judged.values()):
        return False
    truths = np.unique([guess[value] for value, _ in judged], return_inverse=True)[1]
    predictions = np.unique([predicted for _, predicted in judged], return_inverse=True)[1]
    table = np.zeros((truths.max() + 1, predictions.max() + 1), int)
    np.add.at(table, (truths, predictions), list(judged.values()))
    best = int(table[linear_sum_assignment(table, maximize=True)].sum())
    return best == table.sum() or best - right > usual * CLEAR_LEAD * sqrt(best + right)


def _notes(
    matched: Mapping[str, str], names: Mapping[str, str], values: Counter[str], labels: Sequence[str]
) -> list[str]:
    def listed(items: Iterable[str]) -> str:
        shown = sorted(set(items))
        return one_line(", ".join(shown[:LABELS_LISTED])) + ", …" * (len(shown) > LABELS_LISTED)

    notes = []
    if renamed := [f"{value} is {label}" for value, label in matched.items() if _key(value) != _key(label)]:
        notes.append(f"True labels: {listed(renamed)}.")
    if unknown := [value for value in values if value not in matched]:
        example = one_line(names[unknown[0]])
        notes.append(
            f"Not judged: {count(sum(map(values.__getitem__, unknown)), 'row')} labelled "
            f"{listed(map(names.__getitem__, unknown))}, as the model's labels are {listed(labels)}. "
            f'Say which is which, with --label-map="{example}=LABEL,…" or '
            f'findings(true_labels={{"{example}": "LABEL", …}}).'
        )
    return notes
