"""StructCBM's stages, in order."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from cbmbench import (
    Concept,
    ConceptMethod,
    Context,
    Estimate,
    Predictions,
    Task,
    Traits,
    read_library,
    write_library,
)
from cbmbench_methods.structcbm import prediction
from cbmbench_methods.structcbm.estimate import estimate_fit
from cbmbench_methods.structcbm.finetuning import finetuned_embedder
from cbmbench_methods.structcbm.library import build_library, given_library, needs_llm
from cbmbench_methods.structcbm.params import StructCBMParams
from cbmbench_methods.structcbm.requests import proposal_request
from cbmbench_methods.structcbm.shots import shortened

# A saved model of version 1 lacks this key, and ignores the pairs in which only one class has concepts.
ONE_SIDED = "uses_one_sided_pairs"


class StructCBM(ConceptMethod[StructCBMParams]):
    params_type = StructCBMParams
    takes_concepts = uses_concept_classes = True
    traits = Traits(few_shot=True, predicts_without_llm=True, classifier_free=True)

    def check(self, task: Task, context: Context) -> None:
        context.require("embedder")
        given_library(task, self.params)
        if needs_llm(task, self.params):
            context.require("llm", "annotator")
            # Refuses a context that is too small.
            proposal_request(
                shortened(task, self.params, context), self.params, context, task.classes[0], task.classes[1]
            )

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        given = len(given_library(task, self.params))
        if not needs_llm(task, self.params):
            return Estimate(n_concepts=(given, given))
        return estimate_fit(task, self.params, context, given or None)

    def fit(self, task: Task, context: Context) -> None:
        params = self.params
        self._adopt(build_library(task, params, context), task.classes)
        self._embedder_folder: Path | None = None
        if params.finetune:
            prototypes = [concept for concept in self.concepts if concept.against is None]
            self._embedder_folder = finetuned_embedder(
                task, prototypes, context, params.epochs, params.learning_rate, params.batch_size
            )
        on_shots = self.activations(task.texts, context)
        of_its_class = np.array([[label == concept.label for concept in self.concepts] for label in task.labels])
        self.present = on_shots.mean(axis=0, where=of_its_class)
        self.absent = on_shots.mean(axis=0, where=~of_its_class)

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        embedder = context.load_embedder(self._embedder_folder) if self._embedder_folder else context.embedder
        return embedder.encode(texts) @ embedder.encode([concept.description for concept in self.concepts]).T

    def decide(self, activations: np.ndarray) -> Predictions:
        params = self.params
        decision = prediction.decide(activations, self._structure, params.top_m, params.top_k, params.alpha)
        return Predictions([self._classes[winner] for winner in decision.winners], decision.scores)

    def contributions(self, activations: np.ndarray) -> np.ndarray:
        params = self.params
        return prediction.contributions(activations, self._structure, params.top_m, params.top_k, params.alpha)

    def shortlist(self, activations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        support = prediction.prototype_support(activations.astype(float), self._structure, self.params.top_m)
        return support, prediction.candidate_mask(support, self.params.top_k)

    def save(self, folder: Path) -> None:
        write_library(folder / "library.json", self.concepts)
        levels = {"present": self.present, "absent": self.absent, ONE_SIDED: np.array([self._uses_one_sided])}
        save_file(levels, folder / "levels.safetensors")
        if self._embedder_folder:
            shutil.copytree(self._embedder_folder, folder / "embedder")

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        levels = load_file(folder / "levels.safetensors")
        self._adopt(read_library(folder / "library.json"), classes, bool(levels.get(ONE_SIDED)))
        self.present, self.absent = levels["present"], levels["absent"]
        self._embedder_folder = folder / "embedder" if self.params.finetune else None

    def _adopt(self, concepts: Sequence[Concept], classes: Sequence[str], uses_one_sided: bool = True) -> None:
        self.concepts = concepts
        self._classes = classes
        self._uses_one_sided = uses_one_sided
        structure = prediction.Structure.of(concepts, classes)
        self._structure = structure if uses_one_sided else structure.with_two_sided_pairs()
