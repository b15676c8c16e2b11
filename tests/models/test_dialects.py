"""Every shape in which services answer gives the clean run's predictions, and the ledger holds what they billed."""

import json
import re
from pathlib import Path

import pytest

import cbmbench
from cbmbench import Request
from cbmbench.accounting.ledger import Ledger
from cbmbench.models.hosted import providers
from cbmbench.models.parsing import final_text, parse
from conftest import direct, flags, hosted_options, paid, predictions_of, tickets
from scripted_server import ScriptedServer

METHODS = ["llm-direct", "llm-icl", {"method": "tbm", "params": {"rounds": 2}}]
SMALL = {"datasets": "demo", "shots": 2, "test_size": 9}


def content(change):
    def shape(reply, body):
        message = reply["choices"][0]["message"]
        message["content"] = change(message["content"])

    return shape


def label(template):
    return content(lambda text: text if text.startswith("{") else template.replace("LABEL", text))


def with_a_draft(text):
    draft = re.sub(r"\b1\b", "0", text).replace("Trouble", "Draft") if text.startswith("{") else "account"
    return f"<think>\nPerhaps {draft}, or {{not}}.\n</think>\n\n{text}"


def hides_thinking(reply, body):
    usage = reply["usage"]
    usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"] + 2000


def thinks_for(tokens, inline=False):
    """Thinking uses up max_tokens."""

    def shape(reply, body):
        room, usage, choice = body["max_tokens"], reply["usage"], reply["choices"][0]
        usage["completion_tokens"] = min(usage["completion_tokens"] + tokens, room)
        if room < tokens:
            choice["message"]["content"], choice["finish_reason"] = "<think>Let me" * inline, "length"

    return shape


def breaks_off_now_and_then(reply, body, seen=set()):  # noqa: B006
    if (prompt := reply["model"] + str(body["messages"]) + reply["id"]) not in seen:
        seen.add(prompt)
        reply["choices"][0] |= {"finish_reason": "error", "message": {"content": "account"}}


