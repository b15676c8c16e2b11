"""What a plugin implements to offer LLMs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from cbmbench.llm.request import Request


@dataclass(frozen=True, kw_only=True)
class Completion:
    """An answer that arrived. Cached and reasoning tokens are parts of the two totals, not additions."""

    text: str
    input_tokens: int
    output_tokens: int
    cached_input_tokens: int = 0
    reasoning_tokens: int = 0
    finish: Literal["stop", "length", "refusal"] = "stop"
    served_by: str | None = None


class TransportError(Exception):
    """No answer with its usage arrived.

    `maybe_billed` is false only if the server certainly did no work. `retry` says whether the same request
    may yet succeed, and `stop_run` that no other can: a wrong key, an empty balance.
    """

    def __init__(
        self,
        message: str,
        *,
        maybe_billed: bool = True,
        retry: bool = True,
        retry_after: float | None = None,
        stop_run: bool = False,
    ) -> None:
        super().__init__(message)
        self.maybe_billed = maybe_billed
        self.retry = retry and not stop_run
        self.retry_after = retry_after
        self.stop_run = stop_run


class Provider(ABC):
    """Sends one request at a time, from many threads. The harness caches, retries, prices and limits."""

    price_id: ClassVar[str | None] = None  # the provider's id in genai-prices
    endpoint: str | None = None  # part of every cache key, and stored with results

    def __init__(self, model: str, base_url: str | None = None) -> None:
        self.model = model

    def check(self) -> None:  # noqa: B027
        """Raise `InputError` if a key or a setting is missing. Must not call the service."""

    @abstractmethod
    def complete(self, request: Request, seed: int) -> Completion:
        """Make exactly one attempt; raise `TransportError` if it fails."""
