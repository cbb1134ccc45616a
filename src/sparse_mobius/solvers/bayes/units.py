"""One small Gaussian process for each unit of a model: a token, or a cell of an image.

A unit's kernel is a linear plus a squared exponential one, on the features that its state depends on most.
Each feature is weighted by its relevance to that unit. The other hyperparameters are fixed: their likeliest
values hardly differ between inputs, or between models of text and of images.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.tensors import block_slices, cholesky, ridge_operator


@dataclass(frozen=True)
class _Kernels:
    """The kernels of some units. Signs have a column for each mask."""

    features: Tensor
    """(units, features): what each unit depends on most, in order. A token's first is its own word."""
    linear: Tensor
    steepness: Tensor
    """Like `linear`, (units, 1, features): each feature's weight in that kernel."""

    @classmethod
    def of(cls, relevance: Tensor) -> _Kernels:
        relevance, features = relevance.topk(min(constants.UNIT_FEATURES, relevance.shape[1]))
        logs = (relevance / relevance[:, 1:].sum(1, keepdim=True)).clamp(1e-6, 1e3).log()[:, None]
        linear, steepness = (
            torch.cat(
                [first * (first_power * logs[..., :1]).exp(), rest * (power * logs[..., 1:]).softmax(2)], 2
            )
            for first, first_power, rest, power in (constants.UNIT_LINEAR, constants.UNIT_SMOOTH)
        )
        return cls(features, linear, steepness)

    def smooth(self, left: Tensor, right: Tensor) -> Tensor:
        """(units, left, right), for signs that are already each unit's own."""
        return torch.baddbmm(-self.steepness.sum(2, keepdim=True), left.mT * self.steepness, right).exp_()

    def precision(self, signs: Tensor) -> Tensor:
        """The inverse of the calls' covariance, noise included."""
        own = signs[self.features]
        covariance = self.smooth(own, own).baddbmm_(own.mT * self.linear, own)
        covariance.diagonal(dim1=1, dim2=2).add_(constants.UNIT_NOISE_VARIANCE)
        return torch.cholesky_inverse(cholesky(covariance))


def predict_units(states: Tensor, signs: Tensor, new: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Learn (units, width, calls) states from the calls' signs, and predict a few units at a time.

    Columns count the calls first, each predicted without itself, then the `new` masks. Each yield is a slice
    of those columns and a (units, width, columns) array.
    """
    (units, width, count), n = states.shape, len(signs)
    relevance = _Ridge(signs).relevance
    for some in block_slices(units, count * max(count, n), signs.device, least=2):
        mean = states[some].float().mean(2, keepdim=True)
        centred = states[some] - mean
        kernels = _Kernels.of(relevance(centred))
        if count < constants.UNIT_REFINING_CALLS_A_FEATURE * n:
            kernels = _Kernels.of(_likeliest_relevance(kernels, centred, signs))
        precision, own = kernels.precision(signs), signs[kernels.features]
        weights = centred @ precision
        yield slice(0, count), mean + centred - weights / precision.diagonal(dim1=1, dim2=2)[:, None]
        slopes = weights @ own.mT * kernels.linear
        for masks in block_slices(new.shape[1], max(count, width) * len(mean), signs.device, least=128):
            others = new[:, masks][kernels.features]
            predicted = torch.baddbmm(mean, slopes, others).baddbmm_(weights, kernels.smooth(own, others))
            yield slice(count + masks.start, count + masks.stop), predicted


class _Ridge:
    """A first guess at relevance: the squared slopes of a ridge regression, less what noise would give."""

    def __init__(self, signs: Tensor) -> None:
        n, count = signs.shape
        self._signs = signs - signs.mean(1, keepdim=True)
        per_call, per_feature = constants.UNIT_RIDGE
        self._operator = ridge_operator(self._signs.T, per_call * count + per_feature * n)
        hat = self._signs.T @ self._operator
        freedom = (count - 2 * hat.trace() + (hat * hat.T).sum()).clamp(min=1)  # the residual's
        self._noise_gain = self._operator.square().sum(1) / freedom

    def relevance(self, centred: Tensor) -> Tensor:
        slopes = centred @ self._operator.T
        noise = (centred - slopes @ self._signs).square().sum((1, 2))[:, None] * self._noise_gain
        return _above(slopes.square().sum(1) - noise, noise)


def _likeliest_relevance(kernels: _Kernels, centred: Tensor, signs: Tensor) -> Tensor:
    """For each feature on its own, the variance of its slope that maximises the marginal likelihood.

    That is w + (q - s) / s², where w is its variance now, s = xᵀK⁻¹x and q = ‖xᵀK⁻¹Y‖² over Y's scale.
    """
    precision = kernels.precision(signs)
    scale = ((centred @ precision) * centred).sum((1, 2))[:, None] / signs.shape[1] + 1e-12
    solved = precision @ signs.T
    s, q = (solved * signs.T).sum(1), (centred @ solved).square().sum(1) / scale
    # The squared exponential has a linear part too.
    now = kernels.linear + kernels.steepness * torch.exp(-kernels.steepness.sum(2, keepdim=True))
    w = torch.zeros_like(s).scatter_(1, kernels.features, now[:, 0])
    return _above(w + (q - s) / s**2, (1 - w * s).clamp(min=1e-3) / s)


def _above(estimate: Tensor, noise: Tensor) -> Tensor:
    """An estimated variance, kept off zero: a feature that seems not to matter may matter a little."""
    return estimate.clamp(min=0) + constants.UNIT_RELEVANCE_FLOOR * noise + 1e-12
