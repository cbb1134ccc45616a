"""A Gaussian process that learns f from a growing set of calls."""

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.calls import Calls
from sparse_mobius.solvers.bayes import warp
from sparse_mobius.solvers.bayes.ends import tamed
from sparse_mobius.solvers.bayes.kernel import Kernel, Layout, Points
from sparse_mobius.solvers.bayes.logits import components
from sparse_mobius.solvers.bayes.pooling import pooled_features
from sparse_mobius.solvers.bayes.posterior import Posterior
from sparse_mobius.solvers.bayes.sampler import Parameters, Sampler
from sparse_mobius.solvers.bayes.tensors import as_floats, as_signs, as_tensor, cholesky, own_modes
from sparse_mobius.solvers.bayes.units import UnitModel

CALLS_A_STEP = 1024
"""A step costs the cube of its calls, so past this many each takes a random share."""
MOST_CALLS = 6144
WARM_UP = 20
"""The first steps only find the posterior, so their settings are not averaged."""
LOGIT_WEIGHT = 0.3


class Process:
    @own_modes()
    def __init__(self, n: int, positions: Floats | None, device: str, rng: np.random.Generator) -> None:
        self._rng, self._device = rng, device
        self._layout = Layout(n, positions, self._device)
        self._sampler = Sampler(self._layout.priors | warp.PRIORS, rng, self._device)
        self._units = UnitModel(rng, self._device)

    @own_modes()
    def learn(self, calls: Calls, steps: int) -> Posterior:
        """The posterior on the calls' outputs alone, after some more steps from the last parameters."""
        return self._learn(Points(as_signs(calls.masks, self._device)), tamed(calls), steps)[0]

    @own_modes()
    def predict(self, calls: Calls, masks: Masks, steps: int) -> Floats:
        """Take some more steps, with all that the calls showed, and predict f on the masks."""
        calls, signs = tamed(calls), as_signs(np.concatenate([calls.masks, masks]), self._device)
        points = Points(signs, *pooled_features(self._units, calls, signs))
        posterior, rows = self._learn(points[: len(calls)], calls, steps)
        centre, logits = calls.values.mean(), self._logits(calls)
        values = as_tensor(calls.values - centre, self._device)[rows]
        scale = _scale(calls.values)
        predicted = posterior.predict(
            points[len(calls) :], values / scale, None if logits is None else logits[rows], scale
        )
        return centre + scale * as_floats(predicted)

    def _learn(self, points: Points, calls: Calls, steps: int) -> tuple[Posterior, Tensor]:
        values = as_tensor((calls.values - calls.values.mean()) / _scale(calls.values), self._device)
        warper, logits = warp.Warper(values), self._logits(calls)
        others = values.new_zeros(len(values), 0) if logits is None else components(logits)
        settling = steps // 4
        if not self._sampler.steps:
            self._sampler.shift("relevance", _first_relevance(points.signs, values))
            steps, settling = steps + WARM_UP, WARM_UP
        for step in range(steps):
            if step == settling:
                self._sampler.restart_average()
            with torch.enable_grad():
                self._backpropagate(self._sampler.parameters(), points, warper, others)
            self._sampler.step()
        v, rows = self._sampler.average(), self._some_rows(len(values), MOST_CALLS)
        latents, mapping = warper(v)
        return Posterior(Kernel(self._layout, v), points[rows], latents[rows], mapping), rows

    def _backpropagate(self, v: Parameters, points: Points, warper: warp.Warper, others: Tensor) -> None:
        """The gradient of the negative log likelihood, whose Gaussian part has a closed form.

        `others` are further outputs, each of its own scale, that count a little toward the same kernel.
        """
        rows = self._some_rows(len(points), CALLS_A_STEP)
        kernel, (latents, mapping) = Kernel(self._layout, v), warper(v)
        embedding, latents, others = kernel.embed(points[rows]), latents[rows], others[rows]
        covariance = kernel.between(embedding, embedding)
        covariance.diagonal().add_(embedding.noise)
        with torch.no_grad():
            inverse = torch.cholesky_inverse(cholesky(covariance.detach())).T
            weights, pulls = inverse @ latents, inverse @ others
            pulls = torch.cat([weights[:, None], pulls * (LOGIT_WEIGHT / (pulls * others).mean(0)).sqrt()], 1)
            slope = inverse.addmm_(pulls, pulls.T, beta=(1 + LOGIT_WEIGHT * others.shape[1]) / 2, alpha=-0.5)
        rest = latents @ weights + warper.cost(v, mapping, rows)
        torch.autograd.backward([covariance, rest], [slope, torch.ones_like(rest)])

    def _logits(self, calls: Calls) -> Tensor | None:
        states = calls.states.get("logits")
        usable = states is not None and len(states.calls) == len(calls) and states.array.shape[1] > 2
        return as_tensor(states.array, self._device) if states and usable else None

    def _some_rows(self, count: int, most: int) -> Tensor:
        rows = np.arange(count) if count <= most else self._rng.choice(count, most, replace=False)
        return torch.from_numpy(rows).to(self._device)


def _scale(values: Floats) -> float:
    return float(values.std()) or 1.0


def _first_relevance(signs: Tensor, values: Tensor) -> Tensor:
    """Each feature's relevance starts from its slope in a ridge regression."""
    gram = signs.T @ signs
    gram.diagonal().add_(0.4 * len(gram))
    power = torch.linalg.solve(gram, signs.T @ values).square() + 1e-20
    start = torch.log(power / power.mean() + 0.1)
    return 0.35 * (start - start.mean())
