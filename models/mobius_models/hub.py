"""Loading Hugging Face models by name or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from mobius_models.classifier import Options


def load_config(name: str, options: Options) -> Any:
    with _loading(name):
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=options.trust_remote_code)


def load_classifier(name: str, options: Options) -> Any:
    config = load_config(name, options)
    saved_as = " ".join(config.architectures or ())
    if is_dual_encoder(config) and not is_classifier(saved_as):
        return _trained("AutoModelForZeroShotImageClassification", name, options)
    if saved_as and not is_classifier(saved_as):
        raise ValueError(
            f"{name!r} is a {saved_as}; the model must be trained for sequence or image classification"
            ", or be a language model with prompt="
        )
    sees = type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING or "ForImage" in saved_as
    auto = "AutoModelForImageClassification" if sees else "AutoModelForSequenceClassification"
    return _trained(auto, name, options)


def _trained(auto: str, name: str, options: Options) -> Any:
    model, missing = load_model(auto, name, options)
    if missing:
        raise ValueError(f"{name!r} has no trained weights for {min(missing)}, so its output would be random")
    return model


def is_classifier(architecture: str) -> bool:
    return "ForSequenceClassification" in architecture or "ForImageClassification" in architecture


def is_dual_encoder(config: Any) -> bool:
    return type(config) in transformers.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING


def load_model(auto: str, name: str, options: Options) -> tuple[Any, set[str]]:
    """The model on its device, and the names of the weights that its files lack."""
    device = _device(options.device)
    # Missing weights are drawn at random.
    with _loading(name), torch.random.fork_rng(devices=[]):
        model, report = getattr(transformers, auto).from_pretrained(
            name, trust_remote_code=options.trust_remote_code, output_loading_info=True
        )
    return model.to(device), set(report["missing_keys"])


def load_preprocessor(name: str, images: bool, options: Options) -> Any:
    with _loading(name):
        auto = transformers.AutoImageProcessor if images else transformers.AutoTokenizer
        loaded = auto.from_pretrained(name, trust_remote_code=options.trust_remote_code)
    # A folder without a vocabulary loads as a tokenizer to which every word is unknown.
    if not images and len(loaded) <= len(loaded.added_tokens_decoder) + 1:
        raise OSError(f"{name!r} holds no tokenizer: pass one, as in MobiusExplainer(model, tokenizer)")
    return loaded


def _device(name: str | None) -> torch.device:
    if name is None:
        return torch.device(
            "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
        )
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError) as error:
        raise ValueError(f"cannot use device={name!r}: {_first_line(error)}") from error


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub, JSON and each weight format have exceptions of their own
        raise OSError(f"cannot load the model {name!r}: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
