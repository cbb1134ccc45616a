"""The adaptive solver on planted terms: how often it is exact, and in how many calls and batches."""

import argparse
import resource
from itertools import combinations
from time import process_time

import numpy as np

import sparse_mobius as sm


def random_terms(n, count, orders, rng):
    terms = set()
    while len(terms) < count:
        terms.add(tuple(sorted(rng.choice(n, rng.choice(orders), replace=False).tolist())))
    return sorted(terms)


def nested_terms(n, rng):
    tops = [sorted(rng.choice(n, 5, replace=False).tolist()) for _ in range(30)]
    subsets = sorted({term for top in tops for size in range(1, 6) for term in combinations(top, size)})
    return [subsets[i] for i in rng.choice(len(subsets), 300, replace=False)]


# name: n, the terms, and the largest size of a value (the smallest is 1)
CASES = {
    "order-4": (100, lambda n, rng: random_terms(n, 1000, [4], rng), 2),
    "orders-1-4": (100, lambda n, rng: random_terms(n, 1000, [1, 2, 3, 4], rng), 2),
    "order-4-signs": (100, lambda n, rng: random_terms(n, 1000, [4], rng), 1),
    "orders-1-4-signs": (100, lambda n, rng: random_terms(n, 1000, [1, 2, 3, 4], rng), 1),
    "nested": (100, nested_terms, 2),
    "nested-signs": (100, nested_terms, 1),
    "order-10": (500, lambda n, rng: random_terms(n, 500, [10], rng), 2),
}


def trial(case, seed):
    n, plant, largest = CASES[case]
    rng = np.random.default_rng(seed)
    truth = sm.Spectrum({term: rng.choice([-1, 1]) * rng.uniform(1, largest) for term in plant(n, rng)}, n)
    seconds = []

    def f(masks):
        start = process_time()
        values = truth(masks)
        seconds.append(process_time() - start)
        return values

    start = process_time()
    recovery = sm.transform(f, n, method="adaptive", seed=seed)
    spent = process_time() - start - sum(seconds)
    found = recovery.spectrum
    right = list(found) == list(truth) and np.abs(found.coefficients - truth.coefficients).max() <= 1e-6
    return right and recovery.exact, recovery.exact and not right, recovery.queries, len(seconds), spent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    print("case               exact  falsely exact  calls: median    most  batches: most  seconds less f")
    for case in arguments.cases:
        exact, false, calls, batches, seconds = np.array([trial(case, s) for s in range(arguments.seeds)]).T
        print(
            f"{case:18}{exact.sum():3.0f}/{len(exact):<2}{false.sum():15.0f}{np.median(calls):15,.0f}"
            f"{calls.max():8,.0f}{batches.max():15,.0f}{np.median(seconds):16.2f}",
            flush=True,
        )
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
