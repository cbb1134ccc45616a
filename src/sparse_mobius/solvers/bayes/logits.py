"""The logits of a many-class model, the first column being the explained class."""

import torch
from torch import Tensor

from sparse_mobius.solvers.bayes import constants


def log_odds(logits: Tensor) -> Tensor:
    return logits[:, 0] - logits[:, 1:].logsumexp(1)


def components(logits: Tensor) -> Tensor:
    """(calls, a few): the main ways in which the likely rivals vary among themselves."""
    chance = logits[:, 1:].softmax(1).mean(0)
    rivals = logits[:, 1:] - logits[:, 1:].mean(0)
    contrasts = (rivals - (rivals @ chance)[:, None]) * chance.sqrt()
    left, sizes, _ = torch.linalg.svd(contrasts, full_matrices=False)
    count = min(constants.LOGIT_COMPONENTS, int((sizes > constants.LEAST_COMPONENT * sizes[0]).sum()))
    return (left * sizes)[:, :count]  # type: ignore[no-any-return]
