"""Which installed fonts can show a text. The user's matplotlib font comes first."""

import unicodedata
import warnings
from collections.abc import Iterable
from functools import cache

from matplotlib.font_manager import FontEntry, FontProperties, findfont, fontManager, get_font
from matplotlib.ft2font import FT2Font

Families = tuple[str, ...]

BUNDLED = "DejaVu Sans"
BOXES = "Last Resort High-Efficiency"
"""Bundled too. Naming it spares the user matplotlib's warning for every missing character."""
CJK_SCRIPTS = ("CJK", "FULLWIDTH", "HALFWIDTH", "HANGUL", "HIRAGANA", "IDEOGRAPHIC", "KATAKANA")


def preferred_families() -> Families:
    name = get_font(findfont(FontProperties())).family_name
    return tuple(dict.fromkeys([name, BUNDLED]))


def families_for(text: str, preferred: Families) -> Families:
    if text.isascii():
        return preferred
    found = [_family_with(character, preferred) for character in dict.fromkeys(text)]
    return tuple(dict.fromkeys([*preferred, *sorted(found, key=BOXES.__eq__)]))


def warn_of_missing(texts: Iterable[str], preferred: Families) -> None:
    """One message for a whole plot."""
    characters = dict.fromkeys("".join(text for text in texts if not text.isascii()))
    missing = [character for character in characters if _family_with(character, preferred) == BOXES]
    if missing:
        fonts = " and ".join(dict.fromkeys(f'"{_noto_family(character)}"' for character in missing))
        warnings.warn(
            f"no installed font has some of these characters, so the plot shows boxes: install {fonts}, "
            "then delete the font list in matplotlib.get_cachedir()",
            stacklevel=2,
        )


@cache
def _family_with(character: str, preferred: Families) -> str:
    if unicodedata.category(character) == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return preferred[0]  # these take no ink
    for family in preferred:
        if get_font(findfont(FontProperties(family=[family]))).get_char_index(ord(character)):
            return family
    candidates = _upright_fonts(_noto_family(character))
    return next((entry.name for entry in candidates if ord(character) in _characters(entry)), BOXES)


@cache
def _upright_fonts(likely: str) -> list[FontEntry]:
    upright = [
        entry
        for entry in fontManager.ttflist
        if entry.style == "normal" and entry.weight in (400, "normal") and entry.name != BOXES
    ]
    return sorted(
        upright, key=lambda e: (not e.name.startswith(likely), "Sans" not in e.name, e.index, e.name)
    )


@cache
def _characters(entry: FontEntry) -> frozenset[int]:
    try:
        return frozenset(FT2Font(entry.fname, face_index=entry.index).get_charmap())
    except OSError:  # uninstalled since matplotlib listed it
        return frozenset()


def _noto_family(character: str) -> str:
    script = unicodedata.name(character, "CJK").replace("-", " ").split()[0]
    if script in CJK_SCRIPTS or "\u3000" <= character <= "\u30ff":
        return "Noto Sans CJK"
    if unicodedata.category(character)[0] in "LM":
        return f"Noto Sans {script.title()}"
    return "Noto Emoji" if character >= "\U0001f000" else "Noto Sans Symbols"
