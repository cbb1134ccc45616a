"""Cut a text into features: words, sentences, characters, or the user's spans."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from operator import index
from typing import Any

import numpy as np

from mobius_models.arrays import Floats
from mobius_models.layout import Span

MAX_FEATURES = 4096
MAX_CHARACTERS = 2_000_000

Texts = tuple[str, ...]

_UNSPACED = (
    "\u0e01-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"  # Thai, Lao, Myanmar, Khmer
    "\u3041-\u3096\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # hiragana, Han
)
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
_KATAKANA = re.compile("[\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9f]")
_ASIAN = re.compile(f"{_UNSPACED_LETTER.pattern}|{_KATAKANA.pattern}")
_SENTENCE_END = re.compile(
    r"""(?<![.!?…؟।])[.!?…؟।]+["'”’»)\]]*(?:(?:<br ?/?>)+|(?=\s))|[。！？]+[」』”’）]*|\n"""
)
_BREAK_TAG = re.compile(r"<(?:[bh]r ?/?|/?(?:p|div|li|ul|ol))>", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ABBREVIATION = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|Jr|Sr|vs|[A-HJ-Z])|\b[a-zA-Z]\.[a-zA-Z])\.$")


def as_texts(x: Any) -> Texts:
    texts = x if isinstance(x, tuple) and len(x) == 2 else (x,)
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"the input must be a text or a (text, text) pair; got {x!r:.60}")
    for text in texts:
        if not text.strip():
            raise ValueError(f"the text is empty: it must have at least one word; got {x!r:.60}")
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"a text can have at most {MAX_CHARACTERS:,} characters; got {len(text):,}")
        if half := _SURROGATE.search(text):
            raise ValueError(
                f"the text must be valid Unicode; got the lone surrogate {half.group()!a} at character "
                f"{half.start():,}, which is left by cutting an emoji in two or by reading another encoding"
            )
    return texts


def words(text: str) -> Iterator[tuple[int, int]]:
    """What stands between spaces and HTML's line breaks."""
    return spaced(_BREAK_TAG.sub(lambda tag: " " * len(tag.group()), text))


def characters(text: str) -> Iterator[tuple[int, int]]:
    """Each character that is not a space, with its marks."""
    clusters: Iterator[Any] = unicodedata.iter_graphemes(text)
    return ((each.start, each.end) for each in clusters if str(each).strip())


def spaced(text: str) -> Iterator[tuple[int, int]]:
    """What stands between spaces. In scripts without spaces, each character, with its marks."""
    for match in re.finditer(r"\S+", text):
        cuts = _cuts_without_spaces(match.group()) if _ASIAN.search(match.group()) else ()
        yield from pairwise([match.start(), *(match.start() + cut for cut in cuts), match.end()])


def _cuts_without_spaces(run: str) -> Iterator[int]:
    last, opened = "", None
    for at, character in enumerate(run):
        category = unicodedata.category(character)
        if category in ("Ps", "Pi") and opened is None:
            opened = at  # an opening bracket or quote goes with what follows
        if category[0] in "LN":
            script = "alone" if _UNSPACED_LETTER.match(character) else "other"
            script = "katakana" if _KATAKANA.match(character) else script
            if last and (script != last or script == "alone"):
                yield at if opened is None else opened
            last, opened = script, None


def sentences(text: str) -> Iterator[tuple[int, int]]:
    cuts = [0]
    for match in _SENTENCE_END.finditer(text):
        if not _ABBREVIATION.search(text, max(match.end() - 6, 0), match.end()) or match.group() == "\n":
            cuts.append(match.end())
    for start, end in pairwise([*cuts, len(text)]):
        start, end = trimmed(text, start, end)
        if start < end:
            yield start, end


SPLITTERS: dict[str, Callable[[str], Iterable[tuple[int, int]]]] = {
    "words": words,
    "sentences": sentences,
    "characters": characters,
}


def trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    """The range without the white space at its ends."""
    piece = text[start:end].lstrip()
    start = min(end, len(text)) - len(piece)
    return start, start + len(piece.rstrip())


def split(texts: Texts, features: Any) -> list[Span]:
    """The spans that `features` names or lists."""
    if features is None or (isinstance(features, str) and features in SPLITTERS):
        splitter = SPLITTERS[features or "words"]
        return [Span(part, *ends) for part, text in enumerate(texts) for ends in splitter(text)]
    try:
        spans = _listed(features, len(texts))
    except TypeError:
        raise ValueError(
            f"features of a text must be {', '.join(map(repr, SPLITTERS))}, 'tokens' or a list of character "
            f"spans, (start, end) or for a pair (part, start, end); got {features!r:.60}"
        ) from None
    for part, start, end in spans:
        if not (0 <= part < len(texts) and 0 <= start < end <= len(texts[part])):
            raise ValueError(f"the span ({start}, {end}) must be a non-empty range within text {part}")
    for first, second in pairwise(sorted(spans)):
        if first.part == second.part and second.start < first.end:
            raise ValueError(f"spans must not overlap; got {first[1:]} and {second[1:]}")
    return spans


def _listed(features: Any, parts: int) -> list[Span]:
    if isinstance(features, str):
        raise TypeError
    rows = (tuple(map(index, span)) for span in features)
    return [Span(0, *row) if (len(row), parts) == (2, 1) else Span(*row) for row in rows]


def check_count(spans: Sequence[Span]) -> None:
    if not spans:
        raise ValueError("there is nothing to explain: no feature lies in the text that the model reads")
    if len(spans) > MAX_FEATURES:
        raise ValueError(
            f"a text can have at most {MAX_FEATURES:,} features; got {len(spans):,}. "
            'Use features="sentences", or spans'
        )


def reading_order(spans: Sequence[Span]) -> Floats:
    """Each span's rank in the text."""
    return np.argsort(sorted(range(len(spans)), key=spans.__getitem__)).astype(float)
