"""Explaining a difference: between an input and a reference, or between two models."""

from mobius_models.contrasts.against import Difference, difference
from mobius_models.contrasts.reference import with_reference

__all__ = ["Difference", "difference", "with_reference"]
