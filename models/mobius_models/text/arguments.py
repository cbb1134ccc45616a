"""Match a tokenizer's tensors to the parameters of a module's `forward`, whatever it calls them."""

import re
from collections.abc import Collection
from inspect import Parameter, signature
from typing import Any

import torch

LENGTHS, EVERYTHING = "lengths", "everything"
ROLES = {
    EVERYTHING: r"^(batch|encodings?|encoded|features|tokenized)$",
    "token_type_ids": r"^(tok\w*_)?type(s|_ids)$|^seg",
    "attention_mask": r"^m$|^am$|att(n|ention)?$|^(?!.*(pad|head|causal)).*masks?$",
    LENGTHS: r"^(?!max)\w*len(gth)?s?$",
}
"""A padding mask is left out: it is true where an attention mask is false."""


def match_arguments(module: torch.nn.Module, tensors: Collection[str]) -> dict[str, str]:
    """By parameter, in their order, the name of the tensor that it takes."""
    defaults, takes_any = _parameters(module)
    # A parameter with any other default is a setting, and takes no tensor.
    required = {
        name: value is not None
        for name, value in defaults.items()
        if value is None or value is Parameter.empty
    }
    if "input_ids" in required or (takes_any and not any(required.values())):
        own = {name: name for name in [*required, *(tensors if takes_any else ())] if name in tensors}
    else:
        own = {}
    available = {*tensors, "attention_mask", "token_type_ids", LENGTHS, EVERYTHING}
    for name, needed in required.items():
        if name in own or (own.get("input_ids") and not needed):
            continue
        role = next((role for role, sign in ROLES.items() if re.search(sign, name.lower())), "input_ids")
        if role in available - set(own.values()):
            own[name] = role
        elif needed:
            raise TypeError(
                f"the module's forward needs {name!r}, which is none of a tokenizer's ids, attention mask, "
                "token types or lengths: wrap it in a module that takes input_ids, or in a function of texts"
            )
    return {name: own[name] for name in [*required, *own] if name in own}


def takes(module: torch.nn.Module, name: str) -> bool:
    return name in _parameters(module)[0]


def _parameters(module: torch.nn.Module) -> tuple[dict[str, Any], bool]:
    """Each named parameter's default, and whether others are taken too."""
    base: Any = module
    base = base.get_base_model() if hasattr(type(base), "get_base_model") else base  # PEFT passes all on
    parameters = signature(base.forward).parameters.values()
    named = [
        each for each in parameters if each.kind not in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
    ]
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters)
    return {each.name: each.default for each in named}, takes_any
