import pickle

import numpy as np
import pytest

import cbmbench
from cbmbench import Concept, ConceptMethod, Estimate, Method, Predictions, Request, plugins
from cbmbench.runs.variants import method_class
from cbmbench.testing import check_method
from conftest import write_dataset

QUICK = {
    "structcbm": {"min_prototypes": 1, "max_prototype_proposals": 1, "max_discriminative_proposals": 1}
    | {"prototypes_per_proposal": 1, "rewrites": 1, "epochs": 1, "neighbors": 1},
    "tbm": {"rounds": 2},
    "sparsecbm": {"n_concepts": 2, "pruning_steps": 1, "fisher_batches": 1},
    "setfit": {"iterations": 1},
    "ctcbm": {"bottleneck_epochs": 1, "max_topic_concepts": 3, "strategy": "projection"},
    "c3m": {"n_concepts": 2},
    "cbllm": {"n_concepts": 3},
}
BUILT_IN = [offer.name for offer in plugins.offers("method") if offer.target.startswith("cbmbench_methods")]


def quick_params(name, tiny_bert):
    has_backbone = "backbone" in method_class(name).params_type.model_fields
    return QUICK.get(name, {}) | ({"backbone": tiny_bert, "epochs": 1, "min_steps": 2} if has_backbone else {})


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_method_keeps_the_contract_with_real_models(name, tiny_bert):
    check_method(name, quick_params(name, tiny_bert), shots=2, test_size=3)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_method_runs_on_99_odd_classes_with_one_shot(name, hosted, tiny_bert):
    classes = ["配送", "NA", "01", "1.10", "not relevant", "relevant", "{label}", *map(str, range(100, 8, -1))]
    rows = [(f"A text on topic {label}." + " On fees." * (label == "NA"), label) for label in classes]
    dataset = write_dataset(rows, [(f"More on {label}.", label) for label in classes[:5]], labels=classes)
    entry = {"method": name, "params": quick_params(name, tiny_bert)}
    if name == "structcbm":
        entry["params"] |= {"finetune": False}
    if name == "ctcbm":
        entry["params"] |= {"source": "c3m", "n_concepts": 3}
    options = hosted | {"shots": 1, "concept_sample": 0, "context_window": 16000}
    cell = cbmbench.run(methods=[entry], datasets=dataset, **options).cells[0]
    assert (cell["status"], cell["reason"], cell["unparsed"]) == ("ok", None, 0)


class FirstClass(Method):
    def fit(self, task, context):
        self.label = task.classes[0]

    def predict(self, texts, context):
        return Predictions([self.label] * len(texts))


class InventsLabels(FirstClass):
    def predict(self, texts, context):
        return Predictions(["other"] * len(texts))


class RemembersFits(FirstClass):
    def fit(self, task, context):
        self.fits = getattr(self, "fits", -1) + 1
        self.label = task.classes[self.fits]


class Pickles(FirstClass):
    def save(self, folder):
        (folder / "state").write_bytes(pickle.dumps(self.label))


class HidesCalls(FirstClass):
    def estimate(self, task, texts, context):
        return Estimate()

    def fit(self, task, context):
        super().fit(task, context)
        context.llm.ask([Request("Hello.")], "greet")


class MisstatesContributions(ConceptMethod):
    def fit(self, task, context):
        self.classes, self.concepts = task.classes, [Concept(name="a", description="b")]
        self.present, self.absent = np.ones(1), np.zeros(1)

    def activations(self, texts, context):
        return np.ones((len(texts), 1))

    def decide(self, activations):
        return Predictions.from_scores(activations * [3, 2, 1], self.classes)

    def contributions(self, activations):
        return activations[:, :, None] * [1, 2, 3]


@pytest.mark.parametrize(
    ("method", "rule"),
    [
        (InventsLabels, "A label is a class name"),
        (RemembersFits, "start afresh"),
        (Pickles, "pickle"),
        (HidesCalls, "estimate promised"),
        (MisstatesContributions, "contributions"),
    ],
)
def test_the_check_finds_a_broken_rule(method, rule, hosted):
    check_method(FirstClass)
    with pytest.raises(AssertionError, match=rule):
        check_method(method, **hosted)
