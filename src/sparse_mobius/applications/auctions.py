"""A combinatorial auction from value queries: learn each valuation's terms, then share out the goods."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from time import monotonic

import numpy as np

from sparse_mobius.applications.welfare import best_bundles
from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.checks import whole_number
from sparse_mobius.oracle import SetFunction, checked_values
from sparse_mobius.queries import BudgetSpentError, Queries
from sparse_mobius.request import CALL_CEILING
from sparse_mobius.scores import tolerance
from sparse_mobius.transform import transform

Valuation = Callable[[Masks], Floats]

TIME_LIMIT = 90.0
LEAST_SEARCH = 0.25
"""The share of the time limit that the search gets, however long the valuations took to learn."""


@dataclass(frozen=True)
class Allocation:
    bundles: tuple[Term, ...]
    """Each bidder's goods. Goods that add nothing to anyone stay unsold."""
    welfare: float
    """The sum of the bidders' own answers for their bundles."""
    queries: int
    gap: float
    """The optimum is at most `welfare + gap * abs(welfare)`. Zero when optimal; infinite when unknown."""
    exact: bool
    """Whether every valuation was learned exactly. If not, the bundles are a local optimum at best."""


def allocate(
    valuations: Iterable[SetFunction],
    n_goods: int,
    time_limit: float | None = TIME_LIMIT,
    budget: int | None = None,
    seed: int = 0,
) -> Allocation:
    """The allocation of greatest welfare, from value queries alone.

    Args:
        valuations: for each bidder, a function from a (batch, n_goods) boolean array to each bundle's value.
        n_goods: the number of goods.
        time_limit: seconds from the start until the best allocation so far is returned, or None to run to
            the optimum. Learning is not cut short, and the search gets at least a quarter of this.
        budget: the most value queries for each bidder.
        seed: the same seed asks the same questions.
    """
    start = monotonic()
    if not isinstance(valuations, Iterable):
        raise TypeError(f"valuations must be a list of functions, one a bidder; got {valuations!r:.60}")
    bidders = [_checked(valuation, f"valuations[{index}]") for index, valuation in enumerate(valuations)]
    if not bidders:
        raise ValueError("valuations must have at least one bidder; got none")
    n_goods = whole_number("n_goods", n_goods, 1)
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
        raise ValueError(f"time_limit must be a positive number of seconds, or None; got {time_limit!r}")

    learned = [transform(f, n_goods, method="adaptive", budget=budget, seed=seed) for f in bidders]
    if time_limit is not None:
        time_limit = max(time_limit - (monotonic() - start), LEAST_SEARCH * time_limit)
    won, slack = best_bundles(learned, time_limit)

    asked = [
        Queries(f, n_goods, budget or CALL_CEILING, recovery.calls)
        for f, recovery in zip(bidders, learned, strict=True)
    ]
    known: list[Valuation] = [
        recovery.spectrum if recovery.exact else queries
        for recovery, queries in zip(learned, asked, strict=True)
    ]
    exact = all(recovery.exact for recovery in learned)
    if not exact:
        with suppress(BudgetSpentError):
            _trade(known, won)
    # The bidder's own answer is free of the rounding in a sum of terms.
    answers = [queries if queries.remaining else f for queries, f in zip(asked, known, strict=True)]
    welfare = float(sum(f(bundle[None])[0] for f, bundle in zip(answers, won, strict=True)))
    gap = np.inf if not exact or (slack and not welfare) else slack and slack / abs(welfare)
    bundles = tuple(tuple(np.flatnonzero(mask).tolist()) for mask in won)
    return Allocation(bundles, welfare, sum(map(len, asked)), gap, exact)


def _checked(valuation: SetFunction, name: str) -> SetFunction:
    if not callable(valuation):
        raise TypeError(
            f"{name} must be a function of a (batch, n_goods) boolean array; got {valuation!r:.60}"
        )

    def values(masks: Masks) -> Floats:
        return checked_values(valuation(masks), masks, source=name)

    return values


def _trade(valuations: list[Valuation], won: Masks) -> None:
    """Move one good at a time to the bidder who gains most, while that raises the welfare."""
    goods = won.shape[1]
    toggles = np.eye(goods + 1, goods, -1, dtype=bool)
    for _ in range(4 * goods):
        values = np.array([f(bundle ^ toggles) for f, bundle in zip(valuations, won, strict=True)])
        changes = values[:, 1:] - values[:, :1]
        gains = np.where(won, 0, changes + (changes * won).sum(0))
        bidder, good = np.unravel_index(gains.argmax(), gains.shape)
        if gains[bidder, good] <= tolerance(values):
            return
        won[:, good] = np.arange(len(won)) == bidder
