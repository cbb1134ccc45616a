"""The covariance of f between two masks: what interactions are expected to look like.

    f = amplitude × (single features + context × local terms + a smooth function of all features)

A local term is a centre feature times up to two of its partners: its nearest neighbours, and the features
most relevant overall. Each feature has a learned relevance, which its share of every role follows.

Where the model's units are known, f is also linear in what they pool to, and two masks share their
interactions only as far as they pool to the same.
"""

from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.arrays import Floats
from sparse_mobius.solvers.bayes.sampler import Parameters, Prior
from sparse_mobius.solvers.bayes.tensors import as_tensor

NEIGHBOURS = 12
HUBS = 4
LOCAL_TERMS = 100
"""Times the root of n: how many of the weightiest local terms are kept. The rest act as noise."""
ROLES = {"alone": 1.0, "centre": 0.7, "partner": 0.7, "context": 0.7}
MEAN_VARIANCE = 2.0


@dataclass(frozen=True)
class Points:
    """Masks as signs, and what the model's units are predicted to pool to on them, if that is known."""

    signs: Tensor
    pooled: Tensor | None = None
    readout: Tensor | None = None

    def __len__(self) -> int:
        return len(self.signs)

    def __getitem__(self, rows: slice | Tensor) -> Points:
        return Points(
            self.signs[rows], *(part[rows] for part in (self.pooled, self.readout) if part is not None)
        )


@dataclass(frozen=True)
class Embedding:
    """Masks as one setting of the kernel sees them. Matrices have a column for each mask."""

    context: Tensor
    linear: Tensor
    local: Tensor
    amplitude: Tensor
    noise: Tensor
    pooled: Tensor | None


class Layout:
    """Which features are near one another, and the priors that follow from it."""

    def __init__(self, n: int, positions: Floats | None, device: torch.device | str) -> None:
        self.n = n
        # Without positions the order of the features may still mean something, but hubs matter more.
        known = positions is not None
        places = np.arange(n, dtype=float)[:, None] if positions is None else positions
        nearest, distances = _nearest(places, min(NEIGHBOURS if known else 4, n - 1))
        spacing = np.median(_first_gaps(distances)) if distances.any() else 1
        offsets = np.round((places[nearest] - places[:, None]) / spacing).reshape(-1, places.shape[1])
        kinds, kind = np.unique(offsets, axis=0, return_inverse=True)
        self.hubs = min(HUBS if known else NEIGHBOURS, n)
        self.nearest = torch.from_numpy(nearest).to(device)
        self.kind = torch.from_numpy(kind.reshape(nearest.shape)).to(device)
        self.log_distance = as_tensor(np.log(np.maximum(distances / spacing, 1)), device)

        partners = nearest.shape[1] + self.hubs
        # Slot `partners` stands for no partner.
        slots = np.c_[[partners, partners], np.triu_indices(partners + 1, 1)]
        self.slots = torch.from_numpy(slots).to(device)
        each = np.zeros(n)
        self.priors = {role: Prior(each, deviation, sampled=True) for role, deviation in ROLES.items()} | {
            "relevance": Prior(each, 1.0, sampled=True),
            "powers": Prior([1.6, 1.6, 0.45, 1.05], 0.5),
            "offset": Prior(np.full(len(kinds), -1.2 if known else -2.0), 0.7, sampled=len(kinds) > 32),
            "hub": Prior(-4.5 if known else -2.5, 1.0),
            "gate": Prior([0.5, 0.1], 0.4),
            "own_gate": Prior(each, 0.4, sampled=True),
            "swell": Prior([0.0, 0.0], 0.15),
            "own_swell": Prior(each, 0.15 * min(1, (30 / n) ** 0.5), sampled=True),
            "sizes": Prior([log(0.2), log(0.3), -2.0], 1.5),
            "pooled": Prior([-1.0, -1.0], 1.5),
            "bend": Prior([-1.0, -1.0], 1.0),
            "reach": Prior([log(0.4), 0.2], 1.5),
            "noise": Prior([-4.0, -3.0], 1.5),
        }


