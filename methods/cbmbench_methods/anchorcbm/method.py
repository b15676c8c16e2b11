"""AnchorCBM's prediction: present concepts decide where they are strong enough, and the tuned embedder elsewhere."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from cbmbench import (
    Concept,
    ConceptMethod,
    Context,
    Estimate,
    Exported,
    InputError,
    Method,
    Predictions,
    Reading,
    Task,
    Traits,
    decision,
    read_library,
)
from cbmbench_methods.anchorcbm import clauses
from cbmbench_methods.anchorcbm.earlier import EarlierAnchorCBM
from cbmbench_methods.anchorcbm.estimate import estimate_fit
from cbmbench_methods.anchorcbm.fitting import fit_into, passages_of
from cbmbench_methods.anchorcbm.head import present_only
from cbmbench_methods.anchorcbm.params import ONLY_FOR_PREDICTION, AnchorCBMParams
from cbmbench_methods.toolkit import LinearHead, given_concepts, mean_vectors

HEADS = ("detectors", "head", "fallback")


class AnchorCBM(ConceptMethod[AnchorCBMParams]):
    params_type = AnchorCBMParams
    takes_concepts = takes_concept_labels = uses_concept_classes = takes_unlabelled_texts = keeps_concepts = True
    traits = Traits(
        few_shot=True,
        predicts_without_llm=True,
        classifier_free=False,
        needs_given_concepts=False,
        needs_llm=True,
        annotates_every_pair=False,
        checks_completeness=False,
        checks_detection=True,
    )

    @classmethod
    def for_saved(cls, params: Mapping[str, Any]) -> Method[Any]:
        return EarlierAnchorCBM() if "anchor" in params else super().for_saved(params)

    def check(self, task: Task, context: Context) -> None:
        context.require("embedder")
        self.estimate(task, (), context)  # refuses a bad library, and a context that is too small

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return estimate_fit(task, self._given(task), self.params, context)

    def fit(self, task: Task, context: Context) -> None:
        given = self._given(task)
        if any(concept.against for concept in given):
            context.warn("anchorcbm ignores 'against': those concepts count for their class against all others.")

        def build(folder: Path) -> None:
            fit_into(folder, task, given, self.params, context)

        rows = [task.description, task.classes, task.texts, task.labels, task.unlabelled_texts, task.concept_labels]
        lists = [[concept.model_dump() for concept in concepts] for concepts in (given, task.earlier_concepts)]
        settings = self.params.model_dump(exclude={"library", *ONLY_FOR_PREDICTION})
        self.load(context.artifact("anchorcbm", [rows, lists, settings], build), task.classes)

    def read(self, texts: Sequence[str], context: Context) -> Reading:
        """A concept's activation is its highest over a text's clauses, and that clause is its evidence."""
        passages = passages_of(texts, self.params)
        embedder = context.load_embedder(self._folder / "embedder")
        vectors = embedder.encode([clause for parts in passages for clause in parts])
        by_text = np.split(self._detectors.scores(vectors), np.cumsum(list(map(len, passages))))[:-1]
        shape = len(texts), len(self.concepts)
        return Reading(
            activations=expit(np.array([logits.max(axis=0) for logits in by_text], dtype=float)).reshape(shape),
            passages=passages,
            strongest=np.array([logits.argmax(axis=0) for logits in by_text]).reshape(shape),
            fallback=self._fallback.scores(mean_vectors(vectors, passages)) if self.params.fallback else None,
        )

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        return self.read(texts, context).activations

    def decide(self, activations: np.ndarray) -> Predictions:
        return Predictions.from_scores(self._head.scores(present_only(activations)), self._classes)

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        return decision(self, self.read(texts, context), self._classes)

    def decides(self, activations: np.ndarray) -> np.ndarray:
        scores = self._head.scores(present_only(activations))
        return (scores.max(axis=1) > 0) & (softmax(scores, axis=1).max(axis=1) > self.params.threshold)

    def contributions(self, activations: np.ndarray) -> np.ndarray:
        return present_only(activations)[:, :, None] * self._head.weights

    def export(self) -> Exported:
        heads = dict(zip(HEADS, (self._detectors, self._head, self._fallback), strict=True))
        used = {name: (h.weights, h.bias) for name, h in heads.items() if name != "fallback" or self.params.fallback}
        splitter = Path(clauses.__file__) if self.params.clauses else None
        return Exported(used, self._folder / "embedder", splitter, self.params.threshold)

    def save(self, folder: Path) -> None:
        shutil.copytree(self._folder / "embedder", folder / "embedder")
        for name in ("library.json", *(f"{head}.safetensors" for head in HEADS)):
            shutil.copy(self._folder / name, folder)

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self._folder, self._classes, self.concepts = folder, classes, read_library(folder / "library.json")
        self._detectors, self._head, self._fallback = (LinearHead.load(folder, name) for name in HEADS)
        self.present, self.absent = np.ones(len(self.concepts)), np.zeros(len(self.concepts))

    def _given(self, task: Task) -> list[Concept]:
        given = given_concepts(task, self.params.library)
        if strange := [concept for concept in given if concept.label not in (None, *task.classes)]:
            raise InputError(
                f"The concept '{strange[0].name}' is for the class '{strange[0].label}', which the data does not have. "
                f"Leave its class blank, or give one of: {', '.join(task.classes)}."
            )
        if not given and self.params.find is False:
            raise InputError("With find=false, anchorcbm needs concepts. Give --concepts, or leave that setting out.")
        return given
