import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import cbmbench
from cbmbench import Task, read_library
from cbmbench_methods.anchorcbm import geometry
from cbmbench_methods.anchorcbm.batches import batches, confusable_groups, count_rounds, crop
from cbmbench_methods.anchorcbm.generation import generate
from cbmbench_methods.anchorcbm.method import AnchorCBM
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.tuning import contrastive_loss
from conftest import demo_task, flags, predictions_of


def test_anchoring_by_a_worked_example():
    # Centred, the descriptions are ±x and the shots ±y, although one class has more shots.
    descriptions, owners = np.array([[3.0, 5], [1, 5]]), np.array([0, 1])
    shots, targets = np.array([[7.0, 2], [7, 2], [7, 2], [7, -4]]), np.array([0, 0, 0, 1])
    assert geometry.anchored(descriptions, owners, shots, targets, 0) == pytest.approx(np.array([[1, 0], [-1, 0]]))
    moved = geometry.anchored(descriptions, owners, shots, targets, 0.75)
    assert moved == pytest.approx(np.array([[0.8, 0.6], [-0.8, -0.6]]))


def test_a_class_scores_the_mean_of_its_own_concepts():
    assert np.array([0.2, 0.9, 0.4]) @ geometry.class_weights(np.array([0, 1, 0])) == pytest.approx([0.3, 0.9])


def test_the_loss_by_a_worked_example():
    square = torch.tensor([[1.0, 0], [0, 1], [-1, 0], [0, -1]])
    # Each corner's one class mate is a neighbour, at cosine 0; the others are at 0 and -1.
    assert contrastive_loss(square, square, torch.tensor([0, 0, 1, 1]), 10).item() == pytest.approx(
        math.log(2 + math.exp(-10))
    )


def test_keeping_meaning_leaves_a_class_in_its_order_where_the_plain_loss_flattens_it():
    frozen = torch.randn(24, 16, generator=torch.Generator().manual_seed(0))
    targets = torch.arange(24) % 2

    def cosines_within_a_class(vectors):
        rows = torch.nn.functional.normalize(vectors - vectors.mean(dim=0))[::2].detach().numpy()
        return (rows @ rows.T)[np.triu_indices(12, 1)]

    def tuned(keep_meaning):
        vectors = frozen.clone().requires_grad_()
        optimizer = torch.optim.Adam([vectors], lr=0.05)
        for _ in range(300):
            optimizer.zero_grad()
            contrastive_loss(vectors, frozen, targets, keep_meaning).backward()
            optimizer.step()
        return cosines_within_a_class(vectors)

    assert np.corrcoef(tuned(10), cosines_within_a_class(frozen))[0, 1] > 0.8
    assert tuned(0).std() < tuned(10).std() / 5


@pytest.mark.parametrize("classes", [2, 8, 9, 17, 99])
def test_each_class_is_in_one_group_with_a_rival(classes):
    random = np.random.default_rng(classes)
    groups = list(confusable_groups(random.random((classes, classes)), random))
    assert sorted(concept for group in groups for concept in group) == list(range(classes))
    assert all(2 <= len(group) <= 8 for group in groups)


def test_classes_that_are_alike_are_tuned_together():
    family = np.arange(16) % 2
    groups = confusable_groups((family[:, None] == family).astype(float), np.random.default_rng(0))
    assert sorted(groups) == [list(range(0, 16, 2)), list(range(1, 16, 2))]


@pytest.mark.parametrize("words", [0, 1, 4, 30, 500])
def test_a_crop_is_a_stretch_of_its_text(words):
    text, random = " ".join(f"w{number}x" for number in range(words)), np.random.default_rng(0)
    for piece in (crop(text, random) for _ in range(50)):
        assert piece in text and min(words, 4) <= len(piece.split()) <= 48


def numbered_task(classes):
    names = tuple(f"topic {number:03}" for number in range(classes))
    rows = [(f"Text {shot} on {name}.", name) for name in names for shot in range(3)]
    return Task(description="Texts.", classes=names, texts=tuple(t for t, _ in rows), labels=tuple(n for _, n in rows))


