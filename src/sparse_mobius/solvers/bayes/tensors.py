"""The solver's tensors: float32 on one device, whatever defaults the user has given torch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sparse_mobius.arrays import Floats, Masks
from sparse_mobius.linear import ridge


def check_device(device: str) -> None:
    try:
        torch.empty(0, device=device)
    except (AssertionError, RuntimeError) as error:  # torch asserts that it was built for the device
        raise ValueError(f"device={device!r} cannot be used: {str(error).splitlines()[0]}") from error


def check_range(values: Floats) -> None:
    """The fit and its error bars square the values."""
    spread = float(np.ptp(values))
    if spread and not 1e-100 <= spread <= 1e100:
        raise ValueError(
            f"the bayes solver takes values whose range is from 1e-100 to 1e100; got {spread:.3g}. "
            "Rescale f, or take its log"
        )


def as_tensor(array: ArrayLike, device: torch.device | str) -> Tensor:
    return torch.from_numpy(np.array(array, np.float32, order="C")).to(device)


def as_signs(masks: Masks, device: torch.device | str) -> Tensor:
    """A column for each mask: +1 where a feature is kept and -1 where it is hidden."""
    return as_tensor(masks.T, device).mul_(2).sub_(1)


def ridge_operator(design: Tensor, penalty: float) -> Tensor:
    """The matrix that takes targets to their ridge coefficients."""
    return ridge(design, torch.eye(len(design), dtype=design.dtype, device=design.device), penalty)


def as_floats(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy().astype(float)


def block_slices(rows: int, width: int, device: torch.device, least: int = 256) -> list[slice]:
    """Blocks of rows for work that takes `width` numbers a row: a CPU's cache full, or a GPU kept busy."""
    step = max((1 << (19 if device.type == "cpu" else 25)) // width, least)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


@contextmanager
def own_modes() -> Iterator[None]:
    """Undo what the caller may have switched on for the model's sake. f itself is called outside."""
    backends: Any = torch.backends
    with torch.inference_mode(False), torch.no_grad(), ExitStack() as undo:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            undo.enter_context(torch.autocast(device, enabled=False))
        for products in backends.mkldnn.matmul, backends.cuda.matmul:
            if products.fp32_precision in ("tf32", "bf16"):
                undo.callback(setattr, products, "fp32_precision", products.fp32_precision)
                products.fp32_precision = "ieee"
        yield


def cholesky(covariance: Tensor) -> Tensor:
    """The lower factor. Where rounding has made the matrix indefinite, its diagonal is raised in place."""
    jitter = 1e-5
    while True:
        factor, failed = torch.linalg.cholesky_ex(covariance)
        if not failed.any():
            return factor  # type: ignore[no-any-return]
        if jitter > 1:
            raise FloatingPointError("the fit diverged: its covariance is not finite")
        covariance.diagonal(dim1=-2, dim2=-1).mul_(1 + jitter)
        jitter *= 10
