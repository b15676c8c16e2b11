"""CT-CBM's stages, in order."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from cbmbench import Concept, Context, Estimate, InputError, Task, Traits
from cbmbench_methods._shared.bank import Bank, annotate
from cbmbench_methods._shared.bottleneck import EncoderBottleneck, presence_levels
from cbmbench_methods._shared.candidates import with_unique_names
from cbmbench_methods._shared.encoder import black_box, padding_features
from cbmbench_methods._shared.heads import Rows
from cbmbench_methods._shared.linear import LinearHead
from cbmbench_methods._shared.proposals import LONG_NAMES
from cbmbench_methods._shared.tuning import dev_targets, with_dev_rows
from cbmbench_methods.ctcbm import selection
from cbmbench_methods.ctcbm.params import CTCBMParams
from cbmbench_methods.ctcbm.requests import naming_request, topic_requests
from cbmbench_methods.ctcbm.topics import TopicBank


class CTCBM(EncoderBottleneck[CTCBMParams]):
    params_type = CTCBMParams
    traits = Traits(few_shot=False, predicts_without_llm=True, classifier_free=False)

    def check(self, task: Task, context: Context) -> None:
        params = self.params
        context.checkpoint(params.backbone)
        if params.bank and not params.uses_c3m_bank:
            raise InputError("source=topics would ignore the given bank. Leave out source, or set it to union.")
        if params.uses_c3m_bank:
            context.require("annotator")
            Bank(task, params, context).check()
        if params.uses_topics:
            if find_spec("umap") is None:
                raise InputError("The topics extra is missing. In cbmbench's folder, run: pip install '.[topics]'")
            context.require("llm", "embedder")

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        task, params = with_dev_rows(task), self.params
        estimate = Estimate(n_concepts=(1, 0))
        if params.uses_c3m_bank:
            estimate = Bank(task, params, context).estimate([task.texts, task.dev_texts], texts)
        most = (estimate.n_concepts or (1, 0))[1]
        if not params.uses_topics:
            return replace(estimate, n_concepts=(1, most))
        listing = context.llm.estimate(topic_requests(task.texts + task.dev_texts, context), "list topics")
        naming = context.llm.estimate([naming_request(LONG_NAMES * 2)], "name concepts")
        one_text = context.llm.estimate(
            topic_requests([max(texts, key=context.llm.count_tokens)], context), "list topics"
        )
        return Estimate(
            fit=[*estimate.fit, listing, naming.times(0, params.max_topic_concepts)],
            bank_labels=[*estimate.bank_labels, one_text],
            n_concepts=(1, most + params.max_topic_concepts),
        )

    def fit(self, task: Task, context: Context) -> None:
        task, params = with_dev_rows(task), self.params
        self._topics = (
            TopicBank.discover(task.texts, params.max_topic_concepts, context) if params.uses_topics else None
        )
        self._proposed = Bank(task, params, context).concepts() if params.uses_c3m_bank else []
        bank = with_unique_names([*self._proposed, *(self._topics.concepts if self._topics else [])])
        labels = self._labels(task.texts, range(len(bank)), context)
        usable = _varying(labels, context)

        self.encoder = black_box(task, params, context)
        train = dev = Rows(self.encoder.features(task.texts, context), task.targets, labels[:, usable])
        if task.dev_texts:
            dev_labels = self._labels(task.dev_texts, range(len(bank)), context)[:, usable]
            dev = Rows(self.encoder.features(task.dev_texts, context), dev_targets(task), dev_labels)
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
        self.concepts: Sequence[Concept] = [bank[column] for column in self._columns]
        self.classes, self.layer, self.head = task.classes, chosen.model.layer, chosen.model.head
        self.present, self.absent = presence_levels(self.layer(train.features), labels[:, self._columns])

    def bank_labels(self, texts: Sequence[str], context: Context) -> np.ndarray | None:
        return self._labels(texts, self._columns, context) if hasattr(self, "_columns") else None

    def _labels(self, texts: Sequence[str], columns: Sequence[int], context: Context) -> np.ndarray:
        """For these positions in the bank, which lists proposed concepts and then discovered ones."""
        proposed = [column for column in columns if column < len(self._proposed)]
        found: dict[int, np.ndarray] = {}
        if proposed:
            found |= zip(proposed, annotate(texts, [self._proposed[at] for at in proposed], context).T, strict=True)
        if self._topics and len(proposed) < len(columns):
            found |= enumerate(self._topics.labels(texts, context).T, start=len(self._proposed))
        return np.stack([found[column] for column in columns], axis=1)


def _varying(labels: np.ndarray, context: Context) -> list[int]:
    """A concept that is never or always present has no direction."""
    usable = np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0)).tolist()
    if not usable:
        raise InputError(
            f"Each of the bank's {labels.shape[1]} concepts is in all training texts or in none. "
            "Give more rows, another bank or a stronger annotator."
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