@pytest.mark.slow
def test_calls_tokens_and_tuning_are_linear_in_the_classes(hosted, server, make_context):
    def work(classes):
        task, context = numbered_task(classes), make_context(**hosted)
        concepts = generate(task, AnchorCBMParams(), context)
        steps = batches(task, concepts, np.eye(classes), count_rounds(task, 2, None), np.random.default_rng(0))
        charges = context.usage.by_key.values()
        assert not any(charge.judgements for charge in charges)
        return np.array([len(charges), sum(charge.input_tokens for charge in charges), sum(map(len, steps))])

    few, many = work(8), work(80)
    assert (few[0], many[0]) == (16, 160)
    assert many / few == pytest.approx(10, rel=0.02)


def test_a_class_named_by_a_code_is_asked_about_only_with_its_shots(hosted, server, make_context):
    task = demo_task(2)
    codes = {name: str(number) for number, name in enumerate(task.classes)}
    task = replace(task, classes=tuple(codes.values()), labels=tuple(codes[label] for label in task.labels))
    generate(task, AnchorCBMParams(), make_context(**hosted))
    assert [sum(text in prompt for text in task.texts) for prompt in server.prompts] == [2, 2, 2]


def test_names_alone_send_no_text(hosted, server, make_context):
    task = demo_task(2)
    generate(task, AnchorCBMParams(source="names"), make_context(**hosted))
    assert [sum(text in prompt for text in task.texts) for prompt in server.prompts] == [0, 0, 0]


def test_quoted_shots_never_reach_the_library(hosted, server, make_context):
    task = demo_task(2)
    quoted = max(task.texts, key=len)
    good = {"name": "Good", "description": "A fair description.", "cues": [quoted, "cue", " cue, ", "?"]}
    server.answer = lambda prompt: json.dumps(
        {"concepts": [good | {"description": quoted}, good if 'as "billing"' in prompt else good | {"name": " "}]}
    )
    context = make_context(**hosted)
    concepts = generate(task, AnchorCBMParams(concepts_per_call=2), context)
    assert {(concept.label, concept.description, concept.topics) for concept in concepts} == {
        ("billing", "A fair description.", ("cue",)),
        ("delivery", "delivery", ()),
        ("account", "account", ()),
    }
    assert len(context.usage.warnings) == 2


@pytest.mark.slow
def test_tuning_separates_the_shots_and_leaves_the_shared_embedder_alone(hosted, make_context):
    task, context = demo_task(4), make_context(**hosted)

    def margin(epochs):
        method = AnchorCBM(AnchorCBMParams(epochs=epochs, concepts_per_call=2))
        method.fit(task, context)
        return (method.present - method.absent).mean()

    frozen = margin(0)
    assert margin(3) > frozen + 0.05
    assert margin(0) == frozen


@pytest.mark.slow
def test_its_own_library_refits_the_same_model_without_an_llm(hosted, server, cli):
    options = {"datasets": "demo", "shots": 3, "concept_sample": 0, "embedder": hosted["embedder"]}
    params = {"epochs": 1, "concepts_per_call": 2}
    (first,) = cbmbench.run(methods=[{"method": "anchorcbm", "params": params}], **options | hosted).cells
    library = Path(first["path"], "model", "library.json")
    assert first["accuracy"] > 0.8 and all(concept.topics for concept in read_library(library))
    server.requests.clear()

    entry = {"method": "anchorcbm", "params": params | {"library": library}}
    (again,) = cbmbench.run(methods=[entry], cache_dir="empty", **options).cells
    assert (predictions_of(again), again["calls"], list(again["models"])) == (predictions_of(first), 0, ["embedder"])

    Path("partial.json").write_text('{"concepts": [{"name": "a", "description": "b", "label": "billing"}]}')
    refused = cli("run", "-m", "anchorcbm", "-d", "demo", "--set", "anchorcbm.library=partial.json", *flags(hosted))
    assert (refused.code, server.requests) == (2, [])
    assert "has no prototype for" in refused.err


def test_a_discriminative_concept_gets_a_warning(hosted, make_context):
    task, context = demo_task(1), make_context(**hosted)
    concepts = [{"name": label, "description": label, "label": label} for label in task.classes]
    concepts.append({"name": "Refund", "description": "Money back.", "label": "billing", "against": "delivery"})
    Path("library.json").write_text(json.dumps({"concepts": concepts}))
    AnchorCBM(AnchorCBMParams(library="library.json", epochs=0)).fit(task, context)
    assert ["ignores 'against'" in warning for warning in context.usage.warnings] == [True]
