"""The plain sentences of an explanation: what the model said, why, and what would change its mind."""

import re
from collections.abc import Sequence
from math import exp
from typing import NamedTuple

import numpy as np

from mobius_explainer.regions import places
from mobius_explainer.result import Result
from mobius_explainer.rows import Row
from mobius_explainer.wording import (
    LONGEST_NAME,
    count,
    distinct_names,
    listed,
    number_format,
    one_line,
    percent,
    shortened,
)
from mobius_models.layout import ImageLayout, Layout, TextLayout
from mobius_models.text.features import sentences, words
from sparse_mobius.arrays import Floats

NOTABLE = 0.35
"""A term or an effect is put into words only if it is at least this share of the largest."""
MOST_NAMED = 3
LONGEST_MENTION = 48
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
    def __init__(self, result: Result) -> None:
        self._result, layout = result, result.layout
        self.names = distinct_names(shortened(label, LONGEST_NAME) for label in layout.labels)
        self.noun = _noun(layout)
        self.places = places(layout) if isinstance(layout, ImageLayout) else []
        self._target = shortened(one_line(result.target), LONGEST_NAME)
        self._predicted = shortened(one_line(result.predicted_label), LONGEST_NAME)
        self._pair = isinstance(result.request.target, tuple)
        self.up, self.down = self._pushes()

    @property
    def quantity(self) -> str:
        """What the values are."""
        result, scale = self._result, one_line(self._result.scale)
        target = f"'{self._target}'" if result.request.answer else self._target
        quantity = f"{target} ({scale})" if target else scale
        return quantity + f", minus that of {one_line(result.against)}" * bool(result.against)

    def headline(self) -> str:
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
        return f"{target}, {value if own is None else percent(own)} (the model predicts {said})"

    def why(self, terms: Sequence[Row], effects: Floats) -> str:
        """The strongest features, and the strongest interaction if it matters."""
        firm = [term for term in terms if term.settled]
        if not firm:
            return f"No {self.noun} stands out in the calls made."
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
        told = max((term for term in notable if term.kind), key=self._interest, default=None)
        if told is None:
            return self._singles(strong, effects, "most")
        together = self._interaction(told, terms)
        if told.kind in ("reverse", "only together"):
            strong = [feature for feature in strong if feature not in told.features]
            if not strong or abs(effects[strong[0]]) < np.abs(effects[list(told.features)]).sum():
                return f"{together} {self._singles(strong, effects)}".rstrip()
        return f"{self._singles(strong, effects, 'most')} {together}".lstrip()

    def _interest(self, term: Row) -> float:
        """One score a word misses a reversal, and an overlap says the least. A pair is plainest."""
        weight = {"reverse": 1 if self.places else 2, "overlap": 0.7}.get(term.kind, 1)
        return weight * abs(term.value) / len(term.features) ** 2

    def flip(self) -> str:
        edit, layout = self._result.flip(), self._result.layout
        if edit is None:
            return ""
        features = sorted(edit.features)
        verb = "Undo" if self.noun == "change" else "Hide"
        if len(features) > MOST_NAMED + 1:
            effects = np.abs(self._result.net_effects())
            named = self._list(sorted(features, key=lambda feature: -effects[feature])[:MOST_NAMED])
            action = f"{verb} {count(len(features), self.noun)}, such as {named},"
        elif isinstance(layout, TextLayout) and layout.replacements:
            sides = [list(map(_quoted, layout.sides(feature))) for feature in features]
            action = f"Put {listed([f'{theirs} for {ours}' for theirs, ours in sides])}"
        else:
            action = f"{verb} {self._list(features)}"
        if not self._predicted or self._result.request.answer:  # the other side has no name of its own
            own, value = _probability(edit.output, self._result.scale), _signed(edit.output)
            subject = "the answer" if self._result.request.answer else "it"
            way = "falls" if edit.output < self._result.prediction else "rises"
            return f"{action} and {subject} {way} to {value if own is None else percent(own)}."
        sure = "" if edit.probability is None else f" ({percent(edit.probability)})"
        return f"{action} and it turns {'into ' * bool(self.places)}{_first_name(edit.label)}{sure}."

    def _pushes(self) -> tuple[Push, Push]:
        result = self._result
        label = "the answer" if result.request.answer else _first_name(self._target)
        if result.against:
            more, less = (f"{way} for {label} in this model than in the other" for way in ("more", "less"))
            return Push("count", more, "more"), Push("count", less, "less")
        if self._pair:
            first, _, second = self._target.partition(" vs ")
            toward = f"for {_first_name(first)}", f"for {_first_name(second)}"
            return Push("count", toward[0], toward[0]), Push("count", toward[1], toward[1])
        if label not in ("", "output") and (self._predicted or result.scale != "raw"):
            return Push("count", f"for {label}", "for it"), Push("count", f"against {label}", "against it")
        return Push("raise", "the score", "it"), Push("lower", "the score", "it")

    def _push(self, value: float) -> Push:
        return self.up if value > 0 else self.down

    def _list(self, features: Sequence[int], *, placed: bool = False) -> str:
        if self.places:
            numbers = [str(feature) + f" ({self.places[feature]})" * placed for feature in features]
            return f"region{'s' * (len(features) > 1)} {listed(numbers)}"
        return listed([_quoted(self.names[feature]) for feature in features])

    def _singles(self, features: list[int], effects: Floats, adverb: str = "") -> str:
        """Those that push the way of the decision come first."""
        result = self._result
        chosen = self._predicted == self._target != "" and not result.against
        way = 1 if chosen or result.prediction >= result.base_value else -1
        most = MOST_NAMED - (self.noun == "sentence")
        clauses: list[str] = []
        for sign, limit in (way, most), (-way, most - 1):
            if named := [feature for feature in features if sign * effects[feature] > 0][:limit]:
                push = self._push(sign).of(len(named), "" if clauses else adverb, again=bool(clauses))
                clauses.append(f"{self._list(named, placed=True)} {push}")
        return _sentence("; ".join(clauses))

    def _interaction(self, term: Row, terms: Sequence[Row]) -> str:
        known = {each.features: each.value for each in terms}
        values = [known.get((feature,), 0.0) for feature in term.features]
        everyone, push = self._list(term.features), self._push(term.value)
        if term.kind == "only together":
            return _sentence(f"{everyone} {push.of(2)} only together")
        if term.kind == "reinforce":
            return _sentence(f"{everyone} reinforce each other: together they {push.of(2, 'extra')}")
        # A reversal or an overlap works against the features that push the other way.
        leading = max(map(abs, values))
        opposed = [
            f for f, v in zip(term.features, values, strict=True) if -np.sign(term.value) * v > 0.2 * leading
        ]
        other_way = self._push(-term.value)
        if len(opposed) == len(values):
            ending = "together they reverse" if term.kind == "reverse" else "they overlap: either would do"
            return _sentence(f"{everyone} each {other_way.of(2)}, but {ending}")
        if not opposed:
            return _sentence(f"together, {everyone} {push.of(2)}")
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


def _quoted(name: str) -> str:
    return f"'{TRAILING_STOP.sub('', shortened(one_line(name), LONGEST_MENTION))}'"


def _first_name(label: str) -> str:
    """Of a label that lists its synonyms, as "tabby, tabby cat" does."""
    return shortened(one_line(label).partition(", ")[0], LONGEST_MENTION)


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
