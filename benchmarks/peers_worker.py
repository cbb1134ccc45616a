"""shapiq's ProxySPEX and SPEX, run in the peers' own environment. `peers_shapiq.Shapiq` starts it.

It reads a job, asks for the model's values as it needs them, and answers; each message is a line of JSON.
"""

import json
import os
import sys
import time
import warnings
from importlib.metadata import version
from types import SimpleNamespace

import numpy as np
from shapiq.approximator.proxy import ProxySPEX
from shapiq.approximator.sparse import SPEX


def run(job, send):
    n, waiting, terms = job["n"], 0.0, {}

    def game(masks):
        nonlocal waiting
        start = time.perf_counter()
        send({"ask": np.asarray(masks, int).tolist()})
        values = np.array(json.loads(sys.stdin.readline()))
        waiting += time.perf_counter() - start
        return values

    np.random.seed(job["seed"])  # noqa: NPY002 (SPEX draws from the global state)
    start = time.perf_counter()
    kind = {"ProxySPEX": ProxySPEX, "SPEX": SPEX}[job["method"]]
    peer = kind(n=n, index="FBII", max_order=1, random_state=job["seed"])
    if kind is ProxySPEX:  # left alone, LightGBM logs every tree, and takes every core whatever the limit
        peer.proxy_model.estimator.set_params(verbose=-1, n_jobs=int(os.getenv("OMP_NUM_THREADS", 0)) or None)
    if job["masks"]:
        peer._sampler = SimpleNamespace(sample=lambda _: None, coalitions_matrix=np.array(job["masks"], bool))
    # It returns an index. What it predicts with is the Möbius transform that it makes that from.
    to_index = peer._process_moebius
    peer._process_moebius = lambda moebius_transform: terms.update(moebius_transform) or to_index(terms)
    try:
        peer.approximate(job["budget"], game)
    except ValueError as error:
        if "Insufficient budget" not in str(error):
            raise
        return {"refused": "needs more calls"}
    result = {
        "fit_seconds": time.perf_counter() - start - waiting,
        "terms": [[list(map(int, term)), float(value)] for term, value in terms.items()],
    }
    if kind is ProxySPEX:
        result["trees"] = peer.proxy_model.predict(np.array(job["test_masks"], bool)).tolist()
    return result


def main():
    pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the libraries print must stay out of the pipe
    warnings.simplefilter("ignore")

    def send(message):
        print(json.dumps(message), file=pipe, flush=True)

    send({name: version(name) for name in ("shapiq", "lightgbm", "sparse-transform")})
    while line := sys.stdin.readline():
        send(run(json.loads(line), send))


if __name__ == "__main__":
    main()
