"""Request: what the user asked of an explainer, checked once and saved with the result."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Literal, Self

import sparse_mobius

type Label = str | int
type Texts = str | tuple[str, str]
type Target = Label | tuple[Label, Label] | None


@dataclass(frozen=True, kw_only=True)
class Request(sparse_mobius.Request):
    """The engine's settings, and the question. `MobiusExplainer.__call__` describes each field."""

    budget: int | Literal["auto"] | None = "auto"
    target: Target = None
    features: Any = None
    reference: Texts | None = None
    answer: str | bool | None = None
    against: Any = None
    """Another explainer. A result keeps only its name."""

    def __post_init__(self) -> None:
        super().__post_init__()
        plain = {"target": _target(self.target), "reference": _reference(self.reference)}
        if isinstance(self.features, Integral) and not isinstance(self.features, bool):
            plain["features"] = int(self.features)
        elif isinstance(self.features, Iterator):  # every row reads it
            plain["features"] = list(self.features)
        if self.answer is False:
            plain["answer"] = None
        elif not isinstance(self.answer, str | bool | None):
            raise TypeError(f"answer must be a text, or True to generate one; got {self.answer!r:.60}")
        if self.against is not None and not hasattr(self.against, "oracle_for"):
            raise TypeError(f"against must be another MobiusExplainer; got {self.against!r:.60}")
        if self.answer is True and self.against is not None:
            raise ValueError("with against=, give the answer as a text: each model would generate its own")
        vars(self).update(plain)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. Spans or regions given as `features` are left to the result's layout."""
        saved = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "against"}
        saved["features"] = self.features if isinstance(self.features, str | int) else None
        return {name: list(value) if isinstance(value, tuple) else value for name, value in saved.items()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        known = {field.name for field in fields(cls)} - {"against"}
        return cls(**{name: saved[name] for name in saved if name in known})


def _target(target: Any) -> Any:
    def label(one: Any) -> Label:
        if isinstance(one, bool) or not isinstance(one, str | Integral):
            raise TypeError(f"target must be a label, an index, or a pair of them; got {target!r:.60}")
        return str(one) if isinstance(one, str) else int(one)

    if isinstance(target, tuple | list) and len(target) == 2:
        return tuple(map(label, target))
    return None if target is None else label(target)


def _reference(reference: Any) -> Any:
    if isinstance(reference, str | None):
        return reference
    if isinstance(reference, tuple | list) and [isinstance(text, str) for text in reference] == [True, True]:
        return tuple(reference)
    raise TypeError(f"reference must be a text, or a pair of texts for a pair; got {reference!r:.60}")
