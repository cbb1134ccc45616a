"""Many searches side by side, one batch of calls a step, until every call is settled."""

import numpy as np

from sparse_mobius.arrays import Indices, Masks
from sparse_mobius.request import Request
from sparse_mobius.sampling import end_masks
from sparse_mobius.solvers.adaptive.leads import Scouts, best_leads, unshadowing_masks
from sparse_mobius.solvers.adaptive.ledger import FEW_TERMS, Ledger
from sparse_mobius.solvers.adaptive.prior import Prior
from sparse_mobius.solvers.adaptive.search import Search

TERM_CEILING = 20_000
"""Where the hunt gives up, unless `sparsity` promises more."""
LARGE_ORDER, LARGE_TERM_CEILING = 16, 4096
"""The ceiling where terms average more than this many features, since those cost more time."""
PATIENT_TERMS, PATIENT_CALLS = 2048, 65_536
"""At these counts, and each time that they double, the terms must predict something."""
TRIAL_MASKS = 64
WIDEST = 256
WIDEN, NARROW = 0.08, 0.8
"""The searches at once grow by this with each term, and shrink by this factor when two meet at one."""
QUICK_SPLITS, SCOUTS_A_SPLIT = 2, 5
"""While residuals are matched, each split of a search past its quick ones brings this many scouts."""


class StopHuntError(Exception):
    """The hunt cannot go on. The message says why, and is empty when the calls ran out."""


