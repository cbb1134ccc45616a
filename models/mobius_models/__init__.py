"""An input and a classifier in, a masking oracle f(m) out."""

from mobius_models.classifier import Classifier, MaskedInput, Options, device_name
from mobius_models.kinds import as_classifier
from mobius_models.meaning import RescaledError
from mobius_models.oracle import Oracle, WhiteBox

__all__ = [
    "Classifier",
    "MaskedInput",
    "Options",
    "Oracle",
    "RescaledError",
    "WhiteBox",
    "as_classifier",
    "device_name",
]
