"""The places where two texts differ, from a weighted edit distance (Wagner and Fischer, 1974)."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

import numpy as np

from mobius_models.layout import PUNCTUATION
from mobius_models.text.features import SPLITTERS

Range = tuple[int, int]

MAX_PIECES = 10_000
"""From the first difference to the last. Lining two texts up takes a byte for each pair of pieces."""
INSERTION, SWAP = 5, 7
"""The costs of edits. With these, "his son and her aunt" against "her aunt and his son" is two swaps."""

_SWAPPED, _DELETED, _INSERTED = range(3)
_POSSESSIVES = ("'s", "’s")


def differences(text: str, reference: str, unit: str) -> list[tuple[Range, Range]]:
    """Each stretch of `text` between two pieces that both texts share, with the stretch of `reference`.

    The stretches include white space, so replacing them all turns one text into the other exactly.
    """
    ours, theirs = list(_pieces(text, unit)), list(_pieces(reference, unit))
    shared = _matches([text[slice(*r)] for r in ours], [reference[slice(*r)] for r in theirs])
    anchors = [
        ((0, 0), (0, 0)),
        *((ours[i], theirs[j]) for i, j in shared),
        ((len(text), 0), (len(reference), 0)),
    ]
    gaps = (((a[1], b[0]), (c[1], d[0])) for (a, c), (b, d) in pairwise(anchors))
    return [(own, other) for own, other in gaps if text[slice(*own)] != reference[slice(*other)]]


def _pieces(text: str, unit: str) -> Iterator[Range]:
    """Punctuation and a possessive ending stand apart from their word, so that a name is only the name."""
    for start, end in SPLITTERS[unit](text):
        if unit != "words":
            yield start, end
            continue
        first = end - len(text[start:end].lstrip(PUNCTUATION))
        last = first + len(text[first:end].rstrip(PUNCTUATION))
        stem = last - 2 if text.endswith(_POSSESSIVES, first, last) else last
        yield from pairwise(sorted({*range(start, first + 1), stem, *range(last, end + 1)}))


def _matches(ours: Sequence[str], theirs: Sequence[str]) -> list[tuple[int, int]]:
    """The indices of the pieces that the cheapest edit leaves as they are."""
    head = _common_start(ours, theirs)
    tail = _common_start(ours[head:][::-1], theirs[head:][::-1])
    middle = _align(ours[head : len(ours) - tail], theirs[head : len(theirs) - tail])
    return [
        *((i, i) for i in range(head)),
        *((head + i, head + j) for i, j in middle),
        *((len(ours) - back, len(theirs) - back) for back in range(tail, 0, -1)),
    ]


def _common_start(ours: Sequence[str], theirs: Sequence[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, ours, theirs, strict=False)))


def _align(ours: Sequence[str], theirs: Sequence[str]) -> list[tuple[int, int]]:
    if len(ours) * len(theirs) > MAX_PIECES**2:
        raise ValueError(
            f"the input and its reference can have about {MAX_PIECES:,} words or characters from their first "
            f'difference to their last; got {max(len(ours), len(theirs)):,}. Use features="sentences"'
        )
    codes = {piece: code for code, piece in enumerate(theirs)}
    their_codes = np.array([codes[piece] for piece in theirs])
    costs = ramp = INSERTION * np.arange(len(theirs) + 1)
    moves = np.empty((len(ours), len(theirs)), np.uint8)
    for i, piece in enumerate(ours):
        swapped, deleted = costs[:-1] + SWAP * (their_codes != codes.get(piece, -1)), costs + INSERTION
        # A running minimum takes the place of the loop over insertions.
        costs = np.minimum.accumulate(np.r_[deleted[0], np.minimum(swapped, deleted[1:])] - ramp) + ramp
        moves[i] = np.where(
            costs[1:] == swapped, _SWAPPED, np.where(costs[1:] == deleted[1:], _DELETED, _INSERTED)
        )
    matches, i, j = [], len(ours) - 1, len(theirs) - 1
    while i >= 0 and j >= 0:
        move = int(moves[i, j])
        if move == _SWAPPED and ours[i] == theirs[j]:
            matches.append((i, j))
        i, j = i - (move != _INSERTED), j - (move != _DELETED)
    return matches[::-1]
