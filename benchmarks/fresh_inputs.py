"""On inputs that were not recorded: R² on fresh masks beside the fit's own r2, seconds and peak memory.

python benchmarks/fresh_inputs.py SHARED --words 15 30 60 130 300       DistilBERT, with the defaults
python benchmarks/fresh_inputs.py SHARED --pairs 3 --pictures 2 --budget 256 --both
                                                 MiniLM and ViT, with and without their inner states
"""

import argparse
import resource
from collections import Counter
from pathlib import Path

import numpy as np

from inputs import DISTILBERT, RESNET, Inputs, explainer_for
from sparse_mobius.sampling import random_masks
from sparse_mobius.scores import r_squared
from timed import timed_explanation, warm_up


def cases(args):
    inputs = Inputs(args.shared, args.seed)
    for words, count in Counter(args.words).items():
        for text in inputs.texts("sst2" if words < 45 else "imdb", count, 0.9 * words, 1.1 * words):
            yield DISTILBERT, text
    for pair in inputs.pairs(args.pairs):
        yield "cross-encoder/ms-marco-MiniLM-L6-v2", pair
    for picture in inputs.pictures(args.pictures, explainer_for(RESNET)) if args.pictures else ():
        yield "google/vit-base-patch16-224", picture


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds data/ and games/")
    add("--words", type=int, nargs="*", default=[], help="one text of about each length")
    add("--pairs", type=int, default=0)
    add("--pictures", type=int, default=0)
    add("--budget", type=int, default=1024)
    add("--test-masks", type=int, default=500)
    add("--both", action="store_true", help='run white_box=False beside "auto"')
    add("--seed", type=int, default=0)
    add("--out", type=Path, help="a folder to save the explanations in")
    args = parser.parse_args()
    warm_up()

    print(
        "| Model | Features | Inner states | R² | Its own r2 | Seconds | Over model time | Peak GB so far |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    gaps = []
    for number, (model, x) in enumerate(cases(args)):
        f = explainer_for(model).oracle(x)
        masks = random_masks(f.n, args.test_masks, np.random.default_rng([args.seed, number, 1]))
        values = f(masks)
        for options in [{}, {"white_box": False}][: 1 + args.both]:
            ours, seconds, calls = timed_explanation(explainer_for(model, **options), x, budget=args.budget)
            r2 = r_squared(values, ours.spectrum(masks))
            gaps.append(ours.r2 - r2)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            print(
                f"| {model.split('/')[1]} | {f.n} | {'yes' if ours.white_box else 'no'} | {r2:.3f} "
                f"| {ours.r2:.3f} | {seconds:.1f} | {seconds / calls:.2f} | {peak:.2f} |",
                flush=True,
            )
            if args.out:
                args.out.mkdir(parents=True, exist_ok=True)
                ours.save(args.out / f"{number}-{'insides' if ours.white_box else 'outputs'}.json")
    print(f"\nr2 minus R²: {np.mean(gaps):+.3f} on average, and {np.mean(np.abs(gaps)):.3f} in size.")


if __name__ == "__main__":
    main()
