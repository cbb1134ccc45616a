"""Us, SHAP, ProxySPEX and SPEX on the same fresh inputs: R² against model calls, and seconds.

python3.12 -m venv PEERS && PEERS/bin/pip install -r benchmarks/peer-requirements.txt
python benchmarks/peers.py SHARED --peer-python PEERS/bin/python [--families sentences pairs] [--inputs 2]

Results are written as they come, and a second run with the same --out goes on where the first stopped.
Every method is charged for each distinct mask that it asks about. Where another has already asked about it,
the value is reused, and the call is timed at the mean rate of that input's real calls.
"""

import argparse
import json
import sys
from contextlib import nullcontext
from inspect import signature
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np

import peers_report
import timed
from inputs import DISTILBERT, RESNET, Inputs, explainer_for
from mobius_explainer import MobiusExplainer
from mobius_explainer.compare.baselines import BASELINES, warm_up
from mobius_explainer.files import write_atomically
from peers_shapiq import Shapiq
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import end_masks, random_masks
from sparse_mobius.scores import r_squared

OURS = {
    "Möbius, inner states": {"white_box": True},
    "Möbius, outputs only": {"white_box": False},
}
"""Each name's options, for MobiusExplainer or for a call of it."""
SHAPIQ = ("ProxySPEX", "SPEX")
FAMILIES = {
    "sentences": (DISTILBERT, None, lambda inputs, count: inputs.texts("sst2", count, 20, 35)),
    "reviews": (DISTILBERT, None, lambda inputs, count: inputs.texts("imdb", count, 50, 70)),
    "pictures": (RESNET, "grid", lambda inputs, count: inputs.pictures(count)),
    "pairs": ("facebook/bart-large-mnli", None, lambda inputs, count: inputs.pairs(count)),
}
"""The model, the features, and how the inputs are drawn."""


class Meter:
    """The model's outputs on one input, kept, and the time that the real calls took."""

    def __init__(self):
        self.known, self.real_calls, self.real_seconds = {}, 0, 0.0

    def attach(self, f):
        """Route an oracle's calls through here."""
        ask = f.outputs

        def outputs(masks, after_batch=None):
            masks = np.asarray(masks, bool)
            keys = [mask.tobytes() for mask in masks]
            # Whoever watches the batches is reading the model's insides, and needs it to run.
            rows = [row for row, key in enumerate(keys) if after_batch or key not in self.known]
            if rows:
                start = perf_counter()
                self.known.update(
                    zip((keys[row] for row in rows), ask(masks[rows], after_batch), strict=True)
                )
                self.real_seconds += perf_counter() - start
                self.real_calls += len(rows)
            return np.array([self.known[key] for key in keys])

        f.outputs = outputs
        return f


