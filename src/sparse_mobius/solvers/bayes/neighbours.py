"""Which features lie near one another."""

import numpy as np
import torch

from sparse_mobius.arrays import Floats
from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.tensors import as_tensor


class Neighbours:
    def __init__(self, n: int, positions: Floats | None, device: torch.device | str) -> None:
        self.n, self.known = n, positions is not None
        places = np.arange(n, dtype=float)[:, None] if positions is None else positions
        count, hubs = constants.PARTNERS[self.known]
        centred = torch.from_numpy(places - places.mean(0))
        distances = torch.cdist(centred, centred, compute_mode="donot_use_mm_for_euclid_dist").numpy()
        np.fill_diagonal(distances, np.inf)
        nearest = distances.argsort(axis=1, kind="stable")[:, : min(count, n - 1)].copy()
        distances = np.take_along_axis(distances, nearest, 1)
        gaps = np.where(distances > 0, distances, np.inf).min(1, initial=np.inf)
        spacing = np.median(gaps[np.isfinite(gaps)]) if distances.any() else 1
        offsets = np.round((places[nearest] - places[:, None]) / spacing).reshape(-1, places.shape[1])
        distinct, which = np.unique(offsets, axis=0, return_inverse=True)

        self.offset_count, self.offsets = (
            len(distinct),
            torch.from_numpy(which.reshape(nearest.shape)).to(device),
        )
        """Each neighbour's offset, such as "the next word" or "the cell above", by its number."""
        self.hubs = min(hubs, n)
        """How many of the most relevant features are partners of all the others."""
        self.nearest = torch.from_numpy(nearest).to(device)
        self.closeness = as_tensor(np.maximum(distances / spacing, 1) ** -constants.DISTANCE_POWER, device)
        none = nearest.shape[1] + self.hubs
        self.slots = torch.from_numpy(np.c_[[none, none], np.triu_indices(none + 1, 1)]).to(device)
        """(2, choices): each way to choose up to two partners. The slot after the last stands for none."""
