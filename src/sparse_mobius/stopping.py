"""When a fit has had enough calls."""

import numpy as np

from sparse_mobius.arrays import Floats
from sparse_mobius.held_out import Score
from sparse_mobius.request import Request

AUTO_TABLE = 1 << 8
"""budget="auto" asks for a whole table of up to this many masks."""
REFERENCE_MASKS = 256
"""The masks on which one round's predictions are compared with the last round's."""
EARLY_GOALS = (30, 46, 84)
"""The calls at which an automatic budget first looks at the picture."""
USUAL_GOAL, FEATURES_A_FURTHER_CALL, MOST_FURTHER_CALLS = 130, 4, 60
"""Where it looks next, which is where most classifiers stop. A longer input gets a few more calls."""
TARGET_GOAL = 127
GROWTH = 1.5
SETTLED, SETTLED_IF_GOOD, SLOW = 0.05, 0.12, 0.2
"""Shares of f's variance by which a round may change the predictions: for the picture to have settled, and,
from the usual goal on, for further calls to pay too little. Most of a change is the fit's own noise."""
FAIR_R2, GOOD_R2 = 0.75, 0.9
"""Predictions that hold still early on count as settled only if they are fair. Good ones may move slowly."""
CALLS_A_FEATURE_IF_POOR = 0.5
"""With fewer, a poor fit's predictions hardly move only because it has not begun to learn."""


class Stopping:
    """A fixed budget is spent in one round. A target R², or "auto", is tested after each of several."""

    def __init__(self, request: Request, n: int, made: int, last: int) -> None:
        self._target, self._goal, self._last = request.target_r2, made, last
        self._budget = request.most_calls
        self.watches_picture = request.budget == "auto" and self._target is None
        self._usual = USUAL_GOAL + min(n // FEATURES_A_FURTHER_CALL, MOST_FURTHER_CALLS)
        self._fewest_if_poor = CALLS_A_FEATURE_IF_POOR * n
        # With fewer calls than features, nothing has settled.
        self._auto_goals = [*(goal for goal in EARLY_GOALS[:-1] if goal >= n), EARLY_GOALS[-1], self._usual]
        self._picture: Floats | None = None
        self.reason = ""
        """Why an automatic budget ended."""
        self.caution = ""

    def next_goal(self) -> int:
        """How many calls there should be at the end of the next round."""
        goals = (
            self._auto_goals if self.watches_picture else (TARGET_GOAL,) if self._target else (self._last,)
        )
        goal = next((goal for goal in goals if goal >= GROWTH**0.5 * self._goal), int(GROWTH * self._goal))
        self._goal = self._last if GROWTH**0.5 * goal > self._last else goal
        return self._goal

    def is_due(self, score: Score, picture: Floats) -> bool:
        """Whether to stop, given the score and the predictions for the reference masks."""
        # By a standard error, since stopping at the first good score would flatter it.
        sure = score.r2 - score.standard_error
        if self.watches_picture:
            before, self._picture = self._picture, picture
            change = np.inf if before is None else np.var(picture - before) / (score.variance or 1)
            has_learned = score.r2 >= FAIR_R2 or self._goal >= self._fewest_if_poor
            if (change <= SETTLED and score.r2 >= FAIR_R2) or (change <= SETTLED_IF_GOOD and sure >= GOOD_R2):
                self.reason = "Stopped because more calls would hardly change the picture."
            elif change <= SLOW and self._goal >= self._usual and has_learned:
                self.reason = "Stopped because more calls would change the picture only slowly."
            elif self._goal == self._last:
                self.reason = (
                    f"Stopped at the limit of {self._budget:,} calls, before the picture had settled."
                )
        return (
            bool(self.reason)
            or self._goal == self._last
            or (self._target is not None and sure >= self._target)
        )

    def accepts(self, r2: float) -> bool:
        """Whether to stop after all, given the R² of the terms, which is a little less than the fit's."""
        if self._target is None or r2 >= self._target:
            return True
        if self._goal == self._last:
            self.caution = f"The budget of {self._budget:,} calls was spent before r2 reached {self._target}."
        return bool(self.caution)
