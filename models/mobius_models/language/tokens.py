"""From a filled prompt to token ids, in the model's chat template where it has one."""

import re
from copy import deepcopy
from threading import Lock
from typing import Any

from mobius_models.language.prompt import interrupt

Tokens = tuple[int, ...]

_CUT = "\ufdd0"
"""A Unicode noncharacter. The pieces on either side of it are tokenised apart."""


class PromptTokenizer:
    def __init__(self, tokenizer: Any, causal: bool) -> None:
        # A copy, since a fast tokenizer keeps the truncation and padding of its last call.
        self._tokenizer, self._lock, self._causal = deepcopy(tokenizer), Lock(), causal
        self.chats = bool(getattr(tokenizer, "chat_template", None))
        markup = {*tokenizer.all_special_tokens} | {
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special or (token.content[:1] == "<" and token.content in str(tokenizer.chat_template))
        }
        self._markup = re.compile("|".join(re.escape(token) for token in markup if len(token) > 1) or "(?!)")
        framed = self._tokenizer("a", return_special_tokens_mask=True)
        ids, special = framed["input_ids"], framed["special_tokens_mask"]
        self.opening: Tokens = tuple(ids[: special.index(0)])
        """What the tokenizer puts before any text."""
        self._closing = () if causal else tuple(ids[len(ids) - special[::-1].index(0) :])

    def escape(self, text: str) -> str:
        return interrupt(self._markup, _CUT, text)

    def prompt(self, message: str) -> Tokens:
        if self.chats:
            chat = self._tokenizer.apply_chat_template(
                [{"role": "user", "content": message}],
                add_generation_prompt=True,
                tokenize=False,
                enable_thinking=False,  # a reasoning model's next token would otherwise open its thoughts
            )
            return self._encode(chat)
        tokens = self.opening + self._encode(message) + self._closing
        start = self._tokenizer.bos_token_id
        return tokens or (self._tokenizer.eos_token_id if start is None else start,)

    def reply(self, text: str) -> Tokens | None:
        """The tokens with which the model would write this next, or None if it has none for some of it."""
        text = self.escape(text)
        # On its own, SentencePiece would give the text a leading space.
        line = self._encode("\n") if self._causal else ()
        after = self._encode("\n" + text) if line else ()
        tokens = after[len(line) :] if line and after[: len(line)] == line else self._encode(text)
        return None if self._tokenizer.unk_token_id in tokens else tokens

    def decode(self, tokens: Tokens) -> str:
        with self._lock:
            return str(self._tokenizer.decode(tokens, skip_special_tokens=True))

    def _encode(self, text: str) -> Tokens:
        with self._lock:
            pieces = self._tokenizer(text.split(_CUT), add_special_tokens=False, verbose=False)["input_ids"]
        return tuple(token for piece in pieces for token in piece)
