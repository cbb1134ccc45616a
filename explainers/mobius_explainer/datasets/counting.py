"""Which of a row's terms count in the findings, and with what sign."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from mobius_explainer.breakdown import Breakdown, break_down
from mobius_explainer.result import Result
from mobius_explainer.rows import Row
from mobius_models.layout import TextLayout


class Counted(NamedTuple):
    shown: Breakdown
    terms: list[Row]
    """Largest first. A positive one raises `toward`."""
    toward: str
    sign: int
    """−1 where the row itself explains the other of two labels."""


@dataclass(frozen=True)
class Counting:
    toward: str | None
    """None where each row keeps its own direction."""
    mirrored: bool
    most_terms: int

    def of(self, result: Result) -> Counted | None:
        """None for a row whose terms say nothing about `toward`."""
        sign = 1 if self.toward in (None, result.target) else -1
        if sign < 0 and not self.mirrored:
            return None
        shown = break_down(result, self.most_terms)
        terms = [term for term in shown.terms if term.settled]
        if isinstance(result.layout, TextLayout) and result.layout.replacements:
            # An audit's means must take in the rows where a swap does little or nothing.
            swaps = [Row(name, result.drawn.terms.get((i,), 0.0), (i,)) for i, name in enumerate(shown.names)]
            terms = sorted([term for term in terms if term.kind] + swaps, key=lambda term: -abs(term.value))
        signed = [replace(term, value=sign * term.value + 0.0, interval=None) for term in terms]
        own = "the answer" if result.request.answer is True else result.target
        return Counted(shown, signed, self.toward or own, sign)
