"""The array types that the oracles share."""

import numpy as np
from numpy.typing import NDArray

Masks = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Pixels = NDArray[np.uint8]
Regions = NDArray[np.int32]
