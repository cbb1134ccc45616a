"""The words beside which a swap has another effect than elsewhere.

Such a word is the same in a row and in its reference, so it is no feature, and only many rows can show it.
The swap's effect is regressed on the words of its rows, chosen stepwise by an extended BIC (Chen and Chen,
2008). A word is reported only if it passes two tests, each with Bonferroni's correction.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from math import comb, log, sqrt
from typing import NamedTuple

import numpy as np
lazy from scipy.stats import hypergeom, t

from mobius_models.arrays import Floats, Masks

ANY = "…"
FALSE_ALARMS = 0.005
"""The level of the t-tests of a whole run. Choosing the words first makes false alarms a little likelier."""
FALSE_ALARMS_AT_WORST = 0.1
"""The level of the tests that hold for any distribution of effects."""
MOST_WORDS = 12
LEAST_CONTEXTS = 4
TWINS_WORDS = 2
"""How many words a twin context may have in the place of the one tested."""
LEAST_SHARE = 0.1
"""A word must change the effect by this share of the run's typical effect."""


class Swap(NamedTuple):
    """One swap in one row."""

    sides: tuple[str, str]
    """The reference's words and the input's."""
    effect: float
    context: tuple[str, ...]
    """The row's other words, sorted and each once."""


class Beside(NamedTuple):
    sides: tuple[str, str]
    """Either can be ANY."""
    words: list[str]
    """More than one if they are always found together."""
    swaps: list[int]
    """The indices of the swaps that have these words beside them."""
    elsewhere: float
    """The mean effect of the others."""
    gap: float
    """The mean effect beside the words, minus that elsewhere."""

    def covers(self, other: Beside) -> bool:
        """Whether the other finding is only a case of this one."""
        alike = 0 < other.gap * self.gap < 2 * self.gap**2
        return alike and self.words[0] in other.words and set(other.swaps) <= set(self.swaps)


def find_contexts(swaps: Sequence[Swap]) -> list[Beside]:
    """Each swap is looked at alone, then together with those that share a side, then with all others."""
    effects = np.array([swap.effect for swap in swaps])
    by_swap = _grouped(swaps, lambda sides: sides)
    pools = (lambda sides: (ANY, sides[1])), (lambda sides: (sides[0], ANY)), (lambda _: (ANY, ANY))
    members = dict(by_swap)
    for pool in pools:
        distinct = {tuple(each) for each in members.values()}
        members |= {key: own for key, own in _grouped(swaps, pool).items() if tuple(own) not in distinct}
    groups = {
        key: _Group([swaps[i].context for i in own])
        for key, own in members.items()
        if len(own) >= LEAST_CONTEXTS
    }
    tests = sum(len(group.words) for group in groups.values())
    if not tests:
        return []

    # What a swap does everywhere must not be laid to the words that it happens to stand beside.
    left = effects.copy()
    lone = [own[0] for own in by_swap.values() if len(own) == 1]
    levels = [own for own in [lone, *by_swap.values()] if len(own) > 1]
    found, least, changed = list[Beside](), LEAST_SHARE * sqrt(np.mean(effects**2)), True
    for key, group in groups.items():
        for own in levels if changed else ():
            left[own] -= left[own].mean()
        indices, changed = np.array(members[key]), False
        for words, beside, change in list(group.search(left[indices], tests, least)):
            left[indices[beside]] -= change
            elsewhere, changed = float(effects[indices[~beside]].mean()), True
            gap = float(effects[indices[beside]].mean()) - elsewhere
            wider = Beside(key, words, indices[beside].tolist(), elsewhere, gap)
            found = [*(earlier for earlier in found if not wider.covers(earlier)), wider]
    return found


def _grouped[Key: Hashable](
    swaps: Sequence[Swap], key: Callable[[tuple[str, str]], Key]
) -> dict[Key, list[int]]:
    groups = defaultdict(list)
    for index, swap in enumerate(swaps):
        groups[key(swap.sides)].append(index)
    return groups


