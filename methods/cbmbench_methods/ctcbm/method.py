"""CT-CBM's stages, in order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cbmbench import CannotFitError, Concept, Context, Estimate, Task, Traits
from cbmbench_methods.ctcbm import selection
from cbmbench_methods.ctcbm.params import CTCBMParams
from cbmbench_methods.toolkit import LinearHead, presence_levels
from cbmbench_methods.toolkit.backbones import (
    EncoderBottleneck,
    Rows,
    annotation_groups,
    black_box,
    dev_targets,
    padding_features,
    with_dev_rows,
)
from cbmbench_methods.toolkit.banks import SourcedBank, check_sources, estimate_sources


class CTCBM(EncoderBottleneck[CTCBMParams]):
    params_type = CTCBMParams
    takes_concepts = takes_concept_labels = True
    traits = Traits(
        few_shot=False,
        predicts_without_llm=True,
        classifier_free=False,
        needs_given_concepts=False,
        needs_llm=True,
        annotates_every_pair=False,
        checks_completeness=True,
        checks_detection=True,
    )

    def check(self, task: Task, context: Context) -> None:
        context.checkpoint(self.params.backbone)
        check_sources(task, self.params, context)

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        estimate = estimate_sources(with_dev_rows(task), annotation_groups(task), texts, self.params, context)
        return replace(estimate, n_concepts=estimate.n_concepts and (1, estimate.n_concepts[1]))

    def fit(self, task: Task, context: Context) -> None:
        task, groups, params = with_dev_rows(task), annotation_groups(task), self.params
        self._bank = bank = SourcedBank(task, params, context)
        by_text = bank.training_labels(task, groups, context)
        labels = np.array([by_text[text] for text in task.texts])
        usable = _varying(labels, context)

        self.encoder = black_box(task, params, context)
        train = dev = Rows(self.encoder.training_features(task.texts, context), task.targets, labels[:, usable])
        if task.dev_texts:
            dev_labels = np.array([by_text[text] for text in task.dev_texts])[:, usable]
            dev = Rows(self.encoder.training_features(task.dev_texts, context), dev_targets(task), dev_labels)
        else:
            context.warn("There are too few rows to spare dev rows, so concepts are scored and stopped on the shots.")
        head, baseline = LinearHead.load(self.encoder.folder).weights, padding_features(self.encoder)
        scores = selection.concept_scores(train, dev, head, baseline, params, context.seed)
        chosen = selection.select(
            train,
            dev,
            scores,
            params,
            context.seed,
            lambda size: context.progress("select concepts", size, len(usable)),
        )
        _report(chosen, train, params, context)

        self._columns = [usable[column] for column in chosen.columns]
        self.concepts: Sequence[Concept] = [bank.concepts[column] for column in self._columns]
        self.classes, self.layer, self.head = task.classes, chosen.model.layer, chosen.model.head
        self.present, self.absent = presence_levels(self.layer(train.features), labels[:, self._columns])

    def bank_labels(self, texts: Sequence[str], context: Context) -> np.ndarray | None:
        return self._bank.labels(texts, context, self._columns) if hasattr(self, "_columns") else None


def _varying(labels: np.ndarray, context: Context) -> list[int]:
    """A concept that is never or always present has no direction."""
    usable = np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0)).tolist()
    if not usable:
        raise CannotFitError(
            f"Each of the bank's {labels.shape[1]} concepts is in all training texts or in none.",
            "Give more rows, another bank or a stronger annotator.",
        )
    if constant := labels.shape[1] - len(usable):
        context.warn(
            f"{constant} of {labels.shape[1]} concepts are in all training texts or in none, and are left out."
        )
    return usable


def _report(chosen: selection.Selection, train: Rows, params: CTCBMParams, context: Context) -> None:
    context.note("usable concepts in the bank", train.labels.shape[1])
    context.note("dev accuracy of the simple model, by iteration", chosen.simple_accuracies)
    context.note("dev accuracy of the residual model, by iteration", chosen.residual_accuracies)
    if (covered := train.labels.any(axis=1).mean()) < params.coverage:
        context.warn(f"The whole bank covers only {covered:.0%} of the training texts.")
    if not chosen.complete:
        context.warn("The bank was used up before the simple model caught up with the residual one.")
