"""Ridge regression, on NumPy arrays or on torch tensors."""

import sys
from typing import Any, cast


def ridge[Array](design: Array, targets: Array, penalty: float) -> Array:
    """The coefficients b that minimise ‖design b − targets‖² + penalty ‖b‖², for each column of targets."""
    x, solve = cast(Any, design), sys.modules[type(design).__module__].linalg.solve
    wide = x.shape[1] > len(x)  # then the dual problem is the smaller
    gram = x @ x.T if wide else x.T @ x
    gram.reshape(-1)[:: len(gram) + 1] += penalty
    return cast(Array, x.T @ solve(gram, targets) if wide else solve(gram, x.T @ targets))
