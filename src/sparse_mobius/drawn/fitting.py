"""Least squares for the curve and the values of given terms."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparse_mobius.arrays import Floats, Term
from sparse_mobius.drawn import curve
from sparse_mobius.drawn.sample import Sample

RIDGE = 2e-4
"""A term that always ends where the curve is flat has no size of its own, and would grow without bound."""
SHAPE_RIDGE = 1e-5
JITTER = 1e-12
TOLERANCE = 2e-5


@dataclass(frozen=True, eq=False)
class Fit:
    sample: Sample
    interactions: tuple[Term, ...]
    columns: Floats
    parameters: Floats
    """The curve's shape, if it bends, then a weight for each column."""
    bends: bool

    @property
    def shape(self) -> Floats:
        return self.parameters[: -len(self.columns)]

    @property
    def weights(self) -> Floats:
        return self.parameters[-len(self.columns) :]

    @cached_property
    def scores(self) -> Floats:
        return self.weights @ self.columns

    @cached_property
    def _evaluated(self) -> tuple[Floats, Floats, Floats]:
        if self.bends:
            return curve.evaluate(self.shape, self.scores)
        return self.scores, np.ones(len(self.scores)), np.zeros((0, len(self.scores)))

    @property
    def slopes(self) -> Floats:
        return self._evaluated[1]

    @cached_property
    def residuals(self) -> Floats:
        return self.sample.labels - self._evaluated[0]

    @cached_property
    def error(self) -> float:
        """The mean squared error on the uniform masks."""
        return float(np.mean(self.residuals[:-2] ** 2))

    @property
    def ridge(self) -> float:
        return RIDGE if self.bends else JITTER

    @cached_property
    def penalties(self) -> Floats:
        return np.r_[
            np.full(len(self.shape), SHAPE_RIDGE), JITTER, np.full(len(self.columns) - 1, self.ridge)
        ]

    @cached_property
    def offsets(self) -> Floats:
        """From the prior's mean."""
        return np.r_[self.shape - curve.PRIOR[: len(self.shape)], self.weights]

    @cached_property
    def loss(self) -> float:
        return float(self.sample.weights @ self.residuals**2 + self.penalties @ self.offsets**2)

    @cached_property
    def jacobian(self) -> Floats:
        """(parameters, masks), times the root of each mask's weight."""
        root = np.sqrt(self.sample.weights)
        return np.concatenate([self._evaluated[2] * root, self.columns * (self.slopes * root)])

    @cached_property
    def hessian(self) -> Floats:
        return self.jacobian @ self.jacobian.T + np.diag(self.penalties)

    @cached_property
    def descent(self) -> Floats:
        return self.jacobian @ (np.sqrt(self.sample.weights) * self.residuals) - self.penalties * self.offsets

    def improved(self, steps: int) -> Fit:
        """Levenberg-Marquardt. A straight fit needs one step."""
        fit, damping = self, 1e-5 * self.bends
        for _ in range(steps if self.bends else 1):
            for _ in range(8):
                step = np.linalg.solve(fit.hessian + damping * np.eye(len(fit.hessian)), fit.descent)
                moved = replace(fit, parameters=fit.parameters + step)
                if moved.loss <= fit.loss:
                    break
                damping *= 8
            else:
                break
            fit, damping, gain = moved, damping / 5, fit.loss - moved.loss
            if gain < TOLERANCE:
                break
        return fit

    def holding(self, interactions: tuple[Term, ...]) -> Fit:
        """With other interactions. Those that stay keep their weights."""
        fixed = len(self.parameters) - len(self.interactions)
        known = dict(zip(self.interactions, self.parameters[fixed:], strict=True))
        parameters = np.r_[self.parameters[:fixed], [known.get(term, 0.0) for term in interactions]]
        return Fit(self.sample, interactions, self.sample.columns(interactions), parameters, self.bends)

    def bent(self) -> Fit:
        """A straight fit, as the start of one with a curve."""
        return replace(self, parameters=np.r_[curve.PRIOR, self.weights], bends=True)


def additive(sample: Sample) -> Fit:
    columns = sample.columns(())
    return Fit(sample, (), columns, np.zeros(len(columns)), bends=False).improved(1)
