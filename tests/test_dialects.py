"""Every shape in which services answer gives the clean run's predictions, and the ledger holds what they billed."""

import csv
import json
import re
from pathlib import Path

import pytest

import cbmbench
from cbmbench import Request
from cbmbench.accounting.ledger import Ledger
from cbmbench.models.hosted import providers
from cbmbench.models.parsing import final_text, parse
from conftest import flags, hosted_options, predictions_of, tickets, write_dataset
from scripted_server import ScriptedServer, asked_text, sensible_answer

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
MODERATION = {
    "Azure": (400, {"message": "The response was filtered.", "code": "content_filter"}),
    "DeepSeek": (400, {"message": "Content Exists Risk"}),
    "Qwen": (400, {"message": "Input data may be unsuitable.", "code": "DataInspectionFailed"}),
    "OpenRouter": (403, {"message": "Forbidden", "metadata": {"reasons": ["x"], "flagged_input": "a"}}),
}


def outcome(run):
    assert [cell["reason"] for cell in run.cells] == [None] * len(run.cells)
    library = next(run.path.glob("cells/tbm-*/model/library.json")).read_text()
    return [predictions_of(cell) for cell in run.cells], library


def paid(folder):
    return sum(entry.usd for entry in Ledger(Path(folder)).entries())


def billed(server):
    prompts = server.tokens_reported()[0]
    totals = [
        usage.get("total_tokens") or usage["prompt_tokens"] + usage["completion_tokens"] for usage in server.reported
    ]
    return (prompts + 2 * (sum(totals) - prompts)) / 1e6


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
    assert paid("run") == pytest.approx(billed(server))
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


def direct(count, hosted, *options):
    return ["run", "-m", "llm-direct", "-d", tickets(count), *flags(hosted), *options]


def test_the_room_for_thinking_is_learned_once_and_enters_the_estimate(server, hosted, cli):
    server.shape = thinks_for(300)
    command = direct(100, hosted, "--concurrency", 32)
    assert "is not known to think" in cli(*command, "--dry-run").out
    assert cli(*command, "--format", "json").json()[0]["accuracy"] == 1
    assert len(server.requests) == 101
    (forecast,) = cli(*command, "--dry-run", "--format", "json").json()
    assert billed(server) <= forecast["cost_usd"][1]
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
    assert budget - 0.005 < billed(server) <= max(budget, 0.0041)
    assert paid("run") == pytest.approx(billed(server))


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


@pytest.mark.parametrize("count", [1, 4, 100])
@pytest.mark.parametrize("reply", ["", "I am a teapot."])
def test_a_cell_with_mostly_unusable_answers_fails_early_and_is_asked_again(reply, count, server, hosted, cli):
    server.answer = lambda prompt: reply
    command = direct(count, hosted, "--out", "run", "--format", "json")
    for attempt in (1, 2):
        result = cli(*command)
        assert result.code == 1, result.err
        assert repr(reply) in result.json()[0]["reason"], result.err
        assert attempt <= len(server.requests) <= 32 * attempt
    server.answer = sensible_answer
    assert cli(*command).json()[0]["accuracy"] == 1
    cli("cache", "export", "run")
    cli("cache", "import", "run", "--cache-dir", "other")
    replayed = cli(*direct(count, hosted, "--format", "json", "--replay", "--cache-dir", "other"))
    assert replayed.json()[0]["accuracy"] == 1


def test_a_library_of_unusable_answers_is_not_kept(server, hosted):
    entry = {"method": "structcbm", "params": {"finetune": False, "refine": False, "discriminative": False}}
    options = hosted | SMALL | {"methods": [entry], "concept_sample": 0}
    server.answer = lambda prompt: "No JSON today."
    assert "(invalid) 'No JSON today.'" in cbmbench.run(**options).cells[0]["reason"]
    server.answer = sensible_answer
    assert cbmbench.run(**options).cells[0]["n_concepts"] > 3


def test_a_sample_answer_quotes_no_text(server, hosted):
    server.answer = lambda prompt: f"You said: {asked_text(prompt)}"
    (cell,) = cbmbench.run(methods="llm-direct", datasets=tickets(4), **hosted).cells
    assert "You said" in cell["reason"] and "Ticket" not in cell["reason"]


