"""Requests to an OpenAI-compatible server, through the official client."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

lazy import openai

IN_FLIGHT = 8
RETRIES = 4
TIMEOUT_SECONDS = 120.0

Reply = dict[str, Any]


class Server:
    """The key is read from the environment, and only the client holds it."""

    def __init__(self, base_url: str, model: str) -> None:
        parts = urlsplit(base_url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError('base_url must be an http or https address, such as "http://localhost:8080/v1"')
        if "@" in parts.netloc or parts.query:
            raise ValueError("base_url must hold no password or query: put the key in OPENAI_API_KEY")
        self.base_url, self.model = base_url, model

    def __getstate__(self) -> dict[str, Any]:
        return {"base_url": self.base_url, "model": self.model}

    @cached_property
    def _client(self) -> Any:
        try:
            return openai.OpenAI(
                base_url=self.base_url,
                api_key=_key() or "none",  # a local server needs none, but the client insists
                max_retries=RETRIES,
                timeout=TIMEOUT_SECONDS,
            )
        except ImportError as error:
            raise ImportError(
                'base_url needs the openai client: pip install "mobius-explainer[openai]"'
            ) from error

    def complete(self, messages: list[dict[str, str]], **settings: Any) -> Reply:
        completions = self._client.chat.completions.with_raw_response
        try:
            body = completions.create(model=self.model, messages=messages, temperature=0, **settings).text
        except openai.OpenAIError as error:
            problem = f"{error} {error.__cause__ or ''}".strip()
        else:
            try:
                reply: Reply = json.loads(body)
                reply["choices"][0]
                return reply
            except ValueError, LookupError, TypeError:
                problem = f"its reply is not a chat completion: {body}"
        # A server may quote the key, so the client's exception is not chained to this one.
        problem = problem.replace(_key(), "[key]") if _key() else problem
        raise OSError(f"the call to {self.model!r} at {self.base_url} failed: {problem:.400}")


def _key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()


def call_each[T, R](call: Callable[[T], R], items: Sequence[T], report: Callable[[int, R], object]) -> None:
    """Call with a few in flight, and report each result with its index.

    After an error or Ctrl-C no call starts, and those in flight, which are paid for, are still reported.
    """
    waiting = enumerate(items)
    running: dict[Future[R], int] = {}
    pool = ThreadPoolExecutor(IN_FLIGHT)
    try:
        while True:
            for index, item in islice(waiting, IN_FLIGHT - len(running)):
                running[pool.submit(call, item)] = index
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                report(running[future], future.result())
                del running[future]
    finally:
        try:
            pool.shutdown()
        finally:  # a second Ctrl-C ends the wait
            for future, index in running.items():
                if future.done() and not future.exception():
                    report(index, future.result())
