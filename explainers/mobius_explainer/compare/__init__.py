"""Our explanation beside SHAP's, on the same features, masking, scale and budget."""

from mobius_explainer.compare.comparison import Comparison, MethodResult

__all__ = ["Comparison", "MethodResult"]
