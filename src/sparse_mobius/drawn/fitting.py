"""Least squares for the curve and the values of given terms."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparse_mobius.arrays import Floats, Term
from sparse_mobius.drawn import curve
from sparse_mobius.drawn.sample import Floats32, Sample
from sparse_mobius.linear import ridge

RIDGE, RIDGE_AN_ERROR, LEAST_RIDGE = 4e-4, 0.02, 1e-6
"""A term that always ends where the curve is flat has no size of its own, so values are penalised. The
penalty falls with the error, so that a function of the drawn form is recovered as it is."""
SHAPE_RIDGE, LEVELLING_RIDGE = 0.05, 0.3
"""The penalties on the curve's shape and on what it takes off the whole input, over that on a value."""
BOUND = 2.5
"""No value under a curve passes this many times the output's range."""
FIRM = 5.0
"""The weight of each end in the last steps."""
FIRST_STEPS, LAST_STEPS = 4, 12
TOLERANCE = 2e-3
"""Steps end when they gain less than this share of the loss."""
DAMPING, TRIES = 1e-5, 8


@dataclass(frozen=True, eq=False)
class Fit:
    sample: Sample
    interactions: tuple[Term, ...]
    columns: Floats32
    shape: Floats
    """Of the curve. Empty where it is straight."""
    weights: Floats
    """One for each column."""
    end_weight: float = 0.0
    """Of each end, against 1 for all the uniform masks."""
    ridge: float = LEAST_RIDGE
    levelling_ridge: float = 0.0

    @property
    def bends(self) -> bool:
        return len(self.shape) > 0

    @cached_property
    def scores(self) -> Floats:
        return np.asarray(self.weights.astype(np.float32) @ self.columns, float)

    @cached_property
    def curve(self) -> curve.Values:
        return curve.bent(self.shape, self.scores) if self.bends else curve.straight(self.scores)

    @property
    def unit(self) -> float:
        """What one unit of score adds to f's output where the curve is steepest."""
        return self.sample.unit * float(self.curve.slopes.max())

    @property
    def values(self) -> Floats:
        """Of every feature and then the interactions, in f's units."""
        return self.unit * self.sample.values(self.weights)

    @cached_property
    def residuals(self) -> Floats:
        """An end beyond the typical labels need only be approached: the curve's last stretch reaches it."""
        labels, outputs = self.sample.labels, self.curve.outputs
        residuals: Floats = labels - outputs
        if self.bends:
            (low, high), ends = self.sample.extremes, outputs[-2:]
            residuals[-2:] = labels[-2:].clip(np.minimum(ends, low), np.maximum(ends, high)) - ends
        return residuals

    @cached_property
    def error(self) -> float:
        """The mean squared error on the uniform masks, as a share of the variance."""
        return float(np.mean(self.residuals[:-2] ** 2))

    @cached_property
    def roots(self) -> Floats:
        """The square root of each mask's weight."""
        count = len(self.scores) - 2
        held = (self.residuals[-2:] != 0) | (not self.bends)
        return np.concatenate([np.full(count, count**-0.5), self.end_weight**0.5 * held])

    @cached_property
    def loss(self) -> float:
        misfit = np.sum((self.roots * self.residuals) ** 2)
        return float(misfit + self._penalties @ self._offsets**2 + self.levelling_ridge * self._levelling**2)

    @cached_property
    def weighted_slopes(self) -> Floats32:
        """The curve's slopes, times `roots`.

        An end stranded where the curve is flat gets the slope of the chord to its label. Else its score
        would never move, and the curve would be bent to meet it.
        """
        outputs, slopes = self.curve.outputs, self.curve.slopes.copy()
        for end in -2, -1:
            nearest = np.abs(outputs - outputs[end] - self.residuals[end]).argmin()
            if run := self.scores[nearest] - self.scores[end]:
                slopes[end] = max(slopes[end], (outputs[nearest] - outputs[end]) / run)
        return (slopes * self.roots).astype(np.float32)

    @cached_property
    def jacobian(self) -> Floats32:
        """(parameters, masks): the outputs' derivatives by the shape and the weights, times `roots`."""
        rows, shapes = np.empty((len(self._offsets), len(self.roots)), np.float32), len(self.shape)
        np.multiply(self.curve.by_shape, self.roots, out=rows[:shapes])
        np.multiply(self.columns, self.weighted_slopes, out=rows[shapes:])
        return rows

    @cached_property
    def normal_equations(self) -> tuple[Floats, Floats]:
        """The matrix and the right side that give the Gauss-Newton step."""
        by_end = np.concatenate(
            [self.curve.by_shape[:, -2:], self.columns[:, -2:] * (self.curve.slopes[-2:] - 1)]
        )
        levelling = by_end[:, 1] - by_end[:, 0]
        matrix = self.jacobian @ self.jacobian.T + np.diag(self._penalties)
        descent = (
            self.jacobian @ (self.roots * self.residuals).astype(np.float32) - self._penalties * self._offsets
        )
        return (
            matrix + self.levelling_ridge * np.outer(levelling, levelling),
            descent - self.levelling_ridge * self._levelling * levelling,
        )

    def improved(self, steps: int) -> Fit:
        """After some Levenberg-Marquardt steps. A straight fit needs one."""
        fit, damping = self, DAMPING * self.bends
        for _ in range(steps if self.bends else 1):
            matrix, descent = fit.normal_equations
            for _ in range(TRIES):
                step = np.linalg.solve(matrix + damping * np.eye(len(matrix)), descent)
                shapes = len(fit.shape)
                moved = replace(fit, shape=fit.shape + step[:shapes], weights=fit.weights + step[shapes:])
                if moved.loss <= (1 + TOLERANCE / 100) * fit.loss:
                    break
                damping = 8 * max(damping, DAMPING)
            else:
                break
            fit, damping, before = moved, damping / 5, fit.loss
            if before - fit.loss <= TOLERANCE * before:
                break
        return fit

    def held(self, end_weight: float) -> Fit:
        """With this weight on the ends, and the penalty that suits its error."""
        penalty = min(max(self.bends * RIDGE_AN_ERROR * self.error, LEAST_RIDGE), RIDGE)
        return replace(self, end_weight=end_weight, ridge=penalty)

    def bent(self) -> Fit:
        """A straight fit's terms under a curve, with the ends left free."""
        return replace(self, shape=curve.START).held(0).improved(FIRST_STEPS)

    def settled(self) -> Fit:
        """Held firmly to the ends, and fitted to the finish."""
        fit = self.held(FIRM)
        return replace(fit, levelling_ridge=LEVELLING_RIDGE * fit.ridge).improved(LAST_STEPS).bounded()

    def bounded(self) -> Fit:
        """With the penalty raised until every value is within bounds."""
        fit, bound = self, BOUND * np.ptp(self.sample.labels) * self.sample.unit
        while np.abs(fit.values).max() > bound and fit.bends and fit.ridge < 1:
            fit = replace(fit, ridge=4 * fit.ridge).improved(LAST_STEPS)
        return fit

    @property
    def interaction_weights(self) -> dict[Term, float]:
        last = self.weights[len(self.weights) - len(self.interactions) :]
        return dict(zip(self.interactions, last.tolist(), strict=True))

    def with_terms(self, interactions: tuple[Term, ...], changed: dict[Term, float] | None = None) -> Fit:
        """With other interactions. Those that stay keep their weights, unless these are `changed`."""
        fixed = self.weights[: len(self.weights) - len(self.interactions)]
        by_term = self.interaction_weights | (changed or {})
        weights = np.concatenate([fixed, [by_term.get(term, 0.0) for term in interactions]])
        return replace(
            self, interactions=interactions, columns=self.sample.columns(interactions), weights=weights
        )

    @property
    def _levelling(self) -> float:
        first, last = self.curve.outputs[-2:] - self.scores[-2:]
        return float(last - first)

    @cached_property
    def _penalties(self) -> Floats:
        counts = [len(self.shape), 1, len(self.weights) - 1]
        return np.repeat([SHAPE_RIDGE * self.ridge, LEAST_RIDGE, self.ridge], counts)

    @cached_property
    def _offsets(self) -> Floats:
        return np.concatenate([self.shape - curve.START[: len(self.shape)], self.weights])


def additive_fit(sample: Sample) -> Fit:
    """Straight, and without interactions."""
    columns, labels = sample.columns(()), sample.labels[:-2].astype(np.float32)
    weights = ridge(columns[:, :-2].T, labels, LEAST_RIDGE * len(labels)).astype(float)
    return Fit(sample, (), columns, np.zeros(0), weights)
