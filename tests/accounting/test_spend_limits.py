import csv
import json
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

import cbmbench
from cbmbench import Request
from cbmbench.accounting.ledger import Ledger
from conftest import direct, flags, predictions_of, tickets


def start(*arguments):
    command = [sys.executable, "-m", "cbmbench", *map(str, arguments)]
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


@pytest.mark.parametrize("usage_at_the_ceiling", [False, True])
@pytest.mark.slow
def test_the_budget_holds_with_32_in_flight_and_a_higher_one_carries_on(usage_at_the_ceiling, server, hosted, cli):
    if usage_at_the_ceiling:
        server.usage = lambda prompt, text: {"prompt_tokens": len(prompt.encode()), "completion_tokens": 24}
    # Keys hold the random port, and two that share a lock go one after the other.
    server.latency, server.gather = 0.05, 28
    command = ["run", "-m", "llm-direct", "-d", tickets(400), "--concurrency", 32, "--out", "run", *flags(hosted)]
    for _ in range(2):  # the same limit again buys nothing more
        stopped = cli(*command, "--budget", 0.014)
        assert stopped.code == 3
        assert "higher --budget" in stopped.err
        assert 0.013 < server.billed() <= 0.014
    assert 28 <= server.most_in_flight <= 32
    assert cli("table", "run", "--format", "json").json()[0]["paid_usd"] == pytest.approx(server.billed())

    server.latency = 0
    finished = cli(*command, "--budget", 1, "--format", "json")
    assert (finished.code, finished.json()[0]["accuracy"]) == (0, 1)
    assert len(server.prompts) == len(set(server.prompts)) == 400


def test_max_calls_covers_all_cells_and_retries(server, hosted, cli):
    server.fault = lambda number, body: "500" if number % 5 == 0 else None
    command = ["run", "-m", "llm-direct", "-m", "llm-icl", "-d", "demo", "--concurrency", 32, *flags(hosted)]
    assert cli(*command, "--max-calls", 100).code == 3
    assert len(server.requests) == 100
    assert cli(*command, "--max-calls", 1000).code == 0
    assert len(server.reported) == 120


def test_a_budget_with_an_unknown_price_is_refused(server, hosted, cli):
    del hosted["price"]
    result = cli("run", "-m", "llm-direct", "-d", "demo", "--budget", 5, *flags(hosted))
    assert (result.code, server.requests) == (2, [])
    assert "--price compatible:scripted=IN,OUT" in result.err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_run_repeats_only_what_was_in_flight(stop, server, hosted, cli):
    server.latency = 0.05
    command = ["run", "-m", "llm-icl", "-d", tickets(300), "--concurrency", 8, "--out", "run", *flags(hosted)]
    with start(*command) as process:
        while len(server.requests) < 60 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    sent = len(server.requests)
    assert 60 <= sent < 300
    assert len(Ledger(Path("run")).entries()) >= sent
    assert "(interrupted)" in cli("cost", "run").out
    assert cli("cache", "export", "run").code == 0
    assert len(Path("run/answers.jsonl").read_text().splitlines()) - 1 >= sent - 8

    server.latency = 0
    resumed = cli(*command, "--format", "json").json()[0]
    assert len(server.requests) - 300 <= (8 if stop == signal.SIGKILL else 0)
    command = [part for part in command if part not in ("--out", "run")]
    unbroken = cli("run", *command, "--out", "unbroken", "--cache-dir", "other", "--format", "json").json()[0]
    assert predictions_of(resumed) == predictions_of(unbroken)
    assert resumed["cost_usd"] == unbroken["cost_usd"]


@pytest.mark.slow
def test_ctrl_c_waits_for_a_slow_answer_that_is_paid_for(server, hosted, cli):
    server.latency = 2
    command = ["run", "-m", "llm-direct", "-d", tickets(12), "--concurrency", 1, "--out", "run", *flags(hosted)]
    with start(*command) as process:
        while not server.requests and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
    assert [booking.status for booking in Ledger(Path("run")).entries()] == ["confirmed"]

    server.latency = 0
    assert cli(*command).code == 0
    assert len(server.requests) == 12


@pytest.mark.slow
def test_processes_that_share_a_cache_buy_each_answer_once(server, hosted):
    server.latency = 0.2
    command = ["run", "-m", "llm-direct", "-d", tickets(120), "--format", "json", *flags(hosted)]
    processes = [start(*command, "--out", f"run-{number}") for number in range(3)]
    cells = [json.loads(process.communicate()[0])[0] for process in processes]
    assert set(Counter(server.prompts).values()) == {1}
    assert [cell["accuracy"] for cell in cells] == [1, 1, 1]
    assert sum(cell["paid_usd"] for cell in cells) == pytest.approx(server.billed())


def test_identical_requests_are_sent_once(server, hosted, make_context):
    answers = make_context(**hosted).llm.ask([Request("Same.")] * 50, "step")
    assert (len(answers), len(server.requests)) == (50, 1)


def test_two_runs_cannot_share_a_folder(hosted):
    from filelock import FileLock

    Path("run").mkdir()
    with FileLock("run/.lock"), pytest.raises(cbmbench.InputError, match="Another run"):
        cbmbench.run(methods="llm-direct", datasets="demo", out="run", **hosted)


def test_predict_keeps_the_paid_rows_and_its_budget_covers_earlier_commands(server, hosted, cli):
    cli(*direct(1, hosted, "--out", "run"))
    server.reported.clear()
    Path("new.csv").write_text("text\n" + "".join(f"Case {number} is about fees.\n" for number in range(60)))
    command = ["predict", "run", "new.csv", "--base-url", server.url, "--price", "1,2"]

    def labels(file):
        return [row["predicted"] for row in csv.DictReader(Path(file).read_text("utf-8-sig").splitlines())]

    for budget in (0.001, 0.001, 0.002):
        assert cli(*command, "--out", "out.csv", "--budget", budget).code == 3
        assert (len(labels("out.csv")), labels("out.csv").count("billing")) == (60, len(server.reported))
        assert budget / 2 < server.billed() <= budget
    for name in ("whole.csv", "whole.partial.csv"):
        Path(name).write_text("earlier labels")
    assert cli(*command, "--out", "whole.csv", "--overwrite", "--budget", 0.002).code == 3
    assert Path("whole.csv").read_text() == Path("whole.partial.csv").read_text() == "earlier labels"
    assert labels("whole.partial.partial.csv") == labels("out.csv")
    assert cli(*command, "--out", "out.csv", "--budget", 1).code == 0
    assert (labels("out.csv"), len(server.reported)) == (["billing"] * 60, 60)
