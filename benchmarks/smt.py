"""Calls, time and success of method="smt" on planted terms: python benchmarks/smt.py [--seeds 20]"""

import argparse
import resource
import time
from dataclasses import dataclass, field

import numpy as np

import sparse_mobius as sm


@dataclass(frozen=True)
class Case:
    n: int
    count: int
    orders: tuple[int, ...] = ()
    """The sizes of the planted terms. With none, each feature is in a term with probability 1/2."""
    hints: dict = field(default_factory=dict)
    noise: float = 0.0


@dataclass(frozen=True)
class Outcome:
    calls: int
    seconds: float
    """Less the time in f."""
    exact: bool
    right: bool
    found: float
    nmse: float


def plant(case, rng):
    terms = {}
    while len(terms) < case.count:
        size = rng.choice(case.orders) if case.orders else rng.binomial(case.n, 0.5)
        term = tuple(sorted(rng.choice(case.n, size, replace=False).tolist()))
        terms[term] = rng.choice([-1, 1]) * rng.uniform(1, 2)
    return terms


def nmse(found, planted):
    errors = [found.get(term, 0) - planted.get(term, 0) for term in {*found, *planted}]
    return np.sum(np.square(errors)) / np.sum(np.square(list(planted.values())))


def run(case, seed):
    rng = np.random.default_rng([seed, case.n, case.count])
    terms = plant(case, rng)
    members = np.zeros((case.n, len(terms)), np.float32)
    for column, term in enumerate(terms):
        members[list(term), column] = 1
    values = np.array(list(terms.values()))
    inside = 0.0

    def f(masks):
        nonlocal inside
        start = time.perf_counter()
        blocks = np.array_split(masks, len(masks) // 1024 + 1)
        totals = np.concatenate([((~block).astype(np.float32) @ members == 0) @ values for block in blocks])
        totals += case.noise * rng.normal(size=len(masks))
        inside += time.perf_counter() - start
        return totals

    start = time.perf_counter()
    recovery = sm.transform(f, case.n, "smt", seed=seed, **case.hints)
    seconds = time.perf_counter() - start - inside
    found = recovery.spectrum
    right = set(found) == set(terms) and all(abs(found[term] - terms[term]) <= 1e-6 for term in terms)
    share = len(set(found) & set(terms)) / len(terms)
    return Outcome(recovery.queries, seconds, recovery.exact, right, share, nmse(found, terms))


def cases():
    for n in (100, 1000):
        yield Case(n, 100, hints={"sparsity": 100})
    for orders in ((4,), (1, 2, 3, 4)):
        yield Case(100, 1000, orders, {"sparsity": 1000, "max_order": 4})
        yield Case(100, 1000, orders, {"max_order": 4})
        yield Case(100, 100, orders)
        yield Case(100, 100, orders, {"sparsity": 100, "max_order": 4, "noise": 0.05}, noise=0.05)
        yield Case(100, 100, orders, noise=0.05)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(parser.parse_args().seeds)
    print(
        "| n | K | Order | Noise | Hints | Exact | Calls, median | Calls, most | Terms found, least |", end=""
    )
    print(" NMSE, most | Seconds, median |\n" + "|---" * 11 + "|")
    wrong = 0
    for case in cases():
        runs = [run(case, seed) for seed in seeds]
        wrong += sum(one.exact and not one.right for one in runs)
        calls = [one.calls for one in runs]
        row = (
            f"{case.n:,}",
            f"{case.count:,}",
            " to ".join(map(str, sorted({*case.orders[:1], *case.orders[-1:]}))) or "uniform",
            f"{case.noise:g}",
            ", ".join(case.hints) or "none",
            f"{sum(one.exact and one.right for one in runs)} of {len(runs)}",
            f"{np.median(calls):,.0f}",
            f"{max(calls):,}",
            f"{min(one.found for one in runs):.0%}",
            f"{max(one.nmse for one in runs):.0e}",
            f"{np.median([one.seconds for one in runs]):.2f}",
        )
        print("|", " | ".join(row), "|", flush=True)
    print(f"\nCalled exact but wrong: {wrong}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()
