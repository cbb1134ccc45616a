"""What every view shows: rows that add up to the prediction, and the words that go with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isclose

import numpy as np

from mobius_explainer.reasons import Reasons
from mobius_explainer.result import LEVEL, Result
from mobius_explainer.rows import KINDS, UNSETTLED_MARK, Row, Sentence, sentence_totals, term_name
from mobius_explainer.wording import count, number_format, one_line, r2_text, shortened
from mobius_models.layout import Layout, TextLayout
from sparse_mobius import Spectrum
from sparse_mobius.arrays import Floats, Term
from sparse_mobius.checks import whole_number

MAX_DISPLAY = 10
DISPLAY_LIMIT = 300
ROUNDING = 1e-7
"""A value below this share of the largest is taken for zero."""
ROUGH_R2 = 0.5
OPENING = 32
"""The characters of a sentence that stand for it where room is short."""
UNSETTLED_NOTE = f"A term marked {UNSETTLED_MARK} has a {LEVEL:.0%} interval that includes zero."


@dataclass(frozen=True, eq=False)
class Breakdown:
    layout: Layout
    names: list[str]
    """One for each feature, on one line, with repeated words told apart."""
    noun: str
    """What one feature is called: "word", "sentence", "region", "change" or "feature"."""
    model: str
    quantity: str
    """What the values are, such as "POSITIVE (log-odds)"."""
    legend: tuple[str, str]
    """What a positive and a negative value do, such as "counts for POSITIVE"."""
    headline: str
    why: str
    flip: str
    """The smallest change found that alters the label, in words. Empty where the calls have no labels."""
    sufficient: str
    """The fewest features found that alone keep the label, in words, or empty."""
    base_value: float
    terms: list[Row]
    """Those that are listed, largest first."""
    rest: list[Row]
    """What leads from them to the prediction: the terms that are not listed, and the levelling off."""
    prediction: float
    sums: list[Row]
    """The same way in fewer steps, for views that do not list the terms."""
    effects: Floats
    """What tints each feature: its net effect, or its Shapley value."""
    shapley: bool
    sentences: list[Sentence]
    """Empty unless the input is a long text."""
    r2: float
    """Of the whole picture against the model, however many of its terms are listed."""
    trust: str
    """That R² with its meaning, and the calls made."""
    notes: list[str]
    number_format: str

    @property
    def rows(self) -> list[Row]:
        """The last is the sum of the others."""
        return [
            Row("base value", self.base_value),
            *self.terms,
            *self.rest,
            Row("prediction", self.prediction),
        ]

    @property
    def interactions(self) -> list[Row]:
        return [term for term in self.terms if len(term.features) > 1]

    @property
    def features(self) -> list[int]:
        """Those that are in some listed term, in order."""
        return sorted({feature for term in self.terms for feature in term.features})

    @property
    def tints(self) -> Floats:
        """The effects, from −1 to 1."""
        return self.effects / (float(np.abs(self.effects).max()) or 1.0)

    def number(self, value: float) -> str:
        return format(value, self.number_format)

    def marked(self, row: Row) -> str:
        """A row's value, with a mark if the calls do not settle it."""
        return self.number(row.value) + ("" if row.settled else f" {UNSETTLED_MARK}")


