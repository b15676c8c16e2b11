import json
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit

import cbmbench
from cbmbench import Concept, Task, read_library
from cbmbench.metrics.scores import auc
from cbmbench_methods.anchorcbm import geometry
from cbmbench_methods.anchorcbm.batches import batches, confusable_groups, count_rounds, crop
from cbmbench_methods.anchorcbm.detectors import calibration
from cbmbench_methods.anchorcbm.generation import generate
from cbmbench_methods.anchorcbm.grounding import Evidence, rows_to_read
from cbmbench_methods.anchorcbm.method import AnchorCBM
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.space import Space
from cbmbench_methods.anchorcbm.tuning import contrastive_loss
from conftest import demo_task, flags, predictions_of
from scripted_server import TOPICS, sensible_answer


def test_anchoring_by_a_worked_example():
    shots, concepts = np.array([[0.0, 1], [0, 1], [0, -1]]), np.array([[1.0, 0], [-1, 0]])
    space = Space("abc", np.array([0, 0, 1]), np.array([0, 1]), np.zeros(2), shots, concepts)
    assert space.anchored(0) == pytest.approx(concepts)
    assert space.anchored(0.75) == pytest.approx(np.array([[0.8, 0.6], [-0.8, -0.6]]))


def test_a_discriminant_has_less_of_the_direction_in_which_a_class_varies():
    # Both classes vary along x alone, which therefore shrinks to 1 / (1 + 3).
    vectors, means = np.array([[2.0, 1], [0, 1], [0, -1], [-2, -1]]), np.array([[1.0, 1], [-1, -1]])
    found = geometry.discriminants(means, vectors, np.array([0, 0, 1, 1]))
    assert found == pytest.approx(np.array([[0.25, 1], [-0.25, -1]]) / 1.25**0.5)


@pytest.mark.parametrize("seed", range(5))
def test_unlabelled_texts_bring_a_class_direction_nearer_to_the_true_one(seed):
    random = np.random.default_rng(seed)
    true = geometry.unit(random.normal(size=(3, 60)))
    targets, hidden = np.arange(9) % 3, np.arange(600) % 3
    shots, others = (geometry.unit(true[y] + random.normal(0, 0.2, (len(y), 60))) for y in (targets, hidden))
    without, given = (geometry.unit(geometry.class_directions(shots, targets, rows)) for rows in (others[:0], others))
    assert ((given * true).sum(axis=1) > (without * true).sum(axis=1)).all()


def test_a_class_scores_the_mean_of_those_of_its_concepts_that_count():
    weights = geometry.class_weights(np.array([0, 1, 0, 0]), np.array([True, True, True, False]))
    assert np.array([0.2, 0.9, 0.4, 5]) @ weights == pytest.approx([0.3, 0.9])


def test_biases_give_room_to_a_class_that_is_defined_by_what_its_texts_lack():
    shots, targets = np.array([[4.0, 0, -2], [-2, 0, -2], [-2, 0, 4]]), np.arange(3)
    biases = geometry.class_biases(shots, targets)
    assert biases == pytest.approx([-1 / 3, 2 / 3, -1 / 3])
    # The first class's score runs from -2 on neutral shots to 4 on its own, so the border lies at 1.
    texts = np.array([[0.9, 0, -2], [1.1, 0, -2]])
    assert (texts + biases).argmax(axis=1).tolist() == [1, 0]


def test_the_texts_that_are_read_stand_for_the_whole_class():
    cosines, is_of_its_class = np.array([9.0, 8, 7, 6, 5, 4, 3, 2, 1, 0, 3.5, 7.5]), np.arange(12) < 10
    assert rows_to_read(cosines, is_of_its_class) == {0: 1, 1: 1, 2: 1, 11: 1, 5: 4, 8: 3}
    assert rows_to_read(np.array([0.0, 1]), np.array([True, False])) == {0: 1, 1: 1}


def test_calibration_finds_the_line_that_made_the_labels():
    cosines, true = [np.linspace(-0.5, 1, 3000)] * 2, [-1.0, -4.0]
    evidence = [Evidence(dict.fromkeys(range(3000), 1.0), expit(11 * cosines[0] + offset)) for offset in true]
    slope, offsets = calibration(cosines, evidence)
    assert [slope, *offsets] == pytest.approx([11, *true], rel=0.05)


