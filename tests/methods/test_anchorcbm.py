import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

import cbmbench
from cbmbench import Concept, Task
from cbmbench.runner.fit import fit_model, fit_settings
from cbmbench_methods.anchorcbm.clauses import MOST_WORDS, clauses_of
from cbmbench_methods.anchorcbm.discovery import without_repeats
from cbmbench_methods.anchorcbm.guessing import guesses_of
from cbmbench_methods.anchorcbm.head import fit_head, present_only
from cbmbench_methods.anchorcbm.method import AnchorCBM
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from conftest import demo_task, flags, hosted_options, write_csv
from scripted_server import TOPICS, ScriptedServer, sensible_answer

FILLER = "I hope that all is well with you and your family on this fine day."
SHAPES = ["Trouble with {}", "My {} again", "See the {}", "Odd {} now", "Any {} yet", "Two {} here"]


def rows(kinds=3, repeats=1):
    return [
        (f"{shape.format(word)}{f' no {number}' if number else ''}.", label)
        for label, words in TOPICS.items()
        for word in words[:kinds]
        for shape in SHAPES
        for number in range(repeats)
    ]


def task_of(labelled, **more):
    texts, labels = zip(*labelled, strict=True)
    return Task(description="Tickets.", classes=tuple(TOPICS), texts=texts, labels=labels, **more)


def fitted(task, context, **params):
    method = AnchorCBM(AnchorCBMParams(**{"clusters": 9, "rounds": 1} | params))
    method.fit(task, context)
    return method


def word_concept(word, label=None):
    return Concept(name=word, description=f"The text uses the word {word}.", label=label)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """From `fit`, with what the server was asked."""
    folder = tmp_path_factory.mktemp("anchorcbm")
    data = write_csv(folder / "rows.csv", rows())
    with ScriptedServer() as server:
        options = hosted_options(server) | {
            "cache_dir": folder / "cache",
            "datasets": data,
            "set": "anchorcbm.clusters=9",
        }
        fit_model(fit_settings(None, options), folder / "model", None)
        server.shutdown()
    return SimpleNamespace(path=folder / "model", prompts=server.prompts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Short. But sweet, but odd.", ["Short. But sweet, but odd."]),
        (
            "Wow. The soup in the U.S. branch was very good but the waiter never came back.Never again; "
            "we left at 9.30 pm.",
            [
                "Wow. The soup in the U.S. branch was very good",
                "but the waiter never came back.Never again;",
                "we left at 9.30 pm.",
            ],
        ),
    ],
)
def test_clauses_by_worked_examples(text, expected):
    assert clauses_of(text) == expected


@pytest.mark.parametrize("seed", range(20))
def test_clauses_are_verbatim_and_leave_nothing_out(seed):
    random = np.random.default_rng(seed)
    text = "".join(
        random.choice(["word ", "but ", "End. ", "\n", "x" * 90, "好好好", "。", " ", "a;b "], random.integers(400))
    )
    clauses = clauses_of(text)
    assert clauses and all(clause in text and len(clause.split()) <= MOST_WORDS for clause in clauses)
    assert "".join("".join(clauses).split()) == "".join(text.split())


def test_only_a_present_concept_speaks_and_only_for_its_own_class():
    # The last concept is for class 1, but occurs in class 0.
    activations = np.array([[0.9, 0.4, 0.8]] * 10 + [[0.1, 0.9, 0.0]] * 10)
    head = fit_head(activations, np.array([0, 1, 1]), np.repeat([0, 1], 10), 2)
    assert (head.weights > 0).tolist() == [[True, False], [False, True], [False, False]] and not head.bias.any()
    assert softmax(head.scores(present_only(activations)), axis=1)[[0, 10], [0, 1]].min() > 0.9
    assert not head.scores(present_only(np.full((1, 3), 0.49))).any()


def test_a_concept_in_the_rows_of_a_better_one_is_dropped_unless_it_is_given():
    found = np.array([[1, 1, 0, 1], [1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0]], dtype=bool)
    assert without_repeats(found, np.array([2, 3, 2, 0]), given=0) == [1, 2]
    assert without_repeats(found, np.array([2, 3, 2, 0]), given=1) == [0, 2]


