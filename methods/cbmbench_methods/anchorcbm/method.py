"""AnchorCBM's stages, in order."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from cbmbench import Context, Estimate, Task, Traits
from cbmbench_methods.anchorcbm import geometry
from cbmbench_methods.anchorcbm.generation import estimate_generation, generate
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.tuning import tuned_embedder
from cbmbench_methods.toolkit.libraries import given_class_concepts
from cbmbench_methods.toolkit.linear import LinearBottleneck, LinearHead


class AnchorCBM(LinearBottleneck[AnchorCBMParams]):
    params_type = AnchorCBMParams
    takes_concepts = uses_concept_classes = True
    traits = Traits(
        few_shot=True,
        predicts_without_llm=True,
        classifier_free=True,
        needs_given_concepts=False,
        needs_llm=True,
        annotates_every_pair=False,
        checks_completeness=False,
        checks_detection=False,
    )

    def check(self, task: Task, context: Context) -> None:
        context.require("embedder")
        self.estimate(task, (), context)  # refuses a bad library, and a context that is too small

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        if not (count := len(given_class_concepts(task, self.params.library))):
            return estimate_generation(task, self.params, context)
        return Estimate(n_concepts=(count, count))

    def fit(self, task: Task, context: Context) -> None:
        params = self.params
        concepts = given_class_concepts(task, params.library) or generate(task, params, context)
        if any(concept.against for concept in concepts):
            context.warn("anchorcbm ignores 'against': those concepts count for their class against all others.")
        self.concepts = concepts if params.cues else [concept.model_copy(update={"topics": ()}) for concept in concepts]
        self.classes = task.classes
        self._embedder_folder = tuned_embedder(task, self.concepts, params, context) if params.epochs else None

        shots = self._encode(task.texts, context)
        descriptions = self._encode([concept.description for concept in self.concepts], context)
        owners = np.array([task.classes.index(str(concept.label)) for concept in self.concepts])
        self._centre = geometry.centre_of(shots, task.targets)
        self._directions = geometry.anchored(descriptions, owners, shots, task.targets, params.anchor)
        self.head = LinearHead(geometry.class_weights(owners), np.zeros(len(task.classes)))

        on_shots, of_its_class = self.activations(task.texts, context), task.targets[:, None] == owners
        self.present, self.absent = (
            on_shots.mean(axis=0, where=of_its_class),
            on_shots.mean(axis=0, where=~of_its_class),
        )

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        return geometry.unit(self._encode(texts, context) - self._centre) @ self._directions.T

    def save(self, folder: Path) -> None:
        super().save(folder)
        save_file({"centre": self._centre, "directions": self._directions}, folder / "space.safetensors")
        if self._embedder_folder:
            shutil.copytree(self._embedder_folder, folder / "embedder")

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        super().load(folder, classes)
        space = load_file(folder / "space.safetensors")
        self._centre, self._directions = space["centre"], space["directions"]
        self._embedder_folder = folder / "embedder" if self.params.epochs else None

    def _encode(self, texts: Sequence[str], context: Context) -> np.ndarray:
        embedder = context.load_embedder(self._embedder_folder) if self._embedder_folder else context.embedder
        return embedder.encode(texts)
