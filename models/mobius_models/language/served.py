"""A prompt to a model behind an OpenAI-compatible server."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from mobius_models.arrays import Floats
from mobius_models.classifier import AfterBatch, Options
from mobius_models.language.asking import ANSWER_TOKENS, PromptedClassifier, PromptedInput, answer_outputs
from mobius_models.language.logprobs import answer_score, label_scores, listed_tokens
from mobius_models.language.prompt import Prompt, interrupt, spell
from mobius_models.language.server import Reply, Server, call_each

TOP_TOKENS = 20
"""The most that OpenAI's API lists, and by default vLLM."""
LLAMA_CPP_TOP_TOKENS = 500

_MARKUP = re.compile(
    r"<[|｜][^<>\s]{1,40}>|</s>|<(?:s|[be]os|(?:start|end)_of_\w+)>|\[/?(?:INST|SYSTEM_PROMPT)\]"
)
"""The special tokens of the common chat templates. A server does not say which are its own."""
_ZERO_WIDTH_SPACE = "\u200b"


class ServedClassifier(PromptedClassifier):
    def __init__(
        self, name: str, base_url: str, prompt: Prompt, labels: Sequence[str] | None, options: Options
    ) -> None:
        super().__init__(prompt, labels, options)
        self.name, self.server = name, Server(base_url, name)
        self.spellings = spell(labels or (), str)
        for first, second in combinations(labels or (), 2):
            if _start(first) == _start(second):
                raise ValueError(
                    f"the labels {first!r} and {second!r} cannot be told apart by their first token, which "
                    "is all that a server scores: choose labels that start differently"
                )
        self.top_tokens: int | None = None
        """How many of the likeliest tokens to ask for, once the server has replied."""

    def mask(self, x: Any, features: Any) -> ServedInput:
        return ServedInput(self, x, features)

    def announce(self, calls: int) -> str:
        calls += self.answer is True
        where = f"{self.name} at {self.server.base_url}"
        return f"At most {calls:,} calls, not counting retries, will go to {where}."

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "base_url": self.server.base_url}


class ServedInput(PromptedInput):
    def __init__(self, classifier: ServedClassifier, x: Any, features: Any) -> None:
        super().__init__(classifier, x, features)
        self.classifier = classifier
        self._usage: list[dict[str, Any]] = []
        self._bounded: list[bool] = []
        if isinstance(classifier.answer, str):
            self.explain_answer(classifier.answer)
        elif classifier.answer:
            choice = self._complete(self.whole, max_tokens=ANSWER_TOKENS)["choices"][0]
            answer = choice["message"].get("content") or ""
            self.explain_answer(answer.strip(), cut_short=choice.get("finish_reason") == "length")

    def ask(self, texts: list[Any], after_batch: AfterBatch) -> Floats:
        outputs = np.empty((len(texts), len(self.labels or ())))

        def report(row: int, result: Floats) -> None:
            outputs[row] = result
            after_batch(np.array([row]), result[None])

        # The first call goes alone, so that an unfit server costs one call.
        alone = int(not self._bounded)
        call = self._labels if self.answer is None else self._answer
        call_each(call, texts[:alone], report)
        call_each(call, texts[alone:], lambda row, result: report(alone + row, result))
        return outputs

    def _labels(self, text: Any) -> Floats:
        classifier = self.classifier
        reply = self._complete(
            text, max_tokens=1, logprobs=True, top_logprobs=classifier.top_tokens or TOP_TOKENS
        )
        listed = listed_tokens(reply)
        if classifier.top_tokens is None:
            # Only llama.cpp sends timings. It lists any number of tokens, which leaves fewer labels out.
            classifier.top_tokens = LLAMA_CPP_TOP_TOKENS if "timings" in reply else TOP_TOKENS
            if classifier.top_tokens != TOP_TOKENS:
                return self._labels(text)
        scores, found = label_scores(listed, classifier.spellings)
        if text == self.whole and not found.any():
            raise ValueError(
                f"no label is among the {len(listed)} tokens that {classifier.name} finds likeliest, such as "
                f"{max(listed, key=listed.__getitem__)!r}: have the prompt ask for one of the labels alone"
            )
        self._bounded.append(not found.all())
        return scores

    def _answer(self, text: Any) -> Floats:
        answer = _escape(self.answer or "").strip()
        vllm = {"prompt_logprobs": 2, "continue_final_message": True, "add_generation_prompt": False}
        try:
            reply = self._complete(
                text, {"role": "assistant", "content": answer}, max_tokens=1, extra_body=vllm
            )
        except OSError as error:
            if not self._bounded:
                error.add_note("answer= needs a server that gives prompt_logprobs, as vLLM does.")
            raise
        outputs: Floats = answer_outputs(*np.array(answer_score(reply, answer))[:, None])[0]
        self._bounded.append(False)
        return outputs

    def _complete(self, text: Any, *more: dict[str, str], **settings: Any) -> Reply:
        message = {"role": "user", "content": self.prompt.fill(text, _escape)}
        reply = self.classifier.server.complete([message, *more], **settings)
        self._usage.append(reply.get("usage") or {})
        return reply

    def usage(self) -> Counter[str]:
        used = Counter(calls=len(self._usage))
        for kind in ("prompt", "completion"):
            used[f"{kind} tokens"] = sum(usage.get(f"{kind}_tokens") or 0 for usage in self._usage)
        return used

    def notes(self) -> list[str]:
        calls, prompt, completion = self.usage().values()
        tokens = f"which used {prompt:,} prompt tokens and {completion:,} completion tokens"
        notes = [
            *super().notes(),
            f"The server answered {calls:,} calls, {tokens if prompt else 'and did not count their tokens'}.",
        ]
        if bounded := sum(self._bounded):
            notes.append(
                f"In {bounded:,} of them a label was not among the tokens that the server listed, so an "
                "upper bound stands for its probability."
            )
        return notes


def _escape(text: str) -> str:
    return interrupt(_MARKUP, _ZERO_WIDTH_SPACE, text)


def _start(label: str) -> str:
    """The first word, or the first digit, since many tokenizers write numbers digit by digit."""
    word = label.split()[0]
    return word[0] if word[0].isdecimal() else word[0].upper() + word[1:]