def test_it_finds_the_kinds_of_text_beneath_the_classes_without_showing_the_llm_a_class(model):
    found = {(c.name.split()[-1], c.label) for c in cbmbench.load_model(model.path).concepts}
    wanted = {(word, label) for label, words in TOPICS.items() for word in words[:3]}
    assert len(found & wanted) >= 8 and len(found) <= 10
    naming = [prompt for prompt in model.prompts if "Key words" in prompt]
    assert not re.search("|".join(TOPICS), "".join(naming))
    assert len(naming) <= sum(AnchorCBMParams(clusters=9).cluster_counts(3))  # the final model searched no more


def test_a_reason_is_quoted_from_the_end_of_a_long_text(model, cli):
    write_csv("new.csv", [[f"{FILLER} " * 40 + "See the refunds today."]], "text")
    (row,) = csv.DictReader(io.StringIO(cli("predict", model.path, "new.csv").out))
    assert (row["predicted"], row["concept 1"], row["decided by"]) == ("billing", "uses the word refunds", "concepts")
    assert row["evidence"] == "See the refunds today." and row["unsure because"] != "not read whole"
    assert "Reason: uses the word refunds: “My refunds again.”" in cli("explain", model.path, "My refunds again.").out


def test_without_a_strong_concept_it_says_so_and_invents_no_reason(model, cli):
    loaded = cbmbench.load_model(model.path)
    text, name = "My refunds again.", "uses the word refunds"
    found = loaded.explain(text, {name: False})
    assert (found["decided_by"], found["reasons"], found["label"]) == ("resemblance", [], "billing")
    assert not any(any(concept["contributions"].values()) for concept in found["concepts"])
    assert "Reason: none." in cli("explain", model.path, text, "--set-concept", f"{name}=absent").out

    moved = loaded.explain(text, {name: False, "uses the word parcels": True})
    assert (moved["decided_by"], moved["reasons"], moved["label"]) == (
        "concepts",
        ["uses the word parcels"],
        "delivery",
    )
    for label, score in moved["scores"].items():
        assert score == pytest.approx(sum(concept["contributions"][label] for concept in moved["concepts"]))


def test_the_pure_bottleneck_shares_the_fit_and_is_scored_beside_the_whole(hosted, server):
    methods = [{"method": "anchorcbm", "params": {"clusters": 6, "rounds": 1}, "grid": {"fallback": [True, False]}}]
    run = cbmbench.run(methods=methods, datasets="demo", shots=6, test_size=30, concept_sample=0, **hosted)
    whole, pure = run.cells
    assert (
        whole["decided_by_concepts"] < 1 and whole["accuracy"] > pure["accuracy"] == whole["accuracy_without_fallback"]
    )
    assert pure["decided_by_concepts"] is None and pure["cached_calls"] == pure["calls"] == len(server.requests)
    assert "Without fallback" in run.table() and "even without labels" in run.table()


def test_ten_times_the_rows_cost_no_more_than_the_limits(few_steps, hosted, make_context, monkeypatch):
    monkeypatch.setattr("cbmbench_methods.toolkit.tuned_embedder.MOST_STEPS", 10)
    context, task = make_context(**hosted), task_of(rows(repeats=10))
    method = fitted(task, context, judgements=150, epochs=1)
    used, planned = context.usage.by_key.values(), method.estimate(task, (), context).fit
    assert sum(call.judgements for call in used if call.step == "label clauses") <= 150
    assert sum(call.calls for call in used if call.step == "name clusters") <= 9
    assert sum(call.calls for call in used) <= sum(work.calls[1] for work in planned)


