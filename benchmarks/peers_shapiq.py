"""shapiq 1.8 in a process of its own. As a script, it times ProxySPEX's fit on recorded games.

python benchmarks/peers_shapiq.py SHARED/games/review_0.npz ... --peer-python PYTHON [--budget 2048]
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np

from sparse_mobius import Spectrum
from sparse_mobius.scores import r_squared


class Shapiq:
    """A context manager. `python` is that of an environment with peer-requirements.txt."""

    def __init__(self, python):
        command = [python, Path(__file__).with_name("peers_worker.py")]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.versions = self._receive()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.__exit__(*error)

    def run(self, method, f, budget, test_masks, seed=0, masks=None):
        """Predictions for the test masks, by name, and the seconds outside f. None if it needs more calls.

        ProxySPEX takes `masks` in place of the uniform ones that it would draw. Its boosted trees, which it
        then cuts down to terms, often predict better than those, and are given as well.
        """
        n = test_masks.shape[1]
        job = {"method": method, "n": n, "budget": budget, "seed": seed}
        job["masks"] = None if masks is None else masks.astype(int).tolist()
        self._send(job | {"test_masks": test_masks.astype(int).tolist()})
        while "ask" in (reply := self._receive()):
            self._send(f(np.array(reply["ask"], bool)).tolist())
        if "refused" in reply:
            return None
        predictions = {method: Spectrum(reply["terms"], n)(test_masks)}
        if "trees" in reply:
            predictions[f"{method}'s trees"] = np.array(reply["trees"])
        return predictions, reply["fit_seconds"]

    def _send(self, message):
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def _receive(self):
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError("the peers' process ended: see its error above, and peer-requirements.txt")
        return json.loads(line)


def fit_recorded(shapiq, path, budget):
    """ProxySPEX on a game's first training masks: each R² on its test masks, and the seconds of the fit."""
    game = np.load(path)
    masks, values = game["train_masks"][:budget], game["train_values"][:budget].astype(float)
    if len(masks) < budget:
        raise SystemExit(f"{path} holds only {len(masks)} training calls")
    predictions, seconds = shapiq.run("ProxySPEX", lambda _: values, budget, game["test_masks"], masks=masks)
    return {name: r_squared(game["test_values"], each) for name, each in predictions.items()}, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("games", type=Path, nargs="+")
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--budget", type=int, default=2048)
    args = parser.parse_args()
    with Shapiq(args.peer_python) as shapiq:
        for path in args.games:
            scores, seconds = fit_recorded(shapiq, path, args.budget)
            shown = ", ".join(f"{name} {r2:.3f}" for name, r2 in scores.items())
            print(f"{path.stem}, {args.budget} calls: fit {seconds:.1f} s; R² {shown}", flush=True)


if __name__ == "__main__":
    main()
