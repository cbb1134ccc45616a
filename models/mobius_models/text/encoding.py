"""Tokenise a text once, and learn which characters each token stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from mobius_models.arrays import Indices
from mobius_models.layout import Span
from mobius_models.text.features import Texts, spaced, trimmed


@dataclass(frozen=True)
class Encoding:
    tensors: dict[str, Indices]
    """The model's arguments, each with an entry for every token."""
    spans: list[Span | None]
    """Each token's characters; None for a separator or white space."""
    full: bool
    """Whether the tokens reach the model's limit, so that text may have been cut."""


def encode(tokenizer: Any, texts: Texts, settings: dict[str, Any]) -> Encoding:
    if getattr(tokenizer, "is_fast", False):
        encoded = tokenizer(*texts, return_offsets_mapping=True, **settings)
        places = zip(encoded.sequence_ids(), encoded.pop("offset_mapping"), strict=True)
        spans = [None if part is None else Span(part, *trimmed(texts[part], *ends)) for part, ends in places]
    else:
        encoded = tokenizer(*texts, return_special_tokens_mask=True, **settings)
        spans = _find_spans(tokenizer, texts, encoded["input_ids"], encoded.pop("special_tokens_mask"))
    return Encoding(
        {name: np.array(values, np.intp) for name, values in encoded.items()},
        [span if span and span.start < span.end else None for span in spans],
        full=len(spans) >= settings.get("max_length", np.inf),
    )


def _find_spans(tokenizer: Any, texts: Texts, ids: list[int], special: list[int]) -> list[Span | None]:
    """For a tokenizer without offsets: tokenise word by word, and line that up with the real tokens."""
    places = np.flatnonzero(np.logical_not(special))
    runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    guesses = [list(_by_word(tokenizer, part, text, len(places))) for part, text in enumerate(texts)]
    if len(runs) != len(texts):  # no separator tells the two texts apart
        runs, guesses = [places], [[token for guess in guesses for token in guess]]
    spans: list[Span | None] = [None] * len(ids)
    for run, guess in zip(runs, guesses, strict=True):
        real, guessed = [ids[place] for place in run], [token for token, _ in guess]
        start = max(len(guess) - len(run), 0) if tokenizer.truncation_side == "left" else 0
        blocks: list[Any] = [("equal", 0, len(run), start, start + len(run))]
        if guessed[start : start + len(run)] != real:
            blocks = SequenceMatcher(None, real, guessed, autojunk=False).get_opcodes()
        for _, first, last, other_first, other_last in blocks:
            for at in range(first, last if guess else first):
                twin = other_first + (at - first) * (other_last - other_first) // (last - first)
                spans[run[at]] = guess[min(twin, len(guess) - 1)][1]
    return spans


def _by_word(tokenizer: Any, part: int, text: str, enough: int) -> Iterator[tuple[int, Span]]:
    done = 0
    for start, end in spaced(text):
        ids = tokenizer(text[done:end], add_special_tokens=False, verbose=False)["input_ids"]
        pieces = [tokenizer.decode([token]) for token in ids]
        yield from zip(ids, _within_word(Span(part, start, end), text[start:end], pieces), strict=True)
        done, enough = end, enough - len(ids)
        if enough < -16 and tokenizer.truncation_side != "left":
            return


def _within_word(span: Span, word: str, pieces: list[str]) -> list[Span]:
    """Each token's own characters where the tokens spell the word; else the whole word for each."""
    spelt = [piece.strip().removeprefix("##").removesuffix("@@") for piece in pieces]
    if "".join(spelt).lower() != word.lower():
        return [span] * len(pieces)
    ends = span.start + np.cumsum([len(piece) for piece in spelt])
    return [Span(span.part, int(end) - len(piece), int(end)) for piece, end in zip(spelt, ends, strict=True)]
