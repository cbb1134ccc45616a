"""Ways to draw masks."""

from math import lgamma

import numpy as np

from sparse_mobius.arrays import Floats, Indices, Masks, as_keys


def all_masks(n: int) -> Masks:
    """The whole table: bit i of a row's index keeps feature i."""
    index_bytes = np.arange(1 << n, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(index_bytes, axis=1, count=n, bitorder="little").view(bool)


def log_ways(n: int) -> Floats:
    """The log of how many masks keep 0, 1, ... n features."""
    factorials = np.array([lgamma(size + 1) for size in range(n + 1)])
    ways: Floats = factorials[-1] - factorials - factorials[::-1]
    return ways


def end_masks(n: int) -> Masks:
    """Nothing kept, and everything."""
    return np.array([[False], [True]]).repeat(n, axis=1)


def random_masks(n: int, count: int, rng: np.random.Generator, keep: float | Floats = 0.5) -> Masks:
    """Each feature is kept with probability `keep`: one number, or one a mask."""
    return rng.random((count, n), np.float32) < np.reshape(keep, (-1, 1))


def sized_masks(n: int, sizes: Indices, rng: np.random.Generator) -> Masks:
    """For each size, a random mask that keeps that many features."""
    return rng.permuted(np.arange(n) < sizes[:, None], axis=1)


def typical_masks(n: int, count: int, weighting: str, rng: np.random.Generator) -> Masks:
    """Masks drawn from a weighting: uniform, or of a uniform size and each followed by its complement."""
    if weighting == "uniform":
        return random_masks(n, count, rng)
    half = sized_masks(n, rng.integers(1, max(n, 2), size=-(-count // 2)), rng)
    return np.stack([half, ~half], axis=1).reshape(-1, n)[:count]


def shapley_kernel(n: int) -> Floats:
    """How much the masks of each size, together, count toward the Shapley values."""
    size = np.arange(n + 1)
    mass = 1 / np.maximum(size * (n - size), max(n - 1, 1))
    return np.asarray(mass / mass.sum())


def edge_masks(n: int, count: int, rng: np.random.Generator) -> Masks:
    """Masks drawn by Shapley's kernel, most of which keep or hide only a few features."""
    return sized_masks(n, rng.choice(n + 1, count, p=shapley_kernel(n)), rng)


def distinct_rows(masks: Masks) -> Indices:
    """The first row of each distinct mask, in order."""
    return np.sort(np.unique(as_keys(np.packbits(masks, axis=1)), return_index=True)[1])


def row_numbers(masks: Masks, among: Masks) -> Indices:
    """The row of `among` that equals each mask. There must be one."""
    wanted, keys = (as_keys(np.packbits(each, axis=1)) for each in (masks, among))
    order = keys.argsort()
    return order[keys[order].searchsorted(wanted)]


def probe_masks(n: int, count: int, rng: np.random.Generator) -> Masks:
    """Masks of all sizes, dense near both ends.

    A term of t features shows on masks that hide about one feature in t, which uniform masks never do
    for a large t. So the log-odds of keeping a feature are spread evenly from 1:n to n:1.
    """
    reach = np.log(max(n, 2))
    odds = np.exp(rng.permutation(np.linspace(-reach / 2, reach, count)))
    return random_masks(n, count, rng, odds / (1 + odds))
