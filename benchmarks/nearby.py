"""Whether the stated error is true near the input, with DistilBERT.

python benchmarks/nearby.py SHARED

One to four words are hidden, half the time among the eight strongest. Masks that were called are left out.
The goals: 90% of true errors within 2 stated ones, at most 2% past 4, and a ratio of medians up to 2.5.
"""

import argparse
from pathlib import Path

import numpy as np

from inputs import DISTILBERT, Inputs, explainer_for

TEXTS = {
    "sentences": ("sst2", 16, 9, 60),
    "short reviews": ("imdb", 8, 30, 60),
    "reviews": ("imdb", 6, 61, 200),
}


def tried_masks(effects, count, rng):
    masks, strongest = np.ones((count, len(effects)), bool), np.argsort(-np.abs(effects))[:8]
    for row, mask in enumerate(masks):
        mask[rng.choice(strongest if row % 2 else len(mask), rng.integers(1, 5), replace=False)] = False
    return masks


def errors(explanation, f, count, rng):
    """(masks, 4): the true and the stated error of `estimate`, then of the spectrum alone."""
    masks = tried_masks(explanation.net_effects(), count, rng)
    masks = masks[explanation.estimate(masks)[1] > 0]
    real, (values, stated) = f(masks), explanation.estimate(masks)
    typical = explanation.recovery.typical_errors()[masks.sum(1)]
    return np.abs(np.c_[real - values, stated, real - explanation.spectrum(masks), typical])


def print_rows(name, rows):
    for source, (true, stated) in ("estimate", rows.T[:2]), ("spectrum", rows.T[2:]):
        print(
            f"| {name} | {source} | {len(true)} | {np.mean(true <= 2 * stated):.1%} "
            f"| {np.mean(true > 4 * stated):.1%} | {np.median(stated) / np.median(true):.2f} "
            f"| {np.median(true):.2f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds data/")
    add("--budget", type=lambda text: text if text == "auto" else int(text), default=128)
    add("--masks", type=int, default=36, help="a text")
    args = parser.parse_args()
    inputs, explainer, rng = Inputs(args.shared, 0), explainer_for(DISTILBERT), np.random.default_rng(0)
    print("| Texts | From | Masks | Within 2 | Past 4 | Median stated over true | Median true error |")
    print("|---|---|--:|--:|--:|--:|--:|")
    families = []
    for name, choice in TEXTS.items():
        rows = [
            errors(explainer(text, budget=args.budget), explainer.oracle(text), args.masks, rng)
            for text in inputs.texts(*choice)
        ]
        families.append(np.concatenate(rows))
        print_rows(name, families[-1])
    print_rows("all", np.concatenate(families))


if __name__ == "__main__":
    main()
