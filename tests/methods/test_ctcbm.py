import json
from pathlib import Path

import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients

import cbmbench
from cbmbench import Concept, write_library
from cbmbench.papers.gaps import pseudo_values
from cbmbench.results.schema import Result
from cbmbench_methods.ctcbm import scores, selection
from cbmbench_methods.ctcbm.params import CTCBMParams
from cbmbench_methods.toolkit.backbones.heads import HeadParams, Rows, concept_vectors, elastic_net, train_heads
from cbmbench_methods.toolkit.banks.topics import TopicBank, dense_clusters
from cbmbench_methods.toolkit.linear import LinearHead
from conftest import tickets
from scripted_server import TOPICS, topic_of

QUICK = {"epochs": 1, "min_steps": 10, "bottleneck_epochs": 2}


def planted(rows, seed):
    """Concepts 0 to 3 are the classes, 4 to 7 are in the features but say nothing of the class, 8 to 11 are noise."""
    random = np.random.default_rng(seed)
    targets = random.integers(4, size=rows)
    labels = np.hstack([np.eye(4, dtype=bool)[targets], random.random((rows, 8)) < 0.25])
    return Rows(labels[:, :8] @ np.eye(8, 24) * 4 + random.normal(size=(rows, 24)) / 2, targets, labels)


def select_planted(**settings):
    train, dev, params = planted(400, 0), planted(200, 1), CTCBMParams(bottleneck_epochs=5, **settings)
    head = LinearHead.fit(train.features, train.targets).weights
    return selection.select(train, dev, selection.concept_scores(train, dev, head, np.zeros(24), params, 0), params, 0)


@pytest.mark.parametrize("strategy", ["joint", "sequential", "projection"])
@pytest.mark.slow
def test_selection_finds_the_planted_concepts_and_stops(strategy):
    found = select_planted(strategy=strategy, clustering=False)
    assert (sorted(found.columns), found.complete, len(found.simple_accuracies)) == ([0, 1, 2, 3], True, 1)
    assert found.model.dev_accuracy > 0.95


@pytest.mark.slow
def test_an_incomplete_start_grows_until_the_residual_path_stops_helping():
    found = select_planted(coverage=0.0, strategy="sequential")
    assert found.simple_accuracies[0] < 0.6 < 0.95 < found.residual_accuracies[0]
    assert found.complete
    assert len(found.columns) <= 4
    assert set(found.columns) <= {0, 1, 2, 3}


@pytest.mark.slow
def test_a_bank_that_cannot_be_complete_is_used_up():
    train, dev = (planted(200, seed).of_concepts([4, 8]) for seed in (0, 1))
    found = selection.select(train, dev, np.ones(2), CTCBMParams(strategy="projection", coverage=0.0), 0)
    assert (found.columns, found.complete) == ([0, 1], False)


def test_scores_on_a_worked_example():
    features = np.array([[3.0, 0], [1, 0], [0, 1], [0, 3]])
    labels = np.array([[True], [True], [False], [False]])
    vectors = concept_vectors(features, labels)
    assert vectors.tolist() == [[2, -2]]
    head = np.array([[1.0, -1], [0, 2]])
    gradients = scores.integrated_gradients(features, np.zeros(2), head, np.array([0, 0, 1, 1]))
    assert scores.cig_importance(vectors, gradients) == pytest.approx([(6 + 2 + 4 + 12) / 4])
    assert scores.tcav_importance(vectors, head) == pytest.approx([0.5])
    assert scores.identifiability(vectors, features, np.array([[True], [False], [False], [False]])) == pytest.approx(
        [2 / 3]
    )
    assert float(elastic_net(torch.tensor([1.0, -2.0]), 0.5, 0.01)) == pytest.approx(0.5 * (0.03 + 0.99 * 5) / 2)


