"""Read what a chat API sends back, whatever its status line claims."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from cbmbench.api.llm import Completion, Request, TransportError
from cbmbench.models.tokens import input_range, most_tokens

_NO_BALANCE = re.compile(r"credit_balance_exhausted|billing_|usage_limit_exceeded|spend_limit_exceeded|Arrearage")
_TOO_LONG = re.compile(r"context.(length|size|window)|too long|range of input length", re.IGNORECASE)
_MODERATION = re.compile(
    r"content.?(filter|policy|management)|Content Exists Risk|data.?inspection.?failed|inappropriate content"
    r"|moderation|flagged|invalid_prompt",
    re.IGNORECASE,
)
_OUT_OF_ROOM = re.compile(r"could not finish the message|output limit was reached", re.IGNORECASE)
_NO_SYSTEM_ROLE = re.compile(
    r"system.{0,60}(not supported|unsupported|not allowed|not enabled)|(not support|unsupported).{0,60}system"
    r"|roles must alternate|only user and assistant|developer instruction is not enabled",
    re.IGNORECASE,
)
_ALIBABA_THROTTLE = re.compile(r"Allocated quota|Throttling|aliyun|alibabacloud")
_SHORTEST_SECRET = 8  # a local server's dummy key may be an everyday word


def redact(text: str, key: str) -> str:
    return text.replace(key, "[API key]") if len(key) >= _SHORTEST_SECRET else text


def read_completion(body: bytes, request: Request, key: str) -> Completion:
    try:
        reply = json.loads(body)
        choice = reply["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        text = _text_of(message.get("content")) or message.get("refusal") or ""
        text = redact(text, key).encode(errors="replace").decode()
        parts = message["content"] if isinstance(message.get("content"), list) else []
        thinking = message.get("reasoning_content") or message.get("reasoning") or ""
        refused = message.get("refusal") or reason == "content_filter" or any(part.get("refusal") for part in parts)
        completion = replace(
            _with_usage(f"{thinking}{text}", reply.get("usage") or {}, request),
            text=text,
            finish="refusal" if refused else "length" if reason == "length" else "stop",
            served_by=str(reply.get("model") or "") or None,
            service_tier=reply.get("service_tier"),
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise TransportError("The server's reply is not a chat completion.") from None
    if reason in ("error", "insufficient_system_resource"):
        raise TransportError("The server broke off its answer.", billed=completion if completion.has_usage else None)
    return completion


def _text_of(content: Any) -> str:
    """Content may be a list of parts, some of which are thinking."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") in ("text", "output_text"))
    return content or ""


def _with_usage(text: str, usage: dict[str, Any], request: Request) -> Completion:
    prompt, completion, total = (int(usage.get(f"{name}_tokens") or 0) for name in ("prompt", "completion", "total"))
    if prompt <= 0 or not (total or "completion_tokens" in usage):
        return Completion(
            text=text, input_tokens=input_range(request)[1], output_tokens=most_tokens(text), has_usage=False
        )
    details = usage.get("prompt_tokens_details") or {}
    reasoning = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
    # xAI and Gemini leave thinking out of completion_tokens.
    output = max(completion + reasoning * (reasoning > completion), total - prompt)
    return Completion(
        text=text,
        input_tokens=prompt,
        output_tokens=output,
        cached_input_tokens=int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0),
        cache_write_tokens=int(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0),
        reasoning_tokens=max(reasoning, output - completion),
    )


@dataclass(frozen=True)
class Rejection:
    """An HTTP error, free of the key."""

    status: int
    message: str
    codes: str
    retry_after: float | None

    @classmethod
    def of(cls, error: Any, key: str) -> "Rejection":
        body = error.body if isinstance(error.body, dict) else {"message": error.body or ""}
        text = " ".join(redact(str(body.get("message") or body), key).split())
        # Servers quote the ends of a wrong key, and an HTML page says nothing that the status does not.
        detail = "" if error.status_code == 401 or text.startswith("<") or not text else f": {text[:300].rstrip('.')}"
        codes = " ".join(str(body.get(field)) for field in ("type", "code", "param"))
        codes += " flagged" if "flagged_input" in str(body.get("metadata")) else ""
        return cls(
            error.status_code,
            f"HTTP {error.status_code}{detail}.",
            codes,
            _retry_after(error.response.headers),
        )

    def is_about(self, *options: str) -> bool:
        return self.status in (400, 422) and any(option in self.message + self.codes for option in options)

    @property
    def is_about_system_role(self) -> bool:
        """A chat template's own error comes with any status."""
        return self.status in (400, 422, 500) and bool(_NO_SYSTEM_ROLE.search(self.message))

    def as_completion(self, request: Request) -> Completion | None:
        """Some services send as an error what others send as a refused or a cut-off answer."""
        if self.status in (400, 403, 422, 451) and _MODERATION.search(f"{self.message} {self.codes}"):
            return Completion(text=self.message, input_tokens=0, output_tokens=0, finish="refusal")
        if self.status == 400 and _OUT_OF_ROOM.search(self.message):
            return replace(_with_usage("", {}, request), output_tokens=request.max_tokens, finish="length")
        return None

    def as_error(self, key_variable: str, quota_errors_pass: bool) -> TransportError:
        def stop(advice: str) -> TransportError:
            return TransportError(f"{self.message} {advice}", maybe_billed=False, stop_run=True)

        no_quota = "insufficient_quota" in self.codes and not (
            quota_errors_pass or _ALIBABA_THROTTLE.search(self.message)
        )
        if self.status == 402 or no_quota or _NO_BALANCE.search(self.codes):
            return stop("The account has no balance left. Top it up, then run the same command again.")
        if self.status in (401, 403):
            return stop(f"The server refused the API key. Check {key_variable}.")
        if self.status == 404 or self.status < 400:
            advice = "Check the model's name and the server's address."
            return TransportError(f"{self.message} {advice}", maybe_billed=False, stop_run=True, model_is_gone=True)
        if self.status != 429 and _TOO_LONG.search(self.message + self.codes):
            advice = "Give the model's true context size with --context-window."
            return TransportError(f"{self.message} {advice}", maybe_billed=False, retry=False)
        if self.status == 429:
            return TransportError(self.message, maybe_billed=False, retry_after=self.retry_after or 0.0)
        passing = self.status in (408, 409) or self.status >= 500
        return TransportError(self.message, maybe_billed=passing, retry=passing, retry_after=self.retry_after)


def _retry_after(headers: Any) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return float(headers[header]) * unit
    with suppress(KeyError, ValueError, TypeError):
        return (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds()
    return None
