"""Request: what the user asked for. It is checked once, here."""

from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Literal

from sparse_mobius.checks import one_of, whole_number

Weighting = Literal["uniform", "shapley"]

METHODS = ("auto", "dense", "bayes", "smt", "adaptive")
SPARSE_METHODS = ("smt", "adaptive")
WEIGHTINGS = ("uniform", "shapley")
DEFAULT_BUDGET = 1024
CALL_CEILING = 2_000_000
"""Where the solvers that run until they are done give up, unless a budget says otherwise."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """`transform` describes each field."""

    budget: int | Literal["auto"] | None = None
    method: str = "auto"
    weighting: Weighting = "uniform"
    seed: int = 0
    target_r2: float | None = None
    max_order: int | None = None
    sparsity: int | None = None
    noise: float | None = None

    def __post_init__(self) -> None:
        one_of("method", self.method, METHODS)
        one_of("weighting", self.weighting, WEIGHTINGS)
        if isinstance(self.budget, str) and self.budget != "auto":
            raise ValueError(f'budget must be "auto" or a whole number of calls; got {self.budget!r:.60}')
        if self.noise is not None and not (_is_number(self.noise) and self.noise >= 0):
            raise ValueError(f"noise must be a standard deviation, 0 or more; got {self.noise!r}")
        if self.target_r2 is not None and not (_is_number(self.target_r2) and 0 < self.target_r2 <= 1):
            raise ValueError(f"target_r2 must be above 0 and at most 1; got {self.target_r2!r}")
        if self.noise and self.method == "adaptive":
            raise ValueError(f'method="adaptive" needs an f without noise; for noise={self.noise} use "smt"')
        # NumPy's numbers become Python's, which JSON can hold.
        object.__setattr__(self, "seed", whole_number("seed", self.seed, 0))
        for name, least in ("budget", 2), ("max_order", 1), ("sparsity", 1):
            value = getattr(self, name)
            if value is not None and not (name == "budget" and isinstance(value, str)):
                object.__setattr__(self, name, whole_number(name, value, least))
        for name in "noise", "target_r2":
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, float(value))

    @property
    def most_calls(self) -> int:
        if isinstance(self.budget, int):
            return self.budget
        return CALL_CEILING if self.method in SPARSE_METHODS else DEFAULT_BUDGET


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and isfinite(value)
