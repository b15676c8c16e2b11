"""Measure how well judges agree with people's concept labels, on a data set's training rows."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from cbmbench.data.dataset import Dataset, DatasetConfig
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import JUDGE_SEED, in_turns, one_of_each_family
from cbmbench.errors import InputError, UnusableAnswersError
from cbmbench.metrics.scores import concept_scores, mean_of_defined, mean_scores
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.experiment import configs_of, make_settings
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.workspace import Workspace

STEP = "score the judge"


class LabelledTexts:
    """Training texts, from each class in turn, and people's labels of them: 1, 0 or NaN for (texts, concepts)."""

    def __init__(self, dataset: Dataset, size: int) -> None:
        self.config = config = dataset.config
        rows = [row for row in dataset.train if set(dataset.annotations[row].concepts) != {None}]
        rows = list(islice(in_turns(one_of_each_family(rows, dataset, JUDGE_SEED), JUDGE_SEED), size))
        if not rows:
            raise InputError(f"No training row of {config.name} has a concept label. Fill in the concepts' columns.")
        self.texts, self.classes = [row.text for row in rows], [row.label for row in rows]
        self.concepts = config.labelled_concepts
        self.labels = np.array([dataset.annotations[row].concepts for row in rows], dtype=float)


def score_judges(judges: Sequence[str], options: dict[str, Any]) -> list[dict[str, Any]]:
    """One record for each judge and data set. `options` are those of a run."""
    settings = make_settings(None, options)
    each = [make_settings(None, options | {"judge": judge}) for judge in dict.fromkeys(judges)] or [settings]
    if not settings.concept_sample:
        raise InputError("--concept-sample 0 leaves the judges nothing to read. Give a positive number.")
    samples = [LabelledTexts(_load(config, settings), settings.concept_sample) for config in configs_of(settings)]
    with Workspace(settings) as workspace:
        contexts = [_context(judge_settings, workspace) for judge_settings in each]
        return [_score(sample, context) for context in contexts for sample in samples]


def _load(config: DatasetConfig, settings: Settings) -> Dataset:
    if not config.labelled_concepts:
        raise InputError(
            f"{config.name} has no concepts labelled by people. "
            "Try -d cebab, or list yours under 'concepts' in a config."
        )
    return load_dataset(config, settings.data_dir)


def _context(settings: Settings, workspace: Workspace) -> CellContext:
    """Of the options for hosted models, each judge gets those that concern it."""
    judge = settings.judge
    prices = [
        text for text in settings.price if text.rpartition("=")[0] in ("", judge) and not judge.startswith("local:")
    ]
    base_url = None if judge.startswith(("local:", "openai:", "deepseek:", "qwen:")) else settings.base_url
    effort = None if judge.startswith("local:") else settings.reasoning_effort
    settings = settings.model_copy(update={"price": prices, "base_url": base_url, "reasoning_effort": effort})
    context = workspace.context(0, settings, title=judge)
    context.models.check(will_call=True)
    context.models.identity("judge")
    return context


def _score(sample: LabelledTexts, context: CellContext) -> dict[str, Any]:
    known, name = ~np.isnan(sample.labels), sample.config.name
    # Texts with the same labelled concepts are asked together, and no other pair is asked.
    blocks = [(np.flatnonzero((known == kind).all(axis=1)), np.flatnonzero(kind)) for kind in np.unique(known, axis=0)]
    groups = [
        ([sample.texts[row] for row in rows], [sample.concepts[at].description for at in columns])
        for rows, columns in blocks
    ]
    margins, start = np.zeros(known.shape), time.monotonic()
    with context.tracker.phase(name):
        try:
            for block, values in zip(blocks, context.judge.margins(groups, STEP), strict=True):
                margins[np.ix_(*block)] = values
            context.require_usable_answers()
        except UnusableAnswersError:
            context.reopen_unusable_answers()
            raise
    seconds, calls = time.monotonic() - start, context.tracker.phases[name].by_key.values()
    new_pairs = sum(call.judgements for call in calls if not call.cached)

    names = [concept.name for concept in sample.concepts]
    scores = concept_scores(names, margins, margins > 0, sample.labels, sample.classes)
    # A concept that people never found would count as 0 for one stray yes, and as nothing for none.
    scores = [score for score in scores if score.auc is not None]
    present = [column[labels == 1] > 0 for column, labels in zip(margins.T, sample.labels.T, strict=True)]
    means = mean_scores(scores) | {"recall": mean_of_defined(found.mean() if len(found) else None for found in present)}
    judge = context.models.identity("judge")
    return {
        "judge": judge.name,
        "precision": judge.precision,
        "dataset": name,
        **{key: means[key] for key in ("kappa", "auc", "f1", "f1_always_present", "recall")},
        "concepts_covered": len(scores),
        "n_concepts": len(names),
        "texts": len(sample.texts),
        "pairs": int(known.sum()),
        "seconds": round(seconds, 2),
        "seconds_per_pair": round(seconds / new_pairs, 4) if new_pairs else None,
        "trained_on_data": judge.hub_name.startswith(tuple(sample.config.seen_by)),
    }
