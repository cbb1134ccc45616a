"""The Gaussian process at one setting of its parameters, given the calls."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sparse_mobius.solvers.bayes.kernel import Embedding, Kernel, Points
from sparse_mobius.solvers.bayes.logits import log_odds
from sparse_mobius.solvers.bayes.tensors import block_slices, cholesky
from sparse_mobius.solvers.bayes.warp import Warp


@dataclass(frozen=True)
class Belief:
    """The process at some masks, on the warped scale."""

    embedding: Embedding
    whitened: Tensor
    """(calls, masks): its inner products are the covariance that the calls explain."""
    mean: Tensor
    variance: Tensor


class Posterior:
    def __init__(self, kernel: Kernel, calls: Points, latents: Tensor, warp: Warp) -> None:
        self.kernel, self.warp = kernel, warp
        self._calls, self._latents = kernel.embed(calls), latents
        covariance = latents.new_empty(len(calls), len(calls))
        for rows in block_slices(len(calls), len(calls), latents.device):
            covariance[rows] = kernel.between(kernel.embed(calls[rows]), self._calls)
        covariance.diagonal().add_(self._calls.noise)
        self._factor = cholesky(covariance)
        self._whitened = self._whiten(latents[:, None])[:, 0]

    def believe(self, points: Points) -> Belief:
        embedding = self.kernel.embed(points)
        whitened = self._whiten(self.kernel.between(embedding, self._calls).T)
        variance = (self.kernel.variance(embedding) - whitened.square().sum(0)).clamp(min=0)
        return Belief(embedding, whitened, self._whitened @ whitened, variance)

    def predict(self, points: Points, values: Tensor, logits: Tensor | None, scale: float) -> Tensor:
        """The expected value of f in units of `scale`, as are the calls' `values` but not their `logits`."""
        blend = None if logits is None else self._blend(values, logits, scale)
        predictions = []
        for rows in block_slices(len(points), len(values), values.device):
            belief = self.believe(points[rows])
            direct = self.warp.expect(belief.mean, belief.variance + belief.embedding.noise)[0]
            predictions.append(direct if blend is None else blend(direct, belief))
        return torch.cat(predictions)

    def _blend(self, values: Tensor, logits: Tensor, scale: float) -> _Blend:
        """Each logit is smoother than their log-odds. Leaving calls out tells how far to trust that route."""
        inverse = torch.cholesky_inverse(self._factor)
        variance, mean = 1 / inverse.diagonal(), logits.mean(0)
        direct = self.warp.expect(self._latents - variance * (inverse @ self._latents), variance)[0]
        indirect = log_odds(logits - variance[:, None] * (inverse @ (logits - mean))) / scale
        shift = (values - indirect).mean()
        gap = indirect + shift - direct
        trust = ((values - direct) @ gap / (gap @ gap + 1e-12)).clamp(0, 1)
        return _Blend(self._whiten(logits - mean), mean, scale, shift, trust)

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