class Hunt:
    def __init__(self, ledger: Ledger, request: Request) -> None:
        self._ledger = ledger
        self._rng = np.random.default_rng([request.seed, len(ledger)])
        self._prior = Prior(ledger, request.max_order)
        self._scouts = Scouts(ledger, self._rng)
        self._promised = 2 * (request.sparsity or 0)
        self._waiting: dict[Search, Masks] = {}
        self._width = 1.0
        self._found: list[int] = []
        """The rows at which searches ended."""
        self._magnitudes: list[float] = []
        self._matching = False
        """Whether the values differ enough for a residual to identify its terms."""
        self._union_calls = self._union_terms = 0
        self._patience = 1
        self._on_probation = True

    def run(self) -> None:
        ledger = self._ledger
        ledger.enrol(self._ask(end_masks(ledger.n))[:1])
        while self._waiting or ledger.is_open().any():
            found = len(self._found)
            self._step()
            for row in self._found[found:]:
                self._try_unions(row)
            self._check_sparsity()
            if (ledger.cancels or self._union_terms) and not (self._waiting or ledger.is_open().any()):
                masks = ledger.queries.unseen(unshadowing_masks(ledger, self._rng))
                self._ask(self._rng.permutation(masks)[: ledger.queries.remaining])

    def _step(self) -> None:
        ledger, width = self._ledger, int(self._width)
        scouting = len(self._found) >= FEW_TERMS
        if len(self._waiting) < width:
            busy = [search.row for search in self._waiting]
            largest = self._scouts.largest_lead if scouting else ledger.n
            for mask, row in best_leads(ledger, busy, self._matching, largest):
                self._advance(Search(ledger, self._prior, mask, row, self._rng))
                if len(self._waiting) >= width:
                    break
        # Where residuals can be matched, a random mask tells more than a split: long searches call for more.
        slow = sum(search.splits > QUICK_SPLITS for search in self._waiting) * self._matching
        scouts = self._scouts.draw((max(width - len(self._waiting), 0) + SCOUTS_A_SPLIT * slow) * scouting)

        requests = [scouts, *self._waiting.values()]
        if any(map(len, requests)):
            rows = self._ask(np.concatenate(requests))
            scouted, *replies = np.split(rows, np.cumsum([len(masks) for masks in requests[:-1]], dtype=int))
            self._scouts.adjust(scouted, self._matching)
            for search, reply in zip(list(self._waiting), replies, strict=True):
                self._advance(search, reply)

    def _advance(self, search: Search, reply: Indices | None = None) -> None:
        try:
            self._waiting[search] = next(search.steps) if reply is None else search.steps.send(reply)
        except StopIteration as end:
            self._waiting.pop(search, None)
            if end.value is not None:
                self._accept(end.value)
            elif not self._ledger.is_open(search.row):
                self._width = max(self._width * NARROW, 1)

    def _accept(self, row: int) -> None:
        ledger = self._ledger
        self._found.append(row)
        self._magnitudes = [*self._magnitudes[-63:], abs(float(ledger.residuals[row]))]
        ledger.enrol(np.array([row]))
        self._prior.learn_order(ledger.sizes[row])
        self._width = min(self._width + WIDEN, WIDEST)
        distinct = np.diff(np.sort(self._magnitudes), prepend=0) > ledger.tolerance
        self._matching = bool(distinct.mean() > 0.9) and not ledger.is_wary

    def _try_unions(self, row: int) -> None:
        """Substitutes, such as XOR bids, put a term on every union, where f is no more than on a part.

        Each then costs one call, not a search. Where unions are not like that, few are tried.
        """
        ledger = self._ledger
        others = ledger.enrolled[::-1]
        while (allowed := FEW_TERMS + len(self._found) // 50 + 2 * self._union_terms - self._union_calls) > 0:
            others = others[~ledger.nests(row, others)]
            parts, others = others[:allowed], others[allowed:]
            if not len(parts):
                return
            calls, terms = len(ledger), len(ledger.terms)
            unions = self._ask(ledger.mask(parts) | ledger.mask(row))
            values = ledger.values[unions]
            gaps = np.minimum(np.abs(values - ledger.values[parts]), np.abs(values - ledger.values[row]))
            ledger.enrol(unions[gaps <= ledger.tolerance])
            self._union_calls += len(ledger) - calls
            self._union_terms += len(ledger.terms) - terms

    def _check_sparsity(self) -> None:
        ledger = self._ledger
        count = len(ledger.terms)
        is_large = ledger.incidence.nnz > LARGE_ORDER * count
        ceiling = max(LARGE_TERM_CEILING if is_large else TERM_CEILING, self._promised)
        if count > ceiling:
            raise StopHuntError(
                f"Stopped at the ceiling of {ceiling:,} terms: f may not be sparse. "
                "If it is, give `sparsity`."
            )
        if count >= self._patience * PATIENT_TERMS or len(ledger) >= self._patience * PATIENT_CALLS:
            self._patience *= 2
            self._put_on_trial()
        elif self._on_probation and len(ledger) >= ledger.queries.budget // 4 and len(self._found) > 2:
            # Most of a small budget is better spent on a refit, if next to no call has been predicted.
            predicted = ~ledger.is_open() & (ledger.sizes > 0)
            predicted[ledger.enrolled] = False
            self._on_probation = bool(predicted.mean() <= 0.02) and not self._put_on_trial()

    def _put_on_trial(self) -> bool:
        """Stop unless the terms predict one of the easiest masks: two terms that overlap as much as any.

        Returns whether they did. With too few such masks to tell, the hunt goes on.
        """
        ledger, rows = self._ledger, self._ledger.enrolled
        masks = np.zeros((min(8 + ledger.queries.budget // 16, TRIAL_MASKS), ledger.n), bool)
        for mask, row in zip(masks, self._rng.choice(rows, len(masks)), strict=True):
            extra = np.bitwise_count(ledger.packed[rows] & ~ledger.packed[row]).sum(1) + self._rng.random(
                len(rows)
            )
            other = rows[np.where(ledger.nests(row, rows), np.inf, extra).argmin()]
            mask[:] = ledger.mask(row) | ledger.mask(other)
        tried = np.setdiff1d(self._ask(masks), rows)
        passed = not ledger.is_open(tried).all()
        if not passed and len(tried) > 2:
            raise StopHuntError(f"f is not sparse, or is noisy: {len(rows):,} terms predicted no new mask.")
        return passed

    def _ask(self, masks: Masks) -> Indices:
        queries = self._ledger.queries
        if len(masks) > queries.remaining and len(queries.unseen(masks)) > queries.remaining:
            raise StopHuntError
        return self._ledger.ask(masks)
