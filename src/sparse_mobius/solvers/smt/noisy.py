"""Peeling when the bins are noisy: tests weigh as evidence, and the values are refitted as it goes."""

from collections.abc import Callable
from math import log

import numpy as np

from sparse_mobius.arrays import Floats, Masks, Term, row_blocks
from sparse_mobius.calls import Calls
from sparse_mobius.refit import least_squares
from sparse_mobius.solvers.smt.group_testing import decode_noisy
from sparse_mobius.solvers.smt.hashing import Group, as_bits, noise_gain
from sparse_mobius.solvers.smt.peeling import Peeler
from sparse_mobius.spectrum import Spectrum

BinNoise = Callable[[Group], Floats]
"""The standard deviation of a cell, for each bin of a group."""

MAX_PASSES = 20
SIGMAS = 4.0
DOUBT = 0.01
SLACK = 0.05
"""The share of a singleton's energy that may go unexplained, since values peeled before are not exact."""


def peel_noisy(peeler: Peeler, noise: BinNoise) -> bool:
    """Peel until no new term shows. True if every bin is down to its noise."""
    counts = [-1, len(peeler.terms)]
    for _ in range(MAX_PASSES):
        for group in peeler.groups:
            peeler.take(_singletons(group, noise(group)))
        _refit(peeler, noise)
        counts.append(len(peeler.terms))
        # A pass that only mends values may free a term for the next.
        if counts[-1] <= max(counts[:-2]):
            break
    return not any(_loud(group.bins, noise(group), SIGMAS + 1).any() for group in peeler.groups)


def call_noise(groups: list[Group], guess: float) -> float:
    """The standard deviation of a call, read from the quieter bins, which are zerotons."""
    levels = np.concatenate(
        [(np.sqrt(np.mean(group.bins**2, 1)) / noise_gain(group.bits))[group.reachable()] for group in groups]
    )
    quiet = np.median(levels[levels <= 1.5 * np.quantile(levels, 0.1)])
    # A small group may have no zeroton at all.
    return float(np.clip(quiet, guess / 2, guess * 1.5))


def above_noise(terms: dict[Term, float], calls: Calls, noise: float) -> dict[Term, float]:
    """Refit the terms to the calls, where noise is independent. Misread terms fall to nearly 0, and go."""
    refitted = least_squares(Spectrum(terms, calls.n), calls)
    return {term: value for term, value in refitted.items() if abs(value) > noise / 2}


def _loud(cells: Floats, noise: Floats, sigmas: float, allowance: Floats | float = 0.0) -> Masks:
    """Whether each row holds more energy than noise would, by Wilson and Hilferty's bound on χ²."""
    spread = 2 / (9 * cells.shape[1])
    bound = (1 - spread + sigmas * spread**0.5) ** 3
    return np.asarray(np.mean(cells**2, 1) > bound * noise**2 + allowance)


def _singletons(group: Group, noise: Floats) -> dict[Term, float]:
    found: dict[Term, float] = {}
    loud = np.flatnonzero(_loud(group.bins, noise, SIGMAS - 1))
    for block in row_blocks(len(loud), group.n):
        rows = loud[block]
        cells = group.bins[rows] / noise[rows, None]
        bits = as_bits(rows.tolist(), group.bits)
        # The term shows in the cells that lie farthest out, about half of them.
        upright = np.sign(cells.sum(1))[:, None] * cells
        shown = upright >= upright.mean(1, keepdims=True)
        shown[:, 0] = True
        for _ in range(2):
            values = _mean(cells, shown)[:, None]
            evidence = values * (values / 2 - cells[:, 1:])
            decoded = decode_noisy(group, bits, evidence)
            terms = [tuple(np.flatnonzero(row).tolist()) for row in decoded]
            bins, shown = group.locate(terms)
        fitted = shown * _mean(cells, shown)[:, None]
        energy = (fitted**2).sum(1)
        alone = ~_loud(cells - fitted, np.ones(len(rows)), SIGMAS, SLACK * energy / cells.shape[1])
        if group.individual:
            # No other test makes up for one that is misread.
            alone &= np.exp(-np.abs(evidence)).sum(1) < DOUBT
        # The best of many terms explains some pure noise.
        chance = SIGMAS**2 + 2 * np.minimum(decoded.sum(1) * log(group.n), group.n * log(2))
        for place in np.flatnonzero((bins == rows) & alone & (energy > chance)):
            found[terms[place]] = float(fitted[place, 0] * noise[rows[place]])
    return found


def _refit(peeler: Peeler, noise: BinNoise) -> None:
    """Weighted least squares on the bins, by damped steps. Then drop the terms that noise could explain."""
    terms, values = list(peeler.terms), peeler.values()
    places = [(group, *group.locate(terms)) for group in peeler.groups]
    for _ in range(8):
        pull, precision, damped = np.zeros((3, len(terms)))
        for group, bins, shown in places:
            cells = group.bins[bins]
            # Terms not found yet are noise too.
            weight = 1 / np.maximum(noise(group)[bins] ** 2, np.mean(cells**2, 1))
            pull += weight * (cells * shown).sum(1)
            precision += weight * shown.sum(1)
            damped += weight * shown.sum(1) * (1 + np.bincount(bins)[bins]) / 2
        for group, bins, shown in places:
            group.subtract_at(bins, shown, pull / damped)
        values += pull / damped
    peeler.terms = dict(zip(terms, values.tolist(), strict=True))
    faint = np.flatnonzero(np.abs(values) * np.sqrt(precision) < SIGMAS + 1)
    peeler.take({terms[place]: -float(values[place]) for place in faint})


def _mean(cells: Floats, shown: Masks) -> Floats:
    return np.asarray((cells * shown).sum(1) / shown.sum(1))