class Contest:
    """One input, and the test masks on which every method is scored."""

    def __init__(self, model, x, features, test_masks, seed, shapiq):
        self.model, self.x, self.features, self.seed, self.shapiq = model, x, features, seed, shapiq
        self.meter = Meter()
        self.f = self.meter.attach(explainer_for(model).oracle(x, features=features))
        self.test_masks = random_masks(self.f.n, test_masks, self._stream(0))
        self.test_values = self.f(self.test_masks)

    def rows(self, method, budget):
        """One row of figures for each set of predictions that the method makes."""
        meter = self.meter
        run = self._ours if method in OURS else self._shapiq if method in SHAPIQ else self._shap
        calls_before, seconds_before = meter.real_calls, meter.real_seconds
        if (result := run(method, budget)) is None:
            return [{"method": method, "refused": "the budget is too small for it"}]
        predictions, calls, seconds = result
        real, reused = meter.real_seconds - seconds_before, calls - (meter.real_calls - calls_before)
        shared = {
            "calls": calls,
            "model_seconds": real + reused * meter.real_seconds / meter.real_calls,
            "fit_seconds": seconds - real,
        }
        scores = {name: r_squared(self.test_values, each) for name, each in predictions.items()}
        return [{"method": name, "r2": r2, **shared} for name, r2 in scores.items()]

    def _ours(self, method, budget):
        """Like the next two: the predictions, the calls, and the seconds of the fit and its real calls."""
        of_class = {
            key: value for key, value in OURS[method].items() if key in signature(MobiusExplainer).parameters
        }
        of_call = {key: value for key, value in OURS[method].items() if key not in of_class}
        explainer = explainer_for(self.model, **of_class)
        explainer.oracle = lambda *args: self.meter.attach(MobiusExplainer.oracle(explainer, *args))
        try:
            start = perf_counter()
            ours = explainer(self.x, features=self.features, budget=budget, seed=self.seed, **of_call)
            seconds = perf_counter() - start
        finally:
            del explainer.oracle
        return {method: ours.spectrum(self.test_masks)}, ours.queries, seconds

    def _shap(self, method, budget):
        queries, start = Queries(self.f, self.f.n, budget), perf_counter()
        scores = BASELINES[method](self.f, queries, self.seed)
        seconds = perf_counter() - start
        return {method: self.f.base_value + self.test_masks @ scores}, len(queries), seconds

    def _shapiq(self, method, budget):
        queries, masks, before = Queries(self.f, self.f.n, budget), None, self.meter.real_seconds
        if method == "ProxySPEX":  # the masks that it would draw, from one stream so that budgets share them
            drawn = np.vstack([end_masks(self.f.n), random_masks(self.f.n, 4 * budget, self._stream(1))])
            masks = drawn[np.sort(np.unique(drawn, axis=0, return_index=True)[1])[:budget]]
        else:  # SPEX compiles its decoder on first use, so a second run, on the same masks, is the one timed
            self.shapiq.run(method, queries, budget, self.test_masks, self.seed)
        if (result := self.shapiq.run(method, queries, budget, self.test_masks, self.seed, masks)) is None:
            return None
        predictions, fit_seconds = result
        return predictions, len(queries), fit_seconds + self.meter.real_seconds - before

    def _stream(self, number):
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(2, number)))


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add, methods = parser.add_argument, [*OURS, *SHAPIQ, *BASELINES]
    add("shared", type=Path, help="the folder that holds data/ and games/")
    add("--peer-python", help="the Python of the environment with shapiq 1.8")
    add("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    add("--methods", nargs="+", choices=methods, default=methods)
    add("--inputs", type=int, default=3, help="of each family; 0 only draws the results so far")
    add("--budgets", type=int, nargs="+", default=[128, 256, 512, 1024, 2048])
    add("--shap-up-to", type=int, default=2048, metavar="B", help="SHAP's largest budget")
    add("--test-masks", type=int, default=256)
    add("--seed", type=int, default=0)
    add("--out", type=Path, default=Path("out/peers"), help="the folder for results.json and r2.png")
    args = parser.parse_args()
    args.needs_shapiq = args.inputs > 0 and bool(set(SHAPIQ) & set(args.methods))
    if args.needs_shapiq and not args.peer_python:
        parser.error("ProxySPEX and SPEX need --peer-python; or leave them out with --methods")
    return args


def run(args, shapiq, saved):
    """Add the rows that `saved` lacks, yielding after each run."""
    done = {(row["family"], row["input"], row["method"], row["budget"]) for row in saved["rows"]}
    for family in args.families:
        model, features, draw = FAMILIES[family]
        for number, x in enumerate(draw(Inputs(args.shared, args.seed), args.inputs)):
            contest = None
            for budget, method in product(sorted(args.budgets), args.methods):
                if (family, number, method, budget) in done or (
                    method in BASELINES and budget > args.shap_up_to
                ):
                    continue
                contest = contest or Contest(model, x, features, args.test_masks, args.seed, shapiq)
                for row in contest.rows(method, budget):
                    saved["rows"].append(
                        {"family": family, "input": number, "n": contest.f.n, "budget": budget} | row
                    )
                    print(
                        *(f"{v:.3f}" if isinstance(v, float) else v for v in saved["rows"][-1].values()),
                        file=sys.stderr,
                    )
                yield


def main():
    args = parse()
    args.out.mkdir(parents=True, exist_ok=True)
    path, settings = args.out / "results.json", {"seed": args.seed, "test_masks": args.test_masks}
    saved = json.loads(path.read_text()) if path.exists() else {"settings": settings, "rows": []}
    if args.inputs:
        if saved["settings"] != settings:
            raise SystemExit(f"{path} was made with {saved['settings']}: give those, or another --out")
        warm_up()
        timed.warm_up()
        with Shapiq(args.peer_python) if args.needs_shapiq else nullcontext() as shapiq:
            saved |= {"peers": shapiq.versions} if shapiq else {}
            for _ in run(args, shapiq, saved):
                write_atomically(path, json.dumps(saved, indent=1))
    if saved["rows"]:
        peers_report.plot(saved["rows"], args.out / "r2.png")
        print(peers_report.table(saved["rows"]))


if __name__ == "__main__":
    main()
