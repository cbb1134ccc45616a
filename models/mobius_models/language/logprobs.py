"""Read labels and answers from the log-probabilities in a server's reply."""

import numpy as np

from mobius_models.arrays import Floats, Masks
from mobius_models.language.server import Reply

UNLISTED = -9999.0
"""What OpenAI's API gives in place of a log-probability that it does not know."""
ROUNDING = 1e-4
"""Less probability than this, left over from the listed tokens, may be only their rounding."""


def listed_tokens(reply: Reply) -> dict[str, float]:
    """The log-probabilities of the likeliest first tokens."""
    steps = (reply["choices"][0].get("logprobs") or {}).get("content") or [{}]
    listed: dict[str, float] = {}
    for entry in steps[0].get("top_logprobs") or ():
        if (logprob := entry.get("logprob")) is not None and logprob > UNLISTED:
            listed[entry["token"]] = np.logaddexp(listed.get(entry["token"], -np.inf), logprob)
    if not listed:
        raise ValueError(
            "the server gave no log-probabilities, and a label's odds are read from them: use a server and "
            "a model that support top_logprobs, or leave out base_url to run the model here"
        )
    return listed


def label_scores(listed: dict[str, float], spellings: list[list[str]]) -> tuple[Floats, Masks]:
    """Each label's log-probability, and whether it was found. That of one not found is an upper bound.

    A spelling of several tokens counts as its first one.
    """
    whole = {spelling for label in spellings for spelling in label}

    def first_token(spelling: str) -> str | None:
        starts = (spelling[:end] for end in range(len(spelling) - 1, 0, -1))
        # One letter starts too many other replies, and "no" is not the start of "not sure".
        starts = (start for start in starts if len(start.strip().encode()) > 1 and start not in whole)
        return next((token for token in (spelling, *starts) if token in listed), None)

    firsts = [{token for token in map(first_token, label) if token} for label in spellings]
    shared = {token for label in firsts for token in label if sum(token in other for other in firsts) > 1}
    if (best := max(listed, key=listed.__getitem__)) in shared:
        raise ValueError(
            f"two labels start with the token {best!r} and cannot be told apart, since a server scores only "
            "the first token: choose labels that start differently"
        )
    left_over = 1 - np.exp(list(listed.values())).sum()
    bound = min(*listed.values(), np.log(max(left_over, ROUNDING)))
    scores = [
        np.logaddexp.reduce([listed[token] for token in sorted(label - shared or label)] or [bound])
        for label in firsts
    ]
    return np.array(scores), np.array([bool(label - shared) for label in firsts])


def answer_score(reply: Reply, answer: str) -> tuple[float, float]:
    """The log-probability of the answer that ends the prompt, and its tokens' least lead over a rival.

    vLLM's `prompt_logprobs` has, for each token of the prompt, that token and then its likeliest rivals.
    """
    text, total, lead = "", 0.0, np.inf
    for step in reversed(reply.get("prompt_logprobs") or ()):
        if not step:
            break
        own, *rivals = step.values()
        text, total = own["decoded_token"] + text, total + own["logprob"]
        lead = min(lead, own["logprob"] - max((rival["logprob"] for rival in rivals), default=UNLISTED))
        if text.strip() == answer:
            return total, lead
    raise ValueError(
        "the server gave no log-probabilities for the answer: answer= needs one that gives prompt_logprobs, "
        "as vLLM does. Or leave out base_url to run the model here"
    )
