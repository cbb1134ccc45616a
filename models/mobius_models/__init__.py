"""An input and a classifier in, a masking oracle f(m) out."""

from mobius_models.classifier import Classifier, MaskedInput, Options
from mobius_models.kinds import as_classifier
from mobius_models.oracle import Oracle

__all__ = ["Classifier", "MaskedInput", "Options", "Oracle", "as_classifier"]
