"""How small the flip and the sufficient set are, with DistilBERT.

python benchmarks/flips.py SHARED CACHE tables   against the true minimum, on whole tables of 12 to 14 words
python benchmarks/flips.py SHARED CACHE texts    against hiding SHAP's top words until the label changes

The tables that are not among the recorded games, and SHAP's side, are recorded once into the folder CACHE.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from inputs import DISTILBERT, Inputs, explainer_for
from mobius_explainer.compare.baselines import BASELINES
from sparse_mobius import Request, recover
from sparse_mobius.nearby.edits import flip, sufficient
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import all_masks

TABLES = {12: 8, 13: 1, 14: 1}
"""How many tables to record, by their number of words."""
TEXTS = {"sentences": ("sst2", 50, 9, 60), "reviews": ("imdb", 20, 30, 60)}
SHAP_CALLS = 500


class Table:
    """A binary classifier's log-odds on every mask, as an oracle."""

    def __init__(self, values):
        self.values, self.n = values, len(values).bit_length() - 1
        self.leads = values * np.sign(values[-1])

    def ask(self, masks, **_):
        rows = masks @ (1 << np.arange(self.n))
        values = self.values[rows]
        return values, {"decisions": np.c_[values > 0, 1 / (1 + np.exp(-np.abs(values))), self.leads[rows]]}

    def true_sizes(self):
        kept = all_masks(self.n).sum(1)
        flips = (self.n - kept[self.leads < 0]).tolist()
        return min(flips, default=None), kept[self.leads >= 0.8 * self.leads[-1]].min()


def recorded_tables(inputs, cache):
    texts = [text for words, count in TABLES.items() for text in inputs.texts("sst2", count, words, words)]
    for number, text in enumerate(texts):
        path = cache / f"table_{number}.npz"
        if not path.exists():
            f = explainer_for(DISTILBERT).oracle(text, target=1)
            np.savez(path, features=f.features, values=f(all_masks(f.n)))
        yield path


def tables(inputs, cache, budget, seeds):
    shared = [path for path in inputs.games if path.stem.startswith("table")]
    print("| Tables | Runs | Flip is the minimum | Sufficient set is the minimum | Both | Most extra words |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, paths in ("games", shared), ("fresh", recorded_tables(inputs, cache)):
        extra = []
        for path in paths:
            table = Table(np.load(path)["values"])
            for seed in seeds:
                request = Request(budget=budget, seed=seed)
                calls = recover(table, table.n, request, positions=np.arange(table.n), near_input=True).calls
                found = [edit and len(edit.features) for edit in (flip(calls), sufficient(calls))]
                pairs = zip(found, table.true_sizes(), strict=True)
                extra.append([0 if ours == true else (ours or table.n + 1) - true for ours, true in pairs])
        least = np.equal(extra, 0)
        shares = " | ".join(f"{share:.0%}" for share in (*least.mean(0), least.all(1).mean()))
        print(f"| {name} | {len(extra)} | {shares} | {np.max(extra)} |", flush=True)


def shap_flip(f):
    """How many of SHAP's top words must be hidden (None if all do not suffice), and the distinct calls."""
    queries = Queries(f, f.n, SHAP_CALLS)
    order = np.argsort(-BASELINES["SHAP Partition"](f, queries, 0), kind="stable")
    queries.budget += f.n
    mask = np.ones((1, f.n), bool)
    for size, word in enumerate(order, 1):
        mask[0, word] = False
        if queries(mask)[0] < 0:
            return size, len(queries)
    return None, len(queries)


def texts(inputs, cache, budget, seeds):
    explainer, path = explainer_for(DISTILBERT), cache / "shap.json"
    shap = json.loads(path.read_text()) if path.exists() else {}
    print("| Texts | Flipped: ours, SHAP | Mean size where both flip | Ours smaller, larger | Mean calls |")
    print("|---|--:|--:|--:|--:|")
    for name, choice in TEXTS.items():
        rows = []
        for text in inputs.texts(*choice):
            if text not in shap:
                shap[text] = shap_flip(explainer.oracle(text))
                path.write_text(json.dumps(shap))
            for seed in seeds:
                explanation = explainer(text, budget=budget, seed=seed)
                edit = explanation.flip()
                rows.append([edit and len(edit.features), explanation.queries, *shap[text]])
        ours, our_calls, theirs, their_calls = np.array(rows, float).T
        both = np.isfinite(ours + theirs)
        print(
            f"| {len(rows)} {name} | {np.isfinite(ours).sum()}, {np.isfinite(theirs).sum()} "
            f"| {ours[both].mean():.2f}, {theirs[both].mean():.2f} "
            f"| {np.sum(ours < theirs)}, {np.sum(ours > theirs)} "
            f"| {our_calls.mean():.0f}, {their_calls.mean():.0f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds data/ and games/")
    add("cache", type=Path)
    add("part", choices=["tables", "texts"])
    add("--budget", type=lambda text: text if text == "auto" else int(text), default=128)
    add("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    part = tables if args.part == "tables" else texts
    part(Inputs(args.shared, 0), args.cache, args.budget, args.seeds)


if __name__ == "__main__":
    main()
