"""Sparse terms against many calls: predict them, and refit the terms' values, in bounded memory."""

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import lsqr

from sparse_mobius.arrays import Floats, row_blocks
from sparse_mobius.calls import Calls
from sparse_mobius.spectrum import Spectrum

MAX_ENTRIES = 1 << 23
"""The most non-zero entries in a least-squares problem. Past it, a random share of the calls is used."""


def residuals(spectrum: Spectrum, calls: Calls) -> Floats:
    """f minus the spectrum on the calls."""
    predicted = [spectrum(calls.masks_at(block)) for block in row_blocks(len(calls), calls.n)]
    return calls.values - np.concatenate([np.zeros(0), *predicted])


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
