"""What a method asks of an LLM and gets back, and what a plugin implements to offer LLMs."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

Range = tuple[int, int]


@dataclass(frozen=True)
class Request:
    """One chat request.

    `examples` are earlier (user, assistant) turns. With a JSON `schema`, the answer comes back parsed.
    `choices` are the only answers that the local LLM can give; a hosted one must be told in the prompt.
    Above temperature 0, requests that differ in `sample` or in the cell's seed get independent answers.
    """

    prompt: str
    system: str = ""
    examples: Sequence[tuple[str, str]] = ()
    schema: dict[str, Any] | None = None
    choices: Sequence[str] = ()
    temperature: float = 0.0
    max_tokens: int = 256
    sample: int = 0

    def messages(self, system_role: bool = True) -> list[dict[str, str]]:
        """Without a `system_role`, the system text starts the first user message."""
        turns = []
        for question, answer in self.examples:
            turns += [("user", question), ("assistant", answer)]
        turns.append(("user", self.prompt))
        if self.system:
            turns[:1] = (
                [("system", self.system), turns[0]] if system_role else [("user", f"{self.system}\n\n{turns[0][1]}")]
            )
        return [{"role": role, "content": content} for role, content in turns]


@dataclass(frozen=True)
class Answer:
    """`text` is the final answer, without the model's thinking, and `data` its JSON if the request has a schema.

    `usable` is false if it was `refused` or not accepted, or if every attempt was empty, cut off or outside the schema.
    """

    text: str
    data: Any = None
    usable: bool = True
    refused: bool = False


def full_text(request: Request) -> str:
    return "\n".join(message["content"] for message in request.messages())


def portable_schema(schema: Any) -> Any:
    """Drop the string limits that steer the local LLM: hosted APIs reject them, and they are no error."""
    if isinstance(schema, list):
        return [portable_schema(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    dropped = ("minLength", "maxLength", "pattern") if schema.get("type") == "string" else ()
    return {key: portable_schema(value) for key, value in schema.items() if key not in dropped}


def schema_instruction(request: Request) -> str:
    """For servers that enforce no schema."""
    if request.schema is None:
        return ""
    return f"\n\nReply with JSON alone, valid under this schema: {json.dumps(portable_schema(request.schema))}"


@dataclass(frozen=True, kw_only=True)
class Work:
    """One step's use of one model. Get it from `context.llm.estimate` or `context.annotator.estimate`."""

    step: str
    model: str
    calls: Range
    judgements: Range
    input_tokens: Range
    output_tokens: Range
    unshared_tokens: int = 0  # for a local LLM: of the distinct requests, where each start that they share counts once
    thinking_tokens: int = 0  # the part of the most output tokens that allows for thinking
    keys: tuple[str, ...] = field(default=(), repr=False)  # of its answers in the cache; cells share equal work

    def times(self, least: int, most: int) -> "Work":
        def scaled(pair: Range) -> Range:
            return pair[0] * least, pair[1] * most

        return replace(
            self,
            calls=scaled(self.calls),
            judgements=scaled(self.judgements),
            input_tokens=scaled(self.input_tokens),
            output_tokens=scaled(self.output_tokens),
            thinking_tokens=self.thinking_tokens * most,
        )


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """`Estimate()` says that a method calls no LLM.

    `n_concepts` sizes the judge's work, and `bank_labels` is the most that `bank_labels` asks for one text.
    """

    fit: Sequence[Work] = ()
    predict: Sequence[Work] = ()
    bank_labels: Sequence[Work] = ()
    n_concepts: Range | None = None


@dataclass(frozen=True, kw_only=True)
class Completion:
    """An answer that arrived. Cached and reasoning tokens are parts of the two totals, not additions.

    Without `has_usage`, the totals are the provider's own estimates, and the cost is booked as unconfirmed.
    """

    text: str
    input_tokens: int
    output_tokens: int
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    has_usage: bool = True
    finish: Literal["stop", "length", "refusal"] = "stop"
    served_by: str | None = None
    service_tier: str | None = None  # as the reply states it


class TransportError(Exception):
    """No answer arrived.

    `maybe_billed` is false only if the server certainly did no work. `retry` says whether the same request
    may yet succeed, and `stop_run` that no other can: a wrong key, an empty balance. `billed` is the
    usage of a failed attempt, if the server reported it. If the `model_is_gone`, other models may still answer.
    """

    def __init__(
        self,
        message: str,
        *,
        maybe_billed: bool = True,
        retry: bool = True,
        retry_after: float | None = None,
        stop_run: bool = False,
        billed: Completion | None = None,
        model_is_gone: bool = False,
    ) -> None:
        super().__init__(message)
        self.maybe_billed = maybe_billed
        self.retry = retry and not stop_run
        self.retry_after = retry_after
        self.stop_run = stop_run
        self.billed = billed
        self.model_is_gone = model_is_gone


class Provider(ABC):
    """Sends one request at a time, from many threads. The harness caches, retries, prices and limits."""

    price_id: ClassVar[str | None] = None  # the provider's id in genai-prices
    endpoint: str | None = None  # part of every cache key, and stored with results
    reasoning_effort: str | None = None  # set by the harness, from --reasoning-effort
    service_tier: str | None = None  # likewise, from --service-tier

    def __init__(self, model: str, base_url: str | None = None) -> None:
        self.model = model

    def check(self) -> None:  # noqa: B027
        """Raise `InputError` if a key or a setting is missing. Must not call the service."""

    @abstractmethod
    def complete(self, request: Request, seed: int) -> Completion:
        """Make exactly one attempt; raise `TransportError` if it fails."""