def break_down(result: Result, max_display: int = MAX_DISPLAY, shapley: bool = False) -> Breakdown:
    """The rows of the drawn model, or else of the Shapley values."""
    whole_number("max_display", max_display, 0, DISPLAY_LIMIT)
    reasons = Reasons(result)
    values: Mapping[Term, float]
    intervals: Mapping[Term, tuple[float, float]] = {}
    if shapley:
        effects = result.shapley_values()
        values = {(feature,): value for feature, value in enumerate(effects.tolist())}
        if not result.exact:
            intervals = dict(zip(values, map(tuple, result.shapley_intervals(LEVEL).tolist()), strict=True))
        r2 = result.recovery.summary_r2(Spectrum({(): result.base_value, **values}, len(values)))
    else:
        effects, values, intervals, r2 = (
            result.net_effects(),
            result.drawn.terms,
            result.drawn.intervals,
            result.drawn.r2,
        )
    size = max(map(abs, values.values()), default=0.0)

    openings = [shortened(name, OPENING) if reasons.noun == "sentence" else name for name in reasons.names]

    def row(term: Term) -> Row:
        kind = result.drawn.kind(term) if len(term) > 1 else ""
        note = KINDS[kind] if kind else reasons.where(term[0])
        return Row(
            term_name(term, openings if kind else reasons.names),
            values[term],
            term,
            intervals.get(term),
            kind,
            note,
        )

    ranked = sorted(values, key=lambda term: -abs(values[term]))
    terms = [row(term) for term in ranked if abs(values[term]) > ROUNDING * size]
    figures = number_format(size or abs(result.prediction))
    listed = [term for term in terms[:max_display] if float(format(term.value, figures))]
    unlisted = terms[len(listed) :]
    closing = [] if shapley else _closing(result, [], size)
    if not shapley and result.drawn.smaller_terms:
        rest = _closing(result, unlisted, size)
    else:
        rest = _summed(unlisted, reasons.noun, "other ") + closing
    sentences = sentence_totals(result.layout, values)
    sums = [Row("the sentences", sum(values.values()))] if sentences else _summed(terms, reasons.noun)
    constant = not terms and not np.ptp(result.recovery.calls.values)
    rough = r2 < ROUGH_R2 and not shapley  # Shapley values are not meant to predict
    if constant:
        why = f"No terms: the model's output never changed in {count(result.queries, 'model call')}."
    else:
        why = reasons.why(terms, effects, rough=rough)
    return Breakdown(
        layout=result.layout,
        names=reasons.names,
        noun=reasons.noun,
        model=one_line(result.model),
        quantity="Shapley values of " * shapley + reasons.quantity,
        legend=(reasons.up.of(1), reasons.down.of(1, again=True)),
        headline=reasons.headline(),
        why=why,
        flip="" if constant else reasons.flip(),
        sufficient="" if constant else reasons.sufficient(),
        base_value=result.base_value,
        terms=listed,
        rest=rest,
        prediction=result.prediction,
        sums=sums + closing,
        effects=effects,
        shapley=shapley,
        sentences=sentences,
        r2=r2,
        trust="" if constant else _trust(result, values, r2, reasons.noun, rough),
        notes=([] if constant else _reading_notes(result, listed, rest, reasons.noun)) + _input_notes(result),
        number_format=figures,
    )


def _summed(terms: list[Row], noun: str, which: str = "") -> list[Row]:
    singles = [term.value for term in terms if len(term.features) == 1]
    joint = [term.value for term in terms if len(term.features) > 1]
    groups = (singles, noun), (joint, "interaction")
    return [Row(count(len(values), which + name), sum(values)) for values, name in groups if values]


def _closing(result: Result, unlisted: list[Row], size: float) -> list[Row]:
    """The last step to the prediction, if there is one. Smaller true terms take in the unlisted ones."""
    drawn = result.drawn
    if drawn.smaller_terms:
        total = drawn.smaller_total + sum(term.value for term in unlisted)
        return [Row(count(drawn.smaller_terms + len(unlisted), "smaller term"), total)]
    return [Row("levelling off", drawn.levelling_off)] * (abs(drawn.levelling_off) > ROUNDING * size)


def _trust(result: Result, values: Mapping[Term, float], r2: float, noun: str, rough: bool) -> str:
    calls = count(result.queries, "model call") + " and their inner states" * result.white_box
    true_terms = result.exact and all(
        isclose(value, result.spectrum.get(term, 0.0), abs_tol=1e-9) for term, value in values.items()
    )
    hidden = "undone" if noun == "change" else "hidden"
    source = "Its terms are exact, from" if true_terms else "Fitted to"
    caution = " That is low, so the picture is only a rough guide." * rough
    return (
        f"R² = {r2_text(r2)}: the share of the output's variation that this picture explains, "
        f"as {noun}s are {hidden} at random.{caution} {source} {calls}."
    )


def _reading_notes(result: Result, listed: list[Row], rest: list[Row], noun: str) -> list[str]:
    start = "for the reference" if noun == "change" else f"with every {noun} hidden"
    notes = [f"The base value is the output {start}."]
    if rest and rest[-1].name == "levelling off":
        notes.append(f"Levelling off: {noun}s add less near the output's limits than in between.")
    if not all(term.settled for term in listed):
        notes.append(UNSETTLED_NOTE)
    return notes + _sentences(result.recovery.stopped, result.recovery.message)


def _input_notes(result: Result) -> list[str]:
    layout, notes = result.layout, _sentences(*result.notes)
    if isinstance(layout, TextLayout) and layout.unread:
        unread = " ".join(layout.texts[part][start:end] for part, start, end in layout.unread)
        size = f"{count(len(unread.split()), 'word')} ({count(len(unread), 'character')})"
        notes.append(f"Unread: {size} past the model's limit.")
    return notes


def _sentences(*texts: str) -> list[str]:
    return [f"{line[0].upper()}{line[1:].rstrip('.')}." for line in map(one_line, texts) if line]
