"""What `exact` means short of the whole table: the terms agree with every call, and with many fresh ones.

A term that changes 1 uniform mask in 256 escapes 780 of them with a chance of (255/256)^780, or 4.7%. Terms
that fail must pass 768 more the next time, which divides that chance by 20. So all tries together stay
below 5%. Terms too large for uniform masks to keep are looked for on masks of all sizes.
"""

from math import log

import numpy as np

from sparse_mobius.arrays import Masks
from sparse_mobius.calls import Calls, Reason
from sparse_mobius.queries import Queries
from sparse_mobius.refit import least_squares, residuals
from sparse_mobius.sampling import probe_masks, random_masks
from sparse_mobius.scores import rounding, tolerance
from sparse_mobius.solvers import Proposal
from sparse_mobius.spectrum import Spectrum
from sparse_mobius.terms import TermTable

UNIFORM_MASKS, MORE_AFTER_A_FAILURE = 780, 768
MISS_CHANCE = 0.05
SPARE_MASKS, SMALL_RUN = 256, 4096
"""A small run with budget to spare checks this many more, which cuts the chance to under 2%."""
PROBES, FEWEST_PROBES = 48, 16
"""Masks of all sizes, a quarter of them the largest terms alone."""
POOLS = 96
"""Masks that hide next to nothing, the only ones to show two large terms that cancel."""
SMALL_ORDER = 4
"""Uniform masks keep a term of this many features often enough to test it."""
FIRST_BATCH = 16
SUPPORT = 3
"""A term that so many uniform calls keep was not made up to explain one of them."""


class Checker:
    def __init__(self, queries: Queries, rng: np.random.Generator, reason: Reason) -> None:
        """`reason` is recorded for the uniform masks."""
        self._queries, self._rng, self._reason = queries, rng, reason
        self.needed = UNIFORM_MASKS
        """How many uniform masks must agree."""
        self._asked_ahead = False

    def masks_ahead(self) -> list[tuple[Masks, Reason]]:
        """The masks of a first check, which go in one batch with those of a design fixed in advance."""
        n, self._asked_ahead = self._queries.n, True
        others = np.r_[probe_masks(n, PROBES, self._rng), self._pools(min(n, POOLS))]
        return [(others, Reason.CHECK), (random_masks(n, UNIFORM_MASKS, self._rng), self._reason)]

    def agreeing_spectrum(self, proposal: Proposal) -> Spectrum | None:
        """The proposal without terms the size of rounding, if it agrees with every call."""
        calls, verified = self._queries.calls(), proposal.verified
        error, spectrum = rounding(calls.values), Spectrum(proposal.terms, calls.n)
        if error > tolerance(calls.values):
            # Each value was read from a few rounded calls; all of them together pin it down.
            spectrum, verified = least_squares(spectrum, calls), range(0)
        spectrum = Spectrum({term: value for term, value in spectrum.items() if abs(value) > error}, calls.n)
        others = calls.take(np.r_[: verified.start, verified.stop : len(calls)])
        if np.abs(residuals(spectrum, others)).max(initial=0) <= error:
            return spectrum
        self.needed += MORE_AFTER_A_FAILURE * self._asked_ahead
        self._asked_ahead = False
        return None

    def check(self, spectrum: Spectrum) -> int | None:
        """How many uniform masks agreed before enough had or the budget ended; None if any mask disagreed."""
        if self._asked_ahead:
            return UNIFORM_MASKS
        queries, n, calls = self._queries, self._queries.n, self._queries.calls()
        error, agreed = rounding(calls.values), self._earlier_masks(spectrum, calls)

        def agree(masks: Masks, reason: Reason, count: int) -> bool:
            new, values = queries.some_of(masks, reason, count)
            limit = max(error, rounding(np.concatenate([calls.values[-1024:], values])))
            return bool(np.abs(values - spectrum(new)).max(initial=0) <= limit)

        # A short budget goes to the uniform masks, but for a few of each other kind.
        spare = max(
            queries.remaining - self.needed + agreed, min(2 * FEWEST_PROBES, queries.remaining * 3 // 4)
        )
        pools = min(n, POOLS, max(spare - PROBES, spare // 2))
        probes = min(PROBES, spare - pools)
        alone = queries.unseen(_largest_terms(spectrum))[: probes // 4]
        if not agree(np.r_[alone, probe_masks(n, probes, self._rng)], Reason.CHECK, probes):
            return None
        if not agree(self._pools(pools), Reason.CHECK, pools):
            return None
        plenty = len(calls) < SMALL_RUN and queries.remaining > 2 * self.needed
        batch, wanted = FIRST_BATCH, self.needed + SPARE_MASKS * plenty
        # A draw that was asked before agrees, and counts: a mistake can only lie among the other masks.
        while count := min(batch, max(wanted - agreed, 0), queries.remaining):
            if not agree(random_masks(n, count, self._rng), self._reason, count):
                self.needed += MORE_AFTER_A_FAILURE
                return None
            agreed, batch = agreed + count, 2 * batch
        return agreed

    def shortfall(self, agreed: int) -> str:
        """How far terms were checked that agreed with too few masks to be exact."""
        rarest = int(agreed / log(1 / MISS_CHANCE))
        seen = f", so a term that changes 1 mask in {rarest} would very likely have shown" * (rarest > 1)
        return (
            f"The terms agree with every call, {agreed:,} of them on random masks{seen}. "
            f"Calling them exact takes {self.needed:,} random masks."
        )

    def _pools(self, count: int) -> Masks:
        """Each feature is hidden in one of them."""
        return np.asarray(self._rng.permutation(self._queries.n) % max(count, 1) != np.arange(count)[:, None])

    def _earlier_masks(self, spectrum: Spectrum, calls: Calls) -> int:
        """The uniform calls from which the terms were found count too, unless a term rests on very few."""
        rows = calls.typical[:UNIFORM_MASKS]
        if self.needed > UNIFORM_MASKS or calls.weighting != "uniform":
            return 0
        return len(rows) if (spectrum.table.kept(calls.masks_at(rows)).sum(0) >= SUPPORT).all() else 0


def _largest_terms(spectrum: Spectrum) -> Masks:
    """As masks. A term S can pass for S with either of two more features, except where both are hidden."""
    terms = [term for term in list(spectrum)[::-1][:PROBES] if len(term) > SMALL_ORDER]
    return TermTable(terms, spectrum.n).incidence()
