"""The error of Shapley values and of order-2 k-SII, on the whole tables of shapiq's own benchmark.

python benchmarks/shapley.py SHARED values    against the recorded errors of five Shapley estimators
python benchmarks/shapley.py SHARED pairs     against shapiq's k-SII estimators, which are run here

An error is Σ(estimate − truth)² / Σ truth², averaged over seeds. Tables are combined by the geometric mean.
"""

import argparse
import json
import warnings
from functools import cache
from itertools import combinations, product
from pathlib import Path

import numpy as np
from scipy.stats import gmean
lazy import shapiq

import sparse_mobius as sm
from peers_shapiq import fit_proxyspex, uniform_masks
from sparse_mobius.sampling import all_masks
from sparse_mobius.scores import r_squared

WEIGHTINGS = ("uniform", "shapley")
PAIR_ESTIMATORS = ("KernelSHAPIQ", "SVARMIQ", "SHAPIQ", "ProxySHAP", "ProxySPEX")
SCORING_MASKS = 4096


class Table:
    def __init__(self, path):
        self.name, self.values = path.stem, np.load(path)["values"].astype(float)
        self.n = len(self.values).bit_length() - 1
        self.truth = sm.fit(all_masks(self.n), self.values)

    def __call__(self, masks):
        return self.values[masks @ (1 << np.arange(self.n))]


@cache
def ours(table, weighting, budget, seed):
    return sm.transform(table, table.n, budget=budget, weighting=weighting, seed=seed)


def error(estimate, truth):
    return np.sum((estimate - truth) ** 2) / np.sum(truth**2)


def value_figures(table, recovery):
    truth, (low, high) = table.truth.shapley(), recovery.shapley_intervals().T
    masks = np.random.default_rng(0).random((SCORING_MASKS, table.n)) < 0.5
    r2 = r_squared(table(masks), recovery.spectrum(masks))
    return error(recovery.spectrum.shapley(), truth), np.mean((low <= truth) & (truth <= high)), r2


def values(tables, args):
    recorded = json.loads((args.shared / "games/shapiq/peers.json").read_text())
    print("| Weighting | Calls | Tables | Error | Best peer | Its error | Ratio | Covered | Median R² |")
    print("|---|--:|--:|--:|---|--:|--:|--:|--:|")
    for weighting, budget in product(WEIGHTINGS, args.budgets):
        # A table counts only if every peer was run on it.
        shared = [t for t in tables if all(str(budget) in peer for peer in recorded[t.name].values())]
        peers = {
            peer: gmean([recorded[table.name][peer][str(budget)] for table in shared])
            for peer in recorded[shared[0].name]
        }
        best = min(peers, key=peers.get)
        runs = [[value_figures(t, ours(t, weighting, budget, s)) for s in range(args.seeds)] for t in shared]
        errors, covered, r2 = np.mean(runs, axis=1).T
        print(
            f"| {weighting} | {budget} | {len(shared)} | {gmean(errors):.4f} | {best} | {peers[best]:.4f} "
            f"| {gmean(errors) / peers[best]:.2f} | {covered.mean():.0%} | {np.median(r2):.3f} |",
            flush=True,
        )


def k_sii(table, method, budget, seed):
    if method in WEIGHTINGS:
        return ours(table, method, budget, seed).spectrum.interactions("k-SII", 2)
    if method == "ProxySPEX":
        masks = uniform_masks(table.n, budget, np.random.default_rng(seed))
        return fit_proxyspex(masks, table(masks), seed)[2].dict_values
    with warnings.catch_warnings(action="ignore"):
        estimator = getattr(shapiq, method)(n=table.n, max_order=2, index="k-SII", random_state=seed)
        return estimator.approximate(budget, table).dict_values


def pairs(tables, args):
    def mean_error(table, method, budget):
        terms = [term for order in (1, 2) for term in combinations(range(table.n), order)]
        found = [table.truth.interactions("k-SII", 2)]
        found += [k_sii(table, method, budget, seed) for seed in range(args.seeds)]
        truth, *estimates = (np.array([index.get(term, 0) for term in terms]) for index in found)
        return np.mean([error(estimate, truth) for estimate in estimates])

    print("| Method | " + " | ".join(f"{budget} calls" for budget in args.budgets) + " |")
    print("|---|" + "--:|" * len(args.budgets))
    for method in *WEIGHTINGS, *PAIR_ESTIMATORS:
        errors = (gmean([mean_error(table, method, budget) for table in tables]) for budget in args.budgets)
        print(f"| {method} | " + " | ".join(f"{each:.3g}" for each in errors) + " |", flush=True)


def main():
    parts = {"values": values, "pairs": pairs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds games/shapiq/")
    add("parts", nargs="*", choices=parts, help="by default, both")
    add("--budgets", type=int, nargs="+", default=[64, 256])
    add("--seeds", type=int, default=6)
    args = parser.parse_args()
    tables = [Table(path) for path in sorted((args.shared / "games/shapiq").glob("*.npz"))]
    if not tables:
        parser.error(f"{args.shared} has no tables in games/shapiq/")
    for part in args.parts or parts:
        parts[part](tables, args)


if __name__ == "__main__":
    main()
