import csv
import shutil
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import cbmbench
from cbmbench import Request
from cbmbench.accounting.prices import stand_in_price
from cbmbench.models.hosted.providers import OpenAI
from conftest import direct, flags, paid, write_csv, write_dataset
from scripted_server import TOPICS, text_of


def test_a_projects_spending_is_what_the_server_billed_and_covers_predict(cli, server, hosted):
    server.fault = lambda number, body: "429" if number % 7 == 0 else None
    assert cli(*direct(20, hosted, "--out", "a")).code == 0
    assert cli(*direct(20, hosted, "-m", "llm-icl", "--out", "b")).code == 0
    before = server.billed()
    new = write_csv("new.csv", [("About parcels.", ""), ("About fees.", "")])
    assert cli("predict", "a", new, "--base-url", server.url, "--price", "1,2").code == 0
    shutil.copytree("a", "copy")

    frame = cbmbench.spending(["a", "b", "copy"], by=["model", "method"])
    assert frame["paid_usd"].sum() == pytest.approx(server.billed()) and server.billed() > before
    assert dict(zip(frame["method"], frame["calls"], strict=True)) == {"llm-direct": 22, "llm-icl": 20}
    Path("copy/ledger.jsonl").write_text(Path("a/ledger.jsonl").read_text() + Path("b/ledger.jsonl").read_text())
    assert paid("copy") == pytest.approx(before)
    today = datetime.now(UTC).date()
    rows = list(csv.DictReader(cli("cost", "a", "b", "--by", "month,dataset", "--format", "csv").out.splitlines()))
    assert [(row["month"], row["dataset"]) for row in rows] == [(str(today)[:7], "tickets")]
    assert float(rows[0]["paid_usd"]) == pytest.approx(server.billed())
    assert cli("cost", "a", "--by", "step", "--since", today + timedelta(2), "--format", "json").json() == []
    assert "Total" in cli("cost", "a", "b", "--by", "method", "--since", str(today)[:7]).out
    assert "such as 2027-01" in cli("cost", "a", "--since", "May").err
    assert "'model'" in cli("cost", "a", "--by", "modle").err


def test_one_role_is_priced_anew(cli, hosted):
    options = hosted | {"judge": "compatible:other", "price": ["1,2", "compatible:other=1,2"]}
    cbmbench.run(methods="tbm", set="tbm.rounds=1", datasets="demo", shots=2, test_size=6, out="run", **options)
    whole, judge, llm = (
        cli("cost", "run", "--price-as", f"{role}openai:gpt-6-sol").out for role in ("", "judge=", "llm=")
    )
    assert len({whole, judge, llm}) == 3
    assert "'judge'" in cli("cost", "run", "--price-as", "jugde=openai:gpt-6-sol").err


class PromptCache:
    """Bills as OpenAI does from GPT-5.6 on: a write costs a quarter more, a read a tenth, and flex halves all."""

    def __init__(self, price):
        self.price, self.prefixes, self.bill, self.bill_without_breakpoints = price, set(), 0, 0

    def __call__(self, reply, body):
        usage, turns = reply["usage"], body["messages"]
        marked = [at + 1 for at, turn in enumerate(turns) if "prompt_cache_breakpoint" in str(turn["content"])]
        end = max(marked, default=0) if "prompt_cache_options" in body else len(turns)
        prefix = "\n".join(map(text_of, turns[:end]))
        tokens = len(prefix) // 4 if len(prefix) // 4 >= 1024 else 0
        read, written = (tokens, 0) if prefix in self.prefixes else (0, tokens)
        self.prefixes.add(prefix)
        usage["prompt_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
        reply["service_tier"] = body.get("service_tier", "default")
        whole = self.price.of(usage["prompt_tokens"] - 0.9 * read + 0.25 * written, usage["completion_tokens"])
        self.bill += whole / 2 if reply["service_tier"] == "flex" else whole
        self.bill_without_breakpoints += self.price.of(1.25 * usage["prompt_tokens"], usage["completion_tokens"])


@pytest.mark.parametrize(("tier", "most"), [({}, 1 / 4), ({"service_tier": "flex"}, 1 / 8)])
def test_long_shots_are_cached_and_booked_as_billed(tier, most, cli, server, monkeypatch):
    monkeypatch.setattr(OpenAI, "endpoint", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    server.shape = cache = PromptCache(stand_in_price("openai:gpt-6-luna", None)[1])
    rows = [(f"Case {n} is about {words[n % 6]}.", label) for n in range(20) for label, words in TOPICS.items()]
    dataset = write_dataset([(text + " It goes on." * 40, label) for text, label in rows[:30]], rows[30:])
    assert (
        cli("run", "-m", "llm-icl", "-d", dataset, "--llm", "openai:gpt-6-luna", *flags(tier), "--out", "run").code == 0
    )
    assert cache.bill <= most * cache.bill_without_breakpoints
    assert paid("run") == pytest.approx(cache.bill)


def test_a_slow_reply_holds_up_no_other_request(make_context, server, hosted):
    all_asked, waited, answer = threading.Event(), [], server.answer

    def slowly(prompt):
        if len(server.requests) == 200:
            all_asked.set()
        elif prompt == server.prompts[5:6][0] if len(server.requests) > 5 else False:
            waited.append(all_asked.wait(30))
        return answer(prompt)

    server.answer = slowly
    make_context(**hosted).llm.ask([Request(f"Text {number}") for number in range(200)], "ask")
    assert waited == [True]
