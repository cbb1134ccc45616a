"""Named parameters with normal priors, moved by noisy gradient steps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.tensors import as_tensor

Parameters = Mapping[str, Tensor]


@dataclass(frozen=True)
class Prior:
    mean: ArrayLike
    deviation: float
    sampled: bool = False
    """Whether steps add noise. Where there is a parameter for each feature, one best setting overfits."""


class Sampler:
    """Adam on the log posterior, with Langevin noise so that the steps visit it instead of its peak."""

    def __init__(
        self, priors: Mapping[str, Prior], rng: np.random.Generator, device: torch.device | str
    ) -> None:
        self._sizes = {name: np.size(prior.mean) for name, prior in priors.items()}
        self._rng, sizes = rng, list(self._sizes.values())
        self._mean = as_tensor(np.concatenate([np.ravel(prior.mean) for prior in priors.values()]), device)
        self._deviation = as_tensor(np.repeat([prior.deviation for prior in priors.values()], sizes), device)
        self._sampled = as_tensor(np.repeat([prior.sampled for prior in priors.values()], sizes), device)
        self._unit = self._deviation.clamp(max=1)
        self._position = self._mean.clone()
        self._velocity, self._power = torch.zeros_like(self._mean), torch.zeros_like(self._mean)
        self.steps = 0
        self.restart_average()

    def parameters(self) -> Parameters:
        """The current setting. Backpropagate a negative log likelihood through it, then call `step`."""
        self._position = self._position.detach().requires_grad_()
        return self._named(self._position)

    def average(self) -> Parameters:
        """The mean of the settings visited, which predicts as well as the mean of their predictions."""
        return self._named(self._total / self._visited)

    def restart_average(self) -> None:
        self._total, self._visited = torch.zeros_like(self._mean), 0

    def shift(self, name: str, change: Tensor) -> None:
        self._named(self._position.detach())[name].add_(change)

    def step(self) -> None:
        position = self._position.detach()
        slope = (position - self._mean) / self._deviation**2
        if self._position.grad is not None:
            slope += self._position.grad.nan_to_num(0, 0, 0)
        slope *= self._unit
        self.steps += 1
        self._velocity.lerp_(slope, 1 - constants.MOMENTUM)
        self._power.lerp_(slope**2, 1 - constants.MEMORY)
        scale = (self._power / (1 - constants.MEMORY**self.steps)).sqrt()
        drift = (
            constants.LEARNING_RATE * self._velocity / (1 - constants.MOMENTUM**self.steps) / (scale + 1e-8)
        )
        noise = as_tensor(self._rng.standard_normal(len(position)), position.device) * self._sampled
        self._position = position + self._unit * (
            constants.TEMPERATURE
            * (2 * constants.LEARNING_RATE / (scale + constants.LEAST_GRADIENT)).sqrt()
            * noise
            - drift
        )
        self._total, self._visited = self._total + self._position, self._visited + 1

    def _named(self, flat: Tensor) -> Parameters:
        return dict(zip(self._sizes, flat.split(list(self._sizes.values())), strict=True))