class _Group:
    """Rows of one template are not independent, so rows with the same context count as one."""

    def __init__(self, contexts: Sequence[tuple[str, ...]]) -> None:
        places: dict[tuple[str, ...], int] = {}
        self.owners = np.array([places.setdefault(context, len(places)) for context in contexts])
        self.repeats, self.contexts = np.bincount(self.owners), list(places)
        holders = defaultdict(list)
        for place, context in enumerate(places if len(places) >= LEAST_CONTEXTS else ()):
            for word in context:
                holders[word].append(place)
        alike = defaultdict(list)
        for word, own in holders.items():
            if len(own) < len(places) and (len(own) > 1 or self.repeats[own[0]] > 1):
                alike[tuple(own)].append(word)
        self.words, self.holders = list(alike.values()), list(map(np.array, alike))

    def search(self, effects: Floats, tests: int, least: float) -> Iterator[tuple[list[str], Masks, float]]:
        """The words that matter, which of the swaps have them, and by how much they change the effect."""
        means = np.bincount(self.owners, effects) / self.repeats
        chosen = self._choose(means) if self.words and np.ptp(means) > least else []
        changes, residuals = self._fit(chosen, means)
        for column, change in zip(chosen, changes, strict=True):
            beside = self._column(column)
            partial, freedom = residuals + change * beside, len(means) - len(chosen) - 1
            if (
                abs(change) > least
                and _t_test(partial, beside, freedom) * tests <= FALSE_ALARMS
                and (_fisher_test(means, beside) * tests <= FALSE_ALARMS_AT_WORST or self._has_twins(column))
            ):
                yield self.words[column], beside[self.owners], change

    def _column(self, column: int) -> Masks:
        return np.bincount(self.holders[column], minlength=len(self.contexts)) > 0

    def _fit(self, chosen: list[int], means: Floats) -> tuple[Floats, Floats]:
        design = np.column_stack([np.ones(len(means)), *map(self._column, chosen)])
        weights = np.linalg.lstsq(design, means)[0]
        return weights[1:], means - design @ weights

    def _choose(self, means: Floats) -> list[int]:
        n, sizes = len(means), np.array([len(own) for own in self.holders])
        cells, starts = np.concatenate(self.holders), np.cumsum(sizes) - sizes
        residuals = means - means.mean()
        total, chosen, scores = residuals @ residuals, list[int](), [0.0]
        # Of a word and its complement, the one beside which the swap does more is named.
        ties = 1 + 1e-9 * np.abs(np.add.reduceat(means[cells], starts) / sizes) / np.abs(means).max()
        for size in range(1, min(MOST_WORDS, n // 2, len(sizes)) + 1):
            gains = np.add.reduceat(residuals[cells], starts) ** 2 / (sizes * (n - sizes))
            chosen.append(int((gains * ties).argmax()))
            residuals = self._fit(chosen, means)[1]
            unexplained = max(residuals @ residuals / total, 1e-8)
            scores.append((n - size - 1) / 2 * log(unexplained) + log(comb(len(sizes), size)))
        return chosen[: np.argmin(scores)]

    def _has_twins(self, column: int) -> bool:
        """Whether each context with the word has a twin that differs there alone, as templates do.

        Then the word itself is what changes the effect, however few its rows.
        """
        words, beside = set(self.words[column]), self._column(column)
        others = [set(context) for context, has in zip(self.contexts, beside, strict=True) if not has]
        rests = (set(self.contexts[place]) - words for place in self.holders[column])
        return all(
            any(rest <= other and len(other - rest) <= TWINS_WORDS for other in others) for rest in rests
        )


def _t_test(effects: Floats, beside: Masks, freedom: int) -> float:
    """The p-value. Each side's variance is its own or the pooled one, whichever is larger."""
    sides = effects[beside], effects[~beside]
    pooled = sum(len(side) * side.var() for side in sides) / freedom
    error = sqrt(sum(max(pooled, side.var(ddof=len(side) > 1)) / len(side) for side in sides))
    return float(2 * t.sf(abs(sides[0].mean() - sides[1].mean()) / error, freedom)) if error else 0.0


def _fisher_test(effects: Floats, beside: Masks) -> float:
    """The p-value of the count of effects on the word's side of the midpoint. Outliers cannot sway it."""
    inside, outside = effects[beside].mean(), effects[~beside].mean()
    near = np.abs(effects - inside) < np.abs(effects - outside)
    return float(2 * hypergeom.sf(near[beside].sum() - 1, len(effects), near.sum(), beside.sum()))