def test_a_text_that_stands_for_many_counts_for_more_in_calibration():
    def offset(weight_of_the_absent):
        return calibration([np.zeros(2)], [Evidence({0: 1, 1: weight_of_the_absent}, np.array([1.0, 0]))])[1][0]

    assert offset(9) < offset(1) - 0.5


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
        generate(task, AnchorCBMParams(concepts_per_call=2), context)
        concepts = [Concept(name=name, description=name, label=name) for name in task.classes]
        steps = batches(
            task, [[]] * classes, concepts, np.eye(classes), count_rounds(task, 2, None), np.random.default_rng(0)
        )
        charges = context.usage.by_key.values()
        assert not any(charge.judgements for charge in charges)
        return np.array([len(charges), sum(charge.input_tokens for charge in charges), sum(map(len, steps))])

    few, many = work(8), work(80)
    assert (few[0], many[0]) == (8, 80)
    assert many / few == pytest.approx(10, rel=0.02)


def test_a_class_named_by_a_code_is_asked_about_only_with_its_shots(hosted, server, make_context):
    task = demo_task(2)
    codes = {name: str(number) for number, name in enumerate(task.classes)}
    task = replace(task, classes=tuple(codes.values()), labels=tuple(codes[label] for label in task.labels))
    generate(task, AnchorCBMParams(source="both"), make_context(**hosted))
    assert [sum(text in prompt for text in task.texts) for prompt in server.prompts] == [2, 2, 2]


def test_names_alone_send_no_text(hosted, server, make_context):
    task = replace(demo_task(2), unlabelled_texts=unlabelled_tickets(210))
    AnchorCBM(AnchorCBMParams(source="names")).fit(task, make_context(**hosted))
    texts = [*task.texts, *task.unlabelled_texts]
    assert [sum(text in prompt for text in texts) for prompt in server.prompts] == [0, 0, 0]


def unlabelled_tickets(count):
    words = [word for words in TOPICS.values() for word in words]
    return tuple(f"Ticket {number} is about {words[number % len(words)]}." for number in range(count))


def propose(server, **statements):
    """The LLM gives these (statement, cues) for each class, and still annotates sensibly."""

    def answer(prompt):
        if not (asked := re.search(r'common kinds of "(.+?)"', prompt)):
            return sensible_answer(prompt)
        return json.dumps({"concepts": [{"statement": text, "cues": cues} for text, cues in statements[asked[1]]]})

    server.answer = answer


def about(*subjects):
    return [(f"The text is about {subject}.", [subject] * 3) for subject in subjects]


def test_quoted_shots_never_reach_the_library(hosted, server, make_context):
    task = demo_task(2)
    quoted = max(task.texts, key=len)
    copied = " ".join(quoted.split()[:8]), ["a", "b", "c"]
    fair = "The text asks for a refund.", [quoted, " cue, ", "cue"]
    propose(server, billing=[copied, fair], delivery=[copied, (" ", copied[1])], account=[copied, copied])
    context = make_context(**hosted)
    concepts = generate(task, AnchorCBMParams(concepts_per_call=2), context)
    assert {(concept.label, concept.name, concept.topics) for concept in concepts} == {
        ("billing", "asks for a refund", ("cue",)),
        ("delivery", "delivery", ()),
        ("account", "account", ()),
    }
    assert len(context.usage.warnings) == 2


def test_concepts_that_repeat_or_restate_or_occur_in_no_text_are_dropped(hosted, server, make_context):
    propose(
        server,
        billing=about("refunds", "refunds of money", "billing"),
        delivery=about("parcels", "volcanoes", "couriers"),
        account=about("passwords", "parcels", "giraffes"),
    )

    def kept(**params):
        method = AnchorCBM(AnchorCBMParams(concepts_per_call=3, **params))
        method.fit(demo_task(3), make_context(**hosted))
        return [(concept.label, concept.name.split()[2]) for concept in method.concepts]

    assert kept() == [
        ("billing", "refunds"),
        ("delivery", "parcels"),
        ("delivery", "couriers"),
        ("account", "passwords"),
    ]
    assert {name for _, name in set(kept(ground=False)) - set(kept())} == {"volcanoes", "giraffes"}


