"""The log-probability that a torch language model follows each prompt with each of some replies."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers.cache_utils import DynamicCache, LinearAttentionCacheLayerMixin
from transformers.modeling_outputs import BaseModelOutput

from mobius_models.arrays import Floats
from mobius_models.language.tokens import Tokens
from mobius_models.modules import placement

STEMS_AT_ONCE = 8
"""Each needs a copy of the prompts' keys and values."""


class Scores(NamedTuple):
    """Each is (prompts, replies)."""

    log_probabilities: Floats
    leads: Floats
    """The least lead of a reply's token over its best rival: positive where greedy decoding writes it."""


class Scorer(ABC):
    """A stem is a reply less its last token. One pass over a stem scores every reply that branches off it."""

    pads = True
    """Whether prompts of different lengths can share a batch."""

    def __init__(self, module: Any, replies: Sequence[Tokens]) -> None:
        self.module, self.replies = module, replies
        self.stems: list[Tokens] = []
        for reply in sorted(replies, key=len, reverse=True):
            if not any(starts_with(stem, reply[:-1]) for stem in self.stems):
                self.stems.append(reply[:-1])
        self._stem_of = [
            [starts_with(stem, reply[:-1]) for stem in self.stems].index(True) for reply in replies
        ]

    @abstractmethod
    def logits(self, prompts: Sequence[Tokens]) -> Iterator[torch.Tensor]:
        """For each stem, (prompts, at least its length + 1, vocabulary): the logits before and along it."""

    def __call__(self, prompts: Sequence[Tokens]) -> Scores:
        scores = np.empty((2, len(prompts), len(self.replies)))
        for stem, logits in enumerate(self.logits(prompts)):
            logits = logits[:, : len(self.stems[stem]) + 1].float()
            best = logits.topk(2)
            # The rest are summed apart from the best, so that 1 - p keeps its digits where p is near 1.
            rest = (logits - best.values[..., :1]).exp_().scatter_(-1, best.indices[..., :1], 0).sum(-1)
            first, second = best.values.cpu().double().numpy().transpose(2, 0, 1)
            totals = np.log1p(rest.cpu().double().numpy())
            for column in np.flatnonzero(np.equal(self._stem_of, stem)).tolist():
                reply, steps = list(self.replies[column]), list(range(len(self.replies[column])))
                behind = logits[:, steps, reply].cpu().double().numpy() - first[:, steps]
                scores[0, :, column] = (behind - totals[:, steps]).sum(1)
                scores[1, :, column] = np.where(behind < 0, behind, (first - second)[:, steps]).min(1)
        return Scores(*scores)

    def padded(self, rows: Sequence[Tokens]) -> torch.Tensor:
        """On the right, where the tokens before cannot see it, so any id will do."""
        width = max(map(len, rows))
        return torch.tensor([row + row[-1:] * (width - len(row)) for row in rows]).to(
            placement(self.module)[0]
        )


class CausalScorer(Scorer):
    def __init__(self, module: Any, replies: Sequence[Tokens], start: Tokens) -> None:
        """`start` is the fixed start of the prompts. The model reads it once."""
        super().__init__(module, replies)
        first = start or (0,)
        self._start_cache = cache = self._run([first], None, keep=True).get("cache")
        # Only attention's keys and values are sure to be taken up again exactly; a recurrent state is not.
        caches = (
            isinstance(cache, DynamicCache)
            and not any(isinstance(layer, LinearAttentionCacheLayerMixin) for layer in cache.layers)
            and cache.get_seq_length() == len(first)
        )
        self._start = start if caches else ()
        self.pads = not caches or len(self.stems) == 1

    def logits(self, prompts: Sequence[Tokens]) -> Iterator[torch.Tensor]:
        cache, done = self._cached_start(prompts)
        rows = [prompt[done:] for prompt in prompts]
        if self.pads:
            for stem in self.stems:
                ends = [len(row) - 1 for row in rows]
                yield self._run([row + stem for row in rows], cache, ends, len(stem) + 1).logits
            return
        if len(rows[0]) > 1:
            cache = self._run([row[:-1] for row in rows], cache, keep=True).cache
        for stems in batched(self.stems, STEMS_AT_ONCE, strict=False):
            branches = [row[-1:] + stem for stem in stems for row in rows]
            copies = _select(cache, list(range(len(rows))) * len(stems))
            reply = self._run(branches, copies, [0] * len(branches), len(stems[0]) + 1)
            yield from reply.logits.split(len(rows))

    def _cached_start(self, prompts: Sequence[Tokens]) -> tuple[Any, int]:
        start = self._start
        if not start or not all(starts_with(prompt[:-1], start) for prompt in prompts):
            return None, 0
        return _select(self._start_cache, [0] * len(prompts)), len(start)

    def _run(
        self, rows: list[Tokens], cache: Any, firsts: Sequence[int] = (0,), count: int = 1, keep: bool = False
    ) -> Any:
        """Logits only at `count` places from each row's own first. `logits_to_keep` is one for all rows."""
        # From the end, since prompt tuning puts tokens of its own first.
        places = torch.tensor(firsts)[:, None] + torch.arange(count) - max(map(len, rows))

        def narrow(states: torch.Tensor) -> torch.Tensor:
            return states if states.shape[1] == count else states[torch.arange(len(rows))[:, None], places]

        ids, past = self.padded(rows), {} if cache is None else {"cache": cache}
        mask = ids.new_ones(len(ids), ids.shape[1] + (0 if cache is None else cache.get_seq_length()))
        with self.module.get_output_embeddings().register_forward_pre_hook(lambda _, given: narrow(given[0])):
            reply = self.module(input_ids=ids, attention_mask=mask, use_cache=keep or bool(past), **past)
        reply.logits = narrow(reply.logits)  # a model may use its head's weights without calling it
        return reply


class Seq2SeqScorer(Scorer):
    def __init__(self, module: Any, replies: Sequence[Tokens], start: Tokens) -> None:
        """`start` is what the decoder reads before any reply."""
        super().__init__(module, replies)
        self._start = start

    def logits(self, prompts: Sequence[Tokens]) -> Iterator[torch.Tensor]:
        ids = self.padded(prompts)
        present = torch.arange(ids.shape[1]) < torch.tensor([len(prompt) for prompt in prompts])[:, None]
        mask = present.to(ids)
        states = self.module.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
        for stem in self.stems:
            yield self.module(
                encoder_outputs=BaseModelOutput(last_hidden_state=states),
                attention_mask=mask,
                decoder_input_ids=self.padded([self._start + stem] * len(ids)),
                use_cache=False,
            ).logits[:, len(self._start) - 1 :]


def starts_with(tokens: Tokens, start: Tokens) -> bool:
    return tokens[: len(start)] == start


def _select(cache: Any, rows: list[int]) -> Any:
    """A cache of those rows. The model adds to the one that it is given, so the original is kept apart."""
    if cache is not None:
        cache = deepcopy(cache)
        cache.reorder_cache(torch.tensor(rows))
    return cache
