"""Williams and Beer's partial information decomposition: Möbius inversion on the lattice of antichains."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from sparse_mobius.arrays import Floats, Term

Antichain = tuple[Term, ...]

MAX_SOURCES = 4
SUM_TOLERANCE = 1e-6
ROUNDING_BITS = 1e-13


def decompose(pmf: ArrayLike) -> dict[Antichain, float]:
    """Split what two to four sources tell about a target into bits that sum to the mutual information.

    `pmf` is the joint distribution: an axis for each source, then one for the target. The result has every
    antichain, from the bottom of the lattice up, its groups of sources in sorted order. For two sources,
    `((0,), (1,))` is redundant, `((0,),)` unique to source 0, and `((0, 1),)` synergy.
    """
    joint = _distribution(pmf)
    sources = range(joint.ndim - 1)
    groups = sorted(group for size in sources for group in combinations(sources, size + 1))
    specific = {group: _specific_information(joint, group) for group in groups}

    # One antichain is below another when it informs every group that the other does.
    informed = {
        antichain: {group for group in groups if any(set(part) <= set(group) for part in antichain)}
        for antichain in _antichains(groups)
    }
    atoms: dict[Antichain, float] = {}
    for antichain in sorted(informed, key=lambda antichain: (-len(informed[antichain]), antichain)):
        redundancy = np.min([specific[group] for group in antichain], axis=0).sum()  # I_min
        bits = redundancy - sum(atoms[lower] for lower in atoms if informed[lower] > informed[antichain])
        atoms[antichain] = float(bits) if bits > ROUNDING_BITS else 0.0
    return atoms


def _antichains(groups: list[Term]) -> list[Antichain]:
    """Every non-empty collection of the groups in which none holds another."""
    found: list[Antichain] = [()]
    for group in groups:
        found += [
            (*antichain, group)
            for antichain in found
            if not any(set(part) <= set(group) or set(group) <= set(part) for part in antichain)
        ]
    return found[1:]


def _specific_information(joint: Floats, group: Term) -> Floats:
    """For each value of the target, its share of the bits that these sources tell about the target."""
    others = tuple(set(range(joint.ndim - 1)) - set(group))
    table = joint.sum(others).reshape(-1, joint.shape[-1])
    rows, targets = np.nonzero(table)
    cells = table[rows, targets]
    bits = cells * (np.log2(cells / table.sum(1)[rows]) - np.log2(table.sum(0)[targets]))
    return np.bincount(targets, bits, joint.shape[-1]).astype(float)


def _distribution(pmf: ArrayLike) -> Floats:
    try:
        joint = np.asarray(pmf)
    except ValueError as error:
        raise ValueError("pmf must be an array of probabilities; got rows of unequal length") from error
    if joint.dtype.kind not in "biuf":
        raise ValueError(f"pmf must be an array of real numbers; got {pmf!r:.60}")
    if not 2 <= joint.ndim - 1 <= MAX_SOURCES:
        raise ValueError(
            f"pmf must have an axis for each of 2 to {MAX_SOURCES} sources, then one for the target; "
            f"shape {joint.shape} has {max(joint.ndim - 1, 0)} sources"
        )
    if not np.isfinite(joint).all():
        raise ValueError("pmf is not a distribution: it must be finite; got NaN or infinity")
    if (joint < 0).any():
        raise ValueError(f"pmf is not a distribution: it has a negative probability, {joint.min():.6g}")
    total = joint.sum(dtype=float)
    if abs(total - 1) > SUM_TOLERANCE:
        raise ValueError(f"pmf is not a distribution: it must sum to 1; got {total:.9g}")
    normalised: Floats = joint.astype(float) / total
    return normalised
