"""The error of Shapley values over the best recorded peer's, and how often 90% intervals hold the truth.

python benchmarks/shapley.py SHARED                       the three whole tables of 14 words
python benchmarks/shapley.py SHARED --permutations 200    a review of 40 to 50 words, with the live model
"""

import argparse
import json
from itertools import product
from pathlib import Path

import numpy as np

import sparse_mobius as sm
from inputs import DISTILBERT, Inputs, explainer_for
from mobius_explainer.compare.baselines import BASELINES
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import all_masks


def error(estimate, truth):
    return np.sum((estimate - truth) ** 2) / np.sum(truth**2)


def coverage(intervals, truth):
    low, high = np.array(list(intervals)).T
    return np.mean((low <= truth) & (truth <= high))


def on_tables(inputs, args):
    peers = json.loads((inputs.games[0].parent / "peers.json").read_text())["shapley_error"]
    masks, results = all_masks(14), {}
    for path in (path for path in inputs.games if path.stem in peers):
        table = np.load(path)["values"].astype(float)
        truth = sm.fit(masks, table).shapley()
        for weighting, budget in product(args.weightings, args.budgets):
            rows = []
            for seed in range(args.seeds):
                options = {"budget": budget, "weighting": weighting, "positions": range(14), "seed": seed}
                ours = sm.transform(lambda m, table=table: table[m @ (1 << np.arange(14))], 14, **options)
                summary = ours.spectrum.summary(15)
                whole = np.linalg.lstsq(summary.table.kept(masks), table)[0]
                terms = coverage(ours.summary_intervals(summary).values(), whole)
                rows.append(
                    [error(ours.spectrum.shapley(), truth), terms, coverage(ours.shapley_intervals(), truth)]
                )
            best = min(peer[str(budget)] for peer in peers[path.stem].values())
            results.setdefault((weighting, budget), []).append(np.mean(rows, axis=0) / [best, 1, 1])
    for weighting in args.weightings:
        results[weighting, "all"] = [row for budget in args.budgets for row in results[weighting, budget]]
    print("| Weighting | Calls | Error over the best peer's | Terms covered | Shapley values covered |")
    print("|---|--:|--:|--:|--:|")
    for (weighting, budget), rows in results.items():
        ratios, terms, values = np.array(rows).T
        ratio = np.exp(np.log(ratios).mean())
        print(f"| {weighting} | {budget} | {ratio:.2f} | {terms.mean():.0%} | {values.mean():.0%} |")


def on_a_review(inputs, args):
    (text,) = inputs.texts("imdb", 1, 40, 50)
    explainer = explainer_for(DISTILBERT, white_box=False)
    f, rng = explainer.oracle(text), np.random.default_rng(1)
    # A fit of its own takes most of the variance out of the sampling, and leaves it unbiased.
    control = explainer_for(DISTILBERT)(text, weighting="shapley", seed=1000).spectrum
    draws = []
    for _ in range(args.permutations):
        ranks = rng.permutation(f.n)
        chain = ranks < np.arange(f.n + 1)[:, None]
        draws.append(np.diff(f(chain) - control(chain))[ranks])
    truth = control.shapley() + np.mean(draws, axis=0)
    own = np.var(draws, axis=0, ddof=1).sum() / len(draws) / np.sum(truth**2)
    print(f"{f.n} words. The reference's own error, which each figure includes, is {own:.4f}.\n")
    print("| Calls | Ours | KernelSHAP | Our intervals cover |\n|--:|--:|--:|--:|")
    for budget in args.budgets:
        rows = []
        for seed in range(args.seeds):
            ours = explainer(text, budget=budget, weighting="shapley", seed=seed)
            peer = BASELINES["KernelSHAP"](f, Queries(f, f.n, budget), seed)
            rows.append(
                [
                    error(ours.shapley_values(), truth),
                    error(peer, truth),
                    coverage(ours.shapley_intervals(), truth),
                ]
            )
        print("| {} | {:.4f} | {:.4f} | {:.0%} |".format(budget, *np.mean(rows, axis=0)), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds data/ and games/")
    add("--budgets", type=int, nargs="+", default=[128, 256, 512, 1024])
    add("--weightings", nargs="+", default=["shapley", "uniform"])
    add("--seeds", type=int, default=5)
    add("--permutations", type=int, default=0)
    args = parser.parse_args()
    (on_a_review if args.permutations else on_tables)(Inputs(args.shared, 0), args)


if __name__ == "__main__":
    main()
