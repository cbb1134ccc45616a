"""Explain a text or image classifier by its interactions."""

from mobius_explainer.datasets.results import Explanations
from mobius_explainer.explainer import MobiusExplainer
from mobius_explainer.explanation import Explanation

__all__ = ["Explanation", "Explanations", "MobiusExplainer"]
