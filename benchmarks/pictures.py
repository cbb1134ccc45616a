"""Redraw the manual's pictures of the plots.

    python benchmarks/pictures.py [orders text waterfall compare review image] [--out docs/images]

The photo is scikit-image's cup of coffee, by Rachel Michetti (CC0).
"""

from argparse import ArgumentParser
from functools import cache
from pathlib import Path

import matplotlib
from skimage.data import coffee

from mobius_explainer import MobiusExplainer

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
VISION = "microsoft/resnet-50"
SENTENCE = "Her acting never fails to impress"
MIXED = "The plot is not great, but the cast is superb and the songs are lovely"
REVIEW = (
    "I came to this film expecting very little. The first half hour is slow, and the jokes are not funny. "
    "Then the two sisters reach the lighthouse, and it becomes a warm and beautiful story about forgiveness. "
    "The photography is stunning. The ending is a bit too neat, but it never feels false. "
    "I would happily watch it again."
)
DPI = 150


@cache
def explainer(model):
    return MobiusExplainer(model, progress=False)


PICTURES = {
    "orders": lambda: explainer(SENTIMENT)(SENTENCE).plot_orders(),
    "text": lambda: explainer(SENTIMENT)(SENTENCE).plot_text(),
    "waterfall": lambda: explainer(SENTIMENT)(MIXED).plot_waterfall(),
    "compare": lambda: explainer(SENTIMENT).compare(SENTENCE).plot(),
    "review": lambda: explainer(SENTIMENT)(REVIEW).plot_text(),
    "image": lambda: explainer(VISION)(coffee()).plot_image(),
}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=list(PICTURES), help="by default, all")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    args = parser.parse_args()
    matplotlib.use("agg")
    for name in args.names or PICTURES:
        PICTURES[name]().savefig(path := args.out / f"{name}.png", dpi=DPI)
        print(path)
