"""Answers that cannot be parsed, and texts that a service refuses to read."""

import re
from pathlib import Path

import pytest

import cbmbench
from conftest import direct, paid, tickets, write_dataset
from scripted_server import asked_text, sensible_answer

MODERATION = {
    "Azure": (400, {"message": "The response was filtered.", "code": "content_filter"}),
    "DeepSeek": (400, {"message": "Content Exists Risk"}),
    "Qwen": (400, {"message": "Input data may be unsuitable.", "code": "DataInspectionFailed"}),
    "OpenRouter": (403, {"message": "Forbidden", "metadata": {"reasons": ["x"], "flagged_input": "a"}}),
}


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
    options = hosted | {"datasets": "demo", "shots": 2, "test_size": 9, "methods": [entry], "concept_sample": 0}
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


def test_one_unparsed_text_is_bought_once_and_many_stop_a_prediction(server, hosted):
    (cell,) = cbmbench.run(methods="llm-direct", datasets=tickets(1), **hosted).cells
    model, server.answer = cbmbench.load_model(cell["path"], base_url=server.url), lambda prompt: "No idea."
    assert ([model.predict(["Hm."]).labels for _ in range(2)], len(server.requests)) == ([[None]] * 2, 2)
    with pytest.raises(cbmbench.InputError, match="No idea"):
        model.predict([f"{number} fees" for number in range(100)])
    server.answer = sensible_answer
    assert set(model.predict([f"{number} fees" for number in range(100)]).labels) == {"billing"}


@pytest.mark.parametrize("service", MODERATION)
def test_a_moderated_text_is_one_refusal_with_its_row_named(service, server, hosted, cli):
    server.fault = lambda number, body: "Ticket 14 " in str(body["messages"]) and MODERATION[service]
    command = direct(9, hosted, "--out", "run", "--format", "json")
    (cell,) = cli(*command).json()
    assert (cell["unparsed"], cell["accuracy"]) == (1, 8 / 9)
    assert "The LLM refused to read scored row 3." in cell["warnings"]
    assert paid("run") == pytest.approx(server.billed())
    assert (cli(*direct(9, hosted, "--out", "again")).code, len(server.requests)) == (0, 9)


def test_a_moderated_text_costs_the_others_in_its_table_nothing(server, hosted, make_context):
    server.fault = lambda number, body: "Foul" in str(body["messages"]) and MODERATION["Azure"]
    texts = [f"{'Foul' if number == 5 else number} parcels" for number in range(20)]
    verdicts = make_context(**hosted).annotator.annotate([(texts, ["On tracking."])], "step")[0]
    assert verdicts[:, 0].tolist() == [number != 5 for number in range(20)]


@pytest.mark.parametrize("method", ["llm-icl", {"method": "anchorcbm", "params": {"epochs": 1, "rounds": 1}}])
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
