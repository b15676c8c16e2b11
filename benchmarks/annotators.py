"""Compare local annotators on training rows: python -m benchmarks.annotators DATA_DIR [MODEL ...]

A concept of concepts.yaml counts as present in the texts of its own class, and absent in the others.
"""

import sys
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.common import cold_context, concepts_of, sample, timed
from cbmbench.metrics.scores import auc, presence_f1
from cbmbench.models.annotator import PairAnnotator, verdict

MODELS = ["google/flan-t5-base", "facebook/bart-large-mnli", "HuggingFaceTB/SmolLM2-1.7B-Instruct"]
TEXTS_A_CLASS = {"agnews": 3, "sst2": 8, "movie_genre": 4}
SEED = 7


def measure(model: str, dataset: str, data_dir: Path) -> list[object]:
    concepts = {concept.description: concept.label for concept in concepts_of(dataset)}
    task = sample(data_dir, 1, dataset, TEXTS_A_CLASS[dataset], SEED).task
    with cold_context(annotator=f"local:{model}") as context:
        annotator = context.annotator
        assert isinstance(annotator, PairAnnotator)
        annotator.scores([([dataset], ["Loads the model."])], "warm up")
        scores, seconds = timed(annotator.scores, [(task.texts, list(concepts))], "annotate")
    labels = dict(zip(task.texts, task.labels, strict=True))
    truth = np.array([labels[text] == concepts[concept] for text, concept in scores])
    margins = np.array([score[0] - max(score[1:], default=0) for score in scores.values()])
    said_yes = np.array([verdict(score, model) == 1 for score in scores.values()])
    figures = auc(truth, margins), presence_f1(truth, said_yes), presence_f1(truth, margins > 0), seconds / len(scores)
    return [model, dataset, len(scores), *figures]


def main(data_dir: str, *models: str) -> None:
    rows = [measure(model, name, Path(data_dir)) for model in models or MODELS for name in TEXTS_A_CLASS]
    header = ["Annotator", "Data set", "Pairs", "AUC", "F1", "F1 at margin 0", "Seconds a pair"]
    print(tabulate(rows, header, "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
