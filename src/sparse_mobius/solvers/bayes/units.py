"""One small Gaussian process for each unit of a model, all of them sharing a dozen parameters.

A regression of a unit's state on the mask says which features matter to it. Its kernel is a linear and a
smooth one on those features, weighted by a power of how much they matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.solvers.bayes.sampler import Parameters, Prior, Sampler
from sparse_mobius.solvers.bayes.tensors import block_slices, cholesky

FEATURES_A_UNIT = 40
STEPS, UNITS_A_STEP, CALLS_A_STEP = 24, 8, 256

# Each kernel: the power of the weights; the log weight of the unit's first feature, which for a token is
# its own word, and the power of that; the log of the kernel's steepness or size.
PRIORS = {
    "smooth": Prior([0.7, 0.0, 0.5, -1.0], 1.0),
    "linear": Prior([1.0, 0.0, 1.0, -1.0], 1.0),
    "noise": Prior(-3.0, 1.0),
}


@dataclass(frozen=True)
class _Units:
    features: Tensor
    """(units, FEATURES_A_UNIT): what each depends on most, in order."""
    log_weights: Tensor

    def covariance(self, v: Parameters, units: slice | Tensor, left: Tensor, right: Tensor) -> Tensor:
        """(units, left, right), for signs that have a column for each mask."""
        features, logs = self.features[units], self.log_weights[units]
        left, right = left[features].mT, right[features]

        def weights(p: Tensor) -> Tensor:
            shares = torch.cat([(p[1] + p[2] * logs[:, :1]).exp(), (p[0] * logs[:, 1:]).softmax(1)], 1)
            return (shares * p[3].exp())[:, None]

        steepness = weights(v["smooth"])
        smooth = torch.baddbmm(-steepness.sum(2, keepdim=True), left * steepness, right).exp_()
        return torch.baddbmm(smooth, left * weights(v["linear"]), right)

    def factor(self, v: Parameters, units: slice | Tensor, signs: Tensor) -> tuple[Tensor, Tensor]:
        """The covariance of the calls, noise included, and its Cholesky factor."""
        covariance = self.covariance(v, units, signs, signs)
        covariance.diagonal(dim1=1, dim2=2).add_(v["noise"].exp() + 1e-3)
        return covariance, cholesky(covariance.detach())


class UnitModel:
    def __init__(self, rng: np.random.Generator, device: str) -> None:
        self._rng, self._sampler = rng, Sampler(PRIORS, rng, device)

    def predict(
        self, states: Tensor, importance: Tensor, signs: Tensor, new: Tensor
    ) -> Iterator[tuple[slice, Tensor]]:
        """Learn (calls, units, width) states from the calls' signs, and predict a few units at a time.

        Rows count the calls first, each predicted without itself, then the `new` masks. Each yield is a
        slice of those rows and a (units, rows, width) array.
        """
        units = _relevant_features(states, signs)
        signs, new = signs.T.contiguous(), new.T.contiguous()
        if not self._sampler.steps:
            self._learn(units, states, importance, signs)
        v, count = self._sampler.average(), len(states)
        for some in block_slices(states.shape[1], count * count, signs.device, least=2):
            mean, centred = _centred(states[:, some])
            inverse = torch.cholesky_inverse(units.factor(v, some, signs)[1])
            weights = inverse @ centred
            yield slice(0, count), mean + centred - weights / inverse.diagonal(dim1=1, dim2=2)[..., None]
            for rows in block_slices(new.shape[1], count * len(mean), signs.device):
                predicted = torch.baddbmm(mean, units.covariance(v, some, new[:, rows], signs), weights)
                yield slice(count + rows.start, count + rows.stop), predicted

    def _learn(self, units: _Units, states: Tensor, importance: Tensor, signs: Tensor) -> None:
        chance = importance.cpu().double().numpy() + 1e-12
        for step in range(STEPS):
            some = torch.from_numpy(self._rng.choice(len(chance), UNITS_A_STEP, p=chance / chance.sum())).to(
                signs.device
            )
            rows = torch.from_numpy(self._rng.permutation(len(states))[:CALLS_A_STEP]).to(signs.device)
            centred = _centred(states[:, some][rows])[1]
            with torch.enable_grad():
                covariance, factor = units.factor(self._sampler.parameters(), some, signs[:, rows])
            inverse = torch.cholesky_inverse(factor)
            weights = inverse @ centred
            # Each unit has its own scale, set to the likeliest.
            scale = (weights * centred).sum((1, 2), keepdim=True) / len(rows) + 1e-12
            covariance.backward((inverse - weights @ weights.mT / scale) / UNITS_A_STEP)
            if step == 2 * STEPS // 3:
                self._sampler.restart_average()
            self._sampler.step()


def _centred(states: Tensor) -> tuple[Tensor, Tensor]:
    """(calls, units, width) as its mean and the rest, units first."""
    by_unit = states.transpose(0, 1).float()
    mean = by_unit.mean(1, keepdim=True)
    return mean, by_unit - mean


def _relevant_features(states: Tensor, signs: Tensor) -> _Units:
    count, n = signs.shape
    signs = signs - signs.mean(0)
    gram = signs.T @ signs
    gram.diagonal().add_(0.01 * count + 0.2 * n)
    solver = torch.linalg.solve(gram, signs.T)
    # The residual's degrees of freedom, for a ridge regression.
    hat = solver @ signs
    freedom = (count - 2 * hat.trace() + (hat * hat.T).sum()).clamp(min=1)
    powers = []
    for some in block_slices(states.shape[1], count * states.shape[2], signs.device, least=1):
        centred = _centred(states[:, some])[1]
        slopes = solver @ centred
        noise = (centred - signs @ slopes).square().sum((1, 2))[:, None] / freedom * solver.square().sum(1)
        powers.append((slopes.square().sum(2) - noise).clamp(min=0) + 0.1 * noise + 1e-12)
    power, features = torch.cat(powers).topk(min(FEATURES_A_UNIT, n))
    return _Units(features, (power / power[:, 1:].sum(1, keepdim=True)).clamp(1e-6, 1e3).log())
