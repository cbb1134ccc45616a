"""Ridge regression."""

import numpy as np
from numpy.typing import NDArray


def ridge[T: np.floating](design: NDArray[T], targets: NDArray[T], penalty: float) -> NDArray[T]:
    """The coefficients b that minimise ‖design b − targets‖² + penalty ‖b‖², for each column of targets."""
    wide = design.shape[1] > len(design)  # then the dual problem is the smaller
    gram = design @ design.T if wide else design.T @ design
    gram[np.diag_indices_from(gram)] += penalty
    solved = design.T @ np.linalg.solve(gram, targets) if wide else np.linalg.solve(gram, design.T @ targets)
    return np.asarray(solved, design.dtype)
