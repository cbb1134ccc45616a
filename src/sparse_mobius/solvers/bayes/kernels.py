"""Kernels that add and multiply.

Each first embeds a set of points, once, and then gives covariances between embeddings.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Points:
    """Masks as signs x, +1 for kept and -1 for hidden. Every matrix has a column for each mask."""

    signs: Tensor
    pooled: Tensor
    """What the model's units are predicted to pool to, and below it a readout of f. No rows if unknown."""

    def __len__(self) -> int:
        return self.signs.shape[1]

    def __getitem__(self, masks: slice | Tensor) -> Self:
        return type(self)(self.signs[:, masks], self.pooled[:, masks])


class Kernel(ABC):
    @abstractmethod
    def embed(self, points: Points) -> Any:
        """What `matrix` and `diagonal` need of these points."""

    @abstractmethod
    def matrix(self, left: Any, right: Any) -> Tensor:
        """The covariance between two embeddings."""

    @abstractmethod
    def diagonal(self, each: Any) -> Tensor:
        """The diagonal of `matrix(each, each)`."""

    def __add__(self, other: Kernel) -> Kernel:
        return _Pair(self, other, torch.add)

    def __mul__(self, other: Kernel) -> Kernel:
        return _Pair(self, other, torch.mul)


@dataclass
class _Pair(Kernel):
    first: Kernel
    second: Kernel
    operation: Any

    def embed(self, points: Points) -> Any:
        return self.first.embed(points), self.second.embed(points)

    def matrix(self, left: Any, right: Any) -> Any:
        return self.operation(self.first.matrix(left[0], right[0]), self.second.matrix(left[1], right[1]))

    def diagonal(self, each: Any) -> Any:
        return self.operation(self.first.diagonal(each[0]), self.second.diagonal(each[1]))


@dataclass
class Constant(Kernel):
    """k(x, x') = variance"""

    variance: Tensor

    def embed(self, points: Points) -> None:
        return None

    def matrix(self, left: None, right: None) -> Tensor:
        return self.variance

    def diagonal(self, each: None) -> Tensor:
        return self.variance


class DotProduct(Kernel):
    """k(x, x') = φ(x) · φ(x'), where φ is `embed`."""

    def matrix(self, left: Tensor, right: Tensor) -> Any:
        return _Gram.apply(left) if left is right else left.T @ right

    def diagonal(self, each: Tensor) -> Tensor:
        return each.square().sum(0)


class SquaredExponential(Kernel):
    """k(x, x') = exp(-‖φ(x) - φ(x')‖² / 2), where φ is `features`."""

    @abstractmethod
    def features(self, points: Points) -> Tensor:
        """Already divided by their length scales."""

    def embed(self, points: Points) -> tuple[Tensor, Tensor]:
        features = self.features(points)
        return features, features.square().sum(0) / -2

    def matrix(self, left: tuple[Tensor, Tensor], right: tuple[Tensor, Tensor]) -> Tensor:
        return torch.addmm(left[1][:, None], left[0].T, right[0]).add_(right[1]).exp_()

    def diagonal(self, each: tuple[Tensor, Tensor]) -> Tensor:
        return torch.ones_like(each[1])


class _Gram(torch.autograd.Function):
    """AᵀA with one product in the backward pass instead of two. The slope must be symmetric."""

    @staticmethod
    def forward(context: Any, columns: Tensor) -> Tensor:
        context.save_for_backward(columns)
        return columns.T @ columns

    @staticmethod
    def backward(context: Any, slope: Tensor) -> Any:
        return 2 * (context.saved_tensors[0] @ slope)
