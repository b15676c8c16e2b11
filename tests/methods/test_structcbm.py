import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import cbmbench
from cbmbench import SENTENCE_PATTERN, Concept, Task, read_library, write_library
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench_methods.structcbm.method import StructCBM
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.structcbm.requests import proposal_request
from cbmbench_methods.structcbm.similarity import Similarity
from cbmbench_methods.toolkit.libraries import with_unique_names
from conftest import SMALL_EMBEDDER, demo_task, predictions_of
from scripted_server import sensible_answer

LIBRARY = [
    Concept(name="Money", description="Charges, invoices and refunds.", label="billing"),
    Concept(name="Parcels", description="A parcel is late, lost or damaged.", label="delivery"),
    Concept(name="Logins", description="Passwords, signing in and profiles.", label="account"),
]


@pytest.fixture
def task():
    return demo_task(4)


@pytest.fixture
def fit(task, hosted, make_context):
    def call(task=task, **params):
        method = StructCBM(StructCBMParams(**{"refine": False, "finetune": False} | params))
        method.context = make_context(**hosted)
        method.fit(task, method.context)
        method.steps = [charge.step for charge in method.context.usage.by_key.values()]
        return method

    return call


def test_the_search_stops_when_enough_concepts_cover_every_text(fit):
    method = fit()
    assert len(method.concepts) == 3 * 6 + 6
    assert [method.steps.count(f"{action} prototypes") for action in ("propose", "annotate")] == [9, 9]
    assert [method.steps.count(f"{action} discriminative") for action in ("propose", "annotate")] == [6, 6]
    assert method.context.usage.notes["prototypes searches stopped by the cap"] == 0


def test_long_shots_are_cut_alike_in_every_round_and_direction(task, hosted, make_context):
    long = replace(task, texts=[text * 30 for text in task.texts])
    context = make_context(**hosted, context_window=2048)
    rounds = [("billing", "delivery"), ("delivery", "billing"), ("billing", "delivery", ["Late fees", "Refunds"], [1])]
    requests = [proposal_request(long, StructCBMParams(), context, *arguments) for arguments in rounds]
    assert all(0 <= context.llm.room(request) < 250 for request in requests)
    assert len({request.prompt.rpartition("\n")[0] for request in requests}) == 1


def test_repeated_names_are_numbered():
    concepts = [Concept(name=name, description="Any.") for name in ("Fees", "fees", "Fees")]
    assert [concept.name for concept in with_unique_names(concepts)] == ["Fees", "fees (2)", "Fees (3)"]


def test_when_nothing_is_accepted_the_caps_bind_and_the_best_are_kept(fit, server):
    server.answer = lambda prompt: sensible_answer(prompt).replace("[1", "[0").replace(" 1]", " 0]")
    method = fit()
    assert [method.steps.count(f"propose {kind}") for kind in ("prototypes", "discriminative")] == [3 * 8, 6 * 5]
    assert len(method.concepts) == 3 * 3
    assert method.context.usage.notes["discriminative searches stopped by the cap"] == 6
    assert sum("No prototype" in warning for warning in method.context.usage.warnings) == 3


def test_a_copied_text_never_becomes_a_concept(fit, task, server):
    copied = max(task.texts, key=lambda text: len(text.split()))
    server.answer = lambda prompt: json.dumps({"concepts": [{"name": "Copy", "description": copied}] * 2})
    method = fit(discriminative=False)
    assert [concept.description for concept in method.concepts] == list(task.classes)


def test_discriminative_and_neighbors_limit_the_pairs(fit):
    assert "propose discriminative" not in fit(discriminative=False).steps
    pairs = {(concept.label, concept.against) for concept in fit(neighbors=1).concepts if concept.against}
    assert len(pairs) == 4
    assert pairs == {(rival, target) for target, rival in pairs}


def test_semantic_tuning_rewrites_a_prototype_that_misses_its_class(fit):
    write_library("library.json", [*LIBRARY[:2], LIBRARY[2].model_copy(update={"description": "Volcanic rock."})])
    method = fit(library="library.json", refine=True, top_k=1, discriminative=False)
    assert method.concepts[2].description.startswith("Trouble with")
    errors = method.context.usage.notes["errors on the shots, before and after each tuning round"]
    assert errors[0] > errors[1]