class Kernel:
    """The covariance at one setting of the parameters."""

    def __init__(self, layout: Layout, v: Parameters) -> None:
        n = layout.n
        logits = torch.stack([v[role] for role in ROLES]) + v["powers"][:, None] * v["relevance"]
        alone, centre, partner, context = logits.softmax(1).clamp(min=1e-9)
        single_size, local_size, self._smooth_size = v["sizes"].exp()
        self._reach, self._noise = v["reach"].exp(), v["noise"].exp()
        self._pooled = (v["pooled"] / 2).exp()
        self._bend_size, self._bend_steepness = v["bend"].exp()
        self._single, self._context = (single_size * alone).sqrt()[:, None], context.sqrt()[:, None]
        self._swell = (
            alone.sqrt() * (v["own_swell"] + v["swell"][0] / alone.sqrt().sum().sqrt())
            + v["swell"][1] / n**0.5
        )
        self._gates, self._partner_gate = (v["gate"][0] + v["own_gate"])[:, None], v["gate"][1]

        hubs = v["relevance"].topk(layout.hubs).indices.expand(n, -1)
        features = torch.arange(n, device=hubs.device)[:, None]
        repeated = (hubs == features) | (hubs[:, :, None] == layout.nearest[:, None]).any(2)
        affinity = torch.cat(
            [v["offset"][layout.kind] - 1.5 * layout.log_distance, v["hub"] - 20 * repeated], 1
        )
        partners = torch.cat([layout.nearest, hubs], 1)
        pull = torch.tanh(n * partner[partners] * affinity.exp() / 2).clamp(min=1e-12).sqrt()
        pull = torch.cat([pull, pull.new_ones(n, 1)], 1)
        weights = pull[:, layout.slots[0]] * pull[:, layout.slots[1]]
        weights = weights * (local_size * centre / weights.square().sum(1)).sqrt()[:, None]

        count = min(weights.numel(), int(LOCAL_TERMS * n**0.5))
        self._weights, kept = weights.flatten().topk(count, sorted=False)
        self._centres, slots = kept // weights.shape[1], layout.slots[:, kept % weights.shape[1]]
        self._partners = torch.cat([partners, torch.full_like(features, n)], 1)[self._centres, slots]

    def embed(self, points: Points) -> Embedding:
        columns = points.signs.T.contiguous()
        # A gate of 0 makes a term a parity, and a gate of 1 makes it count only when the feature is kept.
        as_partner = (columns + self._partner_gate) / (1 + self._partner_gate**2).sqrt()
        as_partner = torch.cat([as_partner, columns.new_ones(1, len(points))])
        local = (columns + self._gates).index_select(0, self._centres) * self._weights[:, None]
        local = (
            local
            * as_partner.index_select(0, self._partners[0])
            * as_partner.index_select(0, self._partners[1])
        )

        lean = columns.mean(0)
        amplitude = torch.exp(2 * torch.tanh(self._swell @ columns / 2))
        linear = torch.cat([columns * self._single, 0.3 * len(columns) ** 0.5 * lean[None]]) * amplitude
        noise = (self._noise[0] + self._noise[1] * lean**4) * amplitude**2 + 1e-3
        pooled = None
        if points.pooled is not None and points.readout is not None:
            linear = torch.cat(
                [linear, points.pooled.T * self._pooled[0], points.readout.T * self._pooled[1]]
            )
            pooled = points.pooled.T * self._bend_steepness.sqrt()
        return Embedding(columns * self._context, linear, local, amplitude, noise, pooled)

    def between(self, left: Embedding, right: Embedding) -> Tensor:
        """The covariance of f, without its noise."""
        closeness = (_inner(left.context, right.context) - 1) / 2
        covariance = _inner(left.local, right.local) * torch.exp(self._reach[0] * closeness)
        covariance = torch.addcmul(covariance, torch.exp(self._reach[1] * closeness), self._smooth_size)
        if left.pooled is not None and right.pooled is not None:
            lengths = left.pooled.square().sum(0)[:, None] + right.pooled.square().sum(0)
            alike = torch.exp(_inner(left.pooled, right.pooled) - lengths / 2)
            covariance = (covariance + self._bend_size) * alike
        outer = left.amplitude[:, None] * right.amplitude
        return torch.addcmul(_inner(left.linear, right.linear), covariance, outer).add_(MEAN_VARIANCE)

    def variance(self, masks: Embedding) -> Tensor:
        """The diagonal of `between(masks, masks)`."""
        smooth = self._smooth_size + (0 if masks.pooled is None else self._bend_size)
        nonlinear: Tensor = (masks.local.square().sum(0) + smooth) * masks.amplitude**2
        return nonlinear + masks.linear.square().sum(0) + MEAN_VARIANCE


def _nearest(places: Floats, count: int) -> tuple[Any, Floats]:
    points = torch.from_numpy(places - places.mean(0))
    distances = torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist").numpy()
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argsort(axis=1, kind="stable")[:, :count].copy()
    return nearest, np.take_along_axis(distances, nearest, 1)


def _first_gaps(distances: Floats) -> Floats:
    """Each feature's distance to the nearest one that lies elsewhere."""
    gaps: Floats = np.where(distances > 0, distances, np.inf).min(1)
    return gaps[np.isfinite(gaps)]


def _inner(left: Tensor, right: Tensor) -> Tensor:
    return _Gram.apply(left) if left is right else left.T @ right


class _Gram(torch.autograd.Function):
    """AᵀA with one product in the backward pass instead of two. The slope must be symmetric."""

    @staticmethod
    def forward(context: Any, columns: Tensor) -> Tensor:
        context.save_for_backward(columns)
        return columns.T @ columns

    @staticmethod
    def backward(context: Any, slope: Tensor) -> Any:
        return 2 * (context.saved_tensors[0] @ slope)