def test_names_that_restate_the_class_or_are_false_or_private_are_dropped(few_steps, hosted, server, make_context):
    def answer(prompt):
        if "Key words" not in prompt:
            return sensible_answer(prompt)
        good = json.loads(sensible_answer(prompt))["statements"][0]
        word = good.split()[-1]
        return json.dumps({"statements": [f"The text is like {word}", "The text uses the word zebra.", good]})

    server.answer = answer
    names = [concept.name for concept in fitted(task_of(rows()), make_context(**hosted), epochs=1).concepts]
    assert len(names) > 5 and all(re.fullmatch(r"uses the word (?!zebra)\w+", name) for name in names)

    server.answer = lambda prompt: sensible_answer(prompt).replace("word refunds", "word Refunds")
    few = [(text.replace("refunds", "fees") if at % 2 else text, label) for at, (text, label) in enumerate(rows())]
    context = make_context(**hosted | {"llm": "compatible:other"})
    fitted(task_of(few), context, clusters=12, epochs=1)
    assert any("refunds" in prompt for prompt in server.prompts) and not any(
        "word Refunds" in p for p in server.prompts
    )


def test_given_concepts_need_no_llm_and_can_be_mixed_with_found_ones(hosted, server, make_context):
    given = (word_concept("refunds", "billing"), word_concept("parcels"), word_concept("zebra", "account"))
    context, task = make_context(**hosted), task_of(rows(), concepts=given)
    method = fitted(task, context)
    assert list(method.concepts) == list(given) and not any("Key words" in prompt for prompt in server.prompts)
    assert method.contributions(np.ones((1, 3)))[0].astype(bool).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]
    assert any("no weight" in warning and "zebra" in warning for warning in context.usage.warnings)
    mixed = [concept.description for concept in fitted(task, context, find=True, epochs=1).concepts]
    assert mixed[:3] == [concept.description for concept in given] and len(set(mixed)) == len(mixed) > 5


def test_a_list_that_no_text_shows_or_that_names_another_class_is_refused(hosted, make_context):
    context = make_context(**hosted)
    with pytest.raises(cbmbench.CannotFitError, match="in no text, such as 'zebra'"):
        fitted(task_of(rows(), concepts=(word_concept("zebra"),)), context)
    with pytest.raises(cbmbench.InputError, match="for the class 'zoo'"):
        AnchorCBM().check(task_of(rows(), concepts=(word_concept("fees", "zoo"),)), context)


def test_the_annotator_mends_guesses_only_as_far_as_it_is_right_about_the_shots(
    hosted, server, make_context, monkeypatch
):
    unlabelled = [row for row in rows(6) if row not in rows()][::3]
    task = task_of(rows()[::3], unlabelled_texts=tuple(text for text, _ in unlabelled))
    vague = np.tile([0.4, 0.3, 0.3], (len(unlabelled), 1))
    monkeypatch.setattr("cbmbench_methods.anchorcbm.guessing.guess_classes", lambda *_: vague.copy())
    guesses = guesses_of(task, AnchorCBMParams(), make_context(**hosted))
    assert [task.classes[at] for at in guesses.argmax(axis=1)] == [label for _, label in unlabelled]
    misnamed = replace(task, labels=task.labels[6:] + task.labels[:6])
    assert (guesses_of(misnamed, AnchorCBMParams(), make_context(**hosted)) == vague).all()


def test_its_own_concept_sheet_refits_it_without_an_llm(model, hosted, server, cli):
    assert cli("concepts", model.path, "--out", "concepts.csv").code == 0
    assert (
        cli("fit", model.path.parent / "rows.csv", "--concepts", "concepts.csv", "--out", "again", *flags(hosted)).code
        == 0
    )
    first, again = (cbmbench.load_model(path) for path in (model.path, Path("again")))
    assert first.concepts == again.concepts and not any("Key words" in prompt for prompt in server.prompts)


def test_peoples_answers_overrule_the_annotator(make_context, hosted):
    task, context = demo_task(10), make_context(**hosted)
    given = (cbmbench.Concept(name="parcels", description="Trouble with parcels.", label="delivery"),)
    denied, granted = task.texts_of("delivery")[:4], task.texts_of("billing")[:4]
    answers = dict.fromkeys(denied, (False,)) | dict.fromkeys(granted, (True,))
    found = []
    for labels in ({}, answers):
        method = AnchorCBM()
        method.fit(replace(task, concepts=given, concept_labels=labels), context)
        found.append([(method.activations(texts, context) > 0.5).mean() for texts in (denied, granted)])
    assert found == [[1, 0], [0, 1]]
