"""Loading Hugging Face models by name or from a folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import constants
from safetensors import safe_open
from transformers.utils import find_adapter_config_file

from mobius_models.classifier import Options

# A timeout of over 24 days, which some set to mean none, overflows in httpcore2 2.19 when it connects.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 2_000_000)


def load_config(name: str, options: Options) -> Any:
    """An adapter without a configuration has that of its base model."""
    with _loading(name):
        own = Path(name, "config.json").exists()
        home = name if own else _adapter(name).get("base_model_name_or_path", name)
        return transformers.AutoConfig.from_pretrained(home, trust_remote_code=options.trust_remote_code)


def _adapter(name: str) -> dict[str, Any]:
    """The settings of the PEFT adapter of this name. None are there for a whole model."""
    with _loading(name):
        path = find_adapter_config_file(name)
        return dict(json.loads(Path(path).read_bytes())) if path else {}


def load_classifier(name: str, options: Options) -> Any:
    config = load_config(name, options)
    # An adapter can bring a head for a base model that was trained for something else.
    saved_as = "" if _adapter(name).get("task_type") == "SEQ_CLS" else " ".join(config.architectures or ())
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
            name,
            trust_remote_code=options.trust_remote_code,
            output_loading_info=True,
            dtype=torch.float32 if device.type == "cpu" else "auto",
        )
    if _adapter(name):
        model.name_or_path = model.config.name_or_path = name  # and not its base model's
    return model.to(device), set(report["missing_keys"])


def own_preprocessor(model: Any, options: Options) -> Any:
    """The tokenizer or image processor beside a loaded model's weights.

    A model remembers its name, but not its subfolder or revision. Its weights tell which it came from.
    """
    name, images = model.name_or_path, model.main_input_name == "pixel_values"
    root, pattern = Path(name), "config.json"
    if not root.is_dir():
        root, pattern = (
            Path(constants.HF_HUB_CACHE, "models--" + name.replace("/", "--"), "snapshots"),
            "*/config.json",
        )
    folders = sorted(path.parent for depth in range(3) for path in root.glob("*/" * depth + pattern))
    homes = [folder for folder in folders if _holds(folder, model)] if len(folders) > 1 else folders
    if not homes or root in homes:
        return load_preprocessor(name, images, options)
    parts = homes[0].relative_to(root).parts
    revision, parts = (None, parts) if root == Path(name) else (parts[0], parts[1:])
    with suppress(OSError):  # a checkpoint's folder may leave the tokenizer to the one above
        return load_preprocessor(name, images, options, revision=revision, subfolder="/".join(parts))
    return load_preprocessor(name, images, options, revision=revision)


def _holds(folder: Path, model: Any) -> bool:
    """Whether the model's first and last weights are those saved in a folder, as far as it has them."""
    weights = list(model.named_parameters())
    matches = []
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            for name, own in weights[:1] + weights[-2:]:
                if name in file.keys() and not own.is_meta:  # noqa: SIM118 (the file is no mapping)
                    matches.append(torch.equal(file.get_tensor(name).to(own), own))
    return bool(matches) and all(matches)


def load_preprocessor(name: str, images: bool, options: Options, **place: str | None) -> Any:
    files = ("preprocessor_config.json", "processor_config.json") if images else ("tokenizer_config.json",)
    if (base := _adapter(name).get("base_model_name_or_path")) and not any(
        transformers.utils.has_file(name, file) for file in files
    ):
        name = base
    with _loading(name):
        auto = transformers.AutoImageProcessor if images else transformers.AutoTokenizer
        loaded = auto.from_pretrained(name, trust_remote_code=options.trust_remote_code, **place)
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
