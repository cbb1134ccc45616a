"""How features and numbers are written, the same in the table, the plots and the report."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import floor, log10

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
# Controls and direction overrides would act on a terminal or a page instead of showing. Lone surrogates,
# U+FFFE and U+FFFF cannot be written in XML.
UNSHOWABLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
LONGEST_NAME, LONGEST_MENTION = 600, 48
"""The characters of a feature that a row, and a sentence about it, may take."""
ENDLESS_WORD = re.compile(r"(\S{40})\S{261,}")
"""Past 300 characters, it is no word that anyone reads to the end."""


def showable(text: str) -> str:
    """The text with the same length, and a visible stand-in for each character that cannot be shown."""
    return UNSHOWABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return " ".join(showable(text).split())


def shortened(text: str, most: int) -> str:
    """At most about this many characters, cut after a word where there is one to cut after."""
    text = ENDLESS_WORD.sub(r"\1…", text)
    if len(text) <= most:
        return text
    head, _, _ = text[: most + 1].rpartition(" ")
    return (head if 2 * len(head) > most else text[:most]) + "…"


def first_name(label: str) -> str:
    """Of a label that lists its synonyms, as "tabby, tabby cat" does."""
    return shortened(one_line(label).partition(", ")[0], LONGEST_MENTION)


def distinct_names(labels: Iterable[str]) -> list[str]:
    """Each label on one line. One that occurs more than once gets its occurrence: bad₁, bad₂."""
    names = [one_line(label) or "␣" for label in labels]
    totals, seen = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        if totals[name] > 1:
            seen[name] += 1
            names[index] = name + str(seen[name]).translate(SUBSCRIPTS)
    return names


def number_format(size: float) -> str:
    """A format that shows values of about this size to three figures or so, with their sign."""
    if size == 0:
        return "+z.2f"
    return f"+z.{max(2, 2 - floor(log10(size)))}f" if 1e-4 <= size < 1e7 else "+z.2e"


def typeset(text: str) -> str:
    """With true minus signs. Hyphens in words stay as they are."""
    return re.sub(r"(?:(?<![^\s(])|(?<=\de))-(?=\d)", "−", text)


def percent(probability: float) -> str:
    """Rounded, but never to a certainty that the model does not have."""
    if 0 < probability < 0.001:
        return "under 0.1%"
    if 0.99 < probability < 1:
        return f"{min(probability, 0.999):.1%}"
    return f"{probability:.{1 if 0 < probability < 0.01 else 0}%}"


def listed(items: Sequence[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def r2_text(r2: float) -> str:
    """Rounded, but never up to a perfect fit."""
    return f"{r2:z.2f}" if r2 < 0.995 or r2 > 1 - 1e-9 else f"{floor(r2 * 1000) / 1000:.3f}"
