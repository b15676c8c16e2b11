"""HypotheSAEs as a classifier: a logistic regression on the named features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import PositiveInt
from safetensors.numpy import load_file, save_file

from cbmbench import CannotFitError, Context, Estimate, Params, Task, Traits
from cbmbench_methods.hypothesaes import naming
from cbmbench_methods.hypothesaes.autoencoder import select_features, top_k, train_encoder
from cbmbench_methods.toolkit import LONG_DESCRIPTION, LinearBottleneck, LinearHead, presence_levels, with_unique_names

HEAD_C = 100.0  # the activations are small
CHOSEN_FILE = "chosen.safetensors"


class HypotheSAEsParams(Params):
    n_concepts: PositiveInt | None = None
    features: PositiveInt | None = None
    k: PositiveInt = 4
    candidates: PositiveInt = 3

    def concepts_for(self, task: Task) -> int:
        return self.n_concepts or max(20, 3 * len(task.classes))


class HypotheSAEs(LinearBottleneck[HypotheSAEsParams]):
    params_type = HypotheSAEsParams
    takes_unlabelled_texts = True
    traits = Traits(predicts_without_llm=True, classifier_free=False, needs_given_concepts=False, needs_llm=True)

    def check(self, task: Task, context: Context) -> None:
        context.require("embedder")
        self.estimate(task, (), context)  # refuses a context that is too small

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        longest = sorted({*task.texts, *task.unlabelled_texts}, key=len)[-2 * naming.SCORED :]
        count, candidates = self.params.concepts_for(task), self.params.candidates
        request = naming.naming_request(task, longest[-naming.SHOWN :], longest[-naming.SHOWN :], 0, context)
        names = [f"{at} {LONG_DESCRIPTION}" for at in range(candidates)]
        works = [
            context.llm.estimate([request], naming.NAME_STEP).times(0, count * candidates),
            context.annotator.estimate([(longest, names)], naming.SCORE_STEP).times(0, count),
        ]
        return Estimate(fit=works, n_concepts=(1, count))

    def fit(self, task: Task, context: Context) -> None:
        params, texts, count = self.params, [*task.texts, *task.unlabelled_texts], self.params.concepts_for(task)
        vectors = context.embedder.in_fp32().encode(texts)
        self._encoder = train_encoder(vectors, max(params.features or 2 * count, params.k), params.k, context.seed)
        fired = top_k(self._encoder.scores(vectors), params.k)
        chosen = select_features(fired[: len(task.texts)], task.targets, count)
        names = naming.name_features(task, texts, fired[:, chosen], params.candidates, context)
        if not any(names):
            raise CannotFitError("No feature got a usable name.", "Give more texts, or choose a larger --llm.")
        self._chosen = np.array([at for at, name in zip(chosen, names, strict=True) if name])
        self.concepts, self.classes = with_unique_names(list(filter(None, names))), task.classes
        fired = fired[:, self._chosen]
        self.head = LinearHead.fit(fired[: len(task.texts)], task.targets, HEAD_C)
        self.present, self.absent = presence_levels(fired, fired > 0)

    def activations(self, texts: Sequence[str], context: Context) -> np.ndarray:
        return top_k(self._encoder.scores(context.embedder.encode(texts)), self.params.k)[:, self._chosen]

    def save(self, folder: Path) -> None:
        super().save(folder)
        self._encoder.save(folder, "autoencoder")
        save_file({"features": self._chosen}, folder / CHOSEN_FILE)

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        super().load(folder, classes)
        self._encoder, self._chosen = (
            LinearHead.load(folder, "autoencoder"),
            load_file(folder / CHOSEN_FILE)["features"],
        )
