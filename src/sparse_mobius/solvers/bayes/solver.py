"""The bayes solver as the driver sees it."""

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.calls import Calls, Reason
from sparse_mobius.queries import Queries
from sparse_mobius.request import Request
from sparse_mobius.sampling import edge_masks, end_masks, typical_masks
from sparse_mobius.solvers import Proposal
from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.acquisition import choose_masks
from sparse_mobius.solvers.bayes.distillation import distil
from sparse_mobius.solvers.bayes.process import Process
from sparse_mobius.solvers.bayes.search import exact_terms, significant_terms
from sparse_mobius.solvers.bayes.tensors import check_device, check_range
from sparse_mobius.spectrum import Spectrum


class BayesSolver:
    def __init__(
        self,
        queries: Queries,
        request: Request,
        positions: Floats | None,
        device: str,
        rng: np.random.Generator,
        most_calls: int | None = None,
    ) -> None:
        """It learns from the ends and the last `most_calls` calls."""
        _check_size(queries.n, most_calls or queries.budget)
        check_device(device)
        self._queries, self._request, self._rng = queries, request, rng
        calls_a_step = constants.PICTURE_CALLS_A_STEP if request.budget == "auto" else constants.CALLS_A_STEP
        self._process = Process(queries.n, positions, device, rng, calls_a_step)
        self._most_calls, self._searched = most_calls or constants.MAX_CALLS, 0
        self._edge_share = constants.EDGE_SHARE * min(constants.FEW_FEATURES / queries.n, 1) ** 2
        self._edges = round(self._edge_share * len(queries))
        few = queries.n <= constants.FEW_FEATURES
        self._first_round = constants.FIRST_ROUND[0] if few else constants.FIRST_ROUND_A_FEATURE * queries.n

    def search(self) -> Proposal | None:
        queries, growth = self._queries, constants.ROUND_GROWTH
        total = len(queries) + queries.remaining
        if not self._searched:
            # Random masks come first, since an f that reduces its states learns how from its first batch.
            queries.fill(min(total - 3, self._first_round, constants.FIRST_ROUND[1]), self._typical)
            queries.some_of(np.r_[end_masks(queries.n), self._typical(1)], Reason.CHECK)
            check_range(queries.calls().values)
        while True:
            made = len(queries)
            if not queries.noise and made > (1 if made >= total else growth) * self._searched:
                calls, self._searched = queries.calls(), made
                if (terms := exact_terms(calls.masks, calls.values, self._request.max_order)) is not None:
                    return Proposal(terms)
            if not queries.remaining:
                return None
            self._round(total if growth**1.5 * made > total else int(growth * made))

    def predict(self, calls: Calls, masks: Masks) -> Floats:
        return self._process.predict(self._latest(calls), masks, constants.TEST_STEPS)

    def spectrum(self, calls: Calls, masks: Masks) -> tuple[Spectrum, Floats]:
        calls = self._latest(calls)
        spectrum, predicted = distil(
            self._process, calls, constants.LAST_STEPS, self._request, self._rng, masks
        )
        if calls.noise and len(masks):
            # Many small terms would be made of the noise, where a few say all that the process does.
            few = Spectrum(significant_terms(calls.masks, calls.values, self._request.max_order), calls.n)
            if np.mean((predicted - few(masks)) ** 2) < constants.NOISY_MARGIN * np.var(
                calls.values - few(calls.masks)
            ):
                spectrum = few
        return spectrum, predicted - spectrum(masks)

    def _round(self, end: int) -> None:
        """Make calls up to `end`: chosen once the process knows the features a little, and else drawn."""
        queries, n, made, weighting = (
            self._queries,
            self._queries.n,
            len(self._queries),
            self._request.weighting,
        )
        edges = 0
        if weighting == "uniform":
            edges = min(round(self._edge_share * end) - self._edges, (end - made) // 2)
            self._edges += edges
        if self._first_round <= made < constants.ACQUIRING_UP_TO:
            queries(self._chosen({"shapley": edges, weighting: end - made - edges}))
        else:
            queries.some_of(edge_masks(n, edges, self._rng), Reason.CHOSEN)
        queries.fill(end, self._typical)

    def _chosen(self, counts: dict[str, int]) -> Masks:
        """For each weighting, so many masks that most improve the fit under it."""
        queries, counts = self._queries, {aim: count for aim, count in counts.items() if count}
        pools = [queries.unseen(typical_masks(queries.n, constants.POOL, aim, self._rng)) for aim in counts]
        posterior, points = self._process.condition(
            queries.calls(), np.concatenate(pools), constants.ROUND_STEPS
        )
        chosen, start = [], 0
        for (aim, count), pool in zip(counts.items(), pools, strict=True):
            own = points[start : (start := start + len(pool))]
            chosen.append(pool[choose_masks(posterior, own, min(count, len(pool) // 4), aim)])
        return np.concatenate(chosen)

    def _latest(self, calls: Calls) -> Calls:
        recent = np.arange(len(calls)) >= len(calls) - self._most_calls
        return calls.take(np.flatnonzero(recent | (calls.sizes % calls.n == 0)))

    def _typical(self, count: int) -> Masks:
        return typical_masks(self._queries.n, count, self._request.weighting, self._rng)


def fit_calls(calls: Calls, request: Request, positions: Floats | None) -> Spectrum:
    _check_size(calls.n, len(calls))
    check_range(calls.values)
    if (terms := exact_terms(calls.masks, calls.values, request.max_order)) is not None:
        return Spectrum(terms, calls.n)
    rng = np.random.default_rng(request.seed)
    process = Process(calls.n, positions, "cpu", rng)
    return distil(process, calls, constants.FIT_STEPS, request, rng, calls.masks[:0])[0]


def _check_size(n: int, calls: int) -> None:
    if n > constants.MAX_FEATURES or calls > constants.MAX_CALLS:
        raise ValueError(
            f"the bayes solver takes at most {constants.MAX_FEATURES:,} features and "
            f"{constants.MAX_CALLS:,} calls; got {n:,} and {calls:,}"
        )