@pytest.mark.parametrize(("rewrite_both", "rewritten"), [(True, 2), (False, 1)])
def test_a_ranking_error_rewrites_the_concepts_involved(rewrite_both, rewritten, fit, server):
    task = Task(
        description="Tickets.",
        classes=("billing", "delivery"),
        texts=("My refund is missing.", "I was charged twice.", "The parcel is late.", "The courier lost my box."),
        labels=("billing", "billing", "delivery", "delivery"),
    )
    misleading = Concept(name="Refunds", description="A missing refund.", label="delivery", against="billing")
    useless = Concept(name="Rocks", description="Volcanic rock.", label="billing", against="delivery")
    write_library("library.json", [*LIBRARY[:2], misleading, useless])
    method = fit(task, library="library.json", refine=True, tuning_alpha=0.1, rewrite_both=rewrite_both)
    assert sum(concept.description.startswith("Trouble with") for concept in method.concepts[:4]) == rewritten
    assert any("wrongly matched" in prompt for prompt in server.prompts)
    assert ("propose from errors" in method.steps) != rewrite_both


def test_a_prototype_is_rewritten_beside_the_texts_that_it_matches_and_then_renamed(fit, server):
    task = demo_task(10)
    write_library("library.json", [*LIBRARY[:2], LIBRARY[2].model_copy(update={"description": "A phone number."})])
    method = fit(task, library="library.json", refine=True, top_k=1, discriminative=False, regularize=False)
    prompt = next(prompt for prompt in server.prompts if 'marks the class "account"' in prompt)
    matched, _, missed = prompt.partition("It missed")
    shown = [{text for text in task.texts if text in part} for part in (matched, missed)]
    assert all(shown) and not shown[0] & shown[1] and shown[0] | shown[1] <= set(task.texts_of("account"))
    assert method.concepts[2].name == method.concepts[2].description.partition(",")[0] != "Logins"


@pytest.mark.parametrize("seed", range(3))
def test_tuning_never_adds_an_error_on_the_shots(seed, hosted, make_context, server):
    def misleading(prompt):
        return sensible_answer(prompt.replace('class "billing"', 'class "delivery"'))

    server.answer = misleading
    vague = [concept.model_copy(update={"description": f"Help with {concept.name}."}) for concept in LIBRARY]
    write_library("library.json", vague)
    params = StructCBMParams(library="library.json", finetune=False, regularize=False, tuning_mode="performance")
    context = make_context(**hosted)
    StructCBM(params).fit(demo_task(6 + 2 * seed), context)
    errors = context.usage.notes["errors on the shots, before and after each tuning round"]
    assert errors == sorted(errors, reverse=True) and errors[0] > errors[-1]


def test_near_duplicates_are_left_out(task, make_context):
    listed = [
        ("Late parcels", "A parcel arrives later than was promised."),
        ("Delays", "A parcel arrives later than promised."),
        ("late parcels", "The courier is rude."),
        ("Damage", "The goods arrive broken."),
    ]
    concepts = [Concept(name=name, description=description) for name, description in listed]
    similarity = Similarity(task, make_context())
    assert similarity.distinct(concepts) == [concepts[0], concepts[3]]
    assert similarity.distinct(concepts[1:], known=concepts[:1]) == [concepts[3]]


def test_the_embedders_precision_changes_no_similarity_that_shapes_a_prompt(task, make_context):
    contexts = [make_context(precision=precision) for precision in ("fp32", "bf16")]
    assert not np.array_equal(*(context.embedder.encode(task.texts) for context in contexts))
    np.testing.assert_array_equal(*(Similarity(task, context).to_shots(["A late parcel."]) for context in contexts))


def test_a_model_of_version_1_goes_on_ignoring_one_sided_pairs(fit, task, tmp_path):
    lone = Concept(name="Couriers", description="A rude courier.", label="delivery", against="billing")
    write_library("library.json", [*LIBRARY, lone])
    method, activations = fit(library="library.json"), np.array([[0.35, 0.3, 0, 0.9]])
    method.save(tmp_path)
    method.load(tmp_path, task.classes)
    assert method.decide(activations).labels == ["delivery"]
    save_file({"present": method.present, "absent": method.absent}, tmp_path / "levels.safetensors")
    method.load(tmp_path, task.classes)
    assert method.decide(activations).labels == ["billing"]


