"""The plain sentences of an explanation: what the model said, why, and what would change its mind."""

import re
from collections.abc import Sequence
from functools import partial
from math import exp
from typing import NamedTuple

import numpy as np

from mobius_explainer.regions import places
from mobius_explainer.result import Edit, Result
from mobius_explainer.rows import Row
from mobius_explainer.wording import (
    LONGEST_MENTION,
    LONGEST_NAME,
    count,
    distinct_names,
    first_name,
    listed,
    number_format,
    one_line,
    percent,
    shortened,
)
from mobius_models.layout import ImageLayout, Layout
from mobius_models.text.features import sentences, words
from sparse_mobius.arrays import Floats

NOTABLE = 0.35
"""A term or an effect is put into words only if it is at least this share of the largest."""
MOST_NAMED, MOST_NUMBERED = 3, 10
TRAILING_STOP = re.compile(r"(?<=\w)[.,;:]+(?=[₀-₉]*$)")


class Push(NamedTuple):
    """How to say that something moves the output one way: "count", "for POSITIVE", and later "for it"."""

    verb: str
    where: str
    again: str

    def of(self, subjects: int, adverb: str = "", *, again: bool = False) -> str:
        where = self.again if again else self.where
        adverb *= not where.startswith(("more", "less"))
        parts = (adverb, where) if self.verb == "count" else (where, adverb)
        return " ".join(filter(None, [self.verb + "s" * (subjects == 1), *parts]))


