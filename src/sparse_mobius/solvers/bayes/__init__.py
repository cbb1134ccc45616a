"""The solver for real models: predict f with a Gaussian process, then distil the prediction into terms."""

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.queries import Calls, Queries
from sparse_mobius.sampling import distinct_rows
from sparse_mobius.solvers import Settings, Solution, dense
from sparse_mobius.solvers.bayes.distil import distil
from sparse_mobius.solvers.bayes.process import Process
from sparse_mobius.solvers.bayes.rounds import Rounds
from sparse_mobius.solvers.bayes.search import exact_terms
from sparse_mobius.solvers.bayes.tensors import check_device, check_range
from sparse_mobius.spectrum import Spectrum

FEWEST_CALLS = 16
MAX_FEATURES = 4096
MAX_CALLS = 100_000
FIT_STEPS = 50


def solve(queries: Queries, settings: Settings) -> Solution:
    n = queries.n
    if n <= dense.MAX_FEATURES and 1 << n <= queries.budget:
        return dense.solve(queries, settings)
    if queries.budget < FEWEST_CALLS:
        least = min(FEWEST_CALLS, 1 << n)
        raise ValueError(f"budget={queries.budget} is too small: {n} features need at least {least} calls")
    _check_size(n, queries.budget)
    check_device(settings.device)
    return Rounds(queries, settings).run()


def fit_calls(masks: Masks, values: Floats, settings: Settings) -> Spectrum:
    n = masks.shape[1]
    if (
        n <= dense.MAX_FEATURES
        and not settings.max_order
        and len(distinct_rows(masks)) == len(masks) == 1 << n
    ):
        earlier = Calls(n, np.packbits(masks, axis=1), values)
        return dense.solve(Queries(lambda masks: [], n, len(masks), earlier), settings).spectrum
    _check_size(n, len(masks))
    check_range(values)
    if (terms := exact_terms(masks, values, settings.max_order)) is not None:
        return Spectrum(terms, n)
    rng = np.random.default_rng(settings.seed)
    process, calls = Process(n, settings, rng), Calls(n, np.packbits(masks, axis=1), values)
    return distil(process, calls, FIT_STEPS, settings, rng, checks=masks[:1])[0]


def _check_size(n: int, calls: int) -> None:
    if n > MAX_FEATURES or calls > MAX_CALLS:
        raise ValueError(
            f"the bayes solver takes at most {MAX_FEATURES:,} features and {MAX_CALLS:,} calls; "
            f"got {n:,} and {calls:,}"
        )