def test_a_class_that_is_never_parsed_fails_nothing_and_shows_beside_every_accuracy(server, hosted, cli):
    server.answer = lambda prompt: sensible_answer(prompt).replace("billing", "Money, I suppose.")
    assert cli(*direct(300, hosted, "--out", "run")).code == cli("report", "run").code == 0
    for text in (cli("table", "run").out, cli("leaderboard", "run").out, Path("run/report.html").read_text()):
        assert "Unparsed" in text and re.search(r"[ >]100[ <]", text)


@pytest.mark.parametrize("service", MODERATION)
def test_a_moderated_text_is_one_refusal_with_its_row_named(service, server, hosted, cli):
    server.fault = lambda number, body: "Ticket 14 " in str(body["messages"]) and MODERATION[service]
    command = direct(9, hosted, "--out", "run", "--format", "json")
    (cell,) = cli(*command).json()
    assert (cell["unparsed"], cell["accuracy"]) == (1, 8 / 9)
    assert "The LLM refused to read scored row 3." in cell["warnings"]
    assert paid("run") == pytest.approx(billed(server))
    assert (cli(*direct(9, hosted, "--out", "again")).code, len(server.requests)) == (0, 9)


def test_a_moderated_text_costs_the_others_in_its_table_nothing(server, hosted, make_context):
    server.fault = lambda number, body: "Foul" in str(body["messages"]) and MODERATION["Azure"]
    texts = [f"{'Foul' if number == 5 else number} parcels" for number in range(20)]
    verdicts = make_context(**hosted).annotator.annotate([(texts, ["On tracking."])], "step")[0]
    assert verdicts[:, 0].tolist() == [number != 5 for number in range(20)]


@pytest.mark.parametrize("method", ["llm-icl", {"method": "anchorcbm", "params": {"epochs": 0}}])
def test_a_moderated_shot_is_left_out_and_named(method, server, hosted):
    server.fault = lambda number, body: "Ticket 4 " in str(body["messages"]) and MODERATION["DeepSeek"]
    (cell,) = cbmbench.run(methods=[method], datasets=tickets(30), concept_sample=0, **hosted).cells
    assert (cell["reason"], cell["unparsed"]) == (None, 0)
    assert cell["accuracy"] > 0.8
    assert any("training row 5, so" in warning for warning in cell["warnings"])


def test_a_moderated_shot_that_cannot_be_left_out_is_named(server, hosted):
    server.fault = lambda number, body: "about parcels" in str(body["messages"]) and MODERATION["DeepSeek"]
    dataset = write_dataset([("All about fees", "billing"), ("All about parcels", "delivery")], [("Fees", "billing")])
    assert (
        "training row 2, which leaves delivery"
        in cbmbench.run(methods="llm-icl", datasets=dataset, **hosted).cells[0]["reason"]
    )
    texts, labels = ["All about fees", "All about parcels", "Our couriers"], ["billing", "delivery", "delivery"]
    classifier = cbmbench.Classifier("llm-icl", options=hosted).fit(texts, labels)
    assert classifier.predict(["My invoices", "My tracking"]).tolist() == ["billing", "delivery"]


def test_one_unparsed_text_is_bought_once_and_many_stop_a_prediction(server, hosted):
    (cell,) = cbmbench.run(methods="llm-direct", datasets=tickets(1), **hosted).cells
    model, server.answer = cbmbench.load_model(cell["path"], base_url=server.url), lambda prompt: "No idea."
    assert ([model.predict(["Hm."]).labels for _ in range(2)], len(server.requests)) == ([[None]] * 2, 2)
    with pytest.raises(cbmbench.InputError, match="No idea"):
        model.predict([f"{number} fees" for number in range(100)])
    server.answer = sensible_answer
    assert set(model.predict([f"{number} fees" for number in range(100)]).labels) == {"billing"}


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
        assert budget / 2 < billed(server) <= budget
    for name in ("whole.csv", "whole.partial.csv"):
        Path(name).write_text("earlier labels")
    assert cli(*command, "--out", "whole.csv", "--budget", 0.002).code == 3
    assert Path("whole.csv").read_text() == Path("whole.partial.csv").read_text() == "earlier labels"
    assert labels("whole.partial.partial.csv") == labels("out.csv")
    assert cli(*command, "--out", "out.csv", "--budget", 1).code == 0
    assert (labels("out.csv"), len(server.reported)) == (["billing"] * 60, 60)
