"""A torch text model with its tokenizer. Masks become tensors of token ids."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
import torch

from mobius_models.arrays import Floats, Indices, Masks
from mobius_models.classifier import MaskedInput, Options, digest
from mobius_models.identity import short
from mobius_models.layout import TextLayout
from mobius_models.modules import ModuleClassifier, ModuleInput, evaluating
from mobius_models.text.alignment import lay_out, token_features
from mobius_models.text.arguments import EVERYTHING, LENGTHS, match_arguments, takes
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
        self._arguments = match_arguments(module, self.encode(("a",)).tensors)
        self._constants = {"use_cache": False} if takes(module, "use_cache") else {}

    def mask(self, x: Any, features: Any) -> MaskedInput:
        texts = as_texts(x)
        encoding = self.encode(texts)
        return MaskedTokens(self, lay_out(texts, features, [encoding]), encoding)

    def encode(self, texts: Texts) -> Encoding:
        with self._tokenizing:
            return encode(self.tokenizer, texts, self.settings)

    def arguments(self, batch: dict[str, Indices], device: torch.device) -> dict[str, Any]:
        """The module's keyword arguments for a batch of the tokenizer's arrays."""
        ids = batch["input_ids"]
        implied = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        arrays = implied | {LENGTHS: np.full(len(ids), ids.shape[1])} | batch
        tensors: dict[str, Any] = {role: torch.from_numpy(array).to(device) for role, array in arrays.items()}
        tensors[EVERYTHING] = {role: tensors[role] for role in batch}
        return {name: tensors[role] for name, role in self._arguments.items()} | self._constants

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
        vocabulary = (
            sorted(self.tokenizer.get_vocab().items()) if hasattr(self.tokenizer, "get_vocab") else []
        )
        probe = self.encode(("A Café's 2 naïve  reviews!",)).tensors["input_ids"].tolist()
        own = {"max_length": self.settings.get("max_length"), "preprocessor": short((vocabulary, probe))}
        return super().identity() | own

    def _position_limits(self) -> Iterator[int | None]:
        yield getattr(self.text_config, "max_position_embeddings", None)
        for name, table in self.module.named_modules():
            # RoBERTa and its kin count positions from after the padding id.
            if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
                yield len(table.weight) - table.padding_idx - 1


class MaskedTokens(ModuleInput):
    token_features: Indices
    classifier: TokenClassifier

    def __init__(self, classifier: TokenClassifier, layout: TextLayout, encoding: Encoding) -> None:
        super().__init__(classifier)
        self.layout, self.positions = layout, reading_order(layout.spans)
        self.token_features = token_features(layout, encoding)
        self._tokenizer, self._tensors = classifier.tokenizer, encoding.tensors
        # In a pair, the masks of one text would match those of the other.
        drops = len(layout.texts) > 1 and classifier.options.hide is None
        self.hidden_id = None if drops else classifier.hidden_id
        """The token that takes a hidden feature's place, or None where hidden features are dropped."""
        self._stays = np.full(len(self.token_features), self.hidden_id is not None)
        """Which tokens are replaced when hidden, and not dropped."""
        if self.hidden_id not in (None, self._tokenizer.mask_token_id):
            self._stays[1:] = np.diff(self.token_features) != 0  # one stand-in a feature
        fixed, ends = self.token_features < 0, self._tensors["input_ids"] == self._tokenizer.eos_token_id
        self.can_pad = "attention_mask" in self._tensors and bool(fixed.any() and fixed[ends].all())

    def groups(self, masks: Masks) -> Iterator[tuple[Indices, int]]:
        """Equal lengths need no padding, which some models would notice."""
        kept = self._kept(masks)
        lengths = (kept | self._stays).sum(1)
        # BART and T5 want as many end tokens in every row, and a text can spell one out.
        endings = kept[:, self._tensors["input_ids"] == self._tokenizer.eos_token_id].sum(1)
        shapes = lengths * (kept.shape[1] + 1) + endings
        for shape in np.unique(shapes):
            rows = np.flatnonzero(shapes == shape)
            yield rows, max(int(lengths[rows[0]]), 1)

    def inputs(self, masks: Masks, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
        kept = self._kept(masks)
        present = kept | self._stays
        batch = {name: np.tile(row, (len(kept), 1)) for name, row in self._tensors.items()}
        if not present.any():
            batch = {name: rows[:, :1].copy() for name, rows in batch.items()}
            batch["input_ids"][:] = self._lone_id()
            return self.classifier.arguments(batch, device)
        batch["input_ids"][~kept] = self.hidden_id or 0
        lengths = present.sum(1, keepdims=True)
        filled = np.arange(lengths.max()) < lengths
        for name, rows in batch.items():
            padding = self._tokenizer.pad_token_id if name == "input_ids" else 0
            batch[name] = np.full(filled.shape, padding or 0, np.intp)
            batch[name][filled] = rows[present]
        return self.classifier.arguments(batch, device)

    def present(self, masks: Masks) -> Masks | None:
        return None if self._stays.all() else self._kept(masks) | self._stays

    @cached_property
    def fingerprint(self) -> bytes:
        return digest(repr(self.layout), self._tensors["input_ids"])

    def keys(self, masks: Masks) -> list[bytes]:
        if self._stays.all():
            return super().keys(masks)
        kept = self._kept(masks)
        tokens = np.stack(list(self._tensors.values()), axis=1)
        hidden = tokens.copy()
        hidden[:, list(self._tensors).index("input_ids")] = self.hidden_id or 0
        return [digest(np.where(row[:, None], tokens, hidden)[row | self._stays]) for row in kept]

    def score(self, inputs: list[Any]) -> Floats:
        """Raw outputs on other texts or pairs, whole."""
        return _Whole(self.classifier, inputs).outputs(np.eye(len(inputs), dtype=bool), lambda *_: None)

    def _kept(self, masks: Masks) -> Masks:
        return masks[:, self.token_features] | (self.token_features < 0)

    def _lone_id(self) -> int:
        for holder in (self._tokenizer, self.classifier.config):
            for role in ("bos", "eos", "pad", "unk"):
                if isinstance(token := getattr(holder, f"{role}_token_id", None), int) and token >= 0:
                    return token
        raise ValueError("the tokenizer has no special token to stand for an empty text: give hide= a token")


class _Whole(ModuleInput):
    """Some texts, of which each mask picks one."""

    classifier: TokenClassifier

    def __init__(self, classifier: TokenClassifier, inputs: list[Any]) -> None:
        self.classifier, self.module = classifier, classifier.module
        self._encoded = [classifier.encode(x if isinstance(x, tuple) else (x,)).tensors for x in inputs]

    def groups(self, masks: Masks) -> Iterator[tuple[Indices, int]]:
        end = self.classifier.tokenizer.eos_token_id
        shapes = np.array([(len(t["input_ids"]), (t["input_ids"] == end).sum()) for t in self._encoded])
        for shape in np.unique(shapes, axis=0):
            yield np.flatnonzero((shapes == shape).all(1)), max(int(shape[0]), 1)

    def inputs(self, masks: Masks, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
        picked = [self._encoded[index] for index in masks.argmax(1)]
        return self.classifier.arguments(
            {name: np.stack([t[name] for t in picked]) for name in picked[0]}, device
        )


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
