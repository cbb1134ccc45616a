"""The Gaussian process at one setting of its parameters, given the calls."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sparse_mobius.solvers.bayes.covariance import Covariance
from sparse_mobius.solvers.bayes.kernels import Points
from sparse_mobius.solvers.bayes.logits import log_odds
from sparse_mobius.solvers.bayes.tensors import block_slices, cholesky
from sparse_mobius.solvers.bayes.warp import Warp


@dataclass(frozen=True)
class Belief:
    """The process at some masks, on the warped scale."""

    embedding: Any
    noise_variance: Tensor
    whitened: Tensor
    """(calls, masks): its inner products are the covariance that the calls explain."""
    mean: Tensor
    variance: Tensor


class Posterior:
    def __init__(
        self, prior: Covariance, calls: Points, latents: Tensor, warp: Warp, centre: float, scale: float
    ) -> None:
        """f is `centre` plus `scale` times the inverse warp of the latent value."""
        self.centre, self.scale = centre, scale
        self._blend: _Blend | None = None
        self._prior, self.kernel, self.warp = prior, prior.kernel, warp
        self._calls, self._latents = self.kernel.embed(calls), latents
        covariance = latents.new_empty(len(calls), len(calls))
        for rows in block_slices(len(calls), len(calls), latents.device):
            covariance[rows] = self.kernel.matrix(self.kernel.embed(calls[rows]), self._calls)
        covariance.diagonal().add_(prior.noise_variance(calls))
        self._factor = cholesky(covariance)
        self._whitened = self._whiten(latents[:, None])[:, 0]

    def believe(self, points: Points) -> Belief:
        embedding = self.kernel.embed(points)
        whitened = self._whiten(self.kernel.matrix(embedding, self._calls).T)
        variance = (self.kernel.diagonal(embedding) - whitened.square().sum(0)).clamp(min=0)
        return Belief(
            embedding, self._prior.noise_variance(points), whitened, self._whitened @ whitened, variance
        )

    def predict(self, points: Points) -> Tensor:
        """The expected value of f, standardised."""
        blend, predictions = self._blend, [self._latents[:0]]
        for rows in block_slices(len(points), len(self._latents), self._latents.device):
            belief = self.believe(points[rows])
            direct = self.warp.expect(belief.mean, belief.variance + belief.noise_variance)[0]
            predictions.append(direct if blend is None else blend(direct, belief))
        return torch.cat(predictions)

    def learn_logits(self, values: Tensor, logits: Tensor) -> None:
        """Each logit is smoother than their log-odds. Leaving calls out tells how far to trust that route."""
        inverse = torch.cholesky_inverse(self._factor)
        variance, mean = 1 / inverse.diagonal(), logits.mean(0)
        direct = self.warp.expect(self._latents - variance * (inverse @ self._latents), variance)[0]
        indirect = log_odds(logits - variance[:, None] * (inverse @ (logits - mean))) / self.scale
        shift = (values - indirect).mean()
        gap = indirect + shift - direct
        trust = ((values - direct) @ gap / (gap @ gap + 1e-12)).clamp(0, 1)
        self._blend = _Blend(self._whiten(logits - mean), mean, self.scale, shift, trust)

    def _whiten(self, columns: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self._factor, columns, upper=False)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _Blend:
    whitened_logits: Tensor
    mean: Tensor
    scale: float
    shift: Tensor
    trust: Tensor

    def __call__(self, direct: Tensor, belief: Belief) -> Tensor:
        indirect = log_odds(self.mean + belief.whitened.T @ self.whitened_logits) / self.scale + self.shift
        return torch.lerp(direct, indirect, self.trust)