SHAPES = {
    "a draft in a think block": content(with_a_draft),
    "a think block that the template opened": content(lambda text: f"Hm, {{so}}.\n</think>\n{text}"),
    "a list of parts": content(
        lambda text: [
            {"type": "thinking", "thinking": [{"type": "text", "text": "{Hm"}]},
            {"type": "text", "text": text},
        ]
    ),
    "dollar signs": label("$LABEL$"),
    "a box": label("It is about this, so the answer is $\\boxed{\\text{LABEL}}$."),
    "thinking only in total_tokens": hides_thinking,
    "thinking that uses up max_tokens": thinks_for(300),
    "long inline thinking": thinks_for(5000, inline=True),
    "an error after part of an answer": breaks_off_now_and_then,
}
REJECTIONS = {
    "max_tokens": lambda number, body: (
        "max_tokens" in body
        and (400, {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."})
    ),
    "system role": lambda number, body: (
        body["messages"][0]["role"] == "system" and (500, {"message": "System role not supported"})
    ),
    "roles that do not alternate": lambda number, body: (
        body["messages"][0]["role"] == "system"
        and (422, {"message": "Conversation roles must alternate user/assistant/user/assistant/..."})
    ),
    "thinking that is on": lambda number, body: (
        body.get("enable_thinking") is not False
        and (400, {"message": "parameter.enable_thinking must be set to false for non-streaming calls"})
    ),
}


def outcome(run):
    assert [cell["reason"] for cell in run.cells] == [None] * len(run.cells)
    library = next(run.path.glob("cells/tbm-*/model/library.json")).read_text()
    return [predictions_of(cell) for cell in run.cells], library


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    with ScriptedServer() as server:
        run = cbmbench.run(methods=METHODS, **SMALL, **hosted_options(server), out=folder, cache_dir=folder / "cache")
        server.shutdown()
    assert [cell["accuracy"] for cell in run.cells] == [1, 1, 1]
    return outcome(run)


@pytest.mark.parametrize("name", [*SHAPES, *REJECTIONS])
def test_a_dialect_changes_no_prediction_and_is_booked_as_billed(name, clean, server, hosted):
    server.shape, server.fault = SHAPES.get(name, server.shape), REJECTIONS.get(name, server.fault)
    assert outcome(cbmbench.run(methods=METHODS, **SMALL, **hosted, out="run")) == clean
    assert paid("run") == pytest.approx(server.billed())
    sent = len(server.requests)
    assert outcome(cbmbench.run(methods=METHODS, **SMALL, **hosted, out="again")) == clean
    assert len(server.requests) == sent


def test_answers_without_usage_are_kept_and_booked_as_unconfirmed(clean, server, hosted):
    server.fault = lambda number, body: "no usage"
    assert outcome(cbmbench.run(methods=METHODS, **SMALL, **hosted, out="run")) == clean
    assert len({json.dumps(body) for body in server.requests}) == len(server.requests)
    assert {entry.status for entry in Ledger(Path("run")).entries()} == {"unconfirmed"}
    assert "reports no token usage" in cbmbench.load_run("run").table()


@pytest.mark.parametrize("inline", [False, True])
def test_room_that_the_server_rejects_is_halved(inline, clean, server, hosted):
    server.shape = thinks_for(1000, inline)
    server.fault = lambda number, body: body["max_tokens"] > 4096 and (400, {"message": "max_tokens is too large"})
    assert outcome(cbmbench.run(methods=METHODS, **SMALL, **hosted)) == clean


def test_long_answers_without_usage_count_against_the_budget(server, hosted, cli):
    server.fault, server.answer = (
        lambda number, body: "no usage",
        lambda prompt: f"<think>{'word ' * 2000}</think>billing",
    )
    assert cli(*direct(60, hosted, "--budget", 0.02)).code == 3
    assert 2 * 2000 * len(server.requests) / 1e6 <= 0.02


def test_a_spent_output_limit_that_comes_as_an_error_gets_more_room(clean, server, hosted):
    error = {"message": "Could not finish the message because max_tokens or model output limit was reached."}
    server.fault = lambda number, body: body["max_tokens"] < 1000 and (400, error)
    assert outcome(cbmbench.run(methods=METHODS, **SMALL, **hosted)) == clean


@pytest.mark.parametrize(
    ("reply", "final"),
    [
        ("<think>a</think> <think>b</think>\nfees", "fees"),
        ("[THINK]a[/THINK]fees", "fees"),
        ("<think>never closed", ""),
        ("fees\n<reasoning>It fits.</reasoning>", "fees"),
        ("<think>a <reasoning>b</reasoning> draft</think>fees", "fees"),
        ('{"name": "The tag </think>"}', '{"name": "The tag </think>"}'),
    ],
)
def test_thinking_is_taken_off(reply, final):
    assert final_text(reply) == final


def test_the_first_valid_object_counts_and_none_inside_another():
    request = Request("", schema={"type": "object", "required": ["n"]})
    assert parse(request, 'With {braces} and {"m": 1}: {"n": 2}')[::2] == ("ok", {"n": 2})
    assert parse(request, '{"wrong": {"n": 2}}')[0] == "invalid"


def test_the_room_for_thinking_is_learned_once_and_enters_the_estimate(server, hosted, cli):
    server.shape = thinks_for(300)
    command = direct(100, hosted, "--concurrency", 32)
    assert "is not known to think" in cli(*command, "--dry-run").out
    assert cli(*command, "--format", "json").json()[0]["accuracy"] == 1
    assert len(server.requests) == 101
    (forecast,) = cli(*command, "--dry-run", "--format", "json").json()
    assert server.billed() <= forecast["cost_usd"][1]
    server.requests.clear()
    assert (cli("run", "-m", "llm-icl", "-d", tickets(10), *flags(hosted)).code, len(server.requests)) == (0, 10)


def test_a_model_that_never_finishes_fails_after_a_few_calls(server, hosted, cli):
    server.shape = thinks_for(10**6)
    result = cli(*direct(100, hosted, "--concurrency", 32))
    assert result.code == 1
    assert "--reasoning-effort" in result.err
    assert len(server.requests) == 4
    server.shape = lambda reply, body: None
    assert cli(*direct(100, hosted, "--format", "json")).json()[0]["accuracy"] == 1


@pytest.mark.parametrize("budget", [0.001, 0.01, 0.2])
@pytest.mark.parametrize("ignores_max_tokens", [False, True])
def test_hidden_thinking_passes_the_budget_by_no_more_than_the_first_request(
    ignores_max_tokens, budget, server, hosted, cli
):
    server.latency = 0.02
    server.shape = (
        (lambda reply, body: reply["usage"].update(completion_tokens=2001)) if ignores_max_tokens else hides_thinking
    )
    for _ in range(2):
        assert cli(*direct(200, hosted, "--concurrency", 32, "--budget", budget, "--out", "run")).code == 3
    assert budget - 0.005 < server.billed() <= max(budget, 0.0041)
    assert paid("run") == pytest.approx(server.billed())


@pytest.mark.parametrize(
    ("llm", "sent"),
    [
        ("openai:gpt-6-luna", {"reasoning_effort": "low"}),
        ("deepseek:deepseek-flash", {"reasoning_effort": "low", "thinking": {"type": "enabled"}}),
        ("qwen:qwen-plus", {"enable_thinking": True}),
    ],
)
def test_the_reasoning_effort_is_sent_and_is_part_of_the_key(llm, sent, server, monkeypatch, cli):
    for provider in (providers.OpenAI, providers.DeepSeek, providers.Qwen):
        monkeypatch.setattr(provider, "endpoint", server.url)
        monkeypatch.setenv(provider.key_variable, "a-long-key")
    command = ["run", "-m", "llm-direct", "-d", tickets(1), "--llm", llm, "--out", "run"]
    for effort in ([], ["--reasoning-effort", "low"]):
        assert cli(*command, *effort).code == 0
    assert [body.items() >= sent.items() for body in server.requests] == [False, True]
    assert "reasoning effort low" in cli("table", "run").out
    assert "4,096 tokens of thinking" in cli(*command, *effort, "--dry-run").out


def test_qwens_other_regions_get_its_dialect(server, hosted, make_context, monkeypatch):
    for host in ("dashscope", "dashscope-us"):
        assert providers.Compatible("any", f"https://{host}.aliyuncs.com/compatible-mode/v1").is_qwen
    monkeypatch.setattr(providers, "QWEN_HOSTS", re.compile("127.0.0.1"))
    server.fault = lambda number, body: number == 1 and (429, {"code": "insufficient_quota"})
    assert make_context(**hosted).llm.ask([Request("Hello.")], "step")[0].usable
    assert server.requests[-1]["enable_thinking"] is False
