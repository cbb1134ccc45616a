"""The smallest edits that change or keep the predicted label, read from real calls alone."""

from dataclasses import dataclass

import numpy as np

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.calls import Calls

SUFFICIENT_SHARE = 0.8
"""A sufficient set keeps this share of the whole input's lead over the runner-up."""


@dataclass(frozen=True)
class Edit:
    """A set of features, and what the model really answered with only them hidden, or only them kept."""

    features: tuple[int, ...]
    output: float
    label: int
    probability: float | None
    """Of `label`. None if the model gives scores that are not probabilities."""


@dataclass(frozen=True)
class Goal:
    """What an edit must do: change the whole input's label by hiding features, or keep it with a few."""

    hides: bool
    label: float
    threshold: float
    """The lead at which the goal is reached."""

    def margin(self, leads: Floats) -> Floats:
        """Positive where the goal is reached."""
        return self.threshold - leads if self.hides else leads - self.threshold

    def best_call(self, calls: Calls) -> int | None:
        """The row of the smallest edit that reaches the goal; of several, the most decisive."""
        assert calls.decisions is not None
        labels, _, leads = calls.decisions.T
        margins, same = self.margin(leads), labels == self.label
        rows = np.flatnonzero(~same & ~np.isnan(labels) if self.hides else same & (margins >= 0))
        sizes = -calls.sizes[rows] if self.hides else calls.sizes[rows]
        return int(rows[np.lexsort((-margins[rows], sizes))[0]]) if len(rows) else None

    def edited(self, masks: Masks) -> Masks:
        """From masks to the features of their edits, and back."""
        return ~masks if self.hides else masks


def flip(calls: Calls) -> Edit | None:
    """The fewest features whose hiding changed the predicted label. None if no call changed it."""
    return next((_edit(calls, goal) for goal in goals(calls) if goal.hides), None)


def sufficient(calls: Calls) -> Edit | None:
    """The fewest features that alone kept the label and 80% of its lead. None if there are no labels."""
    return next((_edit(calls, goal) for goal in goals(calls) if not goal.hides), None)


def goals(calls: Calls) -> list[Goal]:
    """The flip and the sufficient set, or nothing if the whole input's label is not known."""
    whole = np.flatnonzero(calls.sizes == calls.n)
    if calls.decisions is None or not len(whole) or np.isnan(calls.decisions[whole[0], ::2]).any():
        return []
    label, _, lead = calls.decisions[whole[0]].tolist()
    return [Goal(True, label, 0.0), Goal(False, label, min(SUFFICIENT_SHARE * lead, lead))]


def _edit(calls: Calls, goal: Goal) -> Edit | None:
    row = goal.best_call(calls)
    if row is None or calls.decisions is None:
        return None
    label, probability, _ = calls.decisions[row].tolist()
    features = tuple(np.flatnonzero(goal.edited(calls.masks_at(slice(row, row + 1)))).tolist())
    return Edit(
        features, float(calls.values[row]), int(label), None if np.isnan(probability) else probability
    )
