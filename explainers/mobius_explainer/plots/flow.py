"""Running text broken into lines, with the place of every word."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from mobius_explainer.passages import Passage, right_to_left
from mobius_explainer.plots.sheet import Sheet, break_lines
from mobius_explainer.wording import LONGEST_NAME, one_line, shortened

MOST_UNREAD = 240
"""Characters of unread text that are drawn. It may be a book."""
PAD = 1.2
LINE_BREAK_TAG = re.compile(r"<br ?/?>", re.IGNORECASE)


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
    sheet: Sheet, passages: Sequence[Passage], marked: Mapping[int, float], width: float, size: float
) -> list[list[Run]]:
    """Lines of runs. `marked` gives the least width of each feature that needs a place of its own."""
    reverse = bool(right_to_left("".join(passage.text for passage in passages)))
    words = _words(sheet, passages, marked, width, size, reverse)
    lines = [_joined(line) for line in break_lines(words, lambda run: (run.space, run.width), width)]
    longest = max((sum(run.space + run.width for run in line) for line in lines), default=0.0)
    return [_place(line, reverse, longest) for line in lines]


def _words(
    sheet: Sheet,
    passages: Sequence[Passage],
    marked: Mapping[int, float],
    width: float,
    size: float,
    reverse: bool,
) -> Iterator[Run]:
    space, gap = sheet.measure(" ", size), 0.0
    for text, feature, unread in passages:
        if unread:
            text = f" [unread:] {shortened(one_line(text), MOST_UNREAD)} "
        elif feature is None:
            text = LINE_BREAK_TAG.sub(" ", text)
        feature = feature if feature in marked else None
        least, pad = (0.0, 0.0) if feature is None else (marked[feature], 2 * PAD)
        least *= len(text) < least / 2  # a longer text is wide enough as it is
        for token in re.findall(
            r"\s+|\S+", shortened(text if text.strip() or not pad else "␣", 4 * LONGEST_NAME)
        ):
            if token.isspace():
                gap = space
                continue
            direction = right_to_left(token)
            reverse = reverse if direction is None else direction
            for word in sheet.split_word(token, width - pad, size):
                yield Run(word, max(sheet.measure(word, size) + pad, least), gap, feature, unread, reverse)
                gap = least = 0.0


def _joined(line: list[Run]) -> list[Run]:
    """Neighbours that look alike become one run, as drawing costs by the run."""
    runs = []
    line[0].space = 0.0
    for _, (first, *others) in groupby(line, lambda run: (run.feature, run.unread, run.reverse)):
        pad = 0 if first.feature is None else 2 * PAD
        text = first.text + "".join(" " * bool(run.space) + run.text for run in others)
        runs.append(
            replace(first, text=text, width=first.width + sum(r.space + r.width - pad for r in others))
        )
    return runs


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