@pytest.mark.parametrize(
    ("text", "fits"),
    [
        ("Events like the Masters, U.S. Open and Wimbledon.", True),
        ("Good vs. evil, e.g., in Dr. Who, or a rise of 2.5% in the U.S.", True),
        ("A long sentence goes on " + "and on " * 15 + "to its end.", True),
        ("It is one thing. It is another.", False),
        ("It has no full stop", False),
    ],
)
def test_a_description_is_one_whole_sentence(text, fits):
    assert bool(re.fullmatch(SENTENCE_PATTERN, text)) == fits


def test_regularisation_keeps_a_description_from_drifting_and_logical_tuning_steps_in(fit, server):
    drifted = json.dumps({"descriptions": ["Basalt columns in Iceland."] * 5})
    server.answer = lambda prompt: drifted if '"descriptions"' in prompt else sensible_answer(prompt)
    write_library("library.json", [*LIBRARY[:2], LIBRARY[2].model_copy(update={"description": "A customer asks."})])
    settings = {"library": "library.json", "refine": True, "top_k": 1, "discriminative": False}
    regularised = fit(**settings)
    assert regularised.concepts[2].description == "A customer asks."
    assert len(regularised.concepts) > 3
    assert fit(**settings, regularize=False).concepts[2].description == "Basalt columns in Iceland."


@pytest.mark.slow
def test_finetuning_fits_the_pairs_and_leaves_the_shared_embedder_alone(fit, task, make_context):
    write_library("library.json", LIBRARY)
    frozen, tuned = fit(library="library.json"), fit(library="library.json", finetune=True, learning_rate=1e-4)
    same_class = np.array([[label == concept.label for concept in LIBRARY] for label in task.labels])
    before, after = (method.activations(task.texts, method.context) for method in (frozen, tuned))
    assert ((after - same_class) ** 2).mean() < 0.7 * ((before - same_class) ** 2).mean()
    np.testing.assert_allclose(frozen.activations(task.texts, make_context(cache_dir="empty")), before, atol=1e-5)


@pytest.mark.slow
def test_a_sweep_of_alpha_shares_one_fit(server, hosted):
    entry = {"method": "structcbm", "params": {"epochs": 1, "min_prototypes": 1}, "grid": {"alpha": [0, 0.5, 1]}}
    cells = cbmbench.run(methods=[entry], datasets="demo", shots=2, concept_sample=0, **hosted).cells
    assert [cell["calls"] for cell in cells] == [len(server.requests)] * 3
    assert [cell["paid_usd"] > 0 for cell in cells] == [True, False, False]
    assert len(list(Path("cache/artifacts").iterdir())) == 2


def test_a_given_library_needs_no_llm_and_an_edit_makes_its_cell_stale():
    write_library("mine.json", LIBRARY)
    settings = [f"structcbm.{setting}" for setting in ("library=mine.json", "refine=false", "finetune=false")]
    options = {"methods": "structcbm", "datasets": "demo", "set": settings, "concept_sample": 0, "out": "run"}
    options |= {"embedder": SMALL_EMBEDDER, "llm": "local:no-such/model"}
    cell = cbmbench.run(**options).cells[0]
    assert (cell["calls"], cell["n_concepts"]) == (0, 3)
    assert cell["accuracy"] > 0.7
    assert read_library(Path(cell["path"], "model", "library.json")) == LIBRARY
    texts = [row.text for row in load_dataset(find_config("demo"), None).test]
    assert cbmbench.load_model(cell["path"]).predict(texts).labels == [row["predicted"] for row in predictions_of(cell)]

    swapped = [concept.model_copy(update={"label": LIBRARY[at - 1].label}) for at, concept in enumerate(LIBRARY)]
    write_library("mine.json", swapped)
    assert cbmbench.run(**options).cells[0]["accuracy"] < 0.3


@pytest.mark.parametrize(
    ("concepts", "message"),
    [
        ([{"name": "a", "description": "b", "label": "Billing"}], "label 'Billing'"),
        ([{"name": "a", "description": "b", "label": "billing"}], "no prototype for delivery, account"),
        ([{"name": "a", "descripton": "b"}], "Did you mean 'description'"),
        ([], "must hold"),
    ],
)
def test_a_faulty_library_is_refused_before_any_work(concepts, message, server, hosted):
    Path("mine.json").write_text(json.dumps({"concepts": concepts}))
    with pytest.raises(cbmbench.InputError, match=message):
        cbmbench.run(methods=["llm-icl", "structcbm"], datasets="demo", set="structcbm.library=mine.json", **hosted)
    assert not server.requests
