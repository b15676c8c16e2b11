"""Read what a chat API sends back, whatever its status line claims."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from cbmbench.api.llm import Completion, TransportError

_NO_BALANCE = re.compile(r"credit_balance_exhausted|billing_|usage_limit_exceeded|spend_limit_exceeded|Arrearage")
_TOO_LONG = re.compile(r"context.(length|size|window)|too long|range of input length", re.IGNORECASE)
_SHORTEST_SECRET = 8  # a local server's dummy key may be an everyday word


def redact(text: str, key: str) -> str:
    return text.replace(key, "[API key]") if len(key) >= _SHORTEST_SECRET else text


def read_completion(body: bytes, key: str) -> Completion:
    try:
        reply = json.loads(body)
        choice, usage = reply["choices"][0], reply["usage"]
        message, reason = choice["message"], choice.get("finish_reason")
        refused = message.get("refusal") or reason == "content_filter"
        completion = Completion(
            text=redact(message.get("content") or message.get("refusal") or "", key).encode(errors="replace").decode(),
            input_tokens=int(usage["prompt_tokens"]),
            output_tokens=int(usage["completion_tokens"]),
            cached_input_tokens=int(
                (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
                or usage.get("prompt_cache_hit_tokens")
                or 0
            ),
            reasoning_tokens=int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0),
            finish="refusal"
            if refused
            else "length"
            if reason in ("length", "insufficient_system_resource")
            else "stop",
            served_by=str(reply.get("model") or "") or None,
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        completion = None
    if completion is None or completion.input_tokens <= 0:
        raise TransportError("The server's reply is not a chat completion with its token usage.")
    return completion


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
        return cls(
            error.status_code,
            f"HTTP {error.status_code}{detail}.",
            codes,
            _retry_after(error.response.headers),
        )

    def is_about(self, *options: str) -> bool:
        return self.status in (400, 422) and any(option in self.message + self.codes for option in options)

    def as_error(self, key_variable: str, quota_errors_pass: bool) -> TransportError:
        def stop(advice: str) -> TransportError:
            return TransportError(f"{self.message} {advice}", maybe_billed=False, stop_run=True)

        no_quota = "insufficient_quota" in self.codes and not quota_errors_pass
        if self.status == 402 or no_quota or _NO_BALANCE.search(self.codes):
            return stop("The account has no balance left. Top it up, then run the same command again.")
        if self.status in (401, 403):
            return stop(f"The server refused the API key. Check {key_variable}.")
        if self.status == 404 or self.status < 400:
            return stop("Check the model's name and the server's address.")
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
