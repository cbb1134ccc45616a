"""A learned monotone map from f's values to a scale on which they are Gaussian.

A classifier saturates even in log-odds. Under the warp, that bend needs no interactions to explain it.
"""

from dataclasses import dataclass
from math import pi, sqrt

import torch
from torch import Tensor

from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.sampler import Parameters, Prior

PRIORS = {"warp": Prior([0.0] * constants.WARP_PIECES, constants.WARP_DEVIATION)}


@dataclass(frozen=True)
class Warp:
    """Piecewise linear through the points (values, latents), and straight on past both ends."""

    values: Tensor
    latents: Tensor

    def expect(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The expected value and slope of the inverse map, for normal latents."""
        slopes = self.values.diff() / self.latents.diff()
        bends, spread = slopes.diff(), variance.clamp(min=1e-8).sqrt()
        past = ((mean[:, None] - self.latents[1:-1]) / spread[:, None]).clamp(min=-8)
        chance = torch.special.ndtr(past)
        excess = past * chance + torch.exp(-past.clamp(max=8).square() / 2) / sqrt(2 * pi)
        value = self.values[0] + slopes[0] * (mean - self.latents[0]) + spread * (excess @ bends)
        return value, slopes[0] + chance @ bends


class Warper:
    """Warps one set of values, for any setting of the parameters."""

    def __init__(self, values: Tensor) -> None:
        pieces = constants.WARP_PIECES
        low, span = values.min(), (values.max() - values.min()).clamp(min=1e-6)
        steps = torch.arange(pieces + 1, device=values.device, dtype=values.dtype)
        self._knots, place = low + span * steps / pieces, (values - low) / span * pieces
        self._ramps = (place[:, None] - steps[:-1]).clamp(0, 1)
        self._piece = place.long().clamp(max=pieces - 1)
        crowding = torch.bincount(self._piece, minlength=pieces)
        # Values that pile up at an end are saturated: start from a warp that is steep at both.
        saturates = crowding[[0, -1]].max() > len(values) / pieces
        self._shape = (
            -constants.SATURATED_STEEPNESS
            * torch.log(1 - constants.SATURATED_EDGE * ((2 * steps[:-1] + 1) / pieces - 1) ** 2)
            * saturates
        )

    def __call__(self, v: Parameters) -> tuple[Tensor, Warp]:
        """The latents, with mean 0 and variance 1, and the map that gave them."""
        rise = (self._shape + v["warp"]).exp()
        warped = self._ramps @ rise
        centre, spread = warped.mean(), warped.std() + 1e-3
        knots = torch.cat([rise.new_zeros(1), rise.cumsum(0)])
        return (warped - centre) / spread, Warp(self._knots, (knots - centre) / spread)

    def cost(self, v: Parameters, warp: Warp, rows: Tensor | slice) -> Tensor:
        """What the warp adds to the negative log posterior: its Jacobian on these rows, and its roughness."""
        return (
            constants.WARP_SMOOTHNESS * v["warp"].diff().square().sum()
            - warp.latents.diff().log()[self._piece[rows]].sum()
        )
