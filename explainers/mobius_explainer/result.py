"""Result: the terms of one prediction and the calls behind them. Reading one never calls a model."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mobius_explainer import storage
from mobius_explainer.files import StrPath, write_atomically
from mobius_explainer.request import Request
from mobius_models.layout import Layout
from sparse_mobius import Recovery, Spectrum
from sparse_mobius.arrays import Floats, Term, as_masks
from sparse_mobius.checks import whole_number
lazy from sparse_mobius.drawn import Drawn, draw
lazy from sparse_mobius.nearby import edits
lazy from sparse_mobius.nearby.estimate import Estimator

LEVEL = 0.9


class Edit(NamedTuple):
    """Some features, and what a real call gave with them hidden (a flip) or kept alone (a sufficient set)."""

    features: tuple[int, ...]
    output: float
    label: str
    probability: float | None
    """Of that label, where the model has probabilities."""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    layout: Layout
    recovery: Recovery
    target: str
    """The label that is explained."""
    scale: str
    """The units of the output, such as "log-odds"."""
    base_value: float
    """The output with nothing kept."""
    prediction: float
    """The output with everything kept."""
    model: str = ""
    """The model's name, where it has one."""
    predicted_label: str = ""
    """The label that the model ranks first on the whole input."""
    request: Request = field(default_factory=Request)
    labels: Mapping[int, str] = field(default_factory=dict)
    """The names, by index, of the labels that the calls predicted."""
    probability: float | None = None
    """Of the predicted label, where the model has probabilities."""
    mirrored: bool = False
    """Whether there are two rival labels, and the value of one is minus that of the other."""
    against: str = ""
    """The name of the model whose output is subtracted, if any."""
    notes: tuple[str, ...] = ()
    """Sentences for the reader about the model or the input."""
    resume: Callable[[Any, Request], Any] | None = None
    """Makes a result that goes on from this one's calls. None once saved and loaded."""
    _summaries: dict[int, Spectrum] = field(default_factory=dict, init=False)

    @property
    def features(self) -> list[str]:
        return self.layout.labels

    @property
    def spectrum(self) -> Spectrum:
        return self.recovery.spectrum

    @property
    def queries(self) -> int:
        return self.recovery.queries

    @property
    def r2(self) -> float:
        return self.recovery.r2

    @property
    def exact(self) -> bool:
        return self.recovery.exact

    @property
    def white_box(self) -> bool:
        """Whether the fit read the model's insides, or its outputs alone."""
        return self.recovery.white_box

    @property
    def weighting(self) -> str:
        return self.request.weighting

    @cached_property
    def drawn(self) -> Drawn:
        """What every view shows: a value for each feature, a few interactions, and a curve."""
        return draw(self.recovery)

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator(self.recovery)

    def net_effects(self) -> Floats:
        """(n,): what keeping each feature adds on average, interactions included (its Banzhaf value)."""
        return self.spectrum.banzhaf()

    def estimate(self, masks: ArrayLike) -> tuple[Floats, Floats]:
        """The best guess of the model's output on each mask, and its standard error: 0 for a call made."""
        return self.estimator(as_masks(masks, self.spectrum.n))

    def flip(self) -> Edit | None:
        """The fewest features found whose hiding changes the predicted label."""
        return self._named(edits.flip(self.recovery.calls))

    def sufficient(self) -> Edit | None:
        """The fewest features found that alone keep the label, and 80% of its lead over the runner-up."""
        return self._named(edits.sufficient(self.recovery.calls))

    def _named(self, edit: edits.Edit | None) -> Edit | None:
        if edit is None:
            return None
        probability = None if edit.probability is None or np.isnan(edit.probability) else edit.probability
        return Edit(
            edit.features, edit.output, self.labels.get(edit.label, f"class {edit.label}"), probability
        )

    def summary(self, k: int = 15) -> Spectrum:
        """The constant and at most k terms that best stand for all the terms."""
        if whole_number("k", k, 0) not in self._summaries:
            self._summaries[k] = self.spectrum.summary(k)
        return self._summaries[k]

    def summary_intervals(self, k: int = 15, level: float = LEVEL) -> dict[Term, tuple[float, float]]:
        """For each term of `summary(k)`, where its value would lie with unlimited calls."""
        return self.recovery.summary_intervals(self.summary(k), level)

    def shapley_values(self) -> Floats:
        return self.spectrum.shapley()

    def shapley_intervals(self, level: float = LEVEL) -> Floats:
        """(n, 2): the low and high end for each Shapley value."""
        return self.recovery.shapley_intervals(level)

    def refine(self, more_calls: int, target_r2: float | None = None) -> Self:
        """A new explanation from these calls and up to `more_calls` more, or fewer if `target_r2` is met."""
        budget = self.queries + whole_number("more_calls", more_calls, 1)
        request = replace(self.request, budget=budget, target_r2=target_r2)
        if self.resume is None:
            raise ValueError(
                "this explanation has no model to call, as it was loaded or sent from another process: "
                "use explainer.attach(explanation).refine(...)"
            )
        if self.exact or (target_r2 is not None and self.r2 >= target_r2):
            return replace(self)
        refined: Self = self.resume(self, request)
        return refined

    def to_dict(self, *, drawn: bool = True) -> dict[str, Any]:
        """Plain JSON values, from which `from_dict` rebuilds all but the link to the model.

        Without `drawn`, the drawn model is left to be fitted when a view asks for it.
        """
        return storage.encode(vars(self), self.drawn if drawn else None)

    @classmethod
    def from_dict(cls, saved: object, source: str = "the record") -> Self:
        fields, drawn = storage.decode(saved, source)
        result = cls(**fields)
        if drawn is not None:
            vars(result)["drawn"] = drawn
        return result

    def save(self, path: StrPath) -> None:
        """Write one line of JSON, whole or not at all."""
        write_atomically(path, json.dumps(self.to_dict(), separators=(",", ":")) + "\n")

    @classmethod
    def load(cls, path: StrPath) -> Self:
        return cls.from_dict(storage.read_json(path), str(path))

    def __getstate__(self) -> dict[str, Any]:
        # Sending an explanation to another process must not drag the model or its states along.
        calls = replace(self.recovery.calls, states={})
        return vars(self) | {"resume": None, "recovery": replace(self.recovery, calls=calls)}
