"""How features and numbers are written, the same in the table, the plots and the report."""

import re
from collections import Counter
from collections.abc import Iterable
from math import floor, log10

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
# Controls, direction overrides and lone surrogates would act on a terminal or a page instead of showing.
UNSHOWABLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def showable(text: str) -> str:
    """The text with the same length, and a visible stand-in for each character that cannot be shown."""
    return UNSHOWABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return " ".join(showable(text).split())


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


def typeset(number: str) -> str:
    return number.replace("-", "−")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def r2_text(r2: float) -> str:
    """Rounded, but never up to a perfect fit."""
    return f"{r2:z.2f}" if r2 < 0.995 or r2 > 1 - 1e-9 else f"{floor(r2 * 1000) / 1000:.3f}"
