"""SHAP and us at equal calls, on SST-2 sentences and IMDB reviews: the table of docs/shap.md.

python benchmarks/against_shap.py SHARED [--budget 256] [--review-words 30 60] [--weighting both]
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from inputs import DISTILBERT, Inputs
from mobius_explainer import MobiusExplainer

COLUMNS = {
    "calls": ("Calls", np.mean, "{:.0f}"),
    "seconds": ("Seconds", np.mean, "{:.1f}"),
    "r2_uniform": ("R², uniform", np.median, "{:z.2f}"),
    "r2_near": ("R², 90% kept", np.median, "{:z.2f}"),
    "fall": ("Fall", np.mean, "{:z.2f}"),
    "shapley_error": ("Shapley error", np.mean, "{:.2g}"),
}
"""R² has no floor, and one saturated input would decide its mean."""
SIGNS = {"seconds": -1, "r2_uniform": 1, "r2_near": 1, "fall": 1, "shapley_error": -1}


def figures(records, method, column):
    found = (record["methods"][method][column] for record in records)
    return np.array([figure for figure in found if figure is not None])


def table(families):
    lines = ["| Inputs | Method | " + " | ".join(title for title, *_ in COLUMNS.values()) + " |"]
    lines.append("|---|---|" + "--:|" * len(COLUMNS))
    for family, records in families.items():
        words = np.mean([len(record["features"]) for record in records])
        for place, method in enumerate(records[0]["methods"]):
            cells = [f"{len(records)} {family}, {words:.0f} words" if place == 0 else "", method]
            for column, (_, average, form) in COLUMNS.items():
                values = figures(records, method, column)
                cells.append(form.format(average(values)) if len(values) else "")
            lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines)


def shap_wins(records):
    """For each of our rows, on how many inputs the better of SHAP's two does better."""
    methods = list(records[0]["methods"])
    theirs = [method for method in methods if "SHAP" in method]
    lines = ["| SHAP beats | " + " | ".join(COLUMNS[column][0] for column in SIGNS) + " |"]
    lines.append("|---|" + "--:|" * len(SIGNS))
    for ours in (method for method in methods if method not in theirs):
        cells = []
        for column, sign in SIGNS.items():
            best = np.max([sign * figures(records, method, column) for method in theirs], axis=0)
            cells.append(f"{(best > sign * figures(records, ours, column) + 1e-9).sum()} of {len(best)}")
        lines.append(f"| {ours} | " + " | ".join(cells) + " |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds data/ and games/")
    add("--model", default=DISTILBERT)
    add("--budget", type=int, default=256)
    add("--sentences", type=int, default=20)
    add("--reviews", type=int, default=10)
    add("--sentence-words", type=int, nargs=2, default=(9, 30), metavar=("LEAST", "MOST"))
    add("--review-words", type=int, nargs=2, default=(30, 50), metavar=("LEAST", "MOST"))
    add("--weighting", choices=("uniform", "shapley", "both"), default="both")
    add("--test-masks", type=int, default=64, help="for each of the two R²")
    add("--exact-up-to", type=int, default=11, help="the most words for exact Shapley values")
    add("--outputs-only", action="store_true", help="keep ours from reading the model's inner states")
    add("--seed", type=int, default=0)
    add("--json", type=Path, help="a file for every input's figures, written as they come")
    args = parser.parse_args()

    inputs = Inputs(args.shared, args.seed)
    explainer = MobiusExplainer(args.model, white_box=False if args.outputs_only else "auto", progress=False)
    texts = {
        "SST-2 sentences": inputs.texts("sst2", args.sentences, *args.sentence_words),
        "IMDB reviews": inputs.texts("imdb", args.reviews, *args.review_words),
    }
    options = {name: getattr(args, name) for name in ("weighting", "test_masks", "exact_up_to", "seed")}
    families = {}
    for family, group in texts.items():
        for number, text in enumerate(group, 1):
            print(f"{family}: {number} of {len(group)}, {len(text.split())} words", file=sys.stderr)
            families.setdefault(family, []).append(explainer.compare(text, args.budget, **options).to_dict())
            if args.json:
                args.json.write_text(json.dumps(families))

    records = [record for group in families.values() for record in group]
    exact = sum(record["exact_shapley"] is not None for record in records)
    print(table(families), shap_wins(records), sep="\n\n", end="\n\n")
    print(
        f"Each method had {args.budget} calls. R² is the median over inputs, and the rest are means. "
        f"Shapley error is over the {exact} inputs of at most {args.exact_up_to} words. "
        f"Ours read the model's inner states on {sum(record['white_box'] for record in records)} inputs."
    )


if __name__ == "__main__":
    main()
