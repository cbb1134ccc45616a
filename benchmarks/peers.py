"""Us, SHAP and ProxySPEX on the same fresh inputs: R² against model calls.

python benchmarks/peers.py SHARED [--families sentences pairs] [--inputs 2]

Results and the peer's calls are saved as they come, and a second run does only what is missing.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import peers_report
from inputs import DISTILBERT, RESNET, Inputs, explainer_for
from mobius_explainer.compare.baselines import BASELINES
from mobius_explainer.files import digest, write_atomically
from peers_shapiq import predict_proxyspex, uniform_masks
from sparse_mobius.queries import Queries
from sparse_mobius.sampling import random_masks
from sparse_mobius.scores import r_squared

OURS = {"insides": ("Möbius, inner states", True), "outputs": ("Möbius, outputs only", False)}
"""Each one's name, and its `white_box`."""
METHODS = (*OURS, "ProxySPEX", *BASELINES)
FAMILIES = {
    "sentences": (DISTILBERT, None, lambda inputs, args: inputs.texts("sst2", args.inputs, 20, 35)),
    "reviews": (DISTILBERT, None, lambda inputs, args: inputs.texts("imdb", args.inputs, 50, 70)),
    "pictures": (RESNET, "grid", lambda inputs, args: inputs.pictures(args.inputs, args.recorded_too)),
    "pairs": ("facebook/bart-large-mnli", None, lambda inputs, args: inputs.pairs(args.inputs)),
}
"""The model, the features, and how the inputs are drawn."""


@dataclass
class Contest:
    """One input, and the test masks on which every method is scored."""

    model: str
    x: Any
    features: str | None
    seed: int
    test_masks: int
    paid: dict[str, list[float]]
    """The model's outputs on the test masks and on the peer's masks, so far."""
    game: Any
    """The input's recorded calls, if it has any, which then stand in for both."""

    @cached_property
    def f(self):
        return explainer_for(self.model).oracle(self.x, features=self.features)

    @cached_property
    def tests(self):
        if self.game:
            return self.game["test_masks"], self.game["test_values"]
        return self._answered("tests", random_masks(self.f.n, self.test_masks, self._stream(0)))

    def rows(self, method, budget):
        """One row of figures for each set of predictions that the method makes."""
        run = self._ours if method in OURS else self._shap if method in BASELINES else self._proxyspex
        predictions, calls = run(method, budget)
        return [
            {"method": name, "budget": budget, "calls": calls, "r2": r_squared(self.tests[1], each)}
            for name, each in predictions.items()
        ]

    def _ours(self, method, budget):
        """Like the next two: predictions for the test masks by name, and the calls made."""
        name, white_box = OURS[method]
        explainer = explainer_for(self.model, white_box=white_box)
        explanation = explainer(self.x, features=self.features, budget=budget, seed=self.seed)
        return {name: explanation.spectrum(self.tests[0])}, explanation.queries

    def _shap(self, method, budget):
        queries = Queries(self.f, self.f.n, budget)
        scores = BASELINES[method](self.f, queries, self.seed)
        return {method: self.f.base_value + self.tests[0] @ scores}, len(queries)

    def _proxyspex(self, method, budget):
        if self.game:
            masks, values = self.game["train_masks"][:budget], self.game["train_values"][:budget]
        else:
            masks, values = self._answered(method, uniform_masks(self.f.n, budget, self._stream(1)))
        return predict_proxyspex(masks, values, self.tests[0], self.seed)[0], len(masks)

    def _answered(self, name, masks):
        values = self.paid.setdefault(name, [])
        if len(values) < len(masks):
            values += self.f.ask(masks[len(values) :], rough=True)[0].tolist()
        return masks, np.array(values[: len(masks)])

    def _stream(self, number):
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(2, number)))


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds data/ and games/")
    add("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    add(
        "--methods",
        nargs="*",
        choices=METHODS,
        default=METHODS,
        help="with none, it shows the results so far",
    )
    add("--inputs", type=int, default=3, help="of each family")
    add("--recorded-too", action="store_true", help="also take the pictures of the recorded games")
    add("--budgets", type=int, nargs="+", default=[128, 256, 512, 1024, 2048])
    add("--peer-budgets", type=int, nargs="+", help="ProxySPEX's, if they differ")
    add("--again", action="store_true", help="run these methods even where their results are saved")
    add("--test-masks", type=int, default=256)
    add("--seed", type=int, default=0)
    add("--out", type=Path, default=Path("out/peers"), help="the folder for results.json and r2.png")
    return parser.parse_args()


def main():
    args = parse()
    args.out.mkdir(parents=True, exist_ok=True)
    path, inputs, rows = args.out / "results.json", Inputs(args.shared, args.seed), []
    saved = json.loads(path.read_text()) if path.exists() else {}
    for family in args.families:
        model, features, draw = FAMILIES[family]
        for number, x in enumerate(draw(inputs, args), 1):
            is_picture = isinstance(x, Path)
            key = digest((digest(x.read_bytes() if is_picture else x), args.seed, args.test_masks))
            record = saved.setdefault(key, {"paid": {}, "runs": {}})
            game = inputs.game_of(x) if is_picture else None
            contest = Contest(model, x, features, args.seed, args.test_masks, record["paid"], game)
            for method in args.methods:
                for budget in (method == "ProxySPEX" and args.peer_budgets) or args.budgets:
                    run = f"{method} at {budget}"
                    if args.again or run not in record["runs"]:
                        record["runs"][run] = found = contest.rows(method, budget)
                        write_atomically(path, json.dumps(saved))
                        print(f"{family} {number}, {run}: R² {found[0]['r2']:.3f}", file=sys.stderr)
            rows += [row | {"family": family} for found in record["runs"].values() for row in found]
    if rows:
        peers_report.plot(rows, args.out / "r2.png")
        print(peers_report.table(rows))


if __name__ == "__main__":
    main()
