"""Each way of asking for an explanation, timed beside what a user would otherwise run.

python benchmarks/width.py [SOURCE] [--only command many ...]

SOURCE is as for defaults.py. The texts are sentences of 22 to 28 words, and reviews for scikit-learn.
"""

import argparse
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import shap
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from defaults import TEXTS, shap_explainer, warm_explainer
from inputs import DISTILBERT, Inputs
from mobius_explainer import MobiusExplainer

SHAP_SCRIPT = """
import sys, matplotlib, shap, transformers
matplotlib.use("agg")
values = shap.Explainer(transformers.pipeline("text-classification", sys.argv[1], top_k=None))(sys.argv[2:])
shap.plots.waterfall(values[0, :, 1], show=False).figure.savefig("waterfall.png")
open("text.html", "w").write(shap.plots.text(values, display=False))
"""
ROWS, BUDGET, TRAINING_REVIEWS = 4, 256, 2000


def sentences(inputs):
    return inputs.texts("sst2", ROWS, *TEXTS["sentences"][1:])


def seconds(work):
    start = perf_counter()
    work()
    return perf_counter() - start


def command(inputs):
    text = sentences(inputs)[0]
    with TemporaryDirectory() as folder:
        run = partial(subprocess.run, check=True, capture_output=True, cwd=folder)
        ours = seconds(partial(run, [sys.executable, "-m", "mobius_explainer.cli", "text", text]))
        theirs = seconds(partial(run, [sys.executable, "-c", SHAP_SCRIPT, DISTILBERT, text]))
    yield "The command, from start to finish", ours, "A script that runs SHAP and saves its plots", theirs


def many(inputs):
    texts, explainer = sentences(inputs), warm_explainer(DISTILBERT)
    ours = seconds(lambda: explainer.explain_many(texts).findings())
    theirs = seconds(lambda: [str(explainer(text)) for text in texts])
    yield f"`explain_many` of {ROWS} rows, with findings", ours, "One explanation after another", theirs


def refine(inputs):
    text, explainer = sentences(inputs)[0], warm_explainer(DISTILBERT)
    first = explainer(text, budget=BUDGET)
    ours = seconds(lambda: str(first.refine(BUDGET)))
    theirs = seconds(lambda: str(explainer(text, budget=2 * BUDGET)))
    yield f"`refine` from {BUDGET} to {2 * BUDGET} calls", ours, "Starting again", theirs


def compare(inputs):
    text, explainer, peer = sentences(inputs)[0], warm_explainer(DISTILBERT), shap_explainer()
    ours = seconds(lambda: str(explainer.compare(text)))
    yield "`compare`, which runs three methods", ours, "SHAP", seconds(lambda: peer([text], silent=True))


@cache
def linear_model(inputs):
    rows = inputs.rows("imdb")[:TRAINING_REVIEWS]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    return model.fit([row["text"] for row in rows], [row["label"] for row in rows]).predict_proba


def cheap(inputs):
    """The model costs next to nothing, so the fit is nearly all of our time."""
    model, words = linear_model(inputs), " ".join(row["text"] for row in inputs.rows("imdb")[:200])
    explainer = MobiusExplainer(model, progress=False)
    peer = shap.Explainer(model, shap.maskers.Text(r"\s+"))

    def both(text):
        return seconds(lambda: str(explainer(text))), seconds(lambda: peer([text], silent=True))

    words = words.replace("<br />", " ").split()
    both(" ".join(words[-12:]))
    for count in 25, 300, 4096:
        ours, theirs = both(" ".join(words[:count]))
        yield f"A scikit-learn function, {count:,} words", ours, "SHAP", theirs


CASES = {case.__name__: case for case in (command, many, refine, compare, cheap)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    args = parser.parse_args()
    inputs = Inputs(args.source, 0)
    print("| Job | Seconds | Beside | Seconds | Ratio |\n|---|--:|---|--:|--:|")
    for name in args.only:
        for job, ours, other, theirs in CASES[name](inputs):
            print(f"| {job} | {ours:.1f} | {other} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)
