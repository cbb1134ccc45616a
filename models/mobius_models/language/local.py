"""A prompt to a Hugging Face causal or encoder-decoder model."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy, deepcopy
from itertools import takewhile
from os import PathLike, fspath
from typing import Any

import numpy as np
import torch
import transformers

from mobius_models.arrays import Floats, Indices
from mobius_models.classifier import AfterBatch, MaskedInput, Options
from mobius_models.hub import load_config, load_model, load_preprocessor
from mobius_models.language.asking import ANSWER_TOKENS, PromptedClassifier, PromptedInput, answer_outputs
from mobius_models.language.prompt import Prompt, spell
from mobius_models.language.scoring import CausalScorer, Scorer, Seq2SeqScorer, starts_with
from mobius_models.language.tokens import PromptTokenizer, Tokens
from mobius_models.modules import ModuleClassifier, placement
from mobius_models.running.runner import HALF, WORTH_SHORTCUTS
from mobius_models.running.shortcuts import Plan, Prepared, Shortcuts, onednn_multiplies_faster
from mobius_models.running.state import is_costly
from mobius_models.scales import ZERO

MAX_TOKENS = 8192
"""For a model whose positions have no limit, such as T5."""
PADDING = 0.1
"""The most that a prompt is padded by, as a share of its length."""


def load(model: Any, tokenizer: Any, options: Options) -> tuple[Any, Any]:
    """The model and tokenizer of a name, a pipeline or a model."""
    if isinstance(model, str | PathLike):
        name = fspath(model)
        config = load_config(name, options)
        saved_as = " ".join(config.architectures or ())
        if "Classification" in saved_as or "MaskedLM" in saved_as:
            raise ValueError(f"prompt= needs a model that generates text; {name!r} is a {saved_as}")
        auto = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        model, missing = load_model(auto, name, options)
        if missing:
            raise ValueError(f"prompt= needs a model that generates text; {name!r} lacks {min(missing)}")
    elif isinstance(model, transformers.Pipeline):
        model, tokenizer = model.model, model.tokenizer
    if not (hasattr(model, "can_generate") and model.can_generate()):
        raise TypeError(
            "prompt= needs a Hugging Face model that generates text, its pipeline or its name; "
            f"got a {type(model).__name__}"
        )
    if tokenizer is None and model.name_or_path:
        tokenizer = load_preprocessor(model.name_or_path, False, options)
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise TypeError("the model needs its tokenizer, as in MobiusExplainer(model, tokenizer, prompt=...)")
    return model, tokenizer


class LocalClassifier(PromptedClassifier, ModuleClassifier):
    module: Any

    def __init__(
        self, module: Any, tokenizer: Any, prompt: Prompt, labels: Sequence[str] | None, options: Options
    ) -> None:
        ModuleClassifier.__init__(self, module, options)
        PromptedClassifier.__init__(self, prompt, labels, options)
        self._given = module
        if self.runner.dtype != self.runner.own_dtype:  # half precision would make terms of its rounding
            self.module = deepcopy(module).float()
        self._prepared: Prepared = {}
        self._costly = is_costly(module, WORTH_SHORTCUTS)
        self.causal = not self.config.is_encoder_decoder
        self.tokenizer = PromptTokenizer(tokenizer, self.causal)
        self.limit = getattr(self.config.get_text_config(), "max_position_embeddings", None) or MAX_TOKENS
        self.spellings = spell(labels or (), self.tokenizer.reply)

    def mask(self, x: Any, features: Any) -> LocalInput:
        with self.calling():  # the user may have changed the weights since they were copied
            self._prepared.clear()
            if self.module is not self._given:
                self.module.load_state_dict(self._given.state_dict())
        return LocalInput(self, x, features)

    def shortcuts(self, rounded: bool) -> AbstractContextManager[Any]:
        """Cheaper linear layers, where the processor has them."""
        if self.runner.device.type != "cpu":
            return self.runner.precision(tf32=rounded)
        plan = Plan(onednn=onednn_multiplies_faster(packed=False))
        pays = self._costly and (plan.onednn or rounded)
        return Shortcuts(plan, self._prepared, rounded) if pays else nullcontext()

    def tokens(self, text: Any) -> Tokens:
        return self.tokenizer.prompt(self.prompt.fill(text, self.tokenizer.escape))

    def scorer(self, replies: Sequence[Tokens]) -> Scorer:
        if not self.causal:
            return Seq2SeqScorer(self.module, replies, self._decoder_start())
        # A token at the edge of the text can merge with it, so the start is what unlike texts all leave.
        columns = zip(*(self.tokens((text, text)) for text in ("", "a", "Z", "1", ".")), strict=False)
        start = tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
        with self.calling(), self.runner.precision():
            return CausalScorer(self.module, replies, start)

    def generate(self, prompt: Tokens) -> Tokens:
        """The greedy reply, without its end token."""
        ids = torch.tensor([prompt], device=placement(self.module)[0])
        start = prompt if self.causal else self._decoder_start()
        ends = np.ravel(self.module.generation_config.eos_token_id).tolist()
        settings = {} if self.causal else {"decoder_input_ids": ids.new_tensor([start])}
        with self.calling():
            written = self.module.generate(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=min(ANSWER_TOKENS, self.limit - len(start)),
                pad_token_id=ends[0],
                do_sample=False,
                num_beams=1,
                repetition_penalty=1.0,
                no_repeat_ngram_size=0,
                min_length=0,
                **settings,
            )
        return tuple(takewhile(lambda token: token not in ends, written[0, len(start) :].tolist()))

    def check_length(self, prompt: Tokens, reply: int) -> None:
        if max(len(prompt) + reply * self.causal, reply) > self.limit:
            raise ValueError(
                f"the prompt has {len(prompt):,} tokens with this text and the reply {reply:,}, but "
                f"{self.name} reads at most {self.limit:,}: shorten the text"
            )

    def _decoder_start(self) -> Tokens:
        return (self.module.generation_config.decoder_start_token_id, *self.tokenizer.opening)


class LocalInput(PromptedInput):
    _rounded = False

    def __init__(self, classifier: LocalClassifier, x: Any, features: Any) -> None:
        super().__init__(classifier, x, features)
        self.classifier, self.module = classifier, classifier.module
        prompt = classifier.tokens(self.whole)
        self._spellings = [[self._answer_tokens(prompt)]] if classifier.answer else classifier.spellings
        replies = [spelling for label in self._spellings for spelling in label]
        self._longest = max(map(len, replies))
        classifier.check_length(prompt, self._longest)
        self._scorer = classifier.scorer(replies)

    def _answer_tokens(self, prompt: Tokens) -> Tokens:
        classifier, tokenizer, answer = self.classifier, self.classifier.tokenizer, self.classifier.answer
        if not isinstance(answer, str):
            classifier.check_length(prompt, 1)
            written = classifier.generate(prompt)
            self.explain_answer(tokenizer.decode(written), cut_short=len(written) == ANSWER_TOKENS)
            return written
        self.explain_answer(answer)
        runs_on = classifier.causal and not tokenizer.chats and not self.prompt.template[-1].isspace()
        if tokens := tokenizer.reply(" " * (runs_on and not answer[0].isspace()) + answer):
            return tokens
        raise ValueError(f"the model cannot write the answer {answer!r:.80}: its vocabulary lacks some of it")

    def rough(self) -> MaskedInput:
        runner = self.classifier.runner
        if runner.device.type not in ("cpu", "cuda") or not runner.has_rough_calls:
            return self
        twin = copy(self)
        twin._rounded = True
        return twin

    def notes(self) -> list[str]:
        dtype = self.classifier.runner.dtype
        rounding = (
            f"The model ran in {str(dtype).removeprefix('torch.')}, so small terms may be rounding noise."
        )
        return super().notes() + [rounding] * (dtype in HALF)

    def ask(self, texts: list[Any], after_batch: AfterBatch) -> Floats:
        prompts = [self.classifier.tokens(text) for text in texts]
        self.classifier.check_length(max(prompts, key=len), self._longest)
        outputs = np.empty((len(prompts), len(self.labels or ())))
        batcher = self.classifier.runner.batcher
        with self.classifier.calling():
            for group, cost in self._groups(np.array([len(prompt) for prompt in prompts])):
                for rows, result in batcher.run(group, cost, lambda r: self._read([prompts[i] for i in r])):
                    outputs[rows] = result
                    after_batch(rows, result)
        return outputs

    def _groups(self, lengths: Indices) -> Iterator[tuple[Indices, int]]:
        """Rows of about one length, shortest first, and the cost of each in tokens."""
        rows = np.argsort(lengths, kind="stable")
        while len(rows):
            longest = lengths[rows[0]] * (1 + PADDING * self._scorer.pads)
            group, rows = np.split(rows, [np.searchsorted(lengths[rows], longest, side="right")])
            yield group, int(lengths[group[-1]]) + self._longest

    def _read(self, prompts: list[Tokens]) -> Floats:
        with self.classifier.shortcuts(self._rounded):
            log_probabilities, leads = self._scorer(prompts)
        if self.answer is not None:
            return answer_outputs(log_probabilities[:, 0], leads[:, 0])
        alone = _without_longer(log_probabilities, self._scorer.replies)
        return np.logaddexp.reduceat(alone, np.cumsum([0, *map(len, self._spellings[:-1])]), axis=1)


def _without_longer(log_probabilities: Floats, replies: Sequence[Tokens]) -> Floats:
    """Take from each reply's probability that of the replies that start with it, as 10 does with 1."""
    alone = log_probabilities.copy()
    for short in sorted(range(len(replies)), key=lambda index: -len(replies[index])):
        if longer := [
            i for i, reply in enumerate(replies) if i != short and starts_with(reply, replies[short])
        ]:
            share = np.exp(alone[:, longer] - alone[:, [short]]).sum(1)
            alone[:, short] += np.log(np.maximum(1 - share, ZERO))
    return alone