def given(task, **subjects):
    concepts = [
        Concept(name=subject, description=f"It is about {subject}.", label=label)
        for label in subjects
        for subject in subjects[label]
    ]
    return replace(task, concepts=tuple(concepts))


def test_irrelevant_concepts_are_refused_by_name(hosted, make_context):
    task = given(demo_task(3), billing=["volcanoes"], delivery=["parcels"], account=["giraffes"])
    with pytest.raises(cbmbench.CannotFitError, match="'volcanoes', 'giraffes'"):
        AnchorCBM().fit(task, make_context(**hosted))


def test_a_users_concept_that_no_text_shows_stays_but_cannot_move_a_decision(hosted, make_context):
    task = given(demo_task(3), billing=["fees", "volcanoes"], delivery=["parcels"], account=["logins"])
    method, context = AnchorCBM(), make_context(**hosted)
    method.fit(task, context)
    activations = method.activations(task.texts, context)
    assert method.concepts == list(task.concepts) and ((activations > 0) & (activations < 1)).all()
    assert np.abs(method.contributions(activations)).sum(axis=(0, 2)).astype(bool).tolist() == [True, False, True, True]
    assert ["'volcanoes'" in warning for warning in context.usage.warnings] == [True]


@pytest.mark.slow
def test_teaching_makes_a_concept_follow_the_annotator_and_not_its_class(hosted, server, make_context, tiny_bert):
    def annotate(prompt):
        texts = re.findall(r'^(T\d+): (".*")$', prompt, re.M)
        concepts = re.findall(r"^\d+\. It is about (.*)\.$", prompt, re.M)
        shown = {"fees": "", "parcels": "parcels", "logins": "logins", "mishaps": "7"}
        return json.dumps({name: [int(shown[concept] in text) for concept in concepts] for name, text in texts})

    server.answer, texts = annotate, unlabelled_tickets(300)
    task = given(demo_task(3), billing=["fees"], delivery=["parcels", "mishaps"], account=["logins"])
    task, context = replace(task, unlabelled_texts=texts[:240]), make_context(**hosted | {"embedder": tiny_bert})
    new = [f"Ticket {number} is about {word}." for number in (7, 3, 17, 12) for word in ("fees", "drivers", "logins")]

    def separation(**params):
        method = AnchorCBM(AnchorCBMParams(ground=False, learning_rate=1e-3, **params))
        method.fit(task, context)
        return auc(np.array(["7" in text for text in new]), method.activations(new, context)[:, 2]), method

    (untaught, _), (taught, method) = separation(judgements=4 * 199), separation()
    assert untaught < 0.8 and taught > 0.9
    Path("saved").mkdir()
    method.save(Path("saved"))
    loaded = AnchorCBM()
    loaded.load(Path("saved"), task.classes)
    assert loaded.predict(new, context).scores == pytest.approx(method.predict(new, context).scores)


@pytest.mark.slow
def test_tuning_separates_the_shots_and_leaves_the_shared_embedder_alone(hosted, make_context):
    task, context = demo_task(4), make_context(**hosted)

    def margin(epochs):
        method = AnchorCBM(AnchorCBMParams(epochs=epochs, concepts_per_call=2))
        method.fit(task, context)
        scores = np.sort(method.predict(task.texts, context).scores, axis=1)
        return (scores[:, -1] - scores[:, -2]).mean()

    frozen = margin(0)
    assert margin(3) > frozen + 0.05
    assert margin(0) == frozen


@pytest.mark.slow
def test_its_own_library_refits_the_same_model_without_an_llm(hosted, server, cli):
    options = {"datasets": "demo", "shots": 3, "concept_sample": 0, "embedder": hosted["embedder"]}
    params = {"epochs": 1, "concepts_per_call": 2, "ground": False}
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
    AnchorCBM(AnchorCBMParams(library="library.json", ground=False)).fit(task, context)
    assert ["ignores 'against'" in warning for warning in context.usage.warnings] == [True]
