"""R² on the recorded games' test masks, as a call ratio over the best recorded peer, and the seconds.

python benchmarks/games.py SHARED --recorded 512       `fit` on the first 512 recorded calls
python benchmarks/games.py SHARED --outputs 256 512    the live model, its outputs alone
python benchmarks/games.py SHARED --insides 256        the live model, with its inner states

With --peer, ProxySPEX's fit to 2,048 calls is timed too, and those calls are charged at our rate.
"""

import argparse
import json
from functools import cache
from pathlib import Path
from time import perf_counter

import numpy as np

import sparse_mobius as sm
from inputs import DISTILBERT, RESNET, Inputs, explainer_for
from peers_shapiq import fit_recorded
from sparse_mobius.scores import r_squared
from timed import timed_explanation, warm_up

FAMILIES = ("sentence", "short_review", "review", "image")
MODES = ("recorded", "outputs", "insides")
PEER_CALLS = 2048


def recorded(game, budget, seed, is_image):
    n = len(game["features"])
    positions = np.argwhere(np.ones((7, 7))) if is_image else np.arange(n)
    start = perf_counter()
    spectrum = sm.fit(
        game["train_masks"][:budget], game["train_values"][:budget], positions=positions, seed=seed
    )
    return spectrum, np.nan, perf_counter() - start, 0.0


def live(game, budget, seed, picture, white_box):
    explainer = explainer_for(RESNET if picture else DISTILBERT, white_box=white_box)
    x, options = (picture, {"features": "grid"}) if picture else (" ".join(game["features"]), {"target": 1})
    explanation, *seconds = timed_explanation(explainer, x, budget=budget, seed=seed, **options)
    if abs(explanation.prediction - game["ends"][1]) > 0.01:
        raise SystemExit("the live model is not the one that was recorded")
    return explanation.spectrum, explanation.r2, *seconds


@cache
def picture_of(path, data):
    explainer, whole = explainer_for(RESNET, white_box=False), np.load(path)["ends"][1]
    pictures = (data / "images").iterdir()
    return min(pictures, key=lambda each: abs(explainer.oracle(each, features="grid").prediction - whole))


def call_ratio(r2, budget, curves):
    """The calls that the peer's mean curve needs for this R², interpolated in log calls, over ours."""
    budgets = [int(calls) for calls in curves[0]]
    scores = np.mean([list(curve.values()) for curve in curves], axis=0)
    bound = "at least " if r2 > scores[-1] else "at most " if r2 < scores[0] else ""
    return f"{bound}{np.exp(np.interp(r2, scores, np.log(budgets))) / budget:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds data/ and games/")
    for mode in MODES:
        add(f"--{mode}", type=int, nargs="+", default=[], metavar="BUDGET")
    add("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--peer", action="store_true", help="also time ProxySPEX's fit")
    args = parser.parse_args()
    inputs = Inputs(args.shared, 0)
    peers = json.loads((inputs.games[0].parent / "peers.json").read_text())["r2"]
    runs = [(mode, budget) for mode in MODES for budget in getattr(args, mode)]
    warm_up()

    print("| Family | From | Calls | R² | Own r2 | Call ratio | Seconds | Over model time | Over peer's |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for family in args.families:
        paths = [path for path in inputs.games if path.stem.rpartition("_")[0] == family]
        peer_fit = np.mean([fit_recorded(path, PEER_CALLS)[1] for path in paths]) if args.peer else np.nan
        for mode, budget in runs:
            rows = []
            for path in paths:
                game = np.load(path)
                for seed in args.seeds:
                    if mode == "recorded":
                        spectrum, *figures = recorded(game, budget, seed, family == "image")
                    else:
                        picture = picture_of(path, inputs.data) if family == "image" else None
                        spectrum, *figures = live(game, budget, seed, picture, mode == "insides")
                    rows.append([r_squared(game["test_values"], spectrum(game["test_masks"])), *figures])
            r2, own, seconds, model = np.mean(rows, axis=0)
            ratio = call_ratio(r2, budget, [peers[path.stem]["proxyspex_best"] for path in paths])
            shares = seconds / (model or np.nan), seconds / (model * PEER_CALLS / budget + peer_fit)
            line = f"| {family} | {mode} | {budget:,} | {r2:.4f} | {own:.3f} | {ratio} | {seconds:.1f} | "
            print((line + "{:.2f} | {:.3f} |".format(*shares)).replace("nan", ""), flush=True)


if __name__ == "__main__":
    main()
