"""Sparse terms against many calls: predict them, and refit the terms' values, in bounded memory."""

from collections.abc import Iterator

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import lsqr

from sparse_mobius.arrays import Floats, row_blocks
from sparse_mobius.queries import Calls
from sparse_mobius.scores import tolerance
from sparse_mobius.spectrum import Spectrum

FLOAT32_ROUNDING = 8 * float(np.finfo(np.float32).eps)
MAX_ENTRIES = 1 << 23
"""The most non-zero entries in a least-squares problem. Past it, a random share of the calls is used."""


def rounding(values: Floats) -> float:
    """The size of rounding error in these values: larger where f works in float32."""
    largest = float(np.abs(values).max(initial=0))
    if largest > float(np.finfo(np.float32).max) or (values != values.astype(np.float32)).any():
        return tolerance(values)
    # Counts, halves and the like are float32 numbers too, but nothing was rounded to get them.
    steps = np.ldexp(values, 24 - np.frexp(largest)[1])
    counts = largest < 1 << 24 and not (values % 1).any()
    return FLOAT32_ROUNDING * largest if (steps % 4).any() and not counts else tolerance(values)


def residuals(spectrum: Spectrum, calls: Calls) -> Iterator[Floats]:
    """f minus the spectrum on the calls, a block at a time."""
    for block in row_blocks(len(calls), calls.n):
        yield calls.values[block] - spectrum(calls.masks_at(block))


def least_squares(spectrum: Spectrum, calls: Calls) -> Spectrum:
    """The same terms with the values that best fit the calls. What the calls leave open stays as it was."""
    if not spectrum or not len(calls):
        return spectrum
    rows = np.random.default_rng(0).permutation(len(calls))
    blocks, entries = [], 0
    for block in row_blocks(len(rows), max(len(spectrum), calls.n)):
        blocks.append(sparse.csr_array(spectrum.table.kept(calls.masks_at(rows[block]))))
        entries += blocks[-1].nnz
        if entries > MAX_ENTRIES:
            break
    design = sparse.vstack(blocks, format="csr", dtype=float)
    misfit = calls.values[rows[: design.shape[0]]] - design @ spectrum.coefficients
    size = np.abs(misfit).max()
    if size == 0:
        return spectrum
    scales = 1 / np.sqrt(np.maximum(design.sum(0), 1))
    design.data *= scales[design.indices]
    step = lsqr(design, misfit / size, atol=1e-7, btol=1e-7, iter_lim=100)[0] * scales * size
    return Spectrum(zip(spectrum, spectrum.coefficients + step, strict=True), calls.n)
