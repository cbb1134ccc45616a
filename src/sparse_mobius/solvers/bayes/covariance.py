"""The prior covariance of f between two masks: what interactions are expected to look like.

    k = Amplitude × (Additive + Local × Context + Smooth) + a constant

Where the model's units are known, f is also linear in what they pool to, and two masks share their
interactions only as far as they pool alike:

    k = Amplitude × (Additive + (Local × Context + a constant) × PooledSmooth) + PooledLinear + a constant

Each feature has a learned relevance. Its share of each role in the kernel is a softmax of a power of that,
plus a deviation of its own.
"""

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.kernels import Constant, DotProduct, Kernel, Points, SquaredExponential
from sparse_mobius.solvers.bayes.neighbours import Neighbours
from sparse_mobius.solvers.bayes.sampler import Parameters, Prior


def priors(neighbours: Neighbours, pooled: bool) -> dict[str, Prior]:
    shared = constants.PRIORS | {"affinities": constants.AFFINITY_PRIORS[neighbours.known]}
    shared |= constants.POOLED_PRIORS if pooled else constants.SMOOTH_PRIORS
    n, offsets = neighbours.n, neighbours.offset_count
    slope = constants.OWN_SLOPE_DEVIATION * min(1, constants.OWN_SLOPE_FEATURES / n) ** 0.5
    return {
        "relevance": Prior(np.zeros(n), constants.RELEVANCE_DEVIATION, sampled=True),
        "own_roles": Prior(np.zeros(4 * n), constants.OWN_ROLE_DEVIATION, sampled=True),
        "own_gates": Prior(np.zeros(n), constants.OWN_GATE_DEVIATION, sampled=True),
        "own_slopes": Prior(np.zeros(n), slope, sampled=True),
        "offsets": Prior(
            np.zeros(offsets), constants.OFFSET_DEVIATION, sampled=offsets > constants.FEW_OFFSETS
        ),
    } | {name: Prior(*prior) for name, prior in shared.items()}


class Covariance:
    """The kernel and the noise at one setting of the hyperparameters."""

    def __init__(self, neighbours: Neighbours, v: Parameters) -> None:
        roles = v["relevance_powers"][:, None] * v["relevance"] + v["own_roles"].view(4, -1)
        alone, centre, partner, context = roles.softmax(1).clamp(min=1e-9)
        additive, local = v["variances"].exp()
        self._amplitude, self._noise = Amplitude(alone, v), v["noise_variance"].exp()
        interactions = Local(neighbours, local * centre, partner, v) * Context(
            v["inverse_length_scale"].exp() * context
        )
        linear: Kernel = Constant(additive.new_tensor(constants.MEAN_VARIANCE))
        if "pooled_smooth" in v:
            variance, steepness = v["pooled_smooth"].exp()
            interactions = (interactions + Constant(variance)) * PooledSmooth(steepness)
            linear += PooledLinear(v["pooled_variances"].exp())
        else:
            variance, steepness = v["smooth"].exp()
            interactions += Constant(variance) * Context(steepness * context)
        self.kernel = self._amplitude * (Additive(additive * alone) + interactions) + linear

    def noise_variance(self, points: Points) -> Tensor:
        return self._noise * self._amplitude.embed(points)[0].square() + constants.JITTER


class Amplitude(DotProduct):
    """k = a(x) a(x'), where log a(x) = c tanh(s · x / c). f varies more or less as more is kept."""

    def __init__(self, shares: Tensor, v: Parameters) -> None:
        root, (relevant, even) = shares.sqrt(), v["amplitude_slopes"]
        self._slopes = root * (v["own_slopes"] + relevant / root.sum().sqrt()) + even / len(root) ** 0.5

    def embed(self, points: Points) -> Tensor:
        reach = constants.AMPLITUDE_REACH
        return torch.exp(reach * torch.tanh(self._slopes[None] @ points.signs / reach))


