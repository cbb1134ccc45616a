"""The covariance against its formula written out mask by mask, and its gradient against differences."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.special import softmax

from sparse_mobius.solvers.bayes import constants, warp
from sparse_mobius.solvers.bayes.covariance import Covariance, priors
from sparse_mobius.solvers.bayes.kernels import Points
from sparse_mobius.solvers.bayes.neighbours import Neighbours
from sparse_mobius.solvers.bayes.posterior import Posterior
from sparse_mobius.solvers.bayes.process import Process

N, MASKS = 6, 14
POSITIONS = np.arange(N, dtype=float)[:, None]


def setting(pooled, seed):
    """Random hyperparameters and points, in float64."""
    rng, neighbours = np.random.default_rng(seed), Neighbours(N, POSITIONS, "cpu")
    v = {
        name: torch.tensor(np.ravel(prior.mean) + 0.3 * rng.normal(size=np.size(prior.mean)))
        for name, prior in (priors(neighbours, pooled) | warp.PRIORS).items()
    }
    v["warp_powers"] = v["warp_powers"].abs() + 0.1
    signs = rng.choice([-1.0, 1.0], (N, MASKS))
    return neighbours, v, Points(torch.tensor(signs), torch.tensor(rng.normal(size=(4 * pooled, MASKS))))


def by_formula(v, points):
    """Six features are all neighbours of one another, and few enough for every local term to be kept."""
    v = {name: value.numpy() for name, value in v.items()}
    alone, centre, partner, context = softmax(
        np.outer(v["relevance_powers"], v["relevance"]) + v["own_roles"].reshape(4, N), axis=1
    )
    additive, local = np.exp(v["variances"])
    offsets = dict(zip([*range(1 - N, 0), *range(1, N)], v["offsets"], strict=True))
    terms = []
    for c in range(N):
        affinity = {
            p: np.exp(v["affinities"][0] + offsets[p - c]) * abs(p - c) ** -constants.DISTANCE_POWER
            for p in range(N)
            if p != c
        }
        choices = [list(some) for size in range(3) for some in combinations(affinity, size)]
        weights = np.array([np.prod([np.tanh(partner[p] * affinity[p] * N / 2) for p in s]) for s in choices])
        terms += zip([c] * len(choices), choices, local * centre[c] * weights / weights.sum(), strict=True)
    relevant, even = v["amplitude_slopes"]
    slopes = alone**0.5 * (v["own_slopes"] + relevant / np.sum(alone**0.5) ** 0.5) + even / N**0.5

    def amplitude(x):
        return np.exp(constants.AMPLITUDE_REACH * np.tanh(slopes @ x / constants.AMPLITUDE_REACH))

    def k(x, p, y, q):
        gates, distance = v["gate"] + v["own_gates"], context @ (x != y)
        single = additive * alone @ (x * y) + constants.SIZE_TREND_DEVIATION**2 * x.sum() * y.sum() / N
        together = sum(w * (x[c] + gates[c]) * (y[c] + gates[c]) * (x * y)[s].prod() for c, s, w in terms)
        together *= np.exp(-np.exp(v["inverse_length_scale"][0]) * distance)
        rest = constants.MEAN_VARIANCE
        if len(p):
            variance, steepness = np.exp(v["pooled_smooth"])
            together = (together + variance) * np.exp(-steepness * np.sum((p - q)[:-1] ** 2) / 2)
            rest += np.exp(v["pooled_variances"]) @ [p[:-1] @ q[:-1], p[-1] * q[-1]]
        else:
            variance, steepness = np.exp(v["smooth"])
            together += variance * np.exp(-steepness * distance)
        return amplitude(x) * amplitude(y) * (single + together) + rest

    each = list(zip(points.signs.T.numpy(), points.pooled.T.numpy(), strict=True))
    noise = [np.exp(v["noise_variance"][0]) * amplitude(x) ** 2 + constants.JITTER for x, _ in each]
    return np.array([[k(*left, *right) for right in each] for left in each]), np.array(noise)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pooled", [False, True])
def test_the_covariance_is_its_formula(pooled, seed):
    neighbours, v, points = setting(pooled, seed)
    prior, (expected, noise) = Covariance(neighbours, v), by_formula(v, points)
    whole, some = prior.kernel.embed(points), prior.kernel.embed(points[:5])
    np.testing.assert_allclose(prior.kernel.matrix(whole, whole), expected, rtol=1e-5)
    np.testing.assert_allclose(prior.kernel.matrix(some, whole), expected[:5], rtol=1e-5)
    np.testing.assert_allclose(prior.kernel.diagonal(whole), expected.diagonal(), rtol=1e-5)
    np.testing.assert_allclose(prior.noise_variance(points), noise, rtol=1e-5)


def test_the_posterior_is_that_of_the_dense_matrix():
    neighbours, v, points = setting(True, 0)
    (k, noise), y = by_formula(v, points), torch.linspace(-1, 1, 9, dtype=torch.float64)
    belief = Posterior(Covariance(neighbours, v), points[:9], y, None, 0, 1).believe(points[9:])
    gain = np.linalg.solve(k[:9, :9] + np.diag(noise[:9]), k[:9, 9:]).T
    np.testing.assert_allclose(belief.mean, gain @ y.numpy(), atol=1e-5)
    np.testing.assert_allclose(belief.variance, np.diag(k[9:, 9:] - gain @ k[:9, 9:]), atol=1e-5)


@pytest.mark.parametrize("pooled", [False, True])
def test_the_gradient_is_that_of_the_marginal_likelihood(pooled):
    neighbours, v, points = setting(pooled, 4)
    values = torch.tensor(np.random.default_rng(5).normal(size=MASKS)).tanh()
    warper = warp.Warper(values)

    def cost(v):
        prior, (latents, mapping) = Covariance(neighbours, v), warper(v)
        embedding = prior.kernel.embed(points)
        k = prior.kernel.matrix(embedding, embedding) + prior.noise_variance(points).diag()
        normal = torch.distributions.MultivariateNormal(0 * latents, k)
        return float(warper.cost(v, mapping, slice(None)) - normal.log_prob(latents))

    tracked = {name: value.clone().requires_grad_() for name, value in v.items()}
    process = Process(N, POSITIONS, "cpu", np.random.default_rng(0))
    process.backpropagate(tracked, points, warper, values.new_zeros(MASKS, 0))
    for name, value in v.items():
        steps = 1e-6 * torch.eye(len(value), dtype=value.dtype)
        slopes = [(cost(v | {name: value + step}) - cost(v | {name: value - step})) / 2e-6 for step in steps]
        np.testing.assert_allclose(tracked[name].grad, slopes, atol=1e-5, err_msg=name)


def test_powers_of_one_turn_probabilities_into_log_odds():
    log_odds = torch.linspace(-4.5, 4.5, 40)
    values = torch.cat([log_odds.sigmoid(), torch.tensor([0.0, 1.0]), torch.full((400,), 0.5)])
    latents, _ = warp.Warper(values)(
        {"warp": torch.zeros(constants.WARP_PIECES), "warp_powers": torch.ones(2)}
    )
    assert np.corrcoef(latents[:40], log_odds)[0, 1] > 0.998 > np.corrcoef(values[:40], log_odds)[0, 1]
