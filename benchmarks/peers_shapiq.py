"""shapiq's ProxySPEX, which needs the `peers` extra."""

import os
import warnings
from time import perf_counter
from types import SimpleNamespace

import numpy as np
lazy import lightgbm
lazy from shapiq.approximator.proxy import ProxySPEX

from sparse_mobius import Spectrum
from sparse_mobius.sampling import end_masks
from sparse_mobius.scores import r_squared


def uniform_masks(n, count, rng):
    """Distinct masks like ProxySPEX's: both ends, then uniform ones. A larger count only adds to them."""
    drawn = np.vstack([end_masks(n), rng.random((16 * count, n)) < 0.5])
    return drawn[np.sort(np.unique(drawn, axis=0, return_index=True)[1])[:count]]


def fit_proxyspex(masks, values, seed=0, **index):
    """ProxySPEX on given uniform calls: its terms, its boosted trees, and its index (k-SII by default)."""
    _ = lightgbm.LGBMRegressor  # without it, shapiq would go on with one weak tree
    n, terms = masks.shape[1], {}
    peer = ProxySPEX(n=n, random_state=seed, **index)
    # Left alone, LightGBM logs every tree, and takes every core whatever the limit.
    peer.proxy_model.estimator.set_params(verbose=-1, n_jobs=int(os.getenv("OMP_NUM_THREADS", "0")) or None)
    peer._sampler = SimpleNamespace(sample=lambda _: None, coalitions_matrix=masks)
    # It returns an index. What it predicts with is the Möbius transform that it makes that from.
    to_index = peer._process_moebius
    peer._process_moebius = lambda moebius_transform: terms.update(moebius_transform) or to_index(terms)
    with warnings.catch_warnings(action="ignore"):
        scores = peer.approximate(len(masks), lambda _: np.asarray(values, float))
    return Spectrum(terms, n), peer.proxy_model, scores


def predict_proxyspex(masks, values, test_masks, seed=0):
    """Predictions by name, and the fit's seconds. The trees often predict better than their terms."""
    start = perf_counter()
    spectrum, trees, _ = fit_proxyspex(masks, values, seed, index="FBII", max_order=1)  # the cheapest
    seconds = perf_counter() - start
    with warnings.catch_warnings(action="ignore"):
        return {"ProxySPEX": spectrum(test_masks), "ProxySPEX's trees": trees.predict(test_masks)}, seconds


def fit_recorded(path, budget):
    """ProxySPEX on a game's first training masks: each R² on its test masks, and the seconds of the fit."""
    game = np.load(path)
    masks, values = game["train_masks"][:budget], game["train_values"][:budget]
    if len(masks) < budget:
        raise SystemExit(f"{path} holds only {len(masks)} training calls")
    predictions, seconds = predict_proxyspex(masks, values, game["test_masks"])
    return {name: r_squared(game["test_values"], each) for name, each in predictions.items()}, seconds
