"""AnchorCBM's stages, in order."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import logit

from cbmbench import Context, Embedder, Estimate, Predictions, Task, Traits
from cbmbench_methods.anchorcbm import generation, geometry, grounding, teaching
from cbmbench_methods.anchorcbm.detectors import Detectors
from cbmbench_methods.anchorcbm.estimate import estimate_fit
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.space import Space
from cbmbench_methods.anchorcbm.tuning import tuned_embedder
from cbmbench_methods.toolkit import LinearBottleneck, LinearHead, given_class_concepts

PRESENT, ABSENT = 0.9, 0.1
SUREST = 1e-6
USUAL_FILE = "usual.safetensors"


class AnchorCBM(LinearBottleneck[AnchorCBMParams]):
    params_type = AnchorCBMParams
    takes_concepts = uses_concept_classes = takes_unlabelled_texts = True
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
    _usual: np.ndarray | None

    def check(self, task: Task, context: Context) -> None:
        context.require("embedder")
        self.estimate(task, (), context)  # refuses a bad library, and a context that is too small

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return estimate_fit(task, self.params.for_fit(), context)

    def fit(self, task: Task, context: Context) -> None:
        params, self.classes = self.params.for_fit(), task.classes
        evidence, counted = self._choose_concepts(task, params, context)

        self._embedder_folder: Path | None = None
        space = Space.of(task, self.concepts, context.embedder.in_fp32())
        if params.epochs:
            self._embedder_folder = tuned_embedder(task, space.guessed_texts(), self.concepts, params, context)
            space = Space.of(task, self.concepts, self._embedder(context))
        texts = teaching.texts_to_teach(task, len(self.concepts), params.judgements)
        context.note("taught_texts", len(texts))
        if texts:
            asked = texts, [concept.description for concept in self.concepts]
            (labels,) = context.annotator.probabilities([asked], teaching.STEP)
            counted |= (labels > 0.5).any(axis=0)
            folder = teaching.taught_embedder(texts, labels, self._embedder_folder, space, params, context)
            self._embedder_folder, self._detectors = folder / "embedder", Detectors.load(folder)
        else:
            self._detectors = Detectors.calibrated(space, params.anchor, evidence)

        if idle := grounding.listed([self.concepts[at].name for at in np.flatnonzero(~counted).tolist()]):
            context.warn(f"These concepts get no weight, since the annotator finds them in no text: {idle}.")
        shots = log_odds(self.activations(task.texts, context))
        self._usual = geometry.centre_of(shots, task.targets)
        weights, biases = geometry.class_weights(space.owners, counted), np.zeros(len(task.classes))
        if texts:  # taught concepts share no slope, so a class whose concepts hardly vary would be outvoted
            biases = geometry.class_biases((shots - self._usual) @ weights, task.targets)
        self.head = LinearHead(weights, biases)
        self.present, self.absent = np.full(len(self.concepts), PRESENT), np.full(len(self.concepts), ABSENT)

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        return self._detectors.activations(self._embedder(context).encode(texts))

    def decide(self, activations: np.ndarray) -> Predictions:
        return super().decide(self._evidence(activations))

    def contributions(self, activations: np.ndarray) -> np.ndarray:
        return super().contributions(self._evidence(activations))

    def save(self, folder: Path) -> None:
        super().save(folder)
        self._detectors.save(folder)
        if self._usual is not None:
            save_file({"log_odds": self._usual}, folder / USUAL_FILE)
        if self._embedder_folder:
            shutil.copytree(self._embedder_folder, folder / "embedder")

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        super().load(folder, classes)
        self._detectors = Detectors.load(folder)
        self._usual = None if self._detectors.offsets is None else load_file(folder / USUAL_FILE)["log_odds"]
        is_tuned = self.params.epochs or (folder / "embedder").is_dir()
        self._embedder_folder = folder / "embedder" if is_tuned else None

    def _choose_concepts(
        self, task: Task, params: AnchorCBMParams, context: Context
    ) -> tuple[list[grounding.Evidence], np.ndarray]:
        """Returns each concept's evidence, and whether it counts. A user's concept that does not stays in the list."""
        given = given_class_concepts(task, params.library)
        if any(concept.against for concept in given):
            context.warn("anchorcbm ignores 'against': those concepts count for their class against all others.")
        concepts = given or generation.generate(task, params, context)
        if not params.cues:
            concepts = [concept.model_copy(update={"topics": ()}) for concept in concepts]
        evidence, counted = [grounding.Evidence({}, np.empty(0))] * len(concepts), np.full(len(concepts), True)
        if params.ground:
            space = Space.of(task, concepts, context.embedder.in_fp32())
            evidence = grounding.gather_evidence(space, concepts, context)
            counted = grounding.grounded(concepts, evidence, bool(given), context)
        kept = np.flatnonzero(counted | bool(given))
        self.concepts = [concepts[at] for at in kept]
        return [evidence[at] for at in kept], counted[kept]

    def _embedder(self, context: Context) -> Embedder:
        return context.load_embedder(self._embedder_folder) if self._embedder_folder else context.embedder

    def _evidence(self, activations: np.ndarray) -> np.ndarray:
        """By how much each concept is likelier than usual. A model of version 1 decides on its cosines."""
        return activations if self._usual is None else log_odds(activations) - self._usual


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, SUREST, 1 - SUREST))
