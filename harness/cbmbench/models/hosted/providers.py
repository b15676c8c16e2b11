"""Providers that speak OpenAI's chat API, each in its own dialect."""

import logging
import os
import re
import time
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from cbmbench.api.llm import Completion, Provider, Request, TransportError, portable_schema, schema_instruction
from cbmbench.errors import InputError
from cbmbench.models.hosted.replies import Rejection, read_completion
from cbmbench.models.tokens import input_range

log = logging.getLogger(__name__)

SECONDS_PER_REQUEST = 600.0
SECONDS_IN_FLEX = 900.0
SECONDS_TO_CONNECT = 10.0
# These charge for writing their prompt cache, and by default write it after the question, where it is never read.
EXPLICIT_CACHING = re.compile(r"(^|/)gpt-(5\.([6-9]|\d\d)|[6-9])")
FEWEST_CACHED_TOKENS = 1024
QWEN_HOSTS = re.compile(r".*(dashscope.*|\.maas)\.aliyuncs\.com")  # every region


class _ChatAPI(Provider):
    key_variable: ClassVar[str]
    max_tokens_field: ClassVar[str] = "max_tokens"
    json_modes: tuple[str, ...] = ("json_schema", "json_object")
    is_qwen = False  # its insufficient_quota is a throttle for the minute

    def __init__(self, model: str, base_url: str | None = None) -> None:
        super().__init__(model)
        self._refused: set[str] = set()  # options that this server turned out not to take

    def check(self) -> None:
        if not self._key:
            raise InputError(
                f"{self.key_variable} is not set. Put your API key in that environment variable, or leave "
                "out --llm to use the local model."
            )
        if not self._key.isascii() or not self._key.isprintable():
            raise InputError(f"{self.key_variable} holds characters that no API key has. Copy the key again.")

    def complete(self, request: Request, seed: int) -> Completion:
        import httpx2
        import openai

        options = self._options(request)
        deadline = time.monotonic() + self._seconds
        body = bytearray()
        try:
            with self._client.chat.completions.with_streaming_response.create(**options) as response:
                # The client's own timeout is for each read, and a server under load drips blank lines.
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise TransportError(f"No answer within {self._seconds:g} seconds.")
        except openai.APIStatusError as error:
            rejection = Rejection.of(error, self._key)
            if completion := rejection.as_completion(request):
                return completion
            # For an http address, a proxy's own refusal comes as the reply, and is no API's JSON.
            if error.status_code in (403, 407) and not isinstance(error.body, dict) and _has_proxy(str(self.endpoint)):
                raise _stopped_by_proxy(self.endpoint) from None
            raise self._rejected(rejection, options) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
            if isinstance(cause, httpx2.ProxyError):
                raise _stopped_by_proxy(self.endpoint) from None
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise TransportError(f"Cannot connect to {self.endpoint}.", maybe_billed=False) from None
            raise TransportError(f"The connection to {self.endpoint} broke ({type(cause).__name__}).") from None
        return read_completion(bytes(body), request, self._key)

    def _options(self, request: Request) -> dict[str, Any]:
        messages: list[dict[str, Any]] = request.messages(system_role="system" not in self._refused)
        messages[-1]["content"] += schema_instruction(request)
        # In extra_body, the client passes them on without its slow walk over every type annotation.
        limit = "max_completion_tokens" if "max_tokens" in self._refused else self.max_tokens_field
        body: dict[str, Any] = {limit: request.max_tokens, **self._thinking_options()}
        if "temperature" not in self._refused:
            body["temperature"] = request.temperature
        if request.schema and (modes := [mode for mode in self.json_modes if mode not in self._refused]):
            body["response_format"] = {"type": modes[0]}
            if modes[0] == "json_schema":
                schema = {"name": "answer", "strict": True, "schema": portable_schema(request.schema)}
                body["response_format"]["json_schema"] = schema
        if self.service_tier:
            body["service_tier"] = self.service_tier
        if EXPLICIT_CACHING.search(self.model) and "prompt_cache" not in self._refused:
            body["prompt_cache_options"] = {"mode": "explicit"}
            if request.examples and input_range(replace(request, prompt=""))[1] >= FEWEST_CACHED_TOKENS:
                last_fixed = messages[-3]
                part = {"type": "text", "text": last_fixed["content"], "prompt_cache_breakpoint": {"mode": "explicit"}}
                last_fixed["content"] = [part]
        return {"model": self.model, "messages": [], "extra_body": body | {"messages": messages}}

    def _thinking_options(self) -> dict[str, Any]:
        if self.is_qwen or "thinking" in self._refused:
            return {"enable_thinking": self.reasoning_effort not in (None, "none")}
        return {"reasoning_effort": self.reasoning_effort} if self.reasoning_effort else {}

    def _rejected(self, rejection: Rejection, options: dict[str, Any]) -> TransportError:
        sent = options["extra_body"]
        if "temperature" in sent and rejection.is_about("temperature"):
            if "temperature" not in self._refused:
                log.warning("%s takes no temperature, so it answers at its own.", self.model)
            self._refused.add("temperature")
        elif "response_format" in sent and rejection.is_about("response_format", "json_schema"):
            self._refused.add(sent["response_format"]["type"])
        elif (
            "max_tokens" in sent and rejection.is_about("max_completion_tokens") and not rejection.is_about("too large")
        ):
            self._refused.add("max_tokens")
        elif sent["messages"][0]["role"] == "system" and rejection.is_about_system_role:
            self._refused.add("system")
        elif "prompt_cache_options" in sent and rejection.is_about("prompt_cache"):
            self._refused.add("prompt_cache")
        elif self.service_tier and rejection.is_about("service_tier"):
            mend = f"{self.model} has no {self.service_tier} tier, so leave out --service-tier."
            return TransportError(f"{rejection.message} {mend}", maybe_billed=False, stop_run=True)
        elif "enable_thinking" not in sent and rejection.is_about("enable_thinking"):
            self._refused.add("thinking")
        elif self.reasoning_effort and rejection.is_about("reasoning_effort", "enable_thinking"):
            mend = "Give a --reasoning-effort that this model takes, or leave it out."
            return TransportError(f"{rejection.message} {mend}", maybe_billed=False, stop_run=True)
        else:
            return rejection.as_error(self.key_variable, self.is_qwen)
        return TransportError(rejection.message, maybe_billed=False, retry_after=0.0)

    @property
    def _seconds(self) -> float:
        return SECONDS_IN_FLEX if self.service_tier == "flex" else SECONDS_PER_REQUEST

    @property
    def _key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    @cached_property
    def _client(self) -> Any:
        import httpx2
        import openai

        headers: dict[str, Any] = {}
        if not isinstance(self, OpenAI):
            # Left to itself, the client sends what the environment holds for OpenAI to any server it is given.
            custom = [
                line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            ]
            headers = dict.fromkeys(filter(None, ["OpenAI-Organization", "OpenAI-Project", *custom]), openai.omit)
            headers = {name: omit for name, omit in headers.items() if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {self._key or 'none'}"
        # With a transport of its own, the client leaves the environment's proxies alone.
        direct: dict[str, Any] = (
            {"transport": httpx2.HTTPTransport(limits=openai.DEFAULT_CONNECTION_LIMITS)}
            if _is_loopback(str(self.endpoint))
            else {}
        )
        return openai.OpenAI(
            api_key=self._key or "none",
            base_url=self.endpoint,
            default_headers=headers,
            max_retries=0,
            timeout=httpx2.Timeout(self._seconds, connect=SECONDS_TO_CONNECT),
            http_client=openai.DefaultHttpxClient(follow_redirects=False, **direct),
        )


class OpenAI(_ChatAPI):
    endpoint = "https://api.openai.com/v1"
    price_id = "openai"
    key_variable = "OPENAI_API_KEY"
    max_tokens_field = "max_completion_tokens"

    def check(self) -> None:
        if os.environ.get("OPENAI_BASE_URL", "").rstrip("/") not in ("", self.endpoint):
            raise InputError(
                "OPENAI_BASE_URL names another server, so OPENAI_API_KEY may not be OpenAI's. Unset it, or use "
                "compatible:MODEL with --base-url and CBMBENCH_API_KEY."
            )
        super().check()


class DeepSeek(_ChatAPI):
    endpoint = "https://api.deepseek.com"
    price_id = "deepseek"
    key_variable = "DEEPSEEK_API_KEY"
    json_modes = ("json_object",)

    def _thinking_options(self) -> dict[str, Any]:
        if self.reasoning_effort in (None, "none"):  # thinking ignores the temperature
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, "reasoning_effort": self.reasoning_effort}


