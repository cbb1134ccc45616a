"""Temporary: crude error bars, so that the rest can be built while the real ones are written."""

import numpy as np

from sparse_mobius.arrays import Floats
from sparse_mobius.queries import Calls
from sparse_mobius.spectrum import Spectrum


def errors_by_size(spectrum: Spectrum, calls: Calls, errors: Floats) -> Floats:
    return np.full(spectrum.n + 1, np.sqrt(np.nanmean(errors**2)))


def summary_reach(
    spectrum: Spectrum, calls: Calls, errors: Floats, summary: Spectrum, level: float
) -> Floats:
    return np.exp2(summary.table.orders) * float(1.6 * np.sqrt(np.nanmean(errors**2) / len(calls)))


def shapley_reach(spectrum: Spectrum, calls: Calls, errors: Floats, level: float) -> Floats:
    return np.full(spectrum.n, 4 * np.sqrt(np.nanmean(errors**2) / len(calls)))
