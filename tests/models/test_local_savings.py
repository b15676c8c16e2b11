"""Work and memory that a run with local models spares, and what it says of them beforehand."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import transformers

from cbmbench import Request, Screen
from cbmbench.api.llm import Work
from cbmbench.models import tokens
from cbmbench.models.annotator import PairAnnotator
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.local import backend, demands
from cbmbench.models.runtime import has_native_int8
from cbmbench.runner.typical import typical_use
from cbmbench_methods.structcbm.generation import Generator
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.structcbm.shots import longest_kept, shortened
from cbmbench_methods.structcbm.similarity import Similarity
from conftest import SMALL_ANNOTATOR, SMALL_LLM, demo_task, flags

TEXTS = ["Shares fell.", "The striker scored twice in the football match.", "The team won the cup final."]


@pytest.mark.parametrize(
    ("verdict", "least", "holds", "read"), [(1, 1, True, 2), (0, 1, True, 1), (1, 3, False, 1), (0, 2, False, 3)]
)
def test_screening_stops_as_soon_as_the_outcome_is_known(verdict, least, holds, read, make_context):
    context, sport = make_context(annotator="local:google/flan-t5-base"), "It is about sport."
    assert context.annotator.screen([Screen(TEXTS, sport, verdict, least)], "step") == [holds]
    assert len(context.usage.by_key) == read
    assert context.annotator.annotate([(TEXTS, [sport])], "step")[0].ravel().tolist() == [0, 1, 1]


def test_an_annotator_that_can_give_minus_one_rules_nothing_out(make_context, tiny_bert, hosted, server):
    labels = {0: "entailment", 1: "neutral", 2: "contradiction"}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_bert, id2label=labels)
    model.classifier.bias.data[0] = 100
    model.save_pretrained("nli"), transformers.AutoTokenizer.from_pretrained(tiny_bert).save_pretrained("nli")
    assert make_context(annotator="local:nli").annotator.screen([Screen(TEXTS, "Sport.", 1, 1)], "step") == [False]
    assert make_context(**hosted).annotator.screen([Screen(TEXTS, "Sport.", 1, 1)], "step") == [False]
    assert not server.requests


@pytest.mark.parametrize("one_in", [2, 6])
def test_screening_changes_no_concept_and_reads_fewer_pairs(one_in, make_context, hosted, monkeypatch):
    def score(self, pairs, sink):
        sink.keep({pair.key: {"score": [0.5 - int(pair.key[:4], 16) % one_in], "tokens": [1, 1]} for pair in pairs})

    def generate():
        context = make_context(**hosted | {"annotator": SMALL_ANNOTATOR})
        return Generator(demo_task(4), StructCBMParams(), context).library(), len(context.usage.by_key)

    monkeypatch.setattr(backend.LocalBackend, "score", score)
    screened, few = generate()
    monkeypatch.setattr(PairAnnotator, "screen", lambda self, groups, step: [False] * len(groups))
    whole, many = generate()
    assert screened == whole and any(entry.concept.against for entry in whole)
    assert few < many


@pytest.mark.parametrize(("patience", "prototypes", "pairs"), [("auto", 8, 5), (2, 3, 2), (4, 4, 4)])
def test_a_search_that_finds_nothing_is_given_up(patience, prototypes, pairs, make_context, hosted, monkeypatch):
    def never(self, pairs, sink):
        sink.keep({pair.key: {"score": [-9], "tokens": [1, 1]} for pair in pairs})

    monkeypatch.setattr(backend.LocalBackend, "score", never)
    monkeypatch.setattr(Similarity, "repeats", lambda self, description, others: False)
    context = make_context(**hosted | {"annotator": SMALL_ANNOTATOR})
    library, notes = Generator(demo_task(2), StructCBMParams(patience=patience), context).library(), context.usage.notes
    assert (notes["prototypes proposals"], notes["discriminative proposals"]) == (3 * prototypes, 6 * pairs)
    assert notes["discriminative searches given up"] == 6 * (patience != "auto")
    assert len(library) == 3 * (3 if patience == "auto" else 5)


def test_a_search_goes_on_while_its_candidates_repeat_each_other(make_context, hosted, monkeypatch):
    monkeypatch.setattr(Similarity, "repeats", lambda self, description, others: bool(others))
    monkeypatch.setattr("cbmbench_methods.structcbm.selection.accepts_prototype", lambda on_class: False)
    context = make_context(**hosted)
    library = Generator(demo_task(2), StructCBMParams(patience=2, discriminative=False), context).library()
    assert (context.usage.notes["prototypes proposals"], len(library)) == (3 * 8, 3)


def test_steps_that_share_a_batch_are_counted_apart(make_context, monkeypatch):
    batches, buy = [], backend.LocalBackend.buy
    monkeypatch.setattr(backend.LocalBackend, "buy", lambda *given: batches.append(len(given[1])) or buy(*given))
    context = make_context(llm=SMALL_LLM)
    steps = {step: [Request(f"Say {step}.", choices=["a", "b"])] for step in ("one", "two")}
    context.llm.prepare(steps)
    assert all(context.llm.ask(requests, step)[0].usable for step, requests in steps.items())
    assert batches == [2]
    assert {(call.step, call.cached) for call in context.usage.by_key.values()} == {("one", False), ("two", False)}
    ledger = Path("run/ledger.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["step"] for line in ledger if "step" in line) == ["one", "two"]


@pytest.mark.parametrize(("lengths", "limit"), [([10, 20, 30], 30), ([10, 100, 200], 25), ([50, 50], 20), ([], 0)])
def test_the_longest_shots_are_cut_first(lengths, limit):
    assert longest_kept(lengths, 20) == limit


@pytest.mark.skipif(not has_native_int8("cpu"), reason="needs a processor with AVX2")
@pytest.mark.parametrize("precision", ["int8", "fp32", "bf16"])
def test_long_shots_are_cut_for_local_models_in_any_precision(make_context, hosted, precision):
    local = make_context(llm=SMALL_LLM, annotator=SMALL_ANNOTATOR, precision=precision, device="cpu")
    short, auto = demo_task(3), StructCBMParams()
    long = replace(short, texts=tuple(text * 30 for text in short.texts))
    assert shortened(short, auto, local) == short and auto.limit("patience", local) == 2
    assert {tokens.most_tokens(text) for text in shortened(long, auto, local).texts} <= {46, 47, 48}
    assert shortened(long, auto, make_context(**hosted)) == long
    assert shortened(long, StructCBMParams(shot_tokens=None), local) == long


def test_training_takes_the_memory_of_the_language_models(make_context):
    context = make_context(annotator=SMALL_ANNOTATOR)
    context.annotator.annotate([(TEXTS, ["Sport."])], "step")
    assert backend._load.cache_info().currsize
    context.embedder.trainable_copy()
    assert not backend._load.cache_info().currsize


def test_too_little_memory_is_named_before_a_model_loads(make_context, monkeypatch, caplog):
    backend.unload_language_models()
    monkeypatch.setattr(backend.psutil, "virtual_memory", lambda: SimpleNamespace(available=2e8))
    make_context(annotator=SMALL_ANNOTATOR, device="cpu").annotator.annotate([(TEXTS, ["Sport."])], "step")
    assert "flan-t5-small needs about 0.8 GB of memory, and 0.2 GB are free" in caplog.text


def test_a_models_size_is_known_from_its_config():
    name = SMALL_LLM.removeprefix("local:")
    weights = find_checkpoint(name).load(transformers.AutoModelForCausalLM).num_parameters()
    assert demands.bytes_needed(name, None, "fp32") == 4 * weights


def test_a_shared_start_counts_once():
    requests = [Request("one two " * 50 + end) for end in ("red", "blue", "blue sky")]
    assert tokens.unshared_tokens(requests) == 100 + 3


def test_typical_use_is_a_share_of_the_bound():
    shares = {"ask": {"amount": 0.5, "input": 0.4, "output": 0.1}}
    ranges = {"calls": (1, 10), "judgements": (0, 0), "input_tokens": (100, 5000), "output_tokens": (1, 1000)}
    work = Work(step="ask", model="m", unshared_tokens=500, **ranges)
    (use,) = typical_use([work, work.times(0, 1)], shares)
    assert (use.input_tokens, use.output_tokens) == (4000, 200)
    assert use.tokens_read == pytest.approx(0.7 * 1000 + 10 * 80 + 7 * 200)
    assert typical_use([work, replace(work, step="new")], shares) is None


def test_a_dry_run_gives_typical_dollars_for_hosted_models_and_minutes_for_local_ones(cli, hosted):
    command = ["run", "-m", "structcbm", "-d", "demo", "--dry-run", "--format", "json"]
    method, judge = cli(*command, *flags(hosted)).json()
    (cell,) = cli(*command[:-3], "--format", "json", *flags(hosted)).json()
    for part, real in ((method, cell["cost_usd"]), (judge, cell["judge_cost_usd"])):
        assert part["cost_usd"][0] < part["typical_cost_usd"] < part["cost_usd"][1] and part["local_minutes"] == 0
        assert part["cost_usd"][0] <= real <= part["cost_usd"][1]
    small, large = (cli(*command, "--llm", llm).json()[0] for llm in (SMALL_LLM, SMALL_LLM.replace("135", "360")))
    assert small["typical_cost_usd"] == 0 and np.isfinite(large["local_minutes"])
    assert 0 < small["local_minutes"] < large["local_minutes"]