def test_the_closed_form_of_integrated_gradients_is_captums():
    torch.manual_seed(0)
    head, features, baseline, targets = torch.nn.Linear(6, 3), torch.randn(9, 6), torch.randn(1, 6), torch.arange(9) % 3
    expected = IntegratedGradients(head).attribute(features, baseline, targets).detach()
    found = scores.integrated_gradients(
        features.numpy(), baseline[0].numpy(), LinearHead.of(head).weights, targets.numpy()
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_concepts_that_fire_together_cluster_and_are_taken_in_turns():
    random = np.random.default_rng(0)
    groups = np.arange(300) % 3
    labels = np.stack([(groups == column // 4) ^ (random.random(300) < 0.01) for column in range(12)], axis=1)
    clusters = selection.cooccurrence_clusters(labels)
    assert [len(set(clusters[start : start + 4])) for start in (0, 4, 8)] == [1, 1, 1]
    ranked = list(range(12))
    assert selection.covering_set(ranked, clusters, labels, 0.95, 1) == [0, 4, 8]
    assert selection.covering_set(ranked, clusters, labels, 0.95, 5) == [0, 4, 8, 1, 5]
    assert selection.covering_set(ranked, np.zeros(12), labels, 0.95, 1) == list(range(9))
    assert selection.covering_set([0, 1], np.zeros(2), np.array([[True, True], [False, False]]), 0.99, 1) == [0]


def test_the_residual_path_is_never_delivered():
    train = planted(200, 0).of_concepts([8])
    with_residual = train_heads(train, train, HeadParams(), 0, "projection", ridge=0.01)
    delivered = with_residual.head.scores(with_residual.layer(train.features)).argmax(axis=1)
    assert (delivered == train.targets).mean() < 0.7 < with_residual.dev_accuracy


@pytest.mark.slow
def test_a_discovered_bank_has_named_clusters_that_label_new_texts(server, hosted, make_context):
    context = make_context(**hosted)
    texts = [f"Ticket {number} is about {words[number % 6]}." for number in range(40) for words in TOPICS.values()]
    bank = TopicBank.discover(texts, 100, context)
    assert 3 <= len(bank.concepts) <= 12
    assert {topic_of(concept.description) for concept in bank.concepts} == set(TOPICS)
    assert len(TopicBank.discover(texts, 2, context).concepts) == 2
    server.answer = lambda prompt: json.dumps({"topics": ["late couriers"]})
    (column,) = np.flatnonzero(bank.labels(["Something new."], context)[0])
    assert topic_of(bank.concepts[column].description) == "delivery"


def test_a_few_outlying_topics_do_not_merge_all_the_others():
    random = np.random.default_rng(0)
    near, far = random.random((1000, 5)), 100 + random.random((14, 5)) / 10
    sizes = [len(cluster) for cluster in dense_clusters(np.r_[near, far])]
    assert len(sizes) > 2 and max(sizes) < 500


def test_topics_that_form_no_clusters_are_the_concepts(server, hosted, make_context):
    server.answer = lambda prompt: json.dumps({"topics": ["Fees"] if "fee" in prompt else ["post", "fees "]})
    context = make_context(**hosted)
    bank = TopicBank.discover(["A fee.", "A box."], 100, context)
    assert [concept.name for concept in bank.concepts] == ["fees", "post"]
    assert bank.labels(["A fee.", "A box."], context).tolist() == [[True, False], [True, True]]
    assert "no clusters" in context.usage.warnings[0]


@pytest.mark.slow
def test_methods_over_one_black_box_share_it_and_their_bank(server, hosted, tiny_bert):
    over = QUICK | {"backbone": tiny_bert, "n_concepts": 9}
    methods = [
        {"method": "finetune", "params": {"backbone": tiny_bert, "epochs": 1, "min_steps": 10}},
        {"method": "c3m", "params": over | {"black_box": True}},
        {"method": "ctcbm", "params": over | {"source": "c3m"}},
        {"method": "cbllm", "params": over | {"black_box": True}},
    ]
    options = hosted | {"judge": "compatible:judge", "concept_sample": 12}
    black_box, c3m, ctcbm, cbllm = cbmbench.run(methods=methods, datasets="demo", **options).cells
    assert len(list(Path("cache/artifacts").glob("black-box-*"))) == 1
    assert ctcbm["cached_calls"] == ctcbm["calls"] == c3m["calls"] > 0
    assert [cell["n_concepts"] for cell in (c3m, ctcbm, cbllm)] == [9, 3, 9]
    for cell in (c3m, ctcbm, cbllm):
        assert cell["accuracy"] > 0.55
        assert cell["fit_seconds"] >= black_box["fit_seconds"] * 0.9
        assert cell["concept_auc"] > 0.75
        assert cell["bank_f1"] > 0.5
        codes = np.array([list(map(int, digits)) for digits in Result.read(Path(cell["path"])).bank_outcomes]).T
        assert pseudo_values(codes).mean() == pytest.approx(cell["bank_f1"])
    assert min(c3m["concept_f1"], ctcbm["concept_f1"]) > 0.5  # CB-LLM never sees a concept label
    assert ctcbm["accuracy_by_interventions"][-1] == 1


@pytest.mark.slow
def test_constant_concepts_and_a_bank_that_cannot_cover_get_warnings(hosted, tiny_bert):
    concepts = [Concept(name="Fees", description="On fees."), Concept(name="Never", description="Volcanoes.")]
    write_library("bank.json", concepts)
    entry = {"method": "ctcbm", "params": QUICK | {"backbone": tiny_bert, "bank": "bank.json"}}
    options = hosted | {"methods": [entry], "datasets": tickets(9), "shots": 4}
    cell = cbmbench.run(**options).cells[0]
    assert cell["n_concepts"] == 1
    assert all(part in " ".join(cell["warnings"]) for part in ("1 of 2 concepts", "covers only 33%", "too few rows"))
    write_library("bank.json", concepts[1:])
    assert "in all training texts or in none" in cbmbench.run(**options).cells[0]["reason"]
