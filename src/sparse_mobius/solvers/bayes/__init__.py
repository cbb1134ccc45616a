"""The solver for real models: predict f with a Gaussian process, then distil the prediction into terms."""

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.calls import Calls, Reason
from sparse_mobius.queries import Queries
from sparse_mobius.request import Request
from sparse_mobius.sampling import end_masks, random_masks, typical_masks
from sparse_mobius.solvers import Proposal
from sparse_mobius.solvers.bayes.choosing import POOL, most_telling
from sparse_mobius.solvers.bayes.distil import distil
from sparse_mobius.solvers.bayes.process import Process
from sparse_mobius.solvers.bayes.search import exact_terms
from sparse_mobius.solvers.bayes.tensors import check_device, check_range
from sparse_mobius.spectrum import Spectrum

MAX_FEATURES = 4096
MAX_CALLS = 100_000
FIT_STEPS = 50
FIRST_ROUND, FIRST_ROUND_A_FEATURE = (48, 128), 3
GROWTH = 1.5
NEAR_SHARE = 0.015
CHOOSING_CALLS_A_FEATURE, CHOOSING_CALLS = 2.0, 1024
ROUND_STEPS, TEST_STEPS, LAST_STEPS = 10, 16, 28


class BayesSolver:
    def __init__(
        self,
        queries: Queries,
        request: Request,
        positions: Floats | None,
        device: str,
        rng: np.random.Generator,
        most_calls: int = MAX_CALLS,
    ) -> None:
        check_device(device)
        self._queries, self._request, self._rng, self._device = queries, request, rng, device
        self._process = Process(queries.n, positions, device, rng)
        self._most_calls, self._searched = most_calls, 0

    def search(self) -> Proposal | None:
        queries, n = self._queries, self._queries.n
        total = len(queries) + queries.remaining
        if not self._searched:
            first = min(total - 3, int(np.clip(FIRST_ROUND_A_FEATURE * n, *FIRST_ROUND)))
            queries.fill(first, self._typical)
            near = random_masks(
                n, round(NEAR_SHARE * total) * (self._request.weighting == "uniform"), self._rng, 0.9
            )
            queries.some_of(np.r_[end_masks(n), self._typical(1), near], Reason.CHECK)
            check_range(queries.calls().values)
        while True:
            made = len(queries)
            if not queries.noise and made > (1 if made >= total else 2) * self._searched:
                calls, self._searched = queries.calls(), made
                if (terms := exact_terms(calls.masks, calls.values, self._request.max_order)) is not None:
                    return Proposal(terms)
            if not queries.remaining:
                return None
            end = total if GROWTH**1.5 * made > total else int(GROWTH * made)
            if CHOOSING_CALLS_A_FEATURE * n <= made < CHOOSING_CALLS:
                pool = queries.unseen(self._typical(POOL))
                posterior = self._process.learn(queries.calls(), ROUND_STEPS)
                queries(
                    most_telling(
                        posterior,
                        pool,
                        min(end - made, len(pool) // 4),
                        self._request.weighting,
                        self._device,
                    )
                )
            queries.fill(end, self._typical)

    def predict(self, calls: Calls, masks: Masks) -> Floats:
        return self._process.predict(self._latest(calls), masks, TEST_STEPS)

    def spectrum(self, calls: Calls, masks: Masks) -> tuple[Spectrum, Floats]:
        return distil(
            self._process, self._latest(calls), LAST_STEPS, self._request, self._device, self._rng, masks
        )

    def _latest(self, calls: Calls) -> Calls:
        recent = np.arange(len(calls)) >= len(calls) - self._most_calls
        return calls.take(np.flatnonzero(recent | (calls.sizes % calls.n == 0)))

    def _typical(self, count: int) -> Masks:
        return typical_masks(self._queries.n, count, self._request.weighting, self._rng)


def fit_calls(calls: Calls, request: Request, positions: Floats | None) -> Spectrum:
    check_size(calls.n, len(calls))
    check_range(calls.values)
    if (terms := exact_terms(calls.masks, calls.values, request.max_order)) is not None:
        return Spectrum(terms, calls.n)
    rng = np.random.default_rng(request.seed)
    return distil(
        Process(calls.n, positions, "cpu", rng), calls, FIT_STEPS, request, "cpu", rng, calls.masks[:1]
    )[0]


def check_size(n: int, calls: int) -> None:
    if n > MAX_FEATURES or calls > MAX_CALLS:
        raise ValueError(
            f"the bayes solver takes at most {MAX_FEATURES:,} features and {MAX_CALLS:,} calls; "
            f"got {n:,} and {calls:,}"
        )