class Reasons:
    """Ask for the sentences in the order in which they are read: a later one leans on the earlier."""

    def __init__(self, result: Result) -> None:
        self._result, layout = result, result.layout
        self.names = distinct_names(shortened(label, LONGEST_NAME) for label in layout.labels)
        self.noun = _noun(layout)
        self.places = places(layout) if isinstance(layout, ImageLayout) else []
        self._target = shortened(one_line(result.target), LONGEST_NAME)
        self._predicted = shortened(one_line(result.predicted_label), LONGEST_NAME)
        self._pair = isinstance(result.request.target, tuple)
        self._numbered = self.noun in ("region", "sentence")
        self._known: set[int] = set()
        self._hide = "Undo" if self.noun == "change" else "Hide"
        chosen = self._predicted == self._target != "" and not result.against
        self._way = 1 if chosen or result.prediction >= result.base_value else -1
        """The sign of what led to the decision."""
        self.up, self.down = self._pushes()

    @property
    def quantity(self) -> str:
        """What the values are."""
        result, scale = self._result, one_line(self._result.scale)
        target = f"'{self._target}'" if result.request.answer else self._target
        quantity = f"{target} ({scale})" if target else scale
        return quantity + f", minus that of {one_line(result.against)}" * bool(result.against)

    def where(self, feature: int) -> str:
        """What helps to find a feature, beside its name."""
        if self.noun == "sentence":
            return f"sentence {feature + 1}"
        return self.places[feature] if self.places else ""

    def headline(self) -> str:
        if self.noun != "change":
            return self._verdict()
        return f"{self._verdict()}; the reference gets {self._amount(self._result.base_value)}"

    def _amount(self, output: float) -> str:
        """As a probability, where it is that of one label."""
        scale = "" if self._pair or self._result.against else self._result.scale
        probability = _probability(output, scale)
        return _signed(output) if probability is None else percent(probability)

    def _verdict(self) -> str:
        result, target = self._result, "Score" if self._target in ("", "output") else self._target
        value = _signed(result.prediction)
        if result.against:
            return f"{target}: this model minus {one_line(result.against)} is {value}"
        own = _probability(result.prediction, result.scale)
        if self._pair:
            return f"{target}: {_odds(result.prediction) if result.scale == 'log-odds' else value}"
        if result.request.answer:
            target = f"The answer '{target}'"
        elif self._predicted == self._target and result.probability is not None:
            own = result.probability
        if result.request.answer or self._predicted in ("", self._target):
            return f"{target}: {value.lstrip('+')}" if own is None else f"{target}, {percent(own)}"
        said = self._predicted + ("" if result.probability is None else f", {percent(result.probability)}")
        return f"{target}, {self._amount(result.prediction)} (the model predicts {said})"

    def why(self, terms: Sequence[Row], effects: Floats, *, rough: bool) -> str:
        """The strongest features, and the strongest interaction if it matters."""
        why = self._why(terms, effects) if any(term.settled for term in terms) else ""
        return "Roughly: " * rough + why if why else f"No {self.noun} stands out in the calls made."

    def _why(self, terms: Sequence[Row], effects: Floats) -> str:
        firm = [term for term in terms if term.settled]
        least = NOTABLE * max(abs(term.value) for term in firm)
        notable = [term for term in firm if abs(term.value) >= least]
        alone = {term.features[0]: term.value for term in notable if not term.kind}
        involved = {feature for term in firm for feature in term.features}
        strong = [
            feature
            for feature in sorted(involved, key=lambda feature: -abs(effects[feature]))
            if abs(effects[feature]) >= NOTABLE * np.abs(effects).max()
            and effects[feature] * alone.get(feature, 0) >= 0  # else it takes an interaction to say why
        ]
        matter = {*strong, *alone}
        joint = [term for term in notable if term.kind and (matter & set(term.features) or term is firm[0])]
        told = max(joint, key=self._interest, default=None)
        if told is None:
            return self._singles(strong, effects, "most")
        others = [feature for feature in strong if feature not in told.features]
        surprising = told.kind in ("reverse", "only together")
        larger = not others or abs(effects[others[0]]) < np.abs(effects[list(told.features)]).sum()
        leads = larger and (self._way * told.value > 0 or all(self._way * effects[others] < 0))
        if set(strong) == set(told.features) or (surprising and leads):
            return f"{self._interaction(told, terms)} {self._singles(others, effects)}".rstrip()
        singles = self._singles(others if surprising else strong, effects, "most")
        return f"{singles} {self._interaction(told, terms)}".lstrip()

    def _interest(self, term: Row) -> float:
        """One score a word misses a reversal, and an overlap says the least. A pair is plainest."""
        weight = {"reverse": 1 if self.places else 2, "overlap": 0.7}.get(term.kind, 1)
        return weight * abs(term.value) / len(term.features) ** 2

    def flip(self) -> str:
        result, edit = self._result, self._result.flip()
        if edit is None:
            decides = self._predicted and result.recovery.calls.decisions is not None
            return "Nothing that was tried changes the model's answer." if decides else ""
        way = "falls to" if edit.output < result.prediction else "rises to"
        outcome = self._outcome(edit, "turns into" if self.places else "turns", way)
        return f"{self._hide} {self._some(edit.features)} and {outcome}."

    def sufficient(self) -> str:
        edit = self._result.sufficient()
        if edit is None or len(edit.features) == len(self.names):
            return ""
        action = (
            f"Keep only {self._some(edit.features)}" if edit.features else f"{self._hide} every {self.noun}"
        )
        return f"{action} and {self._outcome(edit, 'stays', 'stays at')}."

    def _outcome(self, edit: Edit, for_label: str, for_value: str) -> str:
        if self._result.request.answer or not self._predicted:  # the other side has no name of its own
            subject = "the answer" if self._result.request.answer else "it"
            return f"{subject} {for_value} {self._amount(edit.output)}"
        sure = "" if edit.probability is None else f" ({percent(edit.probability)})"
        return f"it {for_label} {first_name(edit.label)}{sure}"

    def _some(self, features: Sequence[int]) -> str:
        if len(features) > 2:  # so many hints would bury the sentence
            self._known.update(features)
        if len(features) <= (MOST_NUMBERED if self._numbered else MOST_NAMED + 1):
            return self._list(sorted(features))
        effects = np.abs(self._result.net_effects())
        strongest = sorted(features, key=lambda feature: -effects[feature])[:MOST_NAMED]
        return f"{count(len(features), self.noun)}, such as {self._list(strongest)},"

    def _pushes(self) -> tuple[Push, Push]:
        result = self._result
        label = "the answer" if result.request.answer else first_name(self._target)
        if result.against:
            more, less = (f"{way} for {label} in this model than in the other" for way in ("more", "less"))
            return Push("count", more, "more"), Push("count", less, "less")
        if self._pair:
            first, _, second = self._target.partition(" vs ")
            toward = f"for {first_name(first)}", f"for {first_name(second)}"
            return Push("count", toward[0], toward[0]), Push("count", toward[1], toward[1])
        if label not in ("", "output") and (self._predicted or result.scale != "raw"):
            return Push("count", f"for {label}", "for it"), Push("count", f"against {label}", "against it")
        return Push("raise", "the score", "it"), Push("lower", "the score", "it")

    def _push(self, value: float) -> Push:
        return self.up if value > 0 else self.down

    def _list(self, features: Sequence[int]) -> str:
        """Words are quoted. Regions and sentences go by number, with a hint at their first mention."""
        if not self._numbered:
            return listed([self._quoted(feature) for feature in features])
        numbers = [
            str(feature + (not self.places))
            + f" ({self.places[feature] if self.places else self._quoted(feature)})"
            * (feature not in self._known)
            for feature in features
        ]
        self._known.update(features)
        return f"{self.noun}{'s' * (len(features) > 1)} {listed(numbers)}"

    def _quoted(self, feature: int) -> str:
        name = shortened(self.names[feature], LONGEST_MENTION)
        bare = TRAILING_STOP.sub("", name)
        return f"'{name if bare in self.names else bare}'"

    def _singles(self, features: list[int], effects: Floats, adverb: str = "") -> str:
        """Those that push the way of the decision come first."""
        way, most = self._way, MOST_NAMED - (self.noun == "sentence")
        clauses: list[str] = []
        for sign, limit in (way, most), (-way, most - 1):
            if named := [feature for feature in features if sign * effects[feature] > 0][:limit]:
                push = self._push(sign).of(len(named), "" if clauses else adverb, again=bool(clauses))
                clauses.append(f"{self._list(named)} {push}")
        return _sentence("; ".join(clauses))

    def _interaction(self, term: Row, terms: Sequence[Row]) -> str:
        known = {each.features: each.value for each in terms}
        values = [known.get((feature,), 0.0) for feature in term.features]
        everyone, push = partial(self._list, term.features), self._push(term.value)
        if term.kind == "only together":
            return _sentence(f"{everyone()} {push.of(2)} only together")
        if term.kind == "reinforce":
            return _sentence(f"{everyone()} reinforce each other: together they {push.of(2, 'extra')}")
        # A reversal or an overlap works against the features that push the other way.
        leading = max(map(abs, values))
        opposed = [
            f
            for f, v in zip(term.features, values, strict=True)
            if -np.sign(term.value) * v > NOTABLE * leading
        ]
        other_way = self._push(-term.value)
        if len(opposed) == len(values):
            ending = "together they reverse" if term.kind == "reverse" else "they overlap: either would do"
            return _sentence(f"{everyone()} each {other_way.of(2)}, but {ending}")
        if not opposed:
            return _sentence(f"together, {everyone()} {push.of(2)}")
        rest = [feature for feature in term.features if feature not in opposed]
        verb = ("reverse" if term.kind == "reverse" else "weaken") + "s" * (len(rest) == 1)
        return _sentence(
            f"alone, {self._list(opposed)} {other_way.of(len(opposed))}, but {self._list(rest)} {verb} that"
        )


def _noun(layout: Layout) -> str:
    """What a reader would call one feature."""
    if isinstance(layout, ImageLayout):
        return "region"
    if layout.replacements:
        return "change"
    for noun, split in ("word", words), ("sentence", sentences):
        units = {(part, *ends) for part, text in enumerate(layout.texts) for ends in split(text)}
        if sum(span in units for span in layout.spans) >= 0.9 * len(layout.spans):
            return noun
    return "feature"


def _signed(value: float) -> str:
    return format(value, number_format(abs(value)))


def _sentence(text: str) -> str:
    return text and f"{text[0].upper()}{text[1:]}."


def _probability(value: float, scale: str) -> float | None:
    if scale == "log-odds":
        return float(np.clip(exp(-np.logaddexp(0, -value)), 1e-9, 1 - 1e-9))
    return value if scale == "probability" else None


def _odds(log_odds: float) -> str:
    ratio = exp(min(abs(log_odds), 20))
    larger = "over a million" if ratio > 1e6 else f"{ratio:,.{1 if ratio < 10 else 0}f}"
    return f"odds of {larger} to 1" if log_odds >= 0 else f"odds of 1 to {larger}"
