import pickle
import random
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import cbmbench
from cbmbench import NAME_PATTERN, Request
from cbmbench.cache.redaction import redact_quotes, restore_quotes
from cbmbench.cache.store import Store
from cbmbench.files import digest
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.embedder import CachedEmbedder
from conftest import SMALL_EMBEDDER, SMALL_LLM, flags, predictions_of
from scripted_server import LABELS

SAMPLED = Request("Say something.", temperature=0.7)
DIRECT = ["run", "-m", "llm-direct", "-d", "demo", "--test-size", 6]


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": "Say something else."},
        {"system": "Be brief."},
        {"examples": [("a", "b")]},
        {"temperature": 0.8},
        {"max_tokens": 9},
        {"sample": 1},
        {"choices": ["a", "b"]},
        {"schema": {"type": "object"}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_change_to_a_request_is_a_new_answer(change, server, hosted, make_context):
    server.answer = lambda prompt: f'{{"number": {len(server.requests)}}}'
    answers = make_context(**hosted).llm.ask([SAMPLED], "step") + make_context(**hosted).llm.ask([SAMPLED], "step")
    answers += make_context(**hosted).llm.ask([replace(SAMPLED, **change)], "step")
    assert answers[0].text == answers[1].text != answers[2].text


def test_model_endpoint_and_seed_are_in_the_key(server, hosted, make_context):
    for options in ({}, {"llm": "compatible:other"}, {"base_url": f"{server.url}/other"}, {"seed": 1}):
        make_context(**hosted | options).llm.ask([SAMPLED], "step")
    assert len(server.requests) == 4
    for seed in (0, 1):  # a greedy answer serves every seed
        make_context(seed, **hosted).llm.ask([Request("Greedy.")], "step")
    assert len(server.requests) == 5


def test_a_cut_text_is_reported_once(make_context):
    context = make_context()
    long, longer = "word " * 600, "word " * 700
    for texts in ([long, "a"], [long, "a", "b"], [long, longer, "a", "b"]):
        context.embedder.encode(texts)
    assert [warning[:6] for warning in context.usage.warnings] == ["1 of 2", "2 of 4"]


def test_vectors_are_cached_by_weights_precision_and_text(make_context, monkeypatch):
    from sentence_transformers import SentenceTransformer

    texts = ["A parcel is late.", "word " * 600, "A parcel is late."]
    context = make_context()
    vectors = context.embedder.encode(texts)
    peer = SentenceTransformer(SMALL_EMBEDDER, revision=find_checkpoint(SMALL_EMBEDDER).revision)
    np.testing.assert_allclose(vectors, peer.encode(texts), atol=1e-5)
    assert "1 of 2 texts are longer" in context.usage.warnings[0]

    altered = context.embedder.trainable_copy()
    next(altered.parameters()).data.neg_()
    altered.save("altered")
    assert not np.allclose(context.load_embedder(Path("altered")).encode(texts), vectors, atol=0.01)
    assert not np.array_equal(make_context(precision="bf16").embedder.encode(texts[:1]), vectors[:1])
    monkeypatch.delattr(CachedEmbedder, "_compute")
    assert np.array_equal(make_context().embedder.encode(texts), vectors)


def test_every_user_of_an_artifact_is_charged_for_it(server, hosted, make_context):
    built = []

    def use(inputs, **options):
        context = make_context(**hosted | options)

        def build(folder):
            built.append(inputs)
            (folder / "answer.txt").write_text(context.llm.ask([Request("Make it.")], "make")[0].text or "none")
            context.note("size", 3)

        assert (context.artifact("thing", inputs, build) / "answer.txt").is_file()
        return context.usage

    server.answer = lambda prompt: "made"
    first, second = use("a"), use("a")
    assert built == ["a"]
    assert [charge._replace(cached=False) for charge in second.by_key.values()] == list(first.by_key.values())
    assert second.notes == {"size": 3}
    use("b"), use("a", llm="compatible:other"), use("a", embedder="not/needed")
    assert built == ["a", "b", "a"]


def test_quotes_round_trip_and_leave_no_long_run():
    dice = random.Random(0)
    words = ["parcel", "Late", "é", "12", "配送", "the", "box"]
    for _ in range(300):
        prompt = "".join(dice.choice(words) + dice.choice([" ", ", ", "\n"]) for _ in range(40))
        start = dice.randrange(100)
        copied = prompt[start : start + dice.randrange(120)]
        answer = f"It says {dice.choice([copied, copied.replace(', ', ' '), copied.capitalize()])}!"
        assert restore_quotes(redact_quotes(answer, prompt), prompt) == answer
    prompt = "one two three , four five six seven eight nine ten"
    assert not re.search("[a-z]", str(redact_quotes("one two three, four five six seven eight", prompt)))


def test_an_export_replays_elsewhere_without_server_key_or_cost(server, hosted, cli, monkeypatch):
    command = ["run", "-m", "structcbm", "-m", "llm-icl", "-d", "demo", "--shots", 3, "--concept-sample", 10]
    command += ["--set", "structcbm.finetune=false", "--format", "json"]
    monkeypatch.setenv("CBMBENCH_API_KEY", "a-secret-key")
    original = cli(*command, *flags(hosted), "--out", "original").json()
    assert cli("cache", "export", "original").code == 0
    monkeypatch.delenv("CBMBENCH_API_KEY")
    monkeypatch.setenv("CBMBENCH_CACHE_DIR", "elsewhere")
    del hosted["base_url"]
    server.requests.clear()

    assert "cache import" in cli(*command, *flags(hosted), "--replay").err
    assert cli("cache", "import", "original").code == 0
    replayed = cli(*command, *flags(hosted), "--replay", "--out", "replayed").json()
    for before, after in zip(original, replayed, strict=True):
        assert predictions_of(after) == predictions_of(before)
        assert [after[name] for name in ("concept_f1", "calls", "cost_usd")] == [
            before[name] for name in ("concept_f1", "calls", "cost_usd")
        ]
        assert (after["paid_usd"], after["cached_calls"]) == (0, after["calls"])
    missed = cli(*command, *flags(hosted), "--replay", "--seeds", 1)
    assert (missed.code, server.requests) == (1, [])
    assert "step 'propose prototypes'" in missed.err
    assert "another seed" in missed.err


def test_an_export_holds_no_text_even_if_the_model_repeats_it(server, hosted, cli):
    server.answer = lambda prompt: f"You wrote: {prompt[-200:]}"
    cli(*DIRECT, *flags(hosted), "--out", "run")
    cli("cache", "export", "run", "answers.jsonl")
    exported = Path("answers.jsonl").read_text()
    assert exported.count("You wrote") == 6
    assert not any(text.rstrip(".?") in exported for text in LABELS)


def test_an_export_keeps_the_answers_of_a_run_that_is_carried_on_elsewhere(server, hosted, cli, monkeypatch):
    cli(*DIRECT, *flags(hosted), "--out", "run")
    cli("cache", "export", "run")
    first = set(Path("run/answers.jsonl").read_text().splitlines()[1:])
    Path("run/used.jsonl").unlink()  # a working file, which version control does not carry
    monkeypatch.setenv("CBMBENCH_CACHE_DIR", "elsewhere")
    assert cli("cache", "export", "run").code == 0
    assert first == set(Path("run/answers.jsonl").read_text().splitlines()[1:])
    cli("run", "-m", "llm-icl", "-d", "demo", "--test-size", 4, *flags(hosted), "--out", "run")
    assert "Wrote 10 answers" in cli("cache", "export", "run").out
    assert first < set(Path("run/answers.jsonl").read_text().splitlines())


def test_an_import_is_whole_or_nothing_and_never_replaces(server, hosted, cli):
    cli(*DIRECT, *flags(hosted), "--out", "run")
    cli("cache", "export", "run", "good.jsonl")
    good = Path("good.jsonl").read_text()
    Path("cut.jsonl").write_text(good[:-20])
    Path("newer.jsonl").write_text(good.replace('"version":1', '"version":2'))
    Path("other.jsonl").write_text(good.replace('"billing"', '"account"'))
    assert "line 7" in cli("cache", "import", "cut.jsonl", "--cache-dir", "new").err
    assert "Upgrade cbmbench" in cli("cache", "import", "newer.jsonl", "--cache-dir", "new").err
    assert "answers: 0 " in cli("cache", "stats", "--cache-dir", "new").out
    assert "keeps its own" in cli("cache", "import", "other.jsonl").err
    assert cli(*DIRECT, *flags(hosted), "--out", "again", "--format", "json").json()[0]["accuracy"] == 1


def test_a_damaged_cache_gets_a_message(server, hosted, cli):
    cli(*DIRECT, *flags(hosted))
    Path("cache/answers/cache.db").write_bytes(b"not a database" * 500)
    result = cli(*DIRECT, *flags(hosted), "--out", "again")
    assert (result.code, len(server.requests)) == (2, 6)
    assert "is damaged" in result.err


def test_a_pickled_entry_is_never_loaded(hosted, cli):
    class Trap:
        def __reduce__(self):
            return Path("sprung").touch, ()

    cli(*DIRECT, *flags(hosted))
    with sqlite3.connect("cache/answers/cache.db") as database:
        database.execute("UPDATE Cache SET mode = 4, value = ?", [pickle.dumps(Trap())])
    assert "is damaged" in cli(*DIRECT, *flags(hosted), "--out", "again").err
    assert not Path("sprung").exists()


def test_nothing_is_bought_when_the_disk_is_nearly_full(server, hosted, cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    result = cli(*DIRECT, *flags(hosted))
    assert (result.code, server.requests) == (2, [])
    assert "is full" in result.err


def test_a_database_that_fills_up_gets_a_message(make_context):
    answers = make_context().store.answers
    answers._entries._cache._sql("PRAGMA max_page_count = 1")
    with pytest.raises(cbmbench.errors.RunStoppedError, match="is full"):
        answers.add_many({str(number): {"text": "x" * 5000, "tokens": [1, 1]} for number in range(50)})


def test_each_grammar_has_its_own_key_and_a_hosted_model_has_one_for_both(make_context, hosted):
    word = r'[^\s"\\.{}<>*]{1,24}'
    requests = [
        Request("Name it.", schema={"type": "string", "pattern": p})
        for p in (NAME_PATTERN, f"^({word} ){{0,4}}{word}$")
    ]
    calls = [
        make_context(**options).llm.estimate(requests, "step").calls[1] for options in ({"llm": SMALL_LLM}, hosted)
    ]
    assert calls == [2, 1]


def test_requests_that_go_out_together_seldom_wait_for_one_lock(tmp_path):
    with closing(Store(tmp_path)) as store:
        locks = [store.answers.lock(key).lock_file for key in sorted(map(digest, range(5000)))]
    assert sum(lock in locks[at + 1 : at + 32] for at, lock in enumerate(locks)) < 100
