"""What every view shows: a constant, a few terms and a remainder that add up to the prediction."""

from dataclasses import dataclass, replace

from mobius_explainer.wording import count, distinct_names, number_format, one_line, r2_text
from mobius_models.layout import Layout, TextLayout
from sparse_mobius import Spectrum
from sparse_mobius.arrays import Term
from sparse_mobius.scores import RELATIVE_TOLERANCE
lazy from mobius_explainer.explanation import Explanation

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

    @property
    def features(self) -> list[int]:
        """Those that are in some term, in order."""
        return sorted({feature for term in self.terms for feature in term.features})

    def number(self, value: float) -> str:
        return format(value, self.number_format)

    def marked(self, term: ShownTerm) -> str:
        """A term's value, with a mark if the calls do not settle it."""
        return self.number(term.value) + ("" if term.settled else f" {UNSETTLED_MARK}")


def term_name(features: Term, names: list[str]) -> str:
    return " × ".join(names[feature] for feature in features)


def by_terms(explanation: Explanation, max_display: int) -> Breakdown:
    recovery, spectrum = explanation.recovery, explanation.spectrum
    if recovery.exact and spectrum.n <= TRUE_TERMS_UP_TO:
        shown, true_terms = _largest(spectrum, max_display), True
    else:
        shown = explanation.summary(max_display)
        true_terms = shown is spectrum
    drawn, total = _term_count(shown), _term_count(spectrum)
    if not true_terms:
        subject = f"A summary in {count(drawn, 'term')}"
    else:
        subject = count(total, "term") if drawn == total else f"The {drawn} largest of {total:,} terms"
    intervals = {} if recovery.exact else recovery.summary_intervals(shown, LEVEL)
    return _breakdown(explanation, shown, intervals, subject, from_base_value=true_terms)


def by_shapley_values(explanation: Explanation, max_display: int) -> Breakdown:
    n = explanation.spectrum.n
    values: dict[Term, float] = {
        (feature,): value for feature, value in enumerate(explanation.shapley_values())
    }
    shown = _largest(Spectrum({(): explanation.base_value, **values}, n), max_display)
    intervals: dict[Term, tuple[float, float]] = {}
    if not explanation.exact:
        intervals = {
            (i,): (low, high) for i, (low, high) in enumerate(explanation.shapley_intervals().tolist())
        }
    subject = f"The sum of {_term_count(shown)} of {count(n, 'Shapley value')}"
    breakdown = _breakdown(explanation, shown, intervals, subject, from_base_value=True)
    return replace(breakdown, quantity=f"Shapley values of {breakdown.quantity}")


def _term_count(spectrum: Spectrum) -> int:
    return len(spectrum) - (() in spectrum)


def _largest(spectrum: Spectrum, k: int) -> Spectrum:
    ranked = sorted(filter(None, spectrum), key=lambda term: -abs(spectrum[term]))
    return Spectrum({term: spectrum.get(term, 0.0) for term in [(), *ranked[:k]]}, spectrum.n)


def _breakdown(
    explanation: Explanation,
    shown: Spectrum,
    intervals: dict[Term, tuple[float, float]],
    subject: str,
    from_base_value: bool,
) -> Breakdown:
    names = distinct_names(explanation.features)
    terms = [
        ShownTerm(term, term_name(term, names), value, intervals.get(term))
        for term, value in sorted(shown.items(), key=lambda item: -abs(item[1]))
        if term
    ]
    constant = shown.get((), 0.0)
    size = max((abs(term.value) for term in terms), default=abs(explanation.prediction))
    remainder = explanation.prediction - sum(shown.values())
    rounding = RELATIVE_TOLERANCE * max(size, abs(constant))

    r2, calls = explanation.recovery.summary_r2(shown), count(explanation.queries, "model call")
    calls += " and their inner states" * explanation.white_box
    if shown == explanation.spectrum:
        trust = f"{subject}: R² = {r2_text(r2)}{', exact,' * explanation.exact} from {calls}."
    else:
        whole = "exact" if explanation.exact else f"R² = {r2_text(explanation.r2)}"
        trust = f"{subject}: R² = {r2_text(r2)}. All terms: {whole}, from {calls}."
    notes = _notes(explanation, terms)
    if not from_base_value:
        base_value = format(explanation.base_value, number_format(size))
        notes.insert(
            0, f"The baseline is that of these terms. With nothing kept, the output is {base_value}."
        )
    target, scale = one_line(explanation.target), one_line(explanation.scale)
    return Breakdown(
        names=names,
        constant=constant,
        constant_name="base value" if from_base_value else "baseline",
        terms=terms,
        remainder=remainder if abs(remainder) > rounding else 0.0,
        prediction=explanation.prediction,
        r2=r2,
        quantity=f"{target} ({scale})" if target else scale,
        trust=trust,
        notes=notes,
        number_format=number_format(size),
    )


def _notes(explanation: Explanation, terms: list[ShownTerm]) -> list[str]:
    notes = []
    if not all(term.settled for term in terms):
        notes.append(f"The calls do not settle terms marked {UNSETTLED_MARK}: their intervals hold zero.")
    message = one_line(explanation.recovery.message).rstrip(".")
    if not any(explanation.spectrum):
        notes.append(f"No terms: {message or 'hiding features was not found to change the output'}.")
    elif message:
        notes.append(f"Note: {message}.")
    if unread := _unread_text(explanation.layout):
        size = f"{count(len(unread.split()), 'word')} ({count(len(unread), 'character')})"
        notes.append(f"Unread: {size} past the model's limit.")
    if explanation.predicted_label not in ("", explanation.target):
        notes.append(f"The model predicts {one_line(explanation.predicted_label)}.")
    return notes


def _unread_text(layout: Layout) -> str:
    if not isinstance(layout, TextLayout):
        return ""
    return " ".join(layout.texts[part][start:end] for part, start, end in layout.unread)
