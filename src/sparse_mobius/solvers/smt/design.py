"""Groups that are fixed in advance, as in the paper, from the number of terms and their order."""

from math import comb, log2

import numpy as np

from sparse_mobius.request import Request
from sparse_mobius.solvers.smt.group_testing import hash_rows, pooled_tests, rows_needed
from sparse_mobius.solvers.smt.hashing import Group
from sparse_mobius.solvers.smt.planning import MAX_BITS, MAX_MASK_BYTES, REDUNDANCY

ORDER_SHARES = (1.0, 0.75, 0.75, 0.5)
"""Each group's pools suit terms of this share of the largest order, as smaller terms crowd the low bins."""
BINS_A_TERM, SPARE_BINS = 0.75, 4.5
"""All groups together have this many bins for each term, and for the root of their number."""


def fixed_groups(n: int, request: Request, calls: int) -> list[Group]:
    """None without both hints, with noise, or where the groups would take more than `calls`."""
    if not (request.sparsity and request.max_order) or request.noise:
        return []
    terms, order = request.sparsity, max(min(request.max_order, n // 2), 1)
    wanted = BINS_A_TERM * terms + SPARE_BINS * terms**0.5
    bits = [max(int(log2(wanted / len(ORDER_SHARES))), 3)] * len(ORDER_SHARES)
    for place in range(len(bits)):
        bits[place] += sum(1 << each for each in bits) < wanted
    rows = min(rows_needed(n, order, REDUNDANCY), n + bits[0])
    widths = [n if rows >= n else max(rows - each, each + 2) for each in bits]
    size = sum((1 + width) << each for width, each in zip(widths, bits, strict=True))
    # A sparsity above the number of such terms is no hint.
    if terms > comb(n + order, order) or bits[0] > min(MAX_BITS, n) or size > min(calls, MAX_MASK_BYTES // n):
        return []
    rng, groups = np.random.default_rng([request.seed, 1]), []
    for share, count, width in zip(ORDER_SHARES, bits, widths, strict=True):
        hashes = hash_rows(n, count, max(share * order, 1), rng)
        groups.append(Group(hashes, None if rows >= n else pooled_tests(hashes, width, order, rng)))
    return groups
