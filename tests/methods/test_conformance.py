import pickle

import numpy as np
import pytest

import cbmbench
from cbmbench import Concept, ConceptMethod, Estimate, Method, Predictions, Request
from cbmbench.testing import check_method
from conftest import write_dataset
from quick_methods import BUILT_IN, quick_params


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.slow
def test_a_built_in_method_keeps_the_contract_with_real_models(name, tiny_bert, few_steps):
    check_method(name, quick_params(name, tiny_bert), shots=2, test_size=3)


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.slow
def test_a_built_in_method_runs_on_99_odd_classes_with_one_shot(name, hosted, tiny_bert, few_steps):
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
