"""Running text broken into lines, with the place of every word."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from mobius_explainer.passages import Passage, passages, right_to_left
from mobius_explainer.plots.sheet import Sheet
from mobius_models.layout import TextLayout

MOST_UNREAD = 240
"""Characters of unread text that are drawn. It may be a book."""
CHIP_PAD = 2.5


@dataclass(slots=True)
class Run:
    """Words that are drawn as one."""

    text: str
    width: float
    space: float
    """What parts it from the run read before it."""
    feature: int | None
    """Set only where the feature is marked."""
    unread: bool
    reverse: bool
    x: float = 0.0

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


def flow(
    sheet: Sheet, layout: TextLayout, marked: Mapping[int, float], width: float, size: float
) -> list[list[Run]]:
    """Lines of runs; an empty line parts a pair. `marked` gives the least width of each marked feature."""
    lines: list[list[Run]] = []
    for part in passages(layout):
        reverse = bool(right_to_left("".join(passage.text for passage in part)))
        broken = _break_lines(list(_words(sheet, part, marked, width, size, reverse)), width)
        longest = max((sum(run.space + run.width for run in line) for line in broken), default=0.0)
        lines += [[]] * bool(lines) + [_place(line, reverse, longest) for line in broken]
    return lines


def _words(
    sheet: Sheet, part: list[Passage], marked: Mapping[int, float], width: float, size: float, reverse: bool
) -> Iterator[Run | None]:
    """A run for each word, and None for each line break."""
    space, gap, last = sheet.measure(" ", size), 0.0, reverse
    for passage in part:
        feature = passage.feature if passage.feature in marked else None
        text = _shortened(passage.text) if passage.unread else passage.text
        least = 0.0
        if feature is not None:
            least, text = marked[feature], text if text.strip() else "␣"
        for token in re.findall(r"\s+|\S+", text):
            if token.isspace():
                gap = space
                if "\n" in token:
                    yield None
                continue
            direction = right_to_left(token)
            last = last if direction is None else direction
            for word in sheet.split_word(token, width - 4 * CHIP_PAD, size):
                needed = sheet.measure(word, size) + (0 if feature is None else 2 * CHIP_PAD)
                yield Run(word, max(needed, least), gap, feature, passage.unread, last)
                gap = least = 0.0


def _shortened(unread: str) -> str:
    head = " ".join(unread.split())
    if len(head) > MOST_UNREAD:
        head = head[:MOST_UNREAD].rsplit(maxsplit=1)[0] + " […]"
    return f" [unread:] {head} "


def _break_lines(words: list[Run | None], width: float) -> list[list[Run]]:
    """Fill lines, joining neighbours that look alike, as drawing costs by the run."""
    lines: list[list[Run]] = [[]]
    used = 0.0
    for word in words:
        if word is None or used + word.space + word.width > width:
            lines.append([])
            used = 0.0
        if word is None:
            continue
        line = lines[-1]
        word.space *= bool(line)
        used += word.space + word.width
        if line and (line[-1].feature, line[-1].unread, line[-1].reverse) == (
            word.feature,
            word.unread,
            word.reverse,
        ):
            line[-1].text += " " * bool(word.space) + word.text
            line[-1].width += word.space + word.width - (0 if word.feature is None else 2 * CHIP_PAD)
            used -= 0 if word.feature is None else 2 * CHIP_PAD
        else:
            line.append(word)
    return [line for line in lines if line]


def _place(line: list[Run], reverse: bool, width: float) -> list[Run]:
    """Give each run its x. A stretch against the paragraph's direction keeps its own order."""
    x = 0.0
    for direction, members in groupby(line, lambda run: run.reverse):
        stretch = list(members)
        start = x + stretch[0].space
        for run in stretch:
            run.x = x + run.space
            x = run.x + run.width
        if direction != reverse:
            for run in stretch:
                run.x = start + x - run.x - run.width
    if reverse:
        for run in line:
            run.x = width - run.x - run.width
    return line
