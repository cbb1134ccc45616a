"""A torch text model with its tokenizer. Masks become tensors of token ids."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from inspect import Parameter, signature
from threading import Lock
from typing import Any

import numpy as np
import torch

from mobius_models.arrays import Indices, Masks
from mobius_models.classifier import MaskedInput, Options
from mobius_models.layout import TextLayout
from mobius_models.modules import ModuleClassifier, ModuleInput, evaluating
from mobius_models.text.alignment import lay_out, token_features
from mobius_models.text.encoding import Encoding, encode
from mobius_models.text.features import Texts, as_texts, reading_order

NO_LIMIT = 10**9
"""A tokenizer that knows no limit gives one above this."""


class TokenClassifier(ModuleClassifier):
    def __init__(
        self, module: torch.nn.Module, tokenizer: Any, options: Options, settings: dict[str, Any]
    ) -> None:
        """`settings` are those that a pipeline was made with."""
        super().__init__(module, options)
        # A copy, since a fast tokenizer keeps the truncation and padding of its last call.
        self.tokenizer, self._tokenizing = deepcopy(tokenizer), Lock()
        self.text_config = self.config.get_text_config() if hasattr(self.config, "get_text_config") else None
        self.hidden_id = _hidden_id(self.tokenizer, options.hide)
        self.settings = {"add_special_tokens": settings.get("add_special_tokens", True)}
        limits = [tokenizer.model_max_length, settings.get("max_length"), *self._position_limits()]
        if known := [int(limit) for limit in limits if limit and 0 < limit < NO_LIMIT]:
            self.settings |= {"max_length": min(known), "truncation": settings.get("truncation") or True}

    def mask(self, x: Any, features: Any) -> MaskedInput:
        texts = as_texts(x)
        encoding = self.encode(texts)
        return MaskedTokens(self, lay_out(texts, features, [encoding]), encoding)

    def encode(self, texts: Texts) -> Encoding:
        with self._tokenizing:
            return encode(self.tokenizer, texts, self.settings)

    @contextmanager
    def calling(self) -> Iterator[None]:
        with evaluating(self.module):
            # A decoder refuses batches without a padding id. Ours have no padding, so any absent id does.
            lacks_padding = getattr(self.text_config, "pad_token_id", 0) is None
            config: Any = self.text_config if lacks_padding and not self.config.is_encoder_decoder else None
            try:
                if config is not None:
                    config.pad_token_id = -1
                yield
            finally:
                if config is not None:
                    config.pad_token_id = None

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "max_length": self.settings.get("max_length")}

    def _position_limits(self) -> Iterator[int | None]:
        yield getattr(self.text_config, "max_position_embeddings", None)
        for name, table in self.module.named_modules():
            # RoBERTa and its kin count positions from after the padding id.
            if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
                yield len(table.weight) - table.padding_idx - 1


class MaskedTokens(ModuleInput):
    token_features: Indices

    def __init__(self, classifier: TokenClassifier, layout: TextLayout, encoding: Encoding) -> None:
        super().__init__(classifier)
        self.layout, self.positions = layout, reading_order(layout.spans)
        self.token_features = token_features(layout, encoding)
        self.hidden_id = classifier.hidden_id
        """The token that takes a hidden one's place, or None where hidden tokens are dropped."""
        self._tokenizer = classifier.tokenizer
        parameters = signature(self.module.forward).parameters
        takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
        self._tensors = {
            name: values
            for name, values in encoding.tensors.items()
            if takes_any or name in parameters or name == "input_ids"
        }
        self._constants = {"use_cache": False} if "use_cache" in parameters else {}

    def groups(self, masks: Masks) -> Iterator[tuple[Indices, int]]:
        """Equal lengths need no padding, which some models would notice."""
        kept = self._kept(masks)
        lengths = kept.sum(1) if self.hidden_id is None else np.full(len(kept), kept.shape[1])
        # BART and T5 want as many end tokens in every row, and a text can spell one out.
        endings = kept[:, self._tensors["input_ids"] == self._tokenizer.eos_token_id].sum(1)
        shapes = lengths * (kept.shape[1] + 1) + endings
        for shape in np.unique(shapes):
            rows = np.flatnonzero(shapes == shape)
            yield rows, max(int(lengths[rows[0]]), 1)

    def inputs(self, masks: Masks, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
        kept = torch.from_numpy(self._kept(masks)).to(device)
        batch = {
            name: torch.from_numpy(row).to(device).repeat(len(kept), 1) for name, row in self._tensors.items()
        }
        if self.hidden_id is not None:
            batch["input_ids"].masked_fill_(~kept, self.hidden_id)
        elif kept.any():
            batch = {name: rows[kept].view(len(kept), -1) for name, rows in batch.items()}
        else:
            batch = {name: rows[:, :1].clone() for name, rows in batch.items()}
            batch["input_ids"].fill_(self._lone_id())
        return batch | self._constants

    def present(self, masks: Masks) -> Masks | None:
        return self._kept(masks) if self.hidden_id is None else None

    def _kept(self, masks: Masks) -> Masks:
        return masks[:, self.token_features] | (self.token_features < 0)

    def _lone_id(self) -> int:
        for holder in (self._tokenizer, self.classifier.config):
            for role in ("bos", "eos", "pad", "unk"):
                if isinstance(token := getattr(holder, f"{role}_token_id", None), int) and token >= 0:
                    return token
        raise ValueError("the tokenizer has no special token to stand for an empty text: give hide= a token")


def _hidden_id(tokenizer: Any, hide: str | None) -> int | None:
    if hide in ("drop", ""):
        return None
    if hide is None or (hide == "mask" and tokenizer.mask_token_id is not None):
        return tokenizer.mask_token_id  # type: ignore[no-any-return]
    ids = tokenizer(hide, add_special_tokens=False)["input_ids"]
    unknown = ids == [tokenizer.unk_token_id] and hide != tokenizer.unk_token
    if hide in ("mask", "blur", "mean") or len(ids) != 1 or unknown:
        mask = "" if tokenizer.mask_token_id is None else '"mask", '
        raise ValueError(f'hide must be {mask}"drop" or one token of the model\'s vocabulary; got {hide!r}')
    return int(ids[0])
