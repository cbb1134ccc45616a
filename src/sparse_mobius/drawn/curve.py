"""A curve that levels off on either side of its steepest point, where its slope is 1.

    curve(z) = centre + tail · z + (1 - tail) · width · tanh(z / width)

Each side has its own width and tail slope, so the curve can also be convex or concave.
"""

import numpy as np

from sparse_mobius.arrays import Floats

LEAST_SLOPE = 0.01
PRIOR = np.array([0.0, 0.7, 0.7, -2.0, -2.0])
"""The centre, the log widths below and above it, and the logits of the two tail slopes."""


def evaluate(shape: Floats, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """The outputs, their slopes, and their (shape, scores) derivatives by the shape."""
    above = scores > 0
    side = above.astype(np.intp)
    share = (1 + np.tanh(shape[3:] / 2)) / 2
    width, tail = np.exp(shape[1:3].clip(-9, 9))[side], (LEAST_SLOPE + (1 - LEAST_SLOPE) * share)[side]
    tanh = np.tanh(scores / width)
    bent, flatness = width * tanh, 1 - tanh**2
    by_width = (1 - tail) * (bent - scores * flatness)
    by_tail = (scores - bent) * ((1 - LEAST_SLOPE) * share * (1 - share))[side]
    derivatives = [
        np.ones(len(scores)),
        by_width * ~above,
        by_width * above,
        by_tail * ~above,
        by_tail * above,
    ]
    return shape[0] + bent + tail * (scores - bent), tail + (1 - tail) * flatness, np.array(derivatives)
