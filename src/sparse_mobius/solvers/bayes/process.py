"""A Gaussian process that learns f from a growing set of calls."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.calls import Calls
from sparse_mobius.linear import ridge
from sparse_mobius.solvers.bayes import constants, warp
from sparse_mobius.solvers.bayes.covariance import Covariance, priors
from sparse_mobius.solvers.bayes.kernels import Points
from sparse_mobius.solvers.bayes.logits import components
from sparse_mobius.solvers.bayes.neighbours import Neighbours
from sparse_mobius.solvers.bayes.pooling import pooled_features
from sparse_mobius.solvers.bayes.posterior import Posterior
from sparse_mobius.solvers.bayes.sampler import Parameters, Sampler
from sparse_mobius.solvers.bayes.tensors import as_floats, as_signs, as_tensor, cholesky, own_modes


class Process:
    @own_modes()
    def __init__(
        self,
        n: int,
        positions: Floats | None,
        device: str,
        rng: np.random.Generator,
        calls_a_step: int = constants.CALLS_A_STEP,
    ) -> None:
        self._rng, self.device, self._calls_a_step = rng, device, calls_a_step
        self._neighbours = Neighbours(n, positions, device)
        self._samplers: dict[bool, Sampler] = {}
        """Without pooled states, and with them. Each goes on from where it was left."""

    @own_modes()
    def condition(self, calls: Calls, masks: Masks, steps: int) -> tuple[Posterior, Points]:
        """The posterior after some more steps on the hyperparameters, and the masks as its points."""
        calls, signs = clip_ends(calls), as_signs(np.concatenate([calls.masks, masks]), self.device)
        points = Points(signs, pooled_features(calls, signs))
        known, centre, scale = (
            points[: len(calls)],
            float(calls.values.mean()),
            float(calls.values.std()) or 1,
        )
        values, logits = as_tensor((calls.values - centre) / scale, self.device), self._logits(calls)
        warper = warp.Warper(values)
        v = self._sample(known, values, warper, logits, steps)
        rows, (latents, mapping) = self._some_rows(len(calls), constants.CALLS_IN_POSTERIOR), warper(v)
        posterior = Posterior(
            Covariance(self._neighbours, v), known[rows], latents[rows], mapping, centre, scale
        )
        if logits is not None:
            posterior.learn_logits(values[rows], logits[rows])
        return posterior, points[len(calls) :]

    @own_modes()
    def predict(self, calls: Calls, masks: Masks, steps: int) -> Floats:
        posterior, points = self.condition(calls, masks, steps)
        return posterior.centre + posterior.scale * as_floats(posterior.predict(points))

    def _sample(
        self, points: Points, values: Tensor, warper: warp.Warper, logits: Tensor | None, steps: int
    ) -> Parameters:
        pooled = len(points.pooled) > 0
        share = constants.POOLED_STEP_SHARE if pooled else 1
        burn_in = steps // 4
        if pooled not in self._samplers:
            self._samplers[pooled] = Sampler(
                priors(self._neighbours, pooled) | warp.PRIORS, self._rng, self.device
            )
            self._samplers[pooled].shift("relevance", _first_relevance(points.signs, values))
            steps, burn_in = steps + constants.BURN_IN, constants.BURN_IN
        sampler = self._samplers[pooled]
        others = values.new_zeros(len(values), 0) if logits is None else components(logits)
        for step in range(round(share * steps)):
            if step == round(share * burn_in):
                sampler.restart_average()
            with torch.enable_grad():
                self.backpropagate(sampler.parameters(), points, warper, others)
            sampler.step()
        return sampler.average()

    def backpropagate(self, v: Parameters, points: Points, warper: warp.Warper, others: Tensor) -> None:
        """The gradient of the negative log marginal likelihood.

        For the covariance K that is (K⁻¹ - ααᵀ) / 2 with α = K⁻¹y, so autograd need not go through the
        factorisation. `others` are further outputs, each of its own scale, that count a little toward K.
        """
        rows = self._some_rows(len(points), self._calls_a_step)
        prior, (latents, mapping) = Covariance(self._neighbours, v), warper(v)
        points, latents, others = points[rows], latents[rows], others[rows]
        embedding = prior.kernel.embed(points)
        covariance = prior.kernel.matrix(embedding, embedding)
        covariance.diagonal().add_(prior.noise_variance(points))
        with torch.no_grad():
            inverse = torch.cholesky_inverse(cholesky(covariance.detach())).T
            alpha, solved, weight = inverse @ latents, inverse @ others, constants.LOGIT_WEIGHT
            solved = torch.cat([alpha[:, None], solved * (weight / (solved * others).mean(0)).sqrt()], 1)
            slope = inverse.addmm_(solved, solved.T, beta=(1 + weight * others.shape[1]) / 2, alpha=-0.5)
        rest = latents @ alpha + warper.cost(v, mapping, rows)
        torch.autograd.backward([covariance, rest], [slope, torch.ones_like(rest)])

    def _logits(self, calls: Calls) -> Tensor | None:
        states = calls.states.get("logits")
        usable = states is not None and len(states.calls) == len(calls) and states.array.shape[1] > 2
        return as_tensor(states.array, self.device) if states and usable else None

    def _some_rows(self, count: int, most: int) -> Tensor | slice:
        if count <= most:
            return slice(None)
        return torch.from_numpy(self._rng.choice(count, most, replace=False)).to(self.device)


def clip_ends(calls: Calls) -> Calls:
    """The calls, with f(nothing) and f(everything) held to within one range of the other values.

    A model may do something far out of line on an empty or a whole input, which says nothing of the rest.
    """
    inner = calls.values[calls.sizes % calls.n != 0]
    if len(inner) < 2 or not (reach := np.ptp(inner)):
        return calls
    return replace(calls, values=calls.values.clip(inner.min() - reach, inner.max() + reach))


def _first_relevance(signs: Tensor, values: Tensor) -> Tensor:
    power = ridge(signs.T, values, constants.FIRST_RELEVANCE_PENALTY * len(signs)).square() + 1e-20
    start = torch.log(power / power.mean() + constants.FIRST_RELEVANCE_FLOOR)
    return constants.FIRST_RELEVANCE_POWER * (start - start.mean())
