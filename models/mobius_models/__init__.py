"""An input and a classifier in, a masking oracle f(m) out."""

from mobius_models.classifier import Classifier, MaskedInput, Options
from mobius_models.kinds import as_classifier
from mobius_models.oracle import Oracle, WhiteBox

__all__ = ["Classifier", "MaskedInput", "Options", "Oracle", "WhiteBox", "as_classifier"]
