"""The best guess of f on any mask, and its standard error."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparse_mobius.arrays import Floats, as_masks
from sparse_mobius.recovery import Recovery


class Estimator:
    def __init__(self, recovery: Recovery) -> None:
        self._spectrum, self._noise, calls = recovery.spectrum, recovery.noise, recovery.calls
        self._typical = recovery.typical_errors()
        self._known = (
            {} if recovery.exact else dict(zip(_keys(calls.packed), calls.values.tolist(), strict=True))
        )

    def __call__(self, masks: ArrayLike) -> tuple[Floats, Floats]:
        """(values, errors) for a (batch, n) array of masks."""
        kept = as_masks(np.atleast_2d(masks), self._spectrum.n)
        real = np.array([self._known.get(key, np.nan) for key in _keys(np.packbits(kept, axis=1))])
        unknown = np.isnan(real)
        return np.where(unknown, self._spectrum(kept), real), np.where(
            unknown, self._typical[kept.sum(1)], self._noise
        )

    def to_dict(self) -> dict[str, Any]:
        terms = [[list(term), value] for term, value in self._spectrum.items()]
        return {"terms": terms, "calls": self._known, "noise": self._noise, "typical": self._typical.tolist()}


def _keys(packed: Any) -> list[str]:
    return [row.tobytes().hex() for row in packed]
