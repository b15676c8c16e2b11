from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file

import cbmbench
from cbmbench import Task
from cbmbench_methods.c3m import mixed_loss
from cbmbench_methods.cbllm import corrected, cubed_cosine_loss
from cbmbench_methods.toolkit.backbones.backbone import Backbone
from cbmbench_methods.toolkit.backbones.heads import Heads
from cbmbench_methods.toolkit.backbones.tuning import annotation_groups, with_dev_rows
from cbmbench_methods.toolkit.banks.bank import Bank, BankParams
from cbmbench_methods.toolkit.linear import presence_levels
from conftest import demo_task

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
ARCHITECTURES = {
    "deberta": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "gemma2": {"num_key_value_heads": 2, "head_dim": 8},
    "roberta": {"pad_token_id": 0},
}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_encoders_and_decoders_learn_and_ignore_padding(architecture, tiny_bert, make_context):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_bert)
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=len(tokenizer), **SIZES, **ARCHITECTURES[architecture]
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained("backbone")
    tokenizer.save_pretrained("backbone")
    context = make_context()
    backbone = Backbone.pretrained("backbone", 32, context)
    tokens = backbone.tokenize(["Short.", "A far longer text, which pads the other one."], context)
    np.testing.assert_allclose(
        backbone.features(tokens, context)[0], backbone.features(tokens[:1], context)[0], atol=1e-5
    )

    settings = ["finetune.backbone=backbone", "finetune.learning_rate=0.01"]
    cell = cbmbench.run(methods="finetune", datasets="demo", shots=2, set=settings).cells[0]
    task = demo_task(2)
    assert tuple(cbmbench.load_model(cell["path"]).predict(task.texts).labels) == task.labels


def test_a_users_classifier_is_kept_as_it_is(tiny_bert):
    transformers.AutoModelForSequenceClassification.from_pretrained(tiny_bert, num_labels=3).save_pretrained("mine")
    transformers.AutoTokenizer.from_pretrained(tiny_bert).save_pretrained("mine")
    cell = cbmbench.run(
        methods="finetune", datasets="demo", set=["finetune.backbone=mine", "finetune.finetuned=true"]
    ).cells[0]
    given = load_file("mine/model.safetensors")
    kept = load_file(Path(cell["path"], "model/encoder/model.safetensors"))
    assert all(np.array_equal(weight, given[f"bert.{name}"]) for name, weight in kept.items())
    assert cell["accuracy"] > 0.55


@pytest.mark.parametrize("method", ["c3m", "cbllm"])
@pytest.mark.slow
def test_the_few_shot_settings_learn(method, hosted, tiny_bert):
    entry = {"method": method, "params": {"backbone": tiny_bert, "n_concepts": 6}}
    assert cbmbench.run(methods=[entry], datasets="demo", concept_sample=0, **hosted).cells[0]["accuracy"] > 0.55


def test_dev_rows_are_spared_only_from_many_shots():
    def task(rows):
        return Task(
            description="", classes=("a", "b"), texts=tuple(map(str, range(2 * rows))), labels=("a", "b") * rows
        )

    assert with_dev_rows(task(49)) == task(49)
    split = with_dev_rows(task(60))
    assert (sorted(split.dev_labels), len(split.texts)) == (["a"] * 6 + ["b"] * 6, 108)
    assert not set(split.texts) & set(split.dev_texts)


def test_a_small_class_takes_no_dev_rows_from_the_others_and_changes_no_paid_request():
    labels = ("a",) * 60 + ("b",) * 40 + ("c",) * 10
    task = Task(description="", classes=("a", "b", "c"), texts=tuple(map(str, range(110))), labels=labels)
    assert with_dev_rows(task).dev_labels == ("a",) * 6 + ("b",) * 4
    assert annotation_groups(task) == [task.texts]
    even = Task(description="", classes=("a", "b"), texts=task.texts, labels=("a", "b") * 55)
    assert list(map(len, annotation_groups(even))) == [100, 10]


def test_mix_up_at_its_ends_is_the_plain_loss():
    torch.manual_seed(0)
    heads, features, labels = Heads(4, 2, 3, "sigmoid"), torch.randn(3, 4), torch.eye(3)[:, :2]
    logits, scores = heads(features)
    plain = torch.nn.functional.cross_entropy(scores, torch.arange(3))
    plain += 0.5 * torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
    losses = [
        mixed_loss(heads, features, labels, torch.arange(3), share, np.array([1, 2, 0]), 0.5)
        for share in (0.0, 1.0, 0.5)
    ]
    assert [torch.isclose(loss, plain).item() for loss in losses] == [True, True, False]


def test_cb_llms_correction_and_loss():
    assert corrected(np.array([[0.3, -0.2, 0.5]]), np.array([[True, True, False]])).tolist() == [[0.3, 0, 0]]
    targets = torch.tensor([[3.0, 0, 0]])
    assert float(cubed_cosine_loss(2 * targets + 5, targets)) == pytest.approx(-1)
    # Centred and cubed, the two are (8, -1, -1) and (-1, 8, -1).
    assert float(cubed_cosine_loss(torch.tensor([[0.0, 3, 0]]), targets)) == pytest.approx(15 / 66)


def test_a_concept_that_is_never_or_always_present_gets_finite_levels():
    activations = np.array([[0.1, 0.7, 0.2], [0.3, 0.9, 0.8]])
    labels = np.array([[False, True, False], [False, True, True]])
    present, absent = presence_levels(activations, labels)
    assert ((activations > (present + absent) / 2) == labels).all()
    assert (present[2], absent[2]) == (0.8, 0.2)


def test_seed_concepts_start_the_bank_and_steer_the_proposals(server, hosted, make_context):
    mine = cbmbench.Concept(name="Rudeness", description="The writer is rude.")
    cbmbench.write_library("seeds.json", [mine])
    concepts = Bank(
        demo_task(2), BankParams(seed_concepts="seeds.json", n_concepts=4), make_context(**hosted)
    ).concepts()
    assert concepts[0] == mine
    assert [concept.label for concept in concepts[1:]] == ["billing", "delivery", "account"]
    assert all("other than: Rudeness" in prompt for prompt in server.prompts)


def test_training_asks_the_hub_for_no_kernels(tiny_bert, make_context, monkeypatch):
    """transformers asks only on a GPU, but decides to on any device."""
    asked = []
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda model, **_: asked.append(model))
    context = make_context()
    Backbone.pretrained(tiny_bert, 16, context).model.train()
    Backbone.load(Path(tiny_bert), 16, context).model.train()
    context.embedder.trainable_copy().train()
    assert not asked
    transformers.AutoModel.from_pretrained(tiny_bert).train()
    assert asked
