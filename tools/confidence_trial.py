"""Hold what `fit` promises against rows that it never saw: `python -m tools.confidence_trial DATA_DIR test`."""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np

from cbmbench.data.dataset import Row, find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import stratified
from cbmbench.errors import configure_libraries
from cbmbench.files import write_text
from cbmbench.formats import Table, as_csv
from cbmbench.inference.labels import label_texts
from cbmbench.inference.saved_model import load_model
from cbmbench.runner.fit import fit_model, fit_settings

DATASETS = ("hwu-scenarios", "sst2", "agnews", "movie_genre")
WITH_ANCHORCBM = ("hwu-scenarios",)  # a fit takes minutes
TRAINING_ROWS, NEW_ROWS, BINS = 200, 1000, 10
NONSENSE = "asdf qwer zxcv"
HEADER = ["Data set", "Method", "Rows held out", "New rows", "Majority", "Accuracy", "Mean confidence", "ECE", "Unsure"]
HEADER += ["Right when sure, held out", "Right when sure, new", "Nonsense is unsure"]


def trial(name: str, method: str, train: list[Row], new: list[Row], folder: Path) -> list[str]:
    write_text(folder / "train.csv", as_csv(["text", "label"], [[row.text, row.label] for row in train]))
    options = {"datasets": folder / "train.csv", "concept_sample": 0}
    result = fit_model(fit_settings(method, options), folder / "model", None).result
    model = load_model(folder / "model")
    with model.session(quiet=True) as context:
        *labelled, nonsense = label_texts(model, [*(row.text for row in new), NONSENSE], context)
    right = np.array([found.predicted == row.label for found, row in zip(labelled, new, strict=True)])
    confidence, sure = np.array([row.confidence for row in labelled]), np.array([not row.unsure for row in labelled])
    error = np.abs(np.bincount((confidence * BINS).astype(int), confidence - right)).sum() / len(new)
    majority = max(fmean(row.label == label for row in new) for label in model.classes)
    shares = [majority, right.mean(), confidence.mean(), error, 1 - sure.mean(), result.metrics.accuracy_when_sure]
    shares.append(right[sure].mean() if sure.any() else None)
    texts = ["–" if share is None else f"{share:.3f}" for share in shares]
    return [name, method, str(result.n_test), f"{len(new):,}", *texts, "yes" if nonsense.unsure else "no"]


def main(data_dir: str, split: str, *names: str) -> None:
    """With the `split` dev, the new rows are other training rows."""
    configure_libraries()
    rows = []
    for name in names or DATASETS:
        dataset = load_dataset(find_config(name), Path(data_dir))
        free = [row for row in dataset.train if row.position not in dataset.repeated_in_held_out]
        train = stratified(free, TRAINING_ROWS, 0)
        taken = dataset.keys_of(train)
        others = [row for row in free if not dataset.is_among(row, taken)]
        new = stratified(dataset.test if split == "test" else others, NEW_ROWS)
        for method in ("anchorcbm", "probe") if name in WITH_ANCHORCBM else ("probe",):
            with tempfile.TemporaryDirectory() as folder:
                rows.append(trial(name, method, train, new, Path(folder)))
            print(*rows[-1], file=sys.stderr, flush=True)
    print(Table(HEADER, rows, 2).markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
