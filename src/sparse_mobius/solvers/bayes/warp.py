"""A learned monotone map from f's values to a scale on which they are Gaussian.

A classifier saturates even in log-odds. Under the warp, that bend needs no interactions to explain it.
"""

from dataclasses import dataclass
from math import pi, sqrt

import torch
from torch import Tensor

from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.sampler import Parameters, Prior

PRIORS = {
    "warp": Prior([0.0] * constants.WARP_PIECES, constants.WARP_DEVIATION),
    "warp_powers": Prior([0.0, 0.0], constants.WARP_POWER_DEVIATION),
}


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
    """Warps one set of values, for any setting of the parameters.

    At a share u of their range, the slope is u⁻ᵃ (1 - u)⁻ᵇ times a smooth factor. So powers of 0 and 0 leave
    the values as they are, 1 and 0 take their log, and 1 and 1 turn probabilities into log-odds. A negative
    power would flatten an end, past which predictions would run wild.
    """

    def __init__(self, values: Tensor) -> None:
        pieces, reach = constants.WARP_PIECES, constants.WARP_REACH
        low, span = values.min(), (values.max() - values.min()).clamp(min=1e-6)
        knots = torch.linspace(-reach, reach, pieces + 1, device=values.device, dtype=values.dtype).sigmoid()
        margin, knots = knots[0], (knots - knots[0]) / (knots[-1] - knots[0])
        self._knots, shares, middles = low + span * knots, (values - low) / span, (knots[1:] + knots[:-1]) / 2
        self._ramps = ((shares[:, None] - knots[:-1]) / knots.diff()).clamp(0, 1)
        self._piece = torch.bucketize(shares, knots[1:-1])
        self._logs = (torch.stack([middles, 1 - middles]) + margin).log()
        # Values that pile up at an end are saturated: start from a warp that is steep at both.
        saturates = (torch.stack([shares, 1 - shares]) < 1 / pieces).sum(1).max() > len(values) / pieces
        steepness = -torch.log(1 - constants.SATURATED_EDGE * (2 * middles - 1) ** 2)
        self._shape = knots.diff().log() + constants.SATURATED_STEEPNESS * steepness * saturates

    def __call__(self, v: Parameters) -> tuple[Tensor, Warp]:
        """The latents, with mean 0 and variance 1, and the map that gave them."""
        rise = (self._shape + v["warp"] - v["warp_powers"].clamp(min=0) @ self._logs).exp()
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
