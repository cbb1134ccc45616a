"""The entry points of the engine."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from sparse_mobius.arrays import Floats, as_masks
from sparse_mobius.calls import Calls
from sparse_mobius.checks import whole_number
from sparse_mobius.driver import Driver
from sparse_mobius.oracle import Oracle, Progress, SetFunction, checked_values
from sparse_mobius.queries import TABLE_FEATURES, Queries
from sparse_mobius.recovery import Recovery
from sparse_mobius.request import Request, Weighting
from sparse_mobius.sampling import distinct_rows
from sparse_mobius.solvers.dense import table_spectrum
from sparse_mobius.spectrum import Spectrum
lazy from sparse_mobius.solvers.bayes.solver import fit_calls

MAX_FEATURES = 100_000


def transform(
    f: SetFunction,
    n: int,
    method: str = "auto",
    budget: int | Literal["auto"] | None = None,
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
            "auto" stops when more calls would hardly change the fit.
        max_order: the largest term, if known.
        sparsity: about how many terms there are, if known.
        noise: the standard deviation of a call, if known.
        weighting: the masks on which the fit should be good: "uniform", or "shapley" for all sizes alike.
        positions: (n,) or (n, d) coordinates. Near features are expected to interact more.
        seed: the same seed gives the same result. Global random states are untouched.
        target_r2: "bayes" stops spending once `r2` reaches this.
        earlier: the `calls` of a recovery of the same f, to go on from. They count toward the budget.
        device: the torch device on which "bayes" fits.

    If f raises, or the run is interrupted, the exception's `calls` can be passed as `earlier`.
    """
    request = Request(
        budget=budget,
        method=method,
        weighting=weighting,
        seed=seed,
        target_r2=target_r2,
        max_order=max_order,
        sparsity=sparsity,
        noise=noise,
    )
    return recover(f, n, request, positions=positions, earlier=earlier, device=device)


def recover(
    f: SetFunction | Oracle,
    n: int,
    request: Request,
    *,
    positions: ArrayLike | None = None,
    earlier: Calls | None = None,
    device: str = "cpu",
    near_input: bool = False,
    progress: Progress | None = None,
) -> Recovery:
    """`transform` for a request. With `near_input`, the last calls are checks near the whole input."""
    n = whole_number("n", n, 1, MAX_FEATURES)
    if not isinstance(earlier, Calls | None):
        raise TypeError(f"earlier must be the `calls` of a recovery; got {type(earlier).__name__}")
    if earlier is not None and earlier.n != n:
        raise ValueError(f"earlier calls must be on the same {n} features; got {earlier.n}")
    queries = Queries(f, n, request.most_calls, earlier, weighting=request.weighting, progress=progress)
    try:
        return Driver(queries, request, _coordinates(positions, n), str(device), near_input).run()
    except BaseException as error:
        if len(queries):
            vars(error)["calls"] = queries.calls()
            if not isinstance(f, Oracle):  # which keeps its own
                error.add_note(f"To go on from the {len(queries):,} calls made, pass earlier=error.calls")
        raise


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
    n, request = kept.shape[1], Request(max_order=max_order, seed=seed)
    calls = Calls(n, np.packbits(kept, axis=1), checked_values(values, kept, source="values"))
    if n <= TABLE_FEATURES and not max_order and len(distinct_rows(kept)) == len(kept) == 1 << n:
        return table_spectrum(calls)
    return fit_calls(calls, request, _coordinates(positions, n))


def _coordinates(positions: ArrayLike | None, n: int) -> Floats | None:
    if positions is None:
        return None
    array = np.asarray(positions, float)
    if array.ndim not in (1, 2) or len(array) != n or array.size == 0:
        raise ValueError(f"positions must have shape ({n},) or ({n}, d); got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError("positions must be finite; got NaN or infinity")
    return array.reshape(n, -1)
