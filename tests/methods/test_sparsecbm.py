from pathlib import Path

import numpy as np
import pytest
import torch

import cbmbench
from cbmbench_methods.sparsecbm import pruning, training
from cbmbench_methods.sparsecbm.intervention import intervene
from cbmbench_methods.sparsecbm.masks import Masks
from cbmbench_methods.sparsecbm.network import Batch, Network
from cbmbench_methods.sparsecbm.params import SparseCBMParams
from cbmbench_methods.toolkit.backbones.backbone import Backbone


def test_the_fisher_diagonal_is_that_of_the_explicit_block_inverse(monkeypatch):
    monkeypatch.setattr(pruning, "BLOCKS_AT_ONCE", 2)
    gradients = torch.randn(4, 50, generator=torch.Generator().manual_seed(0)) * 1e-3
    expected = [
        torch.linalg.inv(1e-7 * torch.eye(block.shape[1]) + block.T @ block / 4).diag()
        for block in gradients.double().split(20, dim=1)
    ]
    torch.testing.assert_close(pruning.inverse_fisher_diagonal(gradients), torch.cat(expected).float())


def test_curvature_can_save_a_small_weight():
    weight, gradients = torch.tensor([[1.0, 0.1]]), torch.tensor([[[0.0, 1.0]]])
    mask = pruning.pruned(torch.ones(1, 2, dtype=torch.bool), pruning.removal_cost(weight, gradients), 0.5)
    assert mask.tolist() == [[False, True]]


def test_pruning_never_unmasks_and_regrowing_keeps_the_sparsity():
    mask, scores = torch.tensor([False, False, True, True, True]), torch.tensor([9.0, 1, 5, 2, 7])
    assert pruning.pruned(mask, scores, 0.6).tolist() == [False, False, True, False, True]
    assert pruning.regrown(mask, scores, 0.2).tolist() == [True, False, True, False, True]


def test_the_schedule_always_ends_at_the_asked_sparsity():
    assert pruning.schedule(60, 3, 0.8) == pytest.approx({6: 0.2, 18: 0.5, 30: 0.8})
    assert pruning.schedule(1, 4, 0.8) == {0: 0.8}


def test_each_concept_reads_through_its_own_mask(tiny_bert, make_context):
    context = make_context()
    network = Network(Backbone.pretrained(tiny_bert, 32, context), 2)
    tokens = network.backbone.tokenize(["The parcel is late.", "Hello."], context)
    before = network.activations(tokens, context)
    for name, weight in network.weights.items():
        network.masks.set(name, 1, torch.rand(weight.shape) > 0.5)
        assert network.masks.packed[name].nbytes == 2 * weight.numel() / 8
    after = network.activations(tokens, context)
    assert np.array_equal(after[:, 0], before[:, 0])
    assert not np.allclose(after[:, 1], before[:, 1], atol=1e-3)

    truth = (after[0] > 0.5) ^ [False, True]
    edited = intervene(network, tokens[0], after[0], truth, 0.1)
    assert (edited != after[0]).tolist() == [False, True]
    assert np.array_equal(network.activations(tokens, context), after)


def test_grouping_texts_by_length_changes_no_logit(tiny_bert, make_context):
    context = make_context()
    network = Network(Backbone.pretrained(tiny_bert, 128, context), 1)
    network.backbone.model.eval()
    tokens = network.backbone.tokenize(["Hello.", "The parcel is late. " * 20, "A refund, please.", "Hi"], context)
    batch = Batch(network.backbone, tokens)
    assert len(batch.parts) == 2
    alone = torch.cat([network.logit(Batch(network.backbone, [ids]), 0) for ids in tokens])
    torch.testing.assert_close(network.logit(batch, 0), alone, atol=1e-5, rtol=0)


def test_a_large_network_recomputes_its_passes_and_learns_the_same(tiny_bert, make_context, monkeypatch):
    task = cbmbench.Task(description="", classes=("a", "b"), texts=("The parcel is late.", "Hi."), labels=("a", "b"))
    heads = []
    for most in (10**12, 0):
        monkeypatch.setattr(training, "MOST_WEIGHTS_KEPT", most)
        torch.manual_seed(0)
        trainer = training.Trainer(task, np.eye(2), SparseCBMParams(backbone=tiny_bert), make_context())
        for _ in range(3):
            trainer.step(np.arange(2))
        heads.append(trainer.network.heads.weight)
    torch.testing.assert_close(*heads)


@pytest.mark.slow
def test_it_learns_with_sparse_distinct_masks_and_keeps_interventions_out_of_accuracy(hosted, tiny_bert):
    params = {"backbone": tiny_bert, "n_concepts": 3, "pruning_steps": 2, "fisher_batches": 2, "min_steps": 40}
    entry = {"method": "sparsecbm", "params": params, "grid": {"intervention_rate": [None, 0.1]}}
    plain, intervened = cbmbench.run(methods=[entry], datasets="demo", concept_sample=12, **hosted).cells
    assert plain["accuracy"] == intervened["accuracy"] > 0.55
    assert plain["accuracy_after_own_intervention"] is None
    assert intervened["accuracy_after_own_intervention"] is not None
    for packed in Masks.load(Path(plain["path"], "model", "network")).packed.values():
        assert np.unpackbits(packed, axis=1).mean(axis=1) == pytest.approx([0.25] * 3, abs=1e-4)
        assert len({mask.tobytes() for mask in packed}) == 3
