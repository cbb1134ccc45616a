"""The entry points: check the arguments, pick a solver, and run it."""

from importlib import import_module
from math import isfinite
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from sparse_mobius.arrays import Floats, as_masks
from sparse_mobius.queries import Calls, Queries, SetFunction, checked_values
from sparse_mobius.recovery import Recovery
from sparse_mobius.solvers import Settings, Solution, Weighting, dense
from sparse_mobius.spectrum import Spectrum
lazy from sparse_mobius.solvers.bayes import fit_calls

DEFAULT_BUDGET = 1024
CALL_CEILING = 2_000_000
"""Where the solvers that run until they are done give up, unless a budget says otherwise."""
MAX_FEATURES = 100_000

DEFAULT_BUDGETS = {
    "auto": DEFAULT_BUDGET,
    "dense": DEFAULT_BUDGET,
    "bayes": DEFAULT_BUDGET,
    "smt": CALL_CEILING,
    "adaptive": CALL_CEILING,
}
WEIGHTINGS = ("uniform", "shapley")


def transform(
    f: SetFunction,
    n: int,
    method: str = "auto",
    budget: int | None = None,
    max_order: int | None = None,
    sparsity: int | None = None,
    noise: float | None = None,
    weighting: Weighting = "uniform",
    positions: ArrayLike | None = None,
    seed: int = 0,
    *,
    target_r2: float | None = None,
    earlier: Calls | None = None,
    device: str = "cpu",
) -> Recovery:
    """Recover the Möbius transform of a set function from its values on masks.

    Args:
        f: takes a (batch, n) boolean array, true where a feature is kept, and returns `batch` floats.
        n: the number of features.
        method: "dense", "bayes", "smt" or "adaptive". "auto" is "dense" when all 2^n masks fit the
            budget, else "bayes".
        budget: the most masks that f may be given. By default 1,024; "smt" and "adaptive" run until done.
        max_order: the largest term, if known.
        sparsity: about how many terms there are, if known.
        noise: the standard deviation of a call, if known.
        weighting: the masks on which the fit should be good: "uniform", or "shapley" for all sizes alike.
        positions: (n,) or (n, d) coordinates. Near features are expected to interact more.
        seed: the same seed gives the same result. Global random states are untouched.
        target_r2: "bayes" stops spending once `r2` reaches this.
        earlier: the `calls` of a recovery of the same f, to go on from. They count toward the budget.
        device: the torch device on which "bayes" fits.
    """
    if not callable(f):
        raise TypeError(f"f must be a function of a (batch, n) boolean array; got {type(f).__name__}")
    n = _whole("n", n, least=1)
    if n > MAX_FEATURES:
        raise ValueError(f"n must be at most {MAX_FEATURES:,}; got {n:,}")
    _check_choice("method", method, tuple(DEFAULT_BUDGETS))
    _check_choice("weighting", weighting, WEIGHTINGS)
    budget = DEFAULT_BUDGETS[method] if budget is None else _whole("budget", budget, least=2)
    if noise is not None and not (isinstance(noise, Real) and isfinite(noise) and noise >= 0):
        raise ValueError(f"noise must be a standard deviation, 0 or more; got {noise!r}")
    if target_r2 is not None and not (isinstance(target_r2, Real) and 0 < target_r2 <= 1):
        raise ValueError(f"target_r2 must be above 0 and at most 1; got {target_r2!r}")
    if earlier is not None and not isinstance(earlier, Calls):
        raise TypeError(f"earlier must be the `calls` of a recovery; got {type(earlier).__name__}")
    if earlier is not None and earlier.n != n:
        raise ValueError(f"earlier calls must be on the same {n} features; got {earlier.n}")
    settings = Settings(
        max_order=None if max_order is None else _whole("max_order", max_order, least=1),
        sparsity=None if sparsity is None else _whole("sparsity", sparsity, least=1),
        noise=noise,
        weighting=weighting,
        positions=_coordinates(positions, n),
        target_r2=target_r2,
        device=str(device),
        seed=_whole("seed", seed, least=0),
    )
    if method == "auto":
        method = "dense" if n <= dense.MAX_FEATURES and 1 << n <= budget else "bayes"

    queries = Queries(f, n, budget, earlier)
    # Solvers load on first use, since one of them needs torch.
    solution: Solution = import_module(f"sparse_mobius.solvers.{method}").solve(queries, settings)
    errors = np.full(len(queries), np.nan) if solution.errors is None else solution.errors
    calls = queries.calls()
    white_box = not solution.exact and calls.units is not None
    return Recovery(
        solution.spectrum, solution.r2, solution.exact, method, solution.message, calls, errors, white_box
    )


def fit(
    masks: ArrayLike,
    values: ArrayLike,
    max_order: int | None = None,
    positions: ArrayLike | None = None,
    seed: int = 0,
) -> Spectrum:
    """The spectrum that best predicts f, from calls already made: (calls, n) masks and their values."""
    kept = as_masks(masks)
    if 0 in kept.shape:
        raise ValueError(f"masks must have at least one row and one feature; got shape {kept.shape}")
    settings = Settings(
        max_order=None if max_order is None else _whole("max_order", max_order, least=1),
        positions=_coordinates(positions, kept.shape[1]),
        seed=_whole("seed", seed, least=0),
    )
    return fit_calls(kept, checked_values(values, kept, source="values"), settings)


def _whole(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number; got {value!r}")
    if int(value) < least:
        raise ValueError(f"{name}={value} is too small: it must be at least {least}")
    return int(value)


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def _coordinates(positions: ArrayLike | None, n: int) -> Floats | None:
    if positions is None:
        return None
    array = np.asarray(positions, float)
    if array.ndim not in (1, 2) or len(array) != n or array.size == 0:
        raise ValueError(f"positions must have shape ({n},) or ({n}, d); got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError("positions must be finite; got NaN or infinity")
    return array.reshape(n, -1)
