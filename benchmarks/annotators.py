"""Compare embedded annotators on training rows: python benchmarks/annotators.py DATA_DIR [MODEL ...]

A concept of annotator_concepts.yaml counts as present in the texts of its own class, and absent in the others.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tabulate import tabulate

from cbmbench import Context
from cbmbench.data.config import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import draw_sample
from cbmbench.llm.annotation import PairAnnotator, verdict
from cbmbench.metrics.concepts import auc, presence_f1
from cbmbench.runs.meter import Meter
from cbmbench.runs.models import Models
from cbmbench.runs.settings import Settings
from cbmbench.storage import read_yaml
from cbmbench.store.store import Store

MODELS = ["google/flan-t5-base", "facebook/bart-large-mnli", "HuggingFaceTB/SmolLM2-1.7B-Instruct"]
TEXTS_A_CLASS = {"agnews": 3, "sst2": 8, "movie_genre": 4}
SEED = 7


def measure(model: str, dataset: str, data_dir: Path, store: Store) -> list[object]:
    by_class = read_yaml(Path(__file__).with_name("annotator_concepts.yaml"))[dataset]
    concepts = {concept: label for label, own in by_class.items() for concept in own}
    task = draw_sample(load_dataset(find_config(dataset), data_dir), TEXTS_A_CLASS[dataset], SEED, "dev", 1).task
    annotator = Context(SEED, Models(Settings(annotator=f"local:{model}"), store.answers), store, Meter()).annotator
    assert isinstance(annotator, PairAnnotator)
    annotator.scores([([dataset], ["Loads the model."])], "warm up")

    start = time.perf_counter()
    scores = annotator.scores([(task.texts, list(concepts))], "annotate")
    seconds = (time.perf_counter() - start) / len(scores)
    labels = dict(zip(task.texts, task.labels, strict=True))
    truth = np.array([labels[text] == concepts[concept] for text, concept in scores])
    margins = np.array([score[0] - max(score[1:], default=0) for score in scores.values()])
    said_yes = np.array([verdict(score, model) == 1 for score in scores.values()])
    figures = auc(truth, margins), presence_f1(truth, said_yes), presence_f1(truth, margins > 0), seconds
    return [model, dataset, len(scores), *figures]


def main(data_dir: str, *models: str) -> None:
    with tempfile.TemporaryDirectory() as cache, Store(Path(cache)) as store:
        rows = [measure(model, name, Path(data_dir), store) for model in models or MODELS for name in TEXTS_A_CLASS]
    header = ["Annotator", "Data set", "Pairs", "AUC", "F1", "F1 at margin 0", "Seconds a pair"]
    print(tabulate(rows, header, "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
