"""SparseCBM's stages, in order."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cbmbench import Context, Estimate, Task, Traits
from cbmbench_methods.sparsecbm.intervention import intervene
from cbmbench_methods.sparsecbm.network import Network
from cbmbench_methods.sparsecbm.params import SparseCBMParams
from cbmbench_methods.sparsecbm.training import Trainer
from cbmbench_methods.toolkit import LinearBottleneck, LinearHead
from cbmbench_methods.toolkit.banks import Bank, BankParams, annotate, training_labels

AFTER_TRAINING = {"intervention_rate"}


class SparseCBM(LinearBottleneck[SparseCBMParams]):
    params_type = SparseCBMParams
    takes_concepts = takes_concept_labels = True
    traits = Traits(few_shot=False, predicts_without_llm=True, classifier_free=False)

    def check(self, task: Task, context: Context) -> None:
        context.checkpoint(self.params.backbone)
        context.require("annotator")
        Bank(task, self.params, context).check()

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Bank(task, self.params, context).estimate([task.texts], texts)

    def fit(self, task: Task, context: Context) -> None:
        self.concepts, self.classes = Bank(task, self.params, context).concepts(), task.classes
        labels = training_labels(task, task.texts, self.concepts, context)
        settings = self.params.model_dump(exclude=AFTER_TRAINING | set(BankParams.model_fields))
        inputs = [task.texts, task.targets.tolist(), labels.tolist(), settings]
        self._folder = context.artifact(
            "sparsecbm", inputs, lambda folder: Trainer(task, labels, self.params, context).train(folder)
        )
        self._network: Network | None = None
        self.head = LinearHead.load(self._folder)
        self.present, self.absent = np.ones(len(self.concepts)), np.zeros(len(self.concepts))

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        network = self._loaded(context)
        return network.activations(network.backbone.tokenize(texts, context), context)

    def bank_labels(self, texts: Sequence[str], context: Context) -> np.ndarray:
        return annotate(texts, self.concepts, context)

    def intervene(
        self, texts: Sequence[str], activations: np.ndarray, truth: np.ndarray, context: Context
    ) -> np.ndarray | None:
        if self.params.intervention_rate is None:
            return None
        network = self._loaded(context)
        edited = []
        for tokens, text_activations, known in zip(
            network.backbone.tokenize(texts, context), activations, truth, strict=True
        ):
            edited.append(intervene(network, tokens, text_activations, known, self.params.intervention_rate))
            context.progress("intervene", len(edited), len(texts))
        return np.stack(edited)

    def save(self, folder: Path) -> None:
        super().save(folder)
        shutil.copytree(self._folder, folder / "network")

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        super().load(folder, classes)
        self._folder, self._network = folder / "network", None

    def _loaded(self, context: Context) -> Network:
        if self._network is None:
            self._network = Network.load(self._folder, self.params.max_tokens, context)
        return self._network
