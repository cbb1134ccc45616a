"""A curve that levels off on either side of its steepest point, where its slope is 1.

    curve(z) = centre + tail · z + (1 - tail) · z / (1 + |z / width|^sharpness)^(1 / sharpness)

Each side has its own width and tail slope, so the curve can also be convex or concave. A sharpness near 3
is close to tanh, and a large one to a clip.
"""

from typing import NamedTuple

import numpy as np

from sparse_mobius.arrays import Floats

LEAST_SLOPE = 0.005
START = np.array([0.0, 0.7, 0.7, -2.0, -2.0, 0.7])
"""A shape: the centre, the log widths and the tails' logits below and above it, and log(sharpness - 1)."""
LOG_WIDTHS, LOG_SHARPNESS = (-5.0, 9.0), (-3.0, 3.0)


class Values(NamedTuple):
    outputs: Floats
    slopes: Floats
    by_shape: Floats
    """(shape, scores): the outputs' derivatives."""


def straight(scores: Floats) -> Values:
    return Values(scores, np.ones_like(scores), np.zeros((0, len(scores))))


def bent(shape: Floats, scores: Floats) -> Values:
    above = scores > 0
    side = above.astype(np.intp)
    log_widths, log_sharpness = shape[1:3].clip(*LOG_WIDTHS), shape[5].clip(*LOG_SHARPNESS)
    share, sharpness = (1 + np.tanh(shape[3:5] / 2)) / 2, 1 + np.exp(log_sharpness)
    bending = (1 - LEAST_SLOPE) * (1 - share)
    weight = bending[side]

    log_power = sharpness * (np.log(np.abs(scores) + 1e-9) - log_widths[side])
    power = np.exp(log_power.clip(max=600))
    log_sum, past = np.log1p(power), power / (1 + power)
    shrink = np.exp(-log_sum / sharpness)
    level = scores * shrink

    by_width = weight * level * past * (log_widths == shape[1:3])[side]
    by_tail = (scores - level) * (bending * share)[side]
    by_sharpness = weight * level * (log_sum - past * log_power) * (sharpness - 1) / sharpness**2
    by_shape = [np.ones_like(scores), by_width * ~above, by_width * above, by_tail * ~above, by_tail * above]
    return Values(
        outputs=shape[0] + scores + weight * (level - scores),
        slopes=1 + weight * (shrink * (1 - past) - 1),
        by_shape=np.array([*by_shape, by_sharpness * (log_sharpness == shape[5])]),
    )