class Additive(DotProduct):
    """k = Σᵢ σᵢ² xᵢ x'ᵢ + τ² (Σx)(Σx') / n: each feature on its own, and a trend in how many are kept."""

    def __init__(self, variances: Tensor) -> None:
        self._deviations = variances.sqrt()[:, None]

    def embed(self, points: Points) -> Tensor:
        x = points.signs
        trend = x.sum(0, keepdim=True) * (constants.SIZE_TREND_DEVIATION / len(x) ** 0.5)
        return torch.cat([x * self._deviations, trend])


class Local(DotProduct):
    """k = Σₜ σₜ² φₜ(x) φₜ(x'), where φₜ(x) = (x_c + gate_c) x_p x_q for a centre c and up to two partners.

    A feature's partners are its neighbours, and the hubs: the most relevant features of all. A centre's
    variance is shared among its terms by the partners' relevance and affinity. A gate of 0 makes a term a
    parity, and a gate of 1 makes it count only when its centre is kept.
    """

    def __init__(self, neighbours: Neighbours, variances: Tensor, shares: Tensor, v: Parameters) -> None:
        n, (near, hub) = neighbours.n, v["affinities"]
        near = near + v["offsets"][neighbours.offsets]
        hubs = v["relevance"].topk(neighbours.hubs).indices.expand(n, -1)
        features = torch.arange(n, device=hubs.device)[:, None]
        new = (hubs != features) & (hubs[:, :, None] != neighbours.nearest[:, None]).all(2)
        affinity = torch.cat([near.exp() * neighbours.closeness, hub.exp() * new], 1)
        partners = torch.cat([neighbours.nearest, hubs], 1)
        strength = torch.tanh(shares[partners] * affinity * (n / 2)).clamp(min=1e-12).sqrt()
        strength = torch.cat([strength, strength.new_ones(n, 1)], 1)
        deviations = strength.index_select(1, neighbours.slots[0]) * strength.index_select(
            1, neighbours.slots[1]
        )
        deviations = deviations * (variances / deviations.square().sum(1)).sqrt()[:, None]

        most = int(constants.LOCAL_TERMS["pooled_smooth" in v] * n**0.5)
        count, choices = min(deviations.numel(), most), deviations.shape[1]
        self._deviations, kept = deviations.flatten().topk(count, sorted=False)
        self._centres, slots = kept // choices, neighbours.slots[:, kept % choices]
        self._gates = (v["gate"] + v["own_gates"])[self._centres, None]
        self._partners = torch.cat([partners, torch.full_like(features, n)], 1)[self._centres, slots]

    def embed(self, points: Points) -> Tensor:
        x = torch.cat([points.signs, points.signs.new_ones(1, len(points))])  # the last row is no partner
        partners = x.index_select(0, self._partners[0]).mul_(x.index_select(0, self._partners[1]))
        parities = x.index_select(0, self._centres).mul_(partners)
        return torch.addcmul(parities, partners, self._gates) * self._deviations[:, None]


class Context(SquaredExponential):
    """k = exp(-Σᵢ wᵢ [xᵢ ≠ x'ᵢ]): a local term's value drifts as relevant features elsewhere change.

    Times a constant, with weights of its own, it is Smooth: what f does that no local term can.
    """

    def __init__(self, weights: Tensor) -> None:
        self._scales = (weights / 2).sqrt()[:, None]

    def features(self, points: Points) -> Tensor:
        return points.signs * self._scales


class PooledLinear(DotProduct):
    """k = σ² p · p' + ρ² y y', for the pooled vector p and the readout y."""

    def __init__(self, variances: Tensor) -> None:
        self._deviations = variances.sqrt()

    def embed(self, points: Points) -> Tensor:
        return torch.cat([points.pooled[:-1] * self._deviations[0], points.pooled[-1:] * self._deviations[1]])


class PooledSmooth(SquaredExponential):
    """k = exp(-steepness ‖p - p'‖² / 2), for the pooled vector p."""

    def __init__(self, steepness: Tensor) -> None:
        self._scale = steepness.sqrt()

    def features(self, points: Points) -> Tensor:
        return points.pooled[:-1] * self._scale