class Qwen(_ChatAPI):
    endpoint = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
    key_variable = "DASHSCOPE_API_KEY"
    json_modes = ("json_object",)
    is_qwen = True


class Compatible(_ChatAPI):
    key_variable = "CBMBENCH_API_KEY"

    def __init__(self, model: str, base_url: str | None = None) -> None:
        super().__init__(model)
        if not _is_plain_url(base_url or ""):
            raise InputError(
                "compatible: needs --base-url with the server's address, such as http://localhost:8000/v1, "
                f"without a password or a query. A key goes in {self.key_variable}."
            )
        self.endpoint = str(base_url).rstrip("/")
        if QWEN_HOSTS.fullmatch(urlsplit(self.endpoint).hostname or ""):
            self.is_qwen, self.json_modes = True, Qwen.json_modes

    def check(self) -> None:
        if self._key:
            super().check()


def _is_plain_url(url: str) -> bool:
    """The address is stored with results, so it must not hold a secret."""
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and not ("@" in parts.netloc or parts.query or parts.fragment)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in ("localhost", "::1") or bool(re.fullmatch(r"127(\.\d+){3}", host))


def _has_proxy(url: str) -> bool:
    parts = urlsplit(url)
    return (
        bool({parts.scheme, "all"} & getproxies().keys()) and not _is_loopback(url) and not proxy_bypass(parts.netloc)
    )


def _stopped_by_proxy(endpoint: str | None) -> TransportError:
    mend = "Check HTTP_PROXY, HTTPS_PROXY and ALL_PROXY, or add the server to NO_PROXY."
    return TransportError(
        f"The proxy does not pass requests on to {endpoint}. {mend}", maybe_billed=False, stop_run=True
    )
