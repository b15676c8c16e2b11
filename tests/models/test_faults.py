import random
import socket
import time
from collections import Counter
from pathlib import Path

import pytest

import cbmbench
from cbmbench import Request
from cbmbench.accounting.ledger import Ledger
from cbmbench.errors import CbmbenchError
from cbmbench.models.hosted import backend, providers
from conftest import direct, flags, predictions_of, tickets

LOST = ["500", "503", "blank", "html", "error object", "drop", "half", "hang", "drip"]
BILLED = ["empty", "null", "cut off"]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(providers, "SECONDS_PER_REQUEST", 3.0)


@pytest.mark.slow
def test_a_thousand_classifications_survive_30_percent_faults(server, hosted, impatient):
    options = hosted | {"methods": "llm-direct", "datasets": tickets(1000), "concurrency": 32}
    clean = cbmbench.run(**options, out="clean", cache_dir="clean-cache").cells[0]
    server.reported.clear()
    faults = Counter()

    def fault(number, body):
        dice = random.Random(f"{body['messages']} {seen[str(body['messages'])]}")
        seen[str(body["messages"])] += 1
        name = dice.choice([*LOST, *BILLED, "429"]) if dice.random() < 0.3 else None
        faults[name] += 1
        return name

    seen = Counter()
    server.fault = fault
    faulty = cbmbench.run(**options, out="faulty").cells[0]

    assert set(faults) == {None, "429", *LOST, *BILLED}
    assert 0.27 < 1 - faults[None] / faults.total() < 0.33
    assert predictions_of(faulty) == predictions_of(clean)
    assert faulty["accuracy"] == 1
    bookings = Ledger(Path("faulty")).entries()
    confirmed = [booking for booking in bookings if booking.status == "confirmed"]
    tokens = sum(b.input_tokens for b in confirmed), sum(b.output_tokens for b in confirmed)
    assert tokens == server.tokens_reported() == (faulty["input_tokens"], faulty["output_tokens"])
    assert Counter(booking.status for booking in bookings) == {
        "confirmed": 1000 + sum(faults[name] for name in BILLED),
        "unconfirmed": sum(faults[name] for name in LOST),
        "refused": faults["429"],
    }
    unconfirmed = [booking.usd for booking in bookings if booking.status == "unconfirmed"]
    assert min(unconfirmed) > max(booking.usd for booking in confirmed)
    assert faulty["paid_usd"] == pytest.approx(faulty["cost_usd"] + sum(unconfirmed))


@pytest.mark.parametrize("fault", ["invalid", *BILLED])
def test_an_unusable_answer_is_counted_and_never_bought_again(fault, server, hosted, make_context):
    server.answer = lambda prompt: 'Here:\n```json\n{"n": 3}\n```'
    server.fault = lambda number, body: fault if number <= 2 else None
    for _ in range(2):
        context = make_context(**hosted)
        assert context.llm.ask([Request("Count.", schema=SCHEMA)], "step")[0].data == {"n": 3}
        assert len(context.usage.by_key) == len(server.requests) == 3


def test_json_outside_the_schema_stays_unusable_and_is_reported(server, hosted, make_context):
    server.answer = lambda prompt: '{"n": "three"}'
    context = make_context(**hosted)
    assert not context.llm.ask([Request("Count.", schema=SCHEMA)], "step")[0].usable
    assert "1 invalid" in context.usage.warnings[0]


def test_a_model_that_never_answers_usably_is_given_up_on(server, hosted, make_context):
    server.fault = lambda number, body: "empty"
    with pytest.raises(CbmbenchError, match=r"16 of 16 answers.*stronger model"):
        make_context(**hosted).llm.ask([Request(str(number)) for number in range(500)], "step")
    assert len(server.requests) == 16


def test_a_cut_off_answer_gets_more_room(server, hosted, make_context):
    server.fault = lambda number, body: "cut off" if body["max_tokens"] < 300 else None
    assert make_context(**hosted).llm.ask([Request("Think.", max_tokens=20)], "step")[0].usable
    assert [body["max_tokens"] for body in server.requests] == [20, 80, 320]


def test_a_refusal_is_not_asked_again(server, hosted, make_context):
    server.fault = lambda number, body: "refusal"
    assert not make_context(**hosted).llm.ask([Request("Hm.")], "step")[0].usable
    assert len(server.requests) == 1


def test_retry_after_is_honoured(server, hosted, make_context):
    times = []
    server.fault = lambda number, body: (
        times.append(time.monotonic()) or ((429, {"message": "Wait"}, {"Retry-After": "1"}) if number == 1 else None)
    )
    make_context(**hosted).llm.ask([Request("Hm.")], "step")
    assert times[1] - times[0] >= 1


def test_lasting_failure_fails_the_cell_and_is_not_cached(server, hosted, cli):
    command = ["run", "-m", "llm-direct", "-m", "probe", "-d", "demo", "--test-size", 1, "--format", "json"]
    server.fault = lambda number, body: "500"
    failed = cli(*command, *flags(hosted))
    assert failed.code == 1
    assert [cell["status"] for cell in failed.json()] == ["failed", "ok"]
    assert "HTTP 500" in failed.json()[0]["reason"]
    assert failed.json()[0]["paid_usd"] > 0
    assert len(server.requests) == backend.ATTEMPTS
    server.fault = lambda number, body: None
    assert cli(*command, *flags(hosted)).json()[0]["accuracy"] == 1


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (401, {"message": "Incorrect API key provided: sk-secret-123456"}, "Check CBMBENCH_API_KEY"),
        (403, {"message": "sk-secret-123456 may not"}, "Check CBMBENCH_API_KEY"),
        (402, {"message": "Insufficient Balance"}, "no balance"),
        (429, {"message": "Quota", "type": "insufficient_quota"}, "no balance"),
        (429, {"message": "Quota", "code": "credit_balance_exhausted"}, "no balance"),
        (429, {"message": "Quota", "code": "project_spend_limit_exceeded"}, "no balance"),
        (400, {"message": "Access denied", "code": "Arrearage"}, "no balance"),
        (404, {"message": "No such model"}, "model's name"),
    ],
)
def test_a_hopeless_error_stops_the_run_at_once(status, error, cause, server, hosted, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("CBMBENCH_API_KEY", "sk-secret-123456")
    server.fault = lambda number, body: (status, error)
    result = cli("run", "-m", "llm-direct", "-m", "llm-icl", "-d", "demo", "--concurrency", 1, *flags(hosted))
    assert (result.code, len(server.requests)) == (2, 1)
    assert cause in result.err
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"sk-secret" not in written + result.err.encode() + result.out.encode()


def test_a_server_that_is_down_costs_nothing(hosted, cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # held, and never listening
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        result = cli("run", "-m", "llm-direct", "-d", "demo", "--format", "json", *flags(hosted | {"base_url": url}))
    assert result.code == 1
    assert "Cannot connect" in result.json()[0]["reason"]
    assert result.json()[0]["paid_usd"] == 0


def test_a_server_that_cuts_prompts_fails_the_cell_until_it_is_mended(server, hosted, cli):
    whole, command = server.usage, direct(40, hosted, "--out", "run")
    server.usage = lambda prompt, text: {"prompt_tokens": len(prompt.split()) - 1, "completion_tokens": 1}
    done = cli(*command)
    assert (done.code, len(server.requests)) == (1, 16) and "--context-window" in done.err
    server.usage = whole
    assert (cli(*command).code, len(server.requests)) == (0, 16 + 40)
