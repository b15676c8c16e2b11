"""The conformance check that a method's author calls from pytest."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cbmbench.api.context import Context
from cbmbench.api.method import ConceptMethod, Method, Predictions, Task, can_save, checked, decision, read_concepts
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import draw_sample
from cbmbench.errors import CbmbenchError
from cbmbench.results.schema import usage_by_step
from cbmbench.workspace.experiment import make_settings
from cbmbench.workspace.settings import SMALL_EMBEDDER
from cbmbench.workspace.user_methods import method_class
from cbmbench.workspace.workspace import Workspace

__all__ = ["check_method"]

SMALL_SETTINGS = {
    "llm": "local:HuggingFaceTB/SmolLM2-135M-Instruct",
    "embedder": SMALL_EMBEDDER,
    "precision": "fp32",
    "shots": 3,
    "test_size": 6,
}
SMALL_ANNOTATOR = "local:google/flan-t5-small"
PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".bin")


def check_method(method: str | type[Method[Any]], params: Mapping[str, Any] | None = None, **options: Any) -> None:
    """Fit a method on the demo data with small real models; raise AssertionError where it breaks the contract.

    `method` is a registered name or a class. `options` are those of `cbmbench.run`, such as `llm`.
    """
    method_type = method_class(method)
    parameters = method_type.params_type.model_validate(params or {})
    defaults = SMALL_SETTINGS | ({} if "llm" in options else {"annotator": SMALL_ANNOTATOR})
    settings = make_settings(
        None, asked := defaults | {name: value for name, value in options.items() if value is not None}
    )
    sample = draw_sample(load_dataset(find_config("demo"), None), settings.cell_shots, 0, "test", settings.test_size)
    task, texts = sample.task, [row.text for row in sample.evaluation]

    with (
        tempfile.TemporaryDirectory() as scratch,
        Workspace(make_settings(None, {"cache_dir": Path(scratch, "cache")} | asked)) as workspace,
    ):
        context = workspace.context(0)
        fitted, tracker = method_type(parameters), context.tracker
        with tracker.phase("plan"):
            fitted.check(task, context)
            estimate = fitted.estimate(task, texts, context)
        _expect(not tracker.phases["plan"].by_key, "check and estimate must not call a model")
        with tracker.phase("run"):
            fitted.fit(task, context)
            predictions = _predict(fitted, texts, task, context)
        if estimate is not None:
            calls = sum(usage.calls for usage in usage_by_step(tracker.phases))
            least, most = (sum(work.calls[end] for work in [*estimate.fit, *estimate.predict]) for end in (0, 1))
            # A small model's unusable answers are asked again, and no estimate counts those.
            _expect(
                least <= calls <= 2 * most,
                f"estimate promised {least} to {most} calls, but {calls} were made",
            )

        backwards = _predict(fitted, texts[:0:-1], task, context).labels
        _expect(list(backwards) == list(predictions.labels[:0:-1]), "a label must not depend on the other texts")
        if isinstance(fitted, ConceptMethod):
            _check_concepts(fitted, texts, task.classes, predictions, context)
        if can_save(fitted):
            restored = _saved_and_loaded(fitted, Path(scratch, "model"), task)
            _expect(
                _same(_predict(restored, texts, task, context), predictions),
                "load must restore the predictions",
            )
        _check_refit(fitted, task, texts, predictions, context)


def _check_refit(fitted: Method[Any], task: Task, texts: list[str], first: Predictions, context: Context) -> None:
    """Class names need be neither words, English nor sorted."""
    names = dict(zip(task.classes, ("10", "Ärger & 配送", "01"), strict=True))
    renamed = replace(
        task,
        classes=tuple(names.values()),
        labels=tuple(names[label] for label in task.labels),
        dev_labels=tuple(names[label] for label in task.dev_labels),
    )
    try:
        fitted.check(renamed, context)
    except CbmbenchError:
        pass  # a method may refuse a task, as a library made for other classes must
    else:
        fitted.fit(renamed, context)
        _predict(fitted, texts, renamed, context)
    fitted.fit(task, context)
    _expect(
        _same(_predict(fitted, texts, task, context), first),
        "fit must start afresh and depend only on the seed",
    )


def _check_concepts(
    method: ConceptMethod[Any], texts: list[str], classes: Sequence[str], predictions: Predictions, context: Context
) -> None:
    count = len(method.concepts)
    _expect(
        count > 0 and len({concept.name for concept in method.concepts}) == count,
        "concepts need distinct names",
    )
    activations = method.activations(texts, context)
    _expect(activations.shape == (len(texts), count), "activations must have the shape (texts, concepts)")
    for levels in (method.present, method.absent):
        _expect(
            np.shape(levels) == (count,) and np.isfinite(levels).all(),
            "present and absent need a number a concept",
        )
    decided = method.decide(activations)
    whole = decision(method, read_concepts(method, texts, context), classes)
    _expect(_same(whole, predictions), "predict must equal decide(activations), wherever the concepts decide")
    summed = method.contributions(activations).sum(axis=1) + method.bias()
    _expect(
        decided.scores is not None and np.allclose(summed, decided.scores, atol=1e-4),
        "contributions, summed over concepts, plus bias must give the scores",
    )


def _saved_and_loaded(fitted: Method[Any], folder: Path, task: Task) -> Method[Any]:
    folder.mkdir()
    fitted.save(folder)
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb") as stream:
            pickled = file.suffix in PICKLE_SUFFIXES or stream.read(2) in PICKLE_STARTS
        _expect(file.suffix == ".safetensors" or not pickled, f"save must not use pickle, as {file.name} does")
    restored = type(fitted)(fitted.params)
    restored.load(folder, task.classes)
    return restored


def _predict(method: Method[Any], texts: list[str], task: Task, context: Context) -> Predictions:
    predictions = method.predict(texts, context)
    try:
        return checked(predictions, len(texts), task.classes)
    except CbmbenchError as error:
        raise AssertionError(str(error)) from None


def _same(first: Predictions, second: Predictions) -> bool:
    if first.scores is None or second.scores is None:
        return list(first.labels) == list(second.labels) and first.scores is second.scores
    return list(first.labels) == list(second.labels) and np.allclose(first.scores, second.scores, atol=1e-4)


def _expect(condition: object, rule: str) -> None:
    if not condition:
        raise AssertionError(f"The method breaks its contract: {rule}.")
