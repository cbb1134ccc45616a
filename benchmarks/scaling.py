"""How the bayes solver's own time and memory grow with the calls and the features. f costs next to nothing.

python benchmarks/scaling.py [--cases 50,1024 50,10240 500,1024]
"""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import numpy as np

from sparse_mobius import transform
from timed import warm_up


def run(n, budget):
    rng = np.random.default_rng(0)
    alone, paired = rng.standard_t(3, (2, n))

    def f(masks):
        signs = 2.0 * masks - 1
        latent = signs @ alone + (masks[:, 1:] * signs[:, :-1]) @ paired[1:] + np.sin(signs @ paired)
        return np.tanh(latent / np.linalg.norm([alone, paired]))

    warm_up()
    start = perf_counter()
    r2 = transform(f, n, budget=budget, positions=range(n)).r2
    return perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, r2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=["50,1024", "50,10240", "500,1024", "500,10240"])
    print("| Features | Calls | Seconds | Over the first row | Peak GB | r2 |\n|--:|--:|--:|--:|--:|--:|")
    first = None
    for case in parser.parse_args().cases:
        n, budget = map(int, case.split(","))
        with ProcessPoolExecutor(1) as process:  # one each, for a peak of its own
            seconds, peak, r2 = process.submit(run, n, budget).result()
        first = first or seconds
        print(
            f"| {n} | {budget:,} | {seconds:.1f} | {seconds / first:.1f} | {peak:.2f} | {r2:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
