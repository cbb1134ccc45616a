"""The acquisition function: which masks would teach the process most."""

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.arrays import Indices
from sparse_mobius.sampling import log_ways
from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.kernels import Points
from sparse_mobius.solvers.bayes.posterior import Posterior
from sparse_mobius.solvers.bayes.tensors import as_tensor, own_modes


@own_modes()
def choose_masks(posterior: Posterior, pool: Points, count: int, weighting: str) -> Indices:
    """Greedily, the masks of the pool that most reduce the variance of what the weighting aims at."""
    signs, belief = pool.signs, posterior.believe(pool)
    covariance = posterior.kernel.matrix(belief.embedding, belief.embedding)
    covariance.addmm_(belief.whitened.T, belief.whitened, alpha=-1)
    slopes = posterior.warp.expect(belief.mean, belief.variance + belief.noise_variance)[1]
    slopes /= slopes.square().mean().sqrt()
    noise = belief.noise_variance + constants.SATURATION_NOISE * belief.variance.mean() / (
        slopes.square() + constants.LEAST_SQUARED_SLOPE
    )
    variance = covariance.diagonal().clone()
    aim = (
        _ShapleyValues(covariance, slopes, signs.T, belief.noise_variance)
        if weighting == "shapley"
        else _Values(covariance, slopes)
    )

    updates = covariance.new_zeros(min(count, len(pool)), len(pool))
    taken = torch.zeros_like(variance, dtype=torch.bool)
    for step in range(len(updates)):
        spread, earlier = variance.clamp(min=0) + noise, updates[:step]
        best = aim.gain(variance, spread).masked_fill(taken, -torch.inf).argmax()
        update = (covariance[best] - earlier[:, best] @ earlier) / spread[best].sqrt()
        aim.learn(update, earlier)
        variance -= update.square()
        updates[step], taken[best] = update, True
    return np.flatnonzero(taken.cpu().numpy())


class _Values:
    """f itself, over the pool. What a mask says of itself is left out, as the pool stands for all masks."""

    def __init__(self, covariance: Tensor, slopes: Tensor) -> None:
        self._covariance, self._weights = covariance, slopes.square()
        self._gain = covariance.square() @ self._weights

    def gain(self, variance: Tensor, spread: Tensor) -> Tensor:
        return (self._gain - self._weights * variance.square()) / spread

    def learn(self, update: Tensor, earlier: Tensor) -> None:
        """The covariance, less the outer products of the `earlier` updates, now loses that of `update`."""
        weighted = self._weights * update
        along = self._covariance @ weighted - (earlier @ weighted) @ earlier
        self._gain += update * (update * (update @ weighted) - 2 * along)


class _ShapleyValues:
    """The Shapley values of f, as a pool with masks of all sizes estimates them.

    A mask that keeps or hides only one or two features weighs much on its own. So asking it also gains what
    the process puts down to noise, and the chance of a rare value that no other call would hint at.
    """

    def __init__(self, covariance: Tensor, slopes: Tensor, signs: Tensor, noise: Tensor) -> None:
        lean = signs.mean(1, keepdim=True)
        n, sizes = signs.shape[1], (signs > 0).sum(1)
        # A size with few masks is in the pool whole. Elsewhere a mask stands in for many others.
        draws = as_tensor(constants.POOL / (n - 1) * np.exp(-log_ways(n)), signs.device)[sizes].clamp(
            min=1e-6
        )
        self._standing_in = torch.exp(-draws)
        weights = ((signs - lean) / (1 - lean.square())).T * draws / -torch.expm1(-draws)
        self._surprise = constants.SURPRISE_VARIANCE * (weights * (1 - self._standing_in)).square().sum(0)
        self._weights = weights * slopes
        self._covariance = self._weights @ covariance + self._weights * noise * (1 - self._standing_in)

    def gain(self, variance: Tensor, spread: Tensor) -> Tensor:
        others = self._covariance - self._weights * variance * self._standing_in
        return others.square().sum(0) / spread + self._surprise

    def learn(self, update: Tensor, earlier: Tensor) -> None:
        self._covariance.addr_(self._weights @ update, update, alpha=-1)
