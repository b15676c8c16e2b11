"""python -m tools.check_trial DATA_DIR dev|test

Measure the concept check's two errors, on detectors whose AUC within classes against people's labels is known.
Every second concept is for choosing the rule, and the others are for scoring it. Only training rows are read.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import SPARE_ROWS, stratified
from cbmbench.errors import configure_libraries
from cbmbench.files import read_yaml
from cbmbench.metrics.concept_check import check_concepts
from cbmbench.metrics.scores import auc_within_classes
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.experiment import make_settings
from cbmbench.workspace.settings import SMALL_EMBEDDER
from cbmbench.workspace.workspace import Workspace

FOLDER = Path("results/truth/check")
DATASETS = ("cebab-2", "hwu-scenarios", "bills")
FEWEST_TEXTS = 5


class Detector(NamedTuple):
    concept: str
    kind: str
    description: str
    activations: np.ndarray
    detected: np.ndarray
    auc: float


def peoples_concepts(name: str, data_dir: Path) -> tuple[list[str], np.ndarray, dict[str, tuple[str, np.ndarray]]]:
    """Training texts, their classes, and each concept's description and labels."""
    dataset = load_dataset(find_config(name), data_dir)
    rows = stratified([row for row in dataset.train if not dataset.annotations[row].is_edit], SPARE_ROWS)
    notes = [dataset.annotations[row] for row in rows]
    concepts = {
        concept.name: (concept.description, np.array([note.concepts[at] for note in notes], dtype=float))
        for at, concept in enumerate(dataset.config.concepts)
    }
    for value, description in read_yaml(FOLDER / "descriptions.yaml", as_text=True).get(name, {}).items():
        concepts[value] = description, np.array([value in note.hidden for note in notes], dtype=float)
    return [row.text for row in rows], np.array([row.label for row in rows]), concepts


def detectors(
    texts: list[str], classes: np.ndarray, concepts: dict[str, tuple[str, np.ndarray]], seed: int, context: CellContext
) -> Iterator[Detector]:
    random, vectors = np.random.default_rng(seed), context.embedder.encode(texts)

    def learnt(wanted: np.ndarray) -> np.ndarray:
        model = LogisticRegression(C=10, class_weight="balanced")
        return cross_val_predict(model, vectors, wanted, cv=3, method="decision_function")

    for name, (description, labels) in concepts.items():
        shown, known = labels == 1, ~np.isnan(labels)
        in_class = classes == max(set(classes), key=lambda label: (shown[classes == label].sum(), label))
        noise = random.normal(size=(4, len(texts)))
        kinds = {
            "exact": shown + noise[0] / 100,
            "noisy": 2.5 * shown + 2.5 * in_class + noise[1],
            "learnt from people's labels": learnt(shown),
            "copy of the class": in_class + noise[2] / 100,
            "learnt from the class": learnt(in_class),
            "random": noise[3],
        }
        for kind, activations in kinds.items():
            within = auc_within_classes(shown[known], activations[known], classes[known].tolist())
            present = in_class if "class" in kind else shown
            midpoint = (activations[present].mean() + activations[~present].mean()) / 2
            if within is not None and shown.sum() >= FEWEST_TEXTS:
                yield Detector(name, kind, description, activations, activations > midpoint, within)


def trial(data_dir: Path, part: str, context: CellContext) -> Iterator[dict[str, object]]:
    for name in DATASETS:
        texts, classes, concepts = peoples_concepts(name, data_dir)
        # CEBaB has too few concepts to halve, so it is scored on other draws of the detectors.
        seeds = [0] if part == "dev" else [1] if len(concepts) > 8 else [1, 2, 3]
        if len(concepts) > 8:
            concepts = dict(list(concepts.items())[part == "test" :: 2])
        found = [detector for seed in seeds for detector in detectors(texts, classes, concepts, seed, context)]

        def judge(
            asked: dict[int, list[int]], texts: list[str] = texts, found: list[Detector] = found
        ) -> list[np.ndarray]:
            groups = [([texts[row] for row in rows], [found[at].description]) for at, rows in asked.items()]
            return [margins.reshape(-1) for margins in context.judge.margins(groups, "check concepts")]

        activations, detected = (
            np.stack([getattr(d, field) for d in found], axis=1) for field in ("activations", "detected")
        )
        checks = check_concepts(
            [detector.concept for detector in found], activations, detected, classes.tolist(), judge
        )
        for detector, check in zip(found, checks, strict=True):
            yield {"dataset": name, "kind": detector.kind, "auc": round(detector.auc, 3)} | check.model_dump(
                exclude={"passed"}
            )


if __name__ == "__main__":
    configure_libraries()
    with Workspace(make_settings(None, {"embedder": SMALL_EMBEDDER})).session(0, "check") as context:
        pd.DataFrame(trial(Path(sys.argv[1]), sys.argv[2], context)).to_csv(sys.stdout, index=False)
