"""What every view shows: a constant, a few terms and a remainder that add up to the prediction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mobius_explainer.wording import count, distinct_names, number_format, one_line, r2_text
from mobius_models.layout import Layout, TextLayout
from sparse_mobius import Spectrum
from sparse_mobius.arrays import Term
from sparse_mobius.scores import RELATIVE_TOLERANCE

if TYPE_CHECKING:
    from mobius_explainer.explanation import Explanation

MAX_DISPLAY = 10
"""One default for all views, since a summary's values depend on how many terms it has."""
DISPLAY_LIMIT = 300
TRUE_TERMS_UP_TO = 8
"""With more features than this, the largest true terms cancel one another and mislead."""
LEVEL = 0.9
UNSETTLED_MARK = "?"


@dataclass(frozen=True)
class ShownTerm:
    features: Term
    name: str
    value: float
    interval: tuple[float, float] | None
    """None where the result is exact."""

    @property
    def settled(self) -> bool:
        """Whether the calls settle its sign."""
        return self.interval is None or not self.interval[0] <= 0 <= self.interval[1]


@dataclass(frozen=True)
class Breakdown:
    names: list[str]
    """One for each feature, on one line, with repeated words told apart."""
    constant: float
    constant_name: str
    terms: list[ShownTerm]
    """Largest first."""
    remainder: float
    """Zero where the terms leave nothing over."""
    prediction: float
    r2: float
    """Of the constant and these terms, against the model."""
    quantity: str
    """What the values are, such as "POSITIVE (log-odds)"."""
    trust: str
    """The R² of what is shown, and the calls made."""
    notes: list[str]
    number_format: str

    def number(self, value: float) -> str:
        return format(value, self.number_format)

    def marked(self, term: ShownTerm) -> str:
        """A term's value, with a mark if the calls do not settle it."""
        return self.number(term.value) + ("" if term.settled else f" {UNSETTLED_MARK}")


def break_down(explanation: Explanation, max_display: int) -> Breakdown:
    recovery, spectrum = explanation.recovery, explanation.spectrum
    if recovery.exact and spectrum.n <= TRUE_TERMS_UP_TO:
        largest = sorted(spectrum, key=lambda term: (term != (), -abs(spectrum[term])))
        kept = largest[: max_display + (() in spectrum)]
        shown, true_terms = Spectrum({term: spectrum[term] for term in kept}, spectrum.n), True
    else:
        shown = explanation.summary(max_display)
        true_terms = shown is spectrum
    names = distinct_names(explanation.features)
    intervals = {} if recovery.exact else recovery.summary_intervals(shown, LEVEL)
    terms = [
        ShownTerm(term, " × ".join(names[i] for i in term), value, intervals.get(term))
        for term, value in sorted(shown.items(), key=lambda item: -abs(item[1]))
        if term
    ]
    constant = shown.get((), 0.0)
    size = max((abs(term.value) for term in terms), default=abs(explanation.prediction))
    remainder = explanation.prediction - sum(shown.values())
    rounding = RELATIVE_TOLERANCE * max(size, abs(constant))
    r2 = recovery.summary_r2(shown)
    target = one_line(explanation.target)
    return Breakdown(
        names=names,
        constant=constant,
        constant_name="base value" if true_terms else "baseline",
        terms=terms,
        remainder=remainder if abs(remainder) > rounding else 0.0,
        prediction=explanation.prediction,
        r2=r2,
        quantity=f"{target} ({explanation.scale})" if target else explanation.scale,
        trust=_trust(explanation, len(terms), r2, true_terms),
        notes=_notes(explanation, terms),
        number_format=number_format(size),
    )


def _trust(explanation: Explanation, shown: int, r2: float, true_terms: bool) -> str:
    total = len(explanation.spectrum) - (() in explanation.spectrum)
    calls = count(explanation.queries, "model call")
    if shown == total:
        return f"{count(total, 'term')}: R² = {r2_text(r2)}{', exact,' * explanation.exact} from {calls}."
    part = f"The {shown} largest of {total:,} terms" if true_terms else f"A summary in {count(shown, 'term')}"
    whole = "exact" if explanation.exact else f"R² = {r2_text(explanation.r2)}"
    return f"{part}: R² = {r2_text(r2)}. All terms: {whole}, from {calls}."


def _notes(explanation: Explanation, terms: list[ShownTerm]) -> list[str]:
    notes = []
    if not all(term.settled for term in terms):
        notes.append(
            f"{UNSETTLED_MARK} The calls do not settle this term: its {LEVEL:.0%} interval holds zero."
        )
    if not any(explanation.spectrum):
        notes.append("No terms: the model's output did not change, whatever was hidden.")
    if unread := _unread_words(explanation.layout):
        notes.append(f"Unread: {count(unread, 'word')} past the model's limit.")
    if explanation.predicted_label not in ("", explanation.target):
        notes.append(f"The model predicts {one_line(explanation.predicted_label)}.")
    if explanation.recovery.message:
        notes.append(one_line(explanation.recovery.message))
    return notes


def _unread_words(layout: Layout) -> int:
    if not isinstance(layout, TextLayout):
        return 0
    return sum(len(layout.texts[part][start:end].split()) for part, start, end in layout.unread)
