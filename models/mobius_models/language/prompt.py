"""A prompt with a place for the text, and the spellings of its labels."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from mobius_models.text.features import Texts

_PLACES = re.compile(r"\{text\}|\{text_pair\}")


@dataclass(frozen=True)
class Prompt:
    """`{text}` stands for the text, and `{text_pair}` for the second of a pair. Other braces are text."""

    template: str

    def __post_init__(self) -> None:
        if not isinstance(self.template, str):
            raise TypeError(f"prompt must be a string that holds {{text}}; got {self.template!r:.60}")
        if "{text}" not in self.template:
            raise ValueError(f"prompt must hold {{text}}, where the text goes; got {self.template!r:.80}")

    def check(self, texts: Texts) -> None:
        if len(texts) == 2 and "{text_pair}" not in self.template:
            raise ValueError("for a pair of texts, the prompt must hold {text_pair}, where the second goes")
        if len(texts) == 1 and "{text_pair}" in self.template:
            raise ValueError("the prompt holds {text_pair}, so the input must be a (text, text) pair")

    def fill(self, x: str | Texts, escape: Callable[[str], str]) -> str:
        texts = [escape(text) for text in ((x,) if isinstance(x, str) else x)]
        return _PLACES.sub(lambda place: texts[place.group() == "{text_pair}"], self.template)


def interrupt(markup: re.Pattern[str], mark: str, text: str) -> str:
    """The text with `mark` inside each piece of markup, so that no tokenizer finds a special token there.

    It goes before the first letter, where tokenizers split ordinary text anyway.
    """

    def broken(match: re.Match[str]) -> str:
        token = match.group()
        cut = next((at for at in range(1, len(token)) if token[at].isalnum()), 1)
        return token[:cut] + mark + token[cut:]

    return markup.sub(broken, text)


def spell[T: Hashable](labels: Sequence[str], encode: Callable[[str], T | None]) -> list[list[T]]:
    """Each label's distinct spellings, as `encode` writes them. It gives None for one that it cannot."""
    owners: dict[T, int] = {}
    for index, label in enumerate(labels):
        spellings = [spelling for spelling in map(encode, _spellings(label)) if spelling]
        if not spellings:
            raise ValueError(f"the model cannot write the label {label!r}: choose another word for it")
        for spelling in spellings:
            if (owner := owners.setdefault(spelling, index)) != index:
                raise ValueError(
                    f"the labels {labels[owner]!r} and {label!r} cannot be told apart: a label counts with "
                    "or without a capital or a leading space"
                )
    return [[each for each, owner in owners.items() if owner == index] for index in range(len(labels))]


def _spellings(label: str) -> Iterable[str]:
    word = label.strip()
    forms = (word, word[0].upper() + word[1:]) if word else ()
    return (space + form for form in forms for space in ("", " "))
