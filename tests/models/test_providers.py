import json
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

import cbmbench
from cbmbench import Request
from cbmbench.accounting import prices
from cbmbench.accounting.ledger import Ledger
from cbmbench.models.hosted import providers
from conftest import SMALL_LLM

KEYS = {"OPENAI_API_KEY": "key-of-openai", "DEEPSEEK_API_KEY": "key-of-deepseek", "DASHSCOPE_API_KEY": "key-of-qwen"}
SCHEMA = {"type": "object", "properties": {"pattern": {"type": "string", "maxLength": 3}}, "required": ["pattern"]}


@pytest.fixture
def ask(server, make_context, monkeypatch):
    """Ask a named provider, whose endpoint is the loopback server."""
    for provider in (providers.OpenAI, providers.DeepSeek, providers.Qwen):
        monkeypatch.setattr(provider, "endpoint", server.url)
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    server.answer = lambda prompt: '{"pattern": "longer than asked"}'

    def call(llm, prompt="Hello.", **options):
        request = Request(prompt, schema=SCHEMA, temperature=0.7, max_tokens=50)
        context = make_context(llm=llm, base_url=server.url, **options)
        assert context.llm.ask([request], "step")[0].usable
        return server.requests[-1], server.headers_seen[-1], context.store.ledger.entries()[-1]

    return call


def test_openai_gets_a_strict_schema_without_string_limits(ask):
    body, headers, _ = ask("openai:gpt-4o")
    assert headers["Authorization"] == "Bearer key-of-openai"
    assert body["max_completion_tokens"] == 50
    assert "max_tokens" not in body
    assert body["response_format"]["json_schema"]["strict"]
    assert body["response_format"]["json_schema"]["schema"]["properties"] == {"pattern": {"type": "string"}}


@pytest.mark.parametrize(
    ("llm", "key", "no_thinking"),
    [
        ("deepseek:deepseek-flash", "key-of-deepseek", {"thinking": {"type": "disabled"}}),
        ("qwen:qwen-plus", "key-of-qwen", {"enable_thinking": False}),
    ],
)
def test_deepseek_and_qwen_get_json_mode_without_thinking(llm, key, no_thinking, ask):
    body, headers, _ = ask(llm)
    assert headers["Authorization"] == f"Bearer {key}"
    assert body.items() >= (no_thinking | {"max_tokens": 50, "response_format": {"type": "json_object"}}).items()
    assert "JSON" in body["messages"][-1]["content"]


@pytest.mark.parametrize("llm", ["compatible:any", "deepseek:deepseek-flash"])
def test_nothing_of_openais_reaches_another_server(llm, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-of-openai")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-of-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret-of-openai\nauthorization: Bearer other-of-openai")
    assert "of-openai" not in str(ask(llm)[1])


def test_options_that_a_model_rejects_are_dropped_for_good(ask, server):
    def fault(number, body):
        if "temperature" in body:
            return 400, {"message": "Unsupported value", "param": "temperature", "code": "unsupported_value"}
        return (400, {"message": "This response_format type is unavailable now"}) if "response_format" in body else None

    server.fault = fault
    body, _, _ = ask("openai:o3")
    assert not {"temperature", "response_format"} & body.keys()
    assert [body.get("response_format", {}).get("type") for body in server.requests] == [
        "json_schema",
        "json_schema",
        "json_object",
        None,
    ]


def test_qwens_quota_error_is_a_passing_throttle(ask, server):
    server.fault = lambda number, body: (429, {"code": "insufficient_quota"}) if number == 1 else None
    assert ask("qwen:qwen-plus")[2].usd is None


def test_cached_input_is_cheaper_and_reasoning_is_not_added_twice(ask, server):
    details = {"prompt_tokens_details": {"cached_tokens": 600}, "completion_tokens_details": {"reasoning_tokens": 30}}
    server.usage = lambda prompt, text: {"prompt_tokens": 1000, "completion_tokens": 40, **details}
    booking = ask("openai:gpt-4o")[2]
    assert booking.usd == pytest.approx((400 * 2.5 + 600 * 1.25 + 40 * 10) / 1e6)
    assert (booking.cached_input_tokens, booking.reasoning_tokens) == (600, 30)
    assert ask("openai:gpt-4o", "Again.", price="1,2")[2].usd == pytest.approx((1000 + 80) / 1e6)


def test_cache_writes_cost_a_quarter_more(ask, server):
    details = {"prompt_tokens_details": {"cache_write_tokens": 800}}
    server.usage = lambda prompt, text: {"prompt_tokens": 1000, "completion_tokens": 40, **details}
    expected = pytest.approx((200 * 2 + 800 * 2.5 + 40 * 10) / 1e6)
    assert ask("openai:gpt-6-sol")[2].usd == expected
    assert ask("compatible:any", price="2,10")[2].usd == expected


def test_the_paid_price_follows_the_hour_and_the_list_price_does_not(monkeypatch):
    price = prices.find_price("deepseek:deepseek-flash")
    assert price.rates == pytest.approx((0.30, 1.20))
    paid = set()
    for hour in range(24):
        moment = datetime(2026, 12, 22, hour, tzinfo=UTC)
        monkeypatch.setattr(prices, "datetime", type("Clock", (), {"now": lambda zone, moment=moment: moment}))
        paid.add(round(price.paid_for(cbmbench.Completion(text="", input_tokens=10**5, output_tokens=0)), 6))
    assert paid == {0.03, 0.015}


@pytest.mark.parametrize("name", ["compatible:deepseek-r1:7b", "compatible:gpt-4o", "qwen:qwen-plus", "openai:nope"])
def test_no_price_is_guessed(name):
    assert prices.find_price(name) is None


@pytest.mark.slow
def test_a_real_compatible_server(tmp_path):
    model = SMALL_LLM.removeprefix("local:")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--host", "127.0.0.1", "--port", port]
    with (
        (tmp_path / "serve.log").open("w") as log,
        subprocess.Popen([*map(str, command), "--dtype", "float32"], stdout=log, stderr=log) as serving,
    ):
        try:
            while serving.poll() is None and not _listens(port):
                time.sleep(0.5)
            assert serving.poll() is None, (tmp_path / "serve.log").read_text()
            options = {"llm": f"compatible:{model}", "base_url": f"http://127.0.0.1:{port}/v1", "context_window": 260}
            options |= {"methods": "llm-direct", "datasets": "demo", "test_size": 2, "concurrency": 1}
            cell = cbmbench.run(**options, max_calls=16, out="served").cells[0]
        finally:
            serving.kill()
    assert cell["status"] == "ok", json.dumps(cell)
    assert cell["input_tokens"] > 60 * cell["calls"] >= 120
    assert (cell["cost_usd"], cell["paid_usd"]) == (None, None)
    assert {booking.status for booking in Ledger(Path("served")).entries()} == {"confirmed"}
    assert cbmbench.run(**options, out="again").cells[0]["cached_calls"] == cell["calls"]


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
